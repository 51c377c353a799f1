"""The datasets that read files."""
