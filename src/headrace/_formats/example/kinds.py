"""The three kinds of list that an Example holds, and how a user's values become one."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from headrace._core.arrays import MOST_AXES, Array, encode, objects
from headrace._core.casts import FLOAT32
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.ragged import RaggedTensor
from headrace._core.sparse import SparseTensor
from headrace._core.specs import string
from headrace._core.tensors import on_host

INT64 = np.dtype(np.int64)
KINDS: dict[np.dtype[Any], int] = {string: 1, FLOAT32: 2, INT64: 3}
"""The number of each dtype's field in a Feature."""
DTYPES = {kind: dtype for dtype, kind in KINDS.items()}
NAMES = {string: "string", FLOAT32: "float32", INT64: "int64"}

# The usual scalars, which take a short way where they surely fit.
_SCALARS: dict[type, np.dtype[Any]] = {
    int: INT64,
    np.int64: INT64,
    float: FLOAT32,
    np.float32: FLOAT32,
    np.float64: FLOAT32,
}
_SAFE = 2**62
_INTEGERS = (int, np.integer, np.bool_)
_TEXTS = (bytes, str, bytearray, memoryview)


def stored_key(key: object) -> bytes:
    if not isinstance(key, str | bytes):
        raise ArgumentTypeError(f"the name of a feature is a str, not {key!r}")
    stored: bytes = encode(key)
    return stored


def as_list(name: str, value: Any) -> Array | None:
    """`value` in C order, as one of the three dtypes. None if it is empty and has no dtype."""
    if type(value) in _SCALARS and -_SAFE < value < _SAFE:
        return np.array([value], _SCALARS[type(value)])
    if isinstance(value, SparseTensor):
        if value.shape != value.values.shape or (value.indices[:, 0] != range(*value.shape)).any():
            raise ArgumentError(f"{name} is sparse. Store its indices and values as two features")
        value = value.values
    if isinstance(value, RaggedTensor):
        raise ArgumentError(f"{name} is ragged. Store its values and row_splits as two features")
    if isinstance(value, _TEXTS):
        return _from_items(name, [value])
    if isinstance(value, list | tuple | range):
        return _from_items(name, _flattened(name, list(value)))
    array = _array(name, value).ravel()
    if array.dtype.kind in "OSUT":
        return _from_items(name, array.tolist()) if array.size else array.astype(string)
    if array.dtype.kind == "u" and array.size and array.max() >= 2**63:
        raise _too_large(name, array.max(), "int64")
    if array.dtype.kind == "u" or np.can_cast(array.dtype, INT64):
        return array.astype(INT64, copy=False)
    if array.dtype.kind == "f" or np.can_cast(array.dtype, FLOAT32):
        return rounded(name, array)
    raise _wrong_type(name, str(array.dtype))


def rounded(name: str, array: Array) -> Array:
    if array.dtype == FLOAT32:
        return array
    with np.errstate(all="ignore"):
        floats = array.astype(FLOAT32)
    if (infinite := np.isinf(floats)).any() and (lost := infinite & np.isfinite(array)).any():
        raise _too_large(name, array[lost][0], "float32")
    return floats


def _array(name: str, value: Any) -> Array:
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise ArgumentError(f"{name} has masked cells, which an Example cannot hold. Fill them")
    return as_array(value)


def as_array(value: Any) -> Array:
    if hasattr(value, "detach"):
        value = on_host(value)
    # With its dtype, a scalar of TensorFlow's keeps the zeros at the end of its bytes.
    return np.asarray(value, getattr(getattr(value, "dtype", None), "as_numpy_dtype", None))


def _flattened(name: str, items: list[Any]) -> list[Any]:
    """Not by NumPy, which would round large integers, and cut zeros from the end of bytes."""
    for _ in range(MOST_AXES):
        if not any(map(_nests, set(map(type, items)))):
            break
        rows = [_array(name, item)[()] if _is_array(type(item)) else item for item in items]
        sizes = {len(row) if _nests(type(row)) else None for row in rows}
        if len(sizes) > 1:
            raise _wrong_type(name, "rows of several sizes")
        items = rows if sizes == {None} else list(chain.from_iterable(rows))
    return items


def _is_array(kind: type) -> bool:
    return hasattr(kind, "__array__") and not issubclass(kind, np.generic)


def _nests(kind: type) -> bool:
    return _is_array(kind) or issubclass(kind, list | tuple | range)


def _from_items(name: str, items: list[Any]) -> Array | None:
    if not items:
        return None
    types = set(map(type, items))
    if all(issubclass(kind, _TEXTS) for kind in types):
        return objects((bytes(encode(item)) for item in items), len(items))
    if any(issubclass(kind, np.timedelta64) or not _is_number(kind) for kind in types):
        raise _wrong_type(name, " and ".join(sorted(kind.__name__ for kind in types)))
    whole = all(issubclass(kind, _INTEGERS) for kind in types)
    try:
        if whole:
            return np.array(list(map(int, items)), INT64)
        return rounded(name, np.array(items, np.longdouble if np.longdouble in types else float))
    except OverflowError:
        raise _too_large(name, "an integer", "int64" if whole else "float32") from None


def _is_number(kind: type) -> bool:
    return issubclass(kind, (*_INTEGERS, float, np.floating)) or (
        issubclass(kind, np.generic) and np.can_cast(kind, FLOAT32)
    )


def _too_large(name: str, value: object, dtype: str) -> ArgumentError:
    return ArgumentError(
        f"{name} holds {value}, which does not fit in {dtype}. Store it as bytes instead"
    )


def _wrong_type(name: str, found: str) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"{name} holds {found}, and an Example takes only integers, floats or strings: "
        "one of the three in a feature, as a value, an array or a list that is not ragged"
    )
