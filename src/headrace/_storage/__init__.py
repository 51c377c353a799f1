"""Paths, globs, byte ranges and compression."""
