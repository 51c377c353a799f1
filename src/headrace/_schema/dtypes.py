"""The classes that a field may have as its `numpy_dtype`, and casts that keep every value."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import numpy as np

from headrace._core.arrays import Array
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


def dtype_of(field: Any) -> np.dtype[Any]:
    """Native. Strings and times may have no size or unit, and a Decimal is an object."""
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


def class_name(field: Any) -> tuple[str, str]:
    given = field.numpy_dtype
    cls = given if isinstance(given, type) else dtype_of(field).type
    if cls not in _NAMES:
        raise ArgumentTypeError(f"field {field.name!r}: a stored schema cannot name {given!r}")
    return _NAMES[cls]


def is_of(found: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Whatever the byte order, the width of strings and the unit of times."""
    return found.kind == wanted.kind and (
        found.kind in "SUMmV" or found.itemsize == wanted.itemsize
    )


def cast(values: Array, dtype: Any, rounding: bool = False) -> tuple[Array, Array]:
    """Numbers or times as `dtype`, and which of them that changed.

    With `rounding`, a float may become the nearest narrower one, but not infinite.
    """
    dtype = np.dtype(dtype)
    if values.dtype == dtype:
        return values, np.zeros(values.shape, bool)
    given, wanted = values.dtype.kind, dtype.kind
    numbers = given in "biuf" and wanted in "biufc"
    if not (numbers or (given == wanted and given in "cMm")):
        raise ValueError(f"expected {dtype.name}, got {values.dtype.name}")
    with np.errstate(all="ignore"):
        made = values.astype(dtype)
        if rounding and given in "fc" and wanted in "fc":
            return made, np.isfinite(values) & ~np.isfinite(made)
        back = (made.real if numbers else made).astype(values.dtype)
        changed = (back != values) & ((values == values) | (wanted in "biu"))
        if given in "iu" and wanted in "iu":
            changed |= (made < 0) != (values < 0)
        elif given == "f" and wanted in "iu":  # Where a cast saturates, it comes back equal.
            changed |= values.astype(np.float64) >= float(np.iinfo(dtype).max + 1)
        elif given in "iu" and wanted in "fc":
            changed |= abs(made.real.astype(np.float64)) > float(np.iinfo(values.dtype).max + 1)
            changed |= made.real.astype(np.float64) == float(np.iinfo(values.dtype).max + 1)
    return made, changed


def exactly(values: Array, dtype: Any, rounding: bool = False) -> Array:
    made, changed = cast(values, dtype, rounding)
    if changed.any():
        raise ValueError(f"{values[changed].flat[0]} does not fit in {made.dtype.name}")
    return made
