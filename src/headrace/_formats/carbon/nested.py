"""Arrays, maps and structs. They have no null flags: they are null when all they hold is."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._formats.arrow import flag_array
from headrace._formats.carbon.codecs import Undecodable
from headrace._formats.carbon.columns import Column, Kind
from headrace._formats.carbon.page import MOST_BYTES, Page, room, validity


def element_bounds(page: Page) -> Array:
    """Where each array or map starts in its child's page, and the last one ends."""
    page.budget.spend(8 * page.count)
    counts, starts = page.content(8).view(">i4").reshape(-1, 2).T.astype(np.int32, order="C")
    if counts.min(initial=0) < 0 or counts.sum(dtype=np.int64) > MOST_BYTES:
        raise Undecodable("the count of elements in an array is out of range")
    bounds = room(page.count + 1, np.int32)
    bounds[0] = 0
    np.cumsum(counts, dtype=np.int32, out=bounds[1:])
    if ((starts != bounds[:-1]) & (counts != 0)).any():
        raise Undecodable("an array does not start where the one before it ends")
    return bounds


def check_fields(column: Column, page: Page) -> None:
    page.budget.spend(2 * page.count)
    if (page.content(2).view(">i2") != len(column.children)).any():
        raise Undecodable(f"a struct does not have its {len(column.children)} fields")


def list_of(column: Column, bounds: Array, elements: Any) -> Any:
    """An array or a map."""
    nulls = None
    if elements.null_count:
        nulls = np.diff(bounds) == 1
        nulls[nulls] = ~_present(elements)[bounds[:-1][nulls]]
        if nulls.any():
            kept = np.ones(len(elements), bool)
            kept[bounds[:-1][nulls]] = False
            elements = elements.filter(flag_array(kept))
            bounds[1:] -= np.cumsum(nulls, dtype=np.int32)
    if column.kind == Kind.MAP:
        keys, values = elements.field(0), elements.field(1)
        if keys.null_count:
            raise Undecodable("a map has a null key, which Arrow cannot hold")
        entry = pa.struct([column.arrow_type.key_field, column.arrow_type.item_field])
        elements = pa.Array.from_buffers(entry, len(keys), [None], children=[keys, values])
    buffers = [validity(nulls), pa.py_buffer(bounds)]
    return pa.Array.from_buffers(column.arrow_type, len(bounds) - 1, buffers, children=[elements])


def struct_of(column: Column, count: int, fields: list[Any]) -> Any:
    valid = None
    if all(field.null_count for field in fields):
        valid = pa.py_buffer(np.bitwise_or.reduce([_valid_bits(field) for field in fields]))
    return pa.Array.from_buffers(column.arrow_type, count, [valid], children=fields)


def _valid_bits(array: Any) -> Array:
    return np.frombuffer(array.buffers()[0], np.uint8)


def _present(array: Any) -> Array:
    return np.unpackbits(_valid_bits(array), count=len(array), bitorder="little").view(bool)
