"""The names of `field=value` folders."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import pyarrow as pa

from headrace._schema.columns import UnfitValue

_NULL = "__HIVE_DEFAULT_PARTITION__"
_LONGEST_NAME = 255
# Spark's set. Besides, a name that ends in "~" would pass for a backup, and a text for a null.
_ESCAPED = re.compile(rf"""[\x00-\x1f"#%'*/:=?\\\x7f{{\[\]^]|~\Z|\A_(?={_NULL[1:]}\Z)""")


def unfit(row: int, name: str, why: str) -> UnfitValue:
    error = UnfitValue(f"field {name!r}: {why}")
    error.row = row
    return error


def folders_of(name: str, cells: Any) -> list[str]:
    """The folder of each cell, with "/" at its end."""
    if pa.types.is_temporal(cells.type) or pa.types.is_floating(cells.type):
        cells = cells.cast(pa.string())
    values = cells.to_pylist()
    folders = {}
    for value in dict.fromkeys(values):
        try:
            folder = f"{name}={_text(value)}"
        except UnicodeDecodeError:
            raise unfit(
                values.index(value), name, "it names a folder, so it must be UTF-8"
            ) from None
        if len(folder.encode()) > _LONGEST_NAME:
            why = f"it names a folder, which would be over {_LONGEST_NAME} bytes long"
            raise unfit(values.index(value), name, why)
        folders[value] = f"{folder}/"
    return list(map(folders.__getitem__, values))


def levels_of(path: str) -> tuple[str, ...]:
    """The fields in the folders that lead to a file."""
    return tuple(folder.partition("=")[0] for folder in path.split("/")[:-1])


def _text(value: Any) -> str:
    if value is None:
        return _NULL
    if isinstance(value, int):  # A bool too, since petastorm reads Spark's "false" as True.
        return f"{value:d}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    text = value.decode() if isinstance(value, bytes) else value
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)
