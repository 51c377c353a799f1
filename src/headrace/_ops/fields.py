"""The `field` argument of the stages that work on one part of each element."""

from __future__ import annotations

from typing import Any

from headrace._core import nests
from headrace._core.blocks import Block, Columns, Fields, Rows, from_columns
from headrace._core.errors import SpecError
from headrace._plan import checks


def field_key(name: str, value: Any) -> str | int | None:
    return value if value is None or isinstance(value, str) else checks.whole(name, value)


def key_in(nest: Any, field: str | int) -> Any:
    """A tuple's field may be given by its name, or counted from the end."""
    keys = list(nests.keys_of(nest))
    named = dict(zip(getattr(nest, "_fields", ()), keys, strict=False))
    if isinstance(nest, tuple):
        named |= {key - len(keys): key for key in keys}
    if (key := named.get(field, field)) not in keys:
        has = list(getattr(nest, "_fields", keys)) or "no fields"
        raise SpecError(f"there is no field {field!r}: the element has {has}")
    return key


def with_field(nest: Any, field: str | int | None, value: Any) -> Any:
    if field is None:
        return value
    key = key_in(nest, field)
    return nests.rebuild(nest, [value if at == key else nest[at] for at in nests.keys_of(nest)])


def field_of(block: Block, field: str | int | None) -> Block:
    if field is None:
        return block
    if isinstance(block, Columns | Fields):
        nest = block.data if isinstance(block, Columns) else block.fields
        if not isinstance(nest, Block):
            return from_columns(nest[key_in(nest, field)], len(block))
    return Rows([row[key_in(row, field)] for row in block.elements()])
