"""Typed schemas for rows of arrays and images, their codecs, and windows of rows."""
