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
    """One field of a `Unischema`: its `name`, `numpy_dtype`, `shape`, `codec` and `nullable`.

    The dtype is a class such as `np.float32`, `np.str_` or `Decimal`, and None in the shape is a
    free size. Without a codec, a value is stored as by `ScalarCodec`. Fields that differ only in
    their codecs are equal.

    **Reading.** The field's dtype decides what is read, and a null is None, also among floats. A
    value that does not fit the dtype or shape is an error, as are a damaged cell and pickled
    objects. Floats may be rounded to a narrower float, and as in petastorm a size of 0 matches any.

    **Writing.** An array must have the field's dtype and shape. Python numbers and lists are
    converted where they fit, and floats are rounded. Any other loss is an error, such as an integer
    out of range, extra digits in a `Decimal` or a time, a float64 in a `FloatType` column, or a
    masked value. NaT is refused, since it would come back as None. A time with a zone is stored as
    UTC.
    """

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
