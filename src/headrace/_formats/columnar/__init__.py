"""What formats that store groups of rows by column have in common."""
