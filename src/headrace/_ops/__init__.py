"""Operators: one file for each, or for each close family."""
