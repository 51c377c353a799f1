"""Plans, and the protocol by which they run."""
