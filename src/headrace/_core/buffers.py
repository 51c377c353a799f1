"""The buffers of Arrow arrays as NumPy arrays, without `to_numpy`, which imports pandas."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.spans import Spans


def values_of(array: Any, dtype: Any) -> Array:
    """A view of an array of fixed width, such as numbers or times. Nulls hold any value."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def flags_of(array: Any) -> Array:
    if not len(array):
        return np.empty(0, bool)
    bits = np.frombuffer(array.buffers()[1], np.uint8)
    flags = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
    return flags[array.offset :].view(bool)


def bounds_of(array: Any) -> Array:
    """Where each of an array of strings or of binary starts in its data, and the last one ends."""
    dtype = np.int64 if str(array.type).startswith("large_") else np.int32
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + 1)[array.offset :]


def spans_of(array: Any) -> Spans:
    bounds = bounds_of(array).astype(np.int64, copy=False)
    return Spans(memoryview(array.buffers()[2] or b"").cast("B"), bounds[:-1], bounds[1:])
