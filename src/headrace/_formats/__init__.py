"""File formats: splits in, blocks out."""
