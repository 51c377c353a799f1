"""Changes of dtype, in which no integer wraps around and no finite value becomes infinite."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.errors import SpecError

FLOAT32 = np.dtype(np.float32)
WHOLE_DOUBLES = 2**53
"""Up to here, float64 holds every whole number."""
INTEGERS = frozenset({int, *(np.dtype(code).type for code in "bBhHiIlLqQ")})

_WIDER = {
    frozenset({np.dtype(narrow), np.dtype(wide)}): np.dtype(wide)
    for narrow, wide in ((np.int32, np.int64), (np.float32, np.float64), (np.int64, np.float64))
}
_array_or_overflow = np.errstate(over="raise")(np.array)
"""The processor's overflow flag is cheaper to read than the result is to search."""


def cast(value: Any, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """A new array. Fractions may be rounded or cut off; `OverflowError` is for what is too big."""
    kind = type(value)
    if (kind is np.ndarray or kind is dtype.type) and value.dtype == dtype:
        return np.array(value, order="C")
    if dtype.kind in "iu":  # NumPy checks Python's integers itself.
        if kind in INTEGERS:
            return np.array(int(value), dtype)
        if kind is list and {int}.issuperset(map(type, value)):
            return np.array(value, dtype)
    elif dtype.char in "efd":
        try:
            return _array_or_overflow(value, dtype, order="C")
        except FloatingPointError:
            pass
    with np.errstate(all="ignore"):
        made = np.array(value, dtype, order="C")
        wrong = lost(value, made)
    if np.count_nonzero(wrong):
        raise OverflowError(f"{np.asarray(value)[wrong][0]} does not fit in {dtype}")
    return made


def lost(value: Any, made: np.ndarray[Any, Any]) -> Any:
    """Which cells wrapped around or overflowed as `value` became `made`. False stands for none."""
    kind = made.dtype.kind
    if made.dtype.type.__module__ == "ml_dtypes":
        kind = "i" if "int" in made.dtype.name else "f"
    if kind in "fc":
        finite = np.isfinite(made)
        if np.count_nonzero(finite) == made.size:
            return False
        return ~finite & np.isfinite(np.array(value, np.clongdouble))
    if kind in "iu":
        given = np.asarray(value)
        if given.dtype.kind in "iub":
            return made != given
        return ~(abs(made.astype(np.float64) - given.astype(np.float64)) < 1)
    if kind in "mM":
        given = np.asarray(value)
        if given.dtype.kind in "OSU":
            given = np.array(value, f"{kind}8")
        if given.dtype.kind == kind and np.can_cast(given.dtype, made.dtype):
            return (made.astype(given.dtype) != given) & ~np.isnat(given)
    return False


def is_blank(leaf: Any) -> bool:
    """Whether an array or its spec is what `[]` becomes, whose float32 is only a default."""
    return 0 in (getattr(leaf, "shape", None) or ()) and leaf.dtype == FLOAT32


def shared_dtype(leaves: Sequence[Any]) -> np.dtype[Any] | None:
    """One for these arrays or specs, if theirs differ only as those of Python's values do: an
    empty list has none of its own, the size of a number picks one of two, and JSON's 1 is an int64
    beside its 0.5."""
    dtypes: set[np.dtype[Any]] = {leaf.dtype for leaf in leaves}
    if len(dtypes) > 1 and FLOAT32 in dtypes:
        dtypes = {leaf.dtype for leaf in leaves if not is_blank(leaf)}
    if len(dtypes) == 1:
        return dtypes.pop()
    wide = _WIDER.get(frozenset(dtypes))
    if wide is not None and wide.kind == "f":
        whole = [
            x for x in leaves if x.dtype == np.int64 and isinstance(x, np.ndarray | np.generic)
        ]
        cells = concatenated(whole, np.dtype(np.int64)) if whole else np.zeros(0)
        if ((cells > WHOLE_DOUBLES) | (cells < -WHOLE_DOUBLES)).any():
            return None
    return wide


def common_dtype(leaves: Sequence[Any], path: str) -> np.dtype[Any]:
    if (dtype := shared_dtype(leaves)) is not None:
        return dtype
    found = " and ".join(sorted({str(leaf.dtype) for leaf in leaves if not is_blank(leaf)}))
    raise SpecError(
        f"{nests.field_name(path)} has the dtypes {found} in one batch. "
        "Give it one dtype where it is made"
    )


def concatenated(arrays: Sequence[Any], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """All cells in a line. `dtype` holds them all, though an empty array may have any other."""
    return np.concatenate(arrays, axis=None, dtype=dtype, casting="unsafe")
