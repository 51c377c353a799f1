"""Random access to the records of local files."""
