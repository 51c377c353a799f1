"""JSON Lines, and files that are one array of objects."""
