"""Changing rows as they are read."""

from headrace.compat._reader.transform import TransformSpec, transform_schema

__all__ = ["TransformSpec", "transform_schema"]
