"""Arrow arrays as NumPy arrays and as blocks.

All goes through buffers, because `pyarrow.array` and `to_numpy` import pandas if they can.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.buffers import bounds_of as bounds_of
from headrace._core.buffers import flags_of as flags_of
from headrace._core.buffers import spans_of as spans_of
from headrace._core.buffers import values_of as values_of


def bytes_of(array: Any) -> Array:
    """The bytes of all the strings, end to end."""
    bounds = bounds_of(array)
    return np.frombuffer(array.buffers()[2] or b"", np.uint8)[bounds[0] : bounds[-1]]


def arrow_array(
    type: Any, count: int, nulls: Array | None, *parts: Any, children: list[Any] | None = None
) -> Any:
    """`parts` are its buffers, after that of the nulls."""
    valid = None
    if nulls is not None and np.count_nonzero(nulls):
        valid = pa.py_buffer(~np.packbits(nulls, bitorder="little"))
    return pa.Array.from_buffers(type, count, [valid, *map(pa.py_buffer, parts)], children=children)


def binary_array(strings: Sequence[bytes], nulls: Array | None = None) -> Any:
    sizes = np.fromiter(chain([0], map(len, strings)), np.int32, len(strings) + 1)
    offsets = np.cumsum(sizes, dtype=np.int32)
    return arrow_array(pa.binary(), len(strings), nulls, offsets, b"".join(strings))


def number_array(numbers: Array) -> Any:
    kind = pa.from_numpy_dtype(numbers.dtype)
    return arrow_array(kind, len(numbers), None, np.ascontiguousarray(numbers))


def flag_array(flags: Array) -> Any:
    return arrow_array(pa.bool_(), len(flags), None, np.packbits(flags, bitorder="little"))


def filtered(array: Any, mask: Any) -> Any:
    if array.type in (pa.string_view(), pa.binary_view()):  # Arrow has no filter for these.
        return array.cast(pa.large_binary()).filter(mask).cast(array.type)
    return array.filter(mask)
