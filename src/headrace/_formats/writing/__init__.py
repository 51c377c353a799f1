"""From a user's rows to checked row groups and a committed folder, whatever the file format."""
