"""Changing rows as they are read."""

from headrace.compat._reader.transform import TransformSpec, edit_field, transform_schema

__all__ = ["TransformSpec", "edit_field", "transform_schema"]
