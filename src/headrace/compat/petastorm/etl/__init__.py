"""What petastorm has for writing datasets, and for their metadata."""
