"""Changing rows as they are read."""

from headrace.compat._reader.transform import TransformSpec as TransformSpec
from headrace.compat._reader.transform import edit_field as edit_field
from headrace.compat._reader.transform import transform_schema as transform_schema
