"""Turning texts into rows of tokens."""
