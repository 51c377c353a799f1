"""Schemas, and petastorm's helpers for rows."""

from typing import Any, NoReturn

from headrace._core.errors import ArgumentError
from headrace._schema import unischema as _schemas
from headrace._schema.field import UnischemaField
from headrace._schema.unischema import Unischema, match_unischema_fields
from headrace.compat._reader.errors import UnsupportedError

__all__ = [
    "Unischema",
    "UnischemaField",
    "dict_to_spark_row",
    "insert_explicit_nulls",
    "match_unischema_fields",
]

_UNISCHEMA_FIELD_ORDER = "preserve_input_order"
"""Set to "alphabetical", it sorts the fields of every schema that is made or opened afterwards."""

_schemas.sorts_fields = lambda: _UNISCHEMA_FIELD_ORDER.lower() == "alphabetical"


def insert_explicit_nulls(unischema: Unischema, row_dict: dict[str, Any]) -> None:
    """Adds `None` for each nullable field that the row lacks."""
    for name, field in unischema.fields.items():
        if name not in row_dict and not field.nullable:
            raise ArgumentError(f"the row lacks the field {name!r}, which is not nullable")
        row_dict.setdefault(name, None)


def dict_to_spark_row(unischema: Unischema, row_dict: dict[str, Any]) -> NoReturn:
    """Raises `NotImplementedError`. Use `hr.write_dataset`."""
    raise UnsupportedError(
        "headrace writes without Spark. Give the dicts as they are to "
        "headrace.write_dataset(url, rows, schema), which checks and encodes them"
    )
