"""Python numbers, strings and lists as arrays, by tf.data's rules."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from headrace._core.casts import cast
from headrace._core.errors import SpecError
from headrace._core.tensors import is_tensor, on_host_if_possible

Array: TypeAlias = np.ndarray[Any, Any]

PYTHON_NUMBERS = frozenset({bool, int, float, complex})

WHOLE_FLOATS = 2.0**24
"""Up to here, float32 holds every whole number."""
MOST_AXES = 64  # NumPy's.

ALIGNMENT = 64
WORTH_ALIGNING = 1 << 17


def objects(values: Iterable[Any], count: int = -1) -> Array:
    """A 1-D array of these very objects, even if they are sequences."""
    return np.fromiter(values, object, count)


def aligned(
    shape: tuple[int, ...], dtype: np.dtype[Any], spare: deque[Array] | None = None
) -> Array:
    """As `np.empty`. TensorFlow and JAX take a large one over without a copy.

    Its memory comes from `spare`, and goes there once nothing uses it. That saves the system from
    clearing fresh pages, which takes as long as filling them.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < WORTH_ALIGNING or dtype.hasobject:
        return np.empty(shape, dtype)
    room = spare.pop() if spare else None
    if room is None or len(room) != size + ALIGNMENT:
        room = np.empty(size + ALIGNMENT, np.uint8)
    if spare is not None:  # Every view keeps the array over the buffer alive.
        weakref.finalize(lent := np.frombuffer(room.data, np.uint8), spare.append, room)
        room = lent
    return np.ndarray(shape, dtype, room, -room.ctypes.data % ALIGNMENT)


def rejoined(parts: Sequence[Array]) -> Array | None:
    """If these are, in order, all the rows of a large array from `aligned`: that, with no copy."""
    first, room = parts[0], parts[0].base
    if type(room) is not np.ndarray or room.nbytes < WORTH_ALIGNING or room is not parts[-1].base:
        return None
    start = end = first.ctypes.data
    for part in parts:
        alike = part.dtype == first.dtype and part.shape[1:] == first.shape[1:]
        if not (alike and part.flags.carray and part.ctypes.data == end):
            return None
        end += part.nbytes
    if room.nbytes != end - start + ALIGNMENT or room.dtype != np.uint8 or room.ndim != 1:
        return None
    shape = (sum(map(len, parts)), *first.shape[1:])
    return np.ndarray(shape, first.dtype, room, start - room.ctypes.data)


def encoded(array: Array) -> Array:
    """An object array in which each `str` has become UTF-8 `bytes`."""
    items = array.ravel().tolist()
    return objects(map(encode, items), len(items)).reshape(array.shape)


def encode(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    return bytes.__bytes__(value) if isinstance(value, bytes) else value


def to_array(value: Any) -> Array:
    """A new array from a number, or from nested lists."""
    shape: list[int] = []
    level = [value]
    while True:
        kinds = set(map(type, level))
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            flat = _flat(level, kinds)
            return flat.reshape(*shape, *flat.shape[1:]) if shape else flat.reshape(())
        sizes = {len(item) if _has_rows(item) else -1 for item in level}
        if len(sizes) > 1:
            raise _ragged(sorted(sizes))
        if len(shape) == MOST_AXES:
            raise SpecError(
                f"a list becomes one array, but this one nests over {MOST_AXES} deep. "
                "Does it hold itself?"
            )
        shape.append(sizes.pop())
        level = list(chain.from_iterable(level))


def _has_rows(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _ragged(sizes: Sequence[Any]) -> SpecError:
    told = " and ".join("none" if size == -1 else str(size) for size in sizes[:2])
    return SpecError(
        f"a list becomes one array, but this one is ragged: its items have the sizes {told}. "
        "Pad them, use a tuple, or give them one at a time through from_generator"
    )


def _flat(items: list[Any], kinds: set[type]) -> Array:
    if kinds <= PYTHON_NUMBERS:
        return _from_numbers(items, kinds)
    if is_tensor(items[0]):
        arrays = list(map(on_host_if_possible, items))
        if set(map(type, arrays)) == {np.ndarray} and len({a.shape for a in arrays}) == 1:
            items, kinds = arrays, {np.ndarray}
    if any(issubclass(kind, np.ndarray) for kind in kinds):
        shapes = {np.shape(item) for item in items}
        if len(shapes) > 1:
            raise _ragged(sorted(shapes))
        stacked = _typed(items, kinds)
        return encoded(stacked) if stacked.dtype.kind in "SUT" else stacked
    texts = {kind for kind in kinds if issubclass(kind, str | bytes)}
    numbers = {k for k in kinds - texts if issubclass(k, int | float | complex | np.generic)}
    if numbers == kinds:
        return _typed(items, kinds)
    if numbers and (texts or type(None) in kinds):
        other = "text" if texts else "None"
        raise SpecError(
            f"a list becomes one array, but this one mixes numbers and {other}. Use a tuple"
        )
    return objects(items, len(items))


def _typed(items: list[Any], kinds: set[type]) -> Array:
    """Python numbers take the dtype of the NumPy values beside them, where they fit in it."""
    if weak := kinds & PYTHON_NUMBERS:
        dtypes = {np.asarray(item).dtype for item in items if type(item) not in weak}
        with suppress(OverflowError, TypeError):
            dtype = np.result_type(*dtypes, *(kind() for kind in weak))
            floats = [item for item in items if type(item) is float]
            if dtype != np.float32 or not too_wide(np.array(floats)).any():
                return cast(items, dtype)
    return np.array(items)


def too_wide(floats: Array) -> Any:
    """Which float64 values float32 would make infinite, or merge with another whole number."""
    with np.errstate(all="ignore"):
        moved = abs(floats.astype(np.float32) - floats)
    return (moved == np.inf) | ((moved >= 1) & (abs(floats) < 2**53))


def _from_floats(items: list[Any]) -> Array:
    try:
        if math.hypot(*items) <= WHOLE_FLOATS:  # The fastest bound on them all.
            return np.array(items, np.float32)
        floats = np.array(items, np.float64)
    except OverflowError:
        raise SpecError("an integer does not fit in float64. Make it a string") from None
    return floats if too_wide(floats).any() else floats.astype(np.float32)


def _from_numbers(items: list[Any], kinds: set[type]) -> Array:
    if complex in kinds:
        return np.array(items, np.complex128)
    if float in kinds or not items:
        return _from_floats(items)
    if kinds == {bool}:
        return np.array(items, np.bool_)
    low, high = min(items), max(items)
    if low >= -(2**31) and high < 2**31:
        return np.array(items, np.int32)
    if low >= -(2**63) and high < 2**63:
        return np.array(items, np.int64)
    if low >= 0 and high < 2**64:
        return np.array(items, np.uint64)
    raise SpecError("an integer does not fit in 64 bits. Make it a float, or a string")
