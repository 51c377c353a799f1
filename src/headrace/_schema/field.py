"""One field of a Unischema, with its dtype and its shape."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from headrace._core.errors import ArgumentTypeError

_NUMPY = (
    *("bool_", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128", "str_", "bytes_"),
    *("datetime64", "timedelta64", "object_", "longlong", "ulonglong", "intc", "uintc"),
)

CLASSES: dict[tuple[str, str], type] = {
    **{("numpy", name): getattr(np, name) for name in _NUMPY},
    **{("builtins", cls.__name__): cls for cls in (int, float, bool, str, bytes, object)},
    ("decimal", "Decimal"): Decimal,
    ("numpy", "bool"): np.bool_,
    ("numpy", "unicode_"): np.str_,
    ("numpy", "string_"): np.bytes_,
    ("builtins", "long"): int,
    ("builtins", "unicode"): str,
}
"""By module and name. The first name of each class is the one that NumPy 1 and 2 both know."""

_NAMES = {cls: name for name, cls in reversed(CLASSES.items())}


class UnischemaField(NamedTuple):
    """One field. `None` in `shape` is a free size. Equality and hash leave out the codec."""

    name: str
    numpy_dtype: Any
    shape: Any
    codec: Any = None
    nullable: bool = False

    def _key(self) -> tuple[Any, ...]:
        shape = tuple(self.shape) if isinstance(self.shape, list) else self.shape
        return self.name, self.numpy_dtype, shape, self.nullable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UnischemaField) and self._key() == other._key()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)


# Pickles and fingerprints hold the module of a public class.
UnischemaField.__module__ = "headrace._schema.unischema"


def shape_of(field: UnischemaField) -> tuple[int | None, ...]:
    return tuple(None if size is None else int(size) for size in field.shape or ())


def dtype_of(field: UnischemaField) -> np.dtype[Any]:
    """In native byte order. Strings and times may lack a size or unit. A Decimal is an object."""
    try:
        if field.numpy_dtype is not None:
            dtype: np.dtype[Any] = np.dtype(field.numpy_dtype)
            return dtype.newbyteorder("=")
    except (TypeError, ValueError):
        pass
    raise ArgumentTypeError(
        f"field {field.name!r}: numpy_dtype must be a class such as np.int32, np.str_ or Decimal, "
        f"not {field.numpy_dtype!r}"
    )


def class_name(field: UnischemaField) -> tuple[str, str]:
    given = field.numpy_dtype
    cls = given if isinstance(given, type) else dtype_of(field).type
    if cls not in _NAMES:
        raise ArgumentTypeError(f"field {field.name!r}: a stored schema cannot name {given!r}")
    return _NAMES[cls]
