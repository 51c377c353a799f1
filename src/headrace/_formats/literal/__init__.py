"""XLA text literals: a line with a shape, then a line for each cell."""
