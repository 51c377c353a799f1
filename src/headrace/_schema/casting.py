"""Casts to the dtype of a field. One that would change a value raises a ValueError."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from headrace._core.arrays import MOST_AXES, Array
from headrace._schema.field import UnischemaField, dtype_of, shape_of


def is_of(found: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """It ignores the byte order, the width of strings and the unit of times."""
    same_size = found.kind in "SUMmV" or found.itemsize == wanted.itemsize
    return found.kind == wanted.kind and same_size


def exactly(values: Array, dtype: Any, rounding: bool = False) -> Array:
    """Numbers or times as `dtype`. With `rounding`, a float may become the nearest narrower one,
    but not infinite."""
    dtype = np.dtype(dtype)
    if values.dtype == dtype:
        return values
    given, wanted = values.dtype.kind, dtype.kind
    numbers = given in "biuf" and wanted in "biufc"
    if not (numbers or (given == wanted and given in "cMm")):
        raise ValueError(f"expected {dtype.name}, got {values.dtype.name}")
    with np.errstate(all="ignore"):
        made = values.astype(dtype)
        if rounding and given in "fc" and wanted in "fc":
            changed = np.isfinite(values) & ~np.isfinite(made)
        else:
            back = (made.real if numbers else made).astype(values.dtype)
            changed = (back != values) & ((values == values) | (wanted in "biu"))
        if given in "iu" and wanted in "iu":
            changed |= (made < 0) != (values < 0)
        elif given == "f" and wanted in "iu":  # Where a cast saturates, it comes back equal.
            changed |= values.astype(np.float64) >= float(np.iinfo(dtype).max + 1)
        elif given in "iu" and wanted in "fc":
            floats, limit = made.real.astype(np.float64), float(np.iinfo(values.dtype).max + 1)
            changed |= (floats >= limit) | (floats < -limit)
    if changed.any():
        raise ValueError(f"{values[changed].flat[0]} does not fit in {made.dtype.name}")
    return made


def type_error(expected: Any, value: Any) -> ValueError:
    shown = f" {value!r}"[:60] if isinstance(value, str | bytes | float | Decimal) else ""
    return ValueError(f"expected {expected}, got {type(value).__name__}{shown}")


def scalars(values: Sequence[Any], dtype: np.dtype[Any]) -> Array:
    """Casts numbers or times. A float is rounded to a narrower one; nothing else may change."""
    kinds = set(map(type, values))
    if len(kinds) == 1:
        return _alike(values, kinds.pop(), dtype)
    made = np.empty(len(values), dtype)
    # Each type is converted separately, since NumPy's common type may not hold every value.
    for kind in kinds:
        rows = [row for row, value in enumerate(values) if type(value) is kind]
        made[rows] = _alike([values[row] for row in rows], kind, dtype)
    return made


def _alike(values: Sequence[Any], kind: type, dtype: np.dtype[Any]) -> Array:
    if issubclass(kind, np.ma.MaskedArray) and any(map(np.ma.is_masked, values)):
        raise ValueError("a masked value cannot be stored. Write None in a nullable field")
    if issubclass(kind, np.ndarray) and not any(v.ndim or v.dtype == object for v in values):
        return scalars([value[()] for value in values], dtype)
    if dtype.kind in "Mm":
        return _times(values, dtype)
    if issubclass(kind, int):
        for wide in (np.int64, np.uint64):
            try:
                return exactly(np.array(values, wide), dtype)
            except OverflowError:
                continue
        raise ValueError(f"an integer of more than 64 bits does not fit in {dtype.name}")
    if not issubclass(kind, float | complex | np.number | np.bool_):
        raise type_error(dtype.name, values[0])
    return exactly(np.array(values), dtype, rounding=True)


def _times(values: Sequence[Any], dtype: np.dtype[Any]) -> Array:
    times = [_time(value, dtype) for value in values]
    if len({time.dtype for time in times}) > 1:
        return np.concatenate([exactly(np.array([time]), dtype) for time in times])
    return exactly(np.array(times), dtype)


def _time(value: Any, dtype: np.dtype[Any]) -> Any:
    value = getattr(value, "asm8", value)  # pandas has nanoseconds, which `datetime` hides.
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if not isinstance(value, (date if dtype.kind == "M" else timedelta, dtype.type)):
        raise type_error(dtype.type.__name__, value)
    return dtype.type(value)


def check_shape(field: UnischemaField, found: tuple[int, ...]) -> None:
    """As in petastorm, a size of 0 on either side matches any size."""
    wanted = shape_of(field)
    if found != wanted and (
        len(found) != len(wanted)
        or any(a and b and a != b for a, b in zip(found, wanted, strict=True))
    ):
        raise ValueError(f"expected the shape {wanted}, got {found}")


def as_array(field: UnischemaField, value: Any) -> Array:
    """An array must have the field's dtype. A list is given it, if its values fit."""
    dtype = dtype_of(field)
    if dtype.hasobject:
        raise ValueError("an array of objects could only be stored as a pickle")
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError("the mask of a masked array would be lost")
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if not is_of(array.dtype, dtype):
            raise ValueError(f"expected an array of {dtype.name}, got one of {array.dtype.name}")
    else:
        array = _from_lists(value, dtype)
        if not array.size and array.ndim < len(wanted := shape_of(field)):
            array = array.reshape(*array.shape, *(size or 0 for size in wanted[array.ndim :]))
    check_shape(field, array.shape)
    return array


def _from_lists(value: Any, dtype: np.dtype[Any]) -> Array:
    shape: list[int] = []
    level = [value]
    while level and all(isinstance(item, list | tuple) or np.ndim(item) for item in level):
        if len(sizes := set(map(len, level))) > 1 or len(shape) == MOST_AXES:
            raise ValueError("the lists are ragged, so they do not make an array")
        shape.append(sizes.pop())
        level = list(chain.from_iterable(level))
    if dtype.kind in "SU":
        kind, end = (str, "\0") if dtype.kind == "U" else (bytes, b"\0")
        for item in level:
            if not isinstance(item, kind):
                raise type_error(kind.__name__, item)
            if item[-1:] == end:
                raise ValueError("an array of strings would lose a NUL at the end of one")
        return np.array(level, dtype.kind).reshape(shape)
    if dtype.kind in "Mm" and np.datetime_data(dtype)[0] == "generic":
        dtype = np.result_type(f"{dtype.char}8[D]", *{_time(item, dtype).dtype for item in level})
    return scalars(level, dtype).reshape(shape)
