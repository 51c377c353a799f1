"""`for_rank` and `from_lanes`."""
