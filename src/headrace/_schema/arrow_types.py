"""Arrow's types, and the NumPy dtypes of their values."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.buffers import flags_of, values_of

_is = pa.types
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())


def plain_type(kind: Any) -> Any:
    """The type without the dictionary or extension around it."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return plain_type(kind.value_type) if _is.is_dictionary(kind) else kind


def plain(array: Any) -> Any:
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    if _is.is_dictionary(array.type):
        return plain(array.dictionary_decode())
    if array.type in (_TEXTS[2], _BINARIES[2]) or _is.is_fixed_size_binary(array.type):
        return array.cast(pa.large_binary())
    return array


def size_of(cells: Any) -> int:
    """The bytes of an array or a batch. An older pyarrow has no `nbytes` for view types."""
    try:
        return int(cells.nbytes)
    except pa.ArrowTypeError:
        return int(cells.get_total_buffer_size())


def is_text(kind: Any) -> bool:
    return kind in _TEXTS


def is_binary(kind: Any) -> bool:
    return kind in _BINARIES or _is.is_fixed_size_binary(kind)


def is_bytes(kind: Any) -> bool:
    return kind in _TEXTS or is_binary(kind)


def is_array(kind: Any) -> bool:
    """Whether it is a list that a Unischema reads as an array. Maps and list views are objects."""
    return bool(_is.is_list(kind) or _is.is_large_list(kind) or _is.is_fixed_size_list(kind))


def is_list(kind: Any) -> bool:
    return _is.is_nested(kind) and not _is.is_struct(kind)


def dtype_of(kind: Any) -> np.dtype[Any]:
    """The dtype of a type that is not nested. A time of day is the time since midnight."""
    if _is.is_integer(kind) or _is.is_floating(kind):
        letter = "f" if _is.is_floating(kind) else "i" if _is.is_signed_integer(kind) else "u"
        return np.dtype(f"{letter}{kind.bit_width // 8}")
    if _is.is_date(kind):
        return np.dtype("M8[D]" if _is.is_date32(kind) else "M8[ms]")
    if _is.is_timestamp(kind):
        return np.dtype(f"M8[{kind.unit}]")
    if _is.is_time(kind) or _is.is_duration(kind):
        return np.dtype(f"m8[{kind.unit}]")
    return np.dtype(bool if _is.is_boolean(kind) else object)


def to_numpy(array: Any) -> Array:
    """Booleans, numbers or times, as a view if that can be. Nulls hold any value."""
    dtype = dtype_of(array.type)
    if dtype.kind == "b":
        return flags_of(array)
    if dtype.itemsize != array.type.byte_width:
        return values_of(array, np.int32).astype(dtype)
    return values_of(array, dtype)


def stored_dtype(kind: Any) -> np.dtype[Any] | None:
    """The dtype that a Unischema reads this type as, or None if it reads objects."""
    dtype = np.dtype("M8[D]") if _is.is_date(kind) else dtype_of(kind)
    return None if dtype.hasobject or _is.is_time(kind) else dtype


def element_class(kind: Any) -> tuple[type, tuple[int | None, ...]]:
    """The `numpy_dtype` and the shape of a field for a column of this type."""
    if _is.is_dictionary(kind):
        return element_class(kind.value_type)
    if is_array(kind):
        cls, shape = element_class(kind.value_type)
        return cls, (getattr(kind, "list_size", None), *shape)
    if (dtype := stored_dtype(kind)) is not None:
        return dtype.type, ()
    if _is.is_decimal(kind):
        return Decimal, ()
    return np.str_ if is_text(kind) else np.bytes_ if is_binary(kind) else np.object_, ()
