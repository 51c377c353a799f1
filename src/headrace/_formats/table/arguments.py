"""Checks of the options that tables and CSV files share. Each returns the value to keep."""

from __future__ import annotations

import codecs
import math
import operator
from collections.abc import Iterable, Set
from typing import Any

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._kernel import table as kernel
from headrace._plan import checks
from headrace._storage.compression import check_compression

WHITESPACE = r"\s+"
"""The delimiter that stands for runs of spaces and tabs, written as in pandas."""

_FLOATS = ("float16", "bfloat16", "float32", "float64")


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(value.ravel().tolist())
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    return list(value)


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def python_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def check_all(options: object, **own: checks.Check[Any]) -> None:
    """Replaces the fields of frozen options with their checked values, the shared ones first."""
    shared: dict[str, checks.Check[Any]] = {
        "columns": checks.optional(_columns),
        "comments": texts,
        "skip_rows": checks.at_least(0),
        "header": one_of("auto", True, False),
        "decimal": checks.optional(one_of(".", ",")),
        "na_values": lambda name, value: tuple(t.strip(" \t") for t in texts(name, value, True)),
        "encoding": _encoding,
        "compression_type": lambda _, value: check_compression(value),
    }
    for name, check in (shared | own).items():
        object.__setattr__(options, name, check(name, getattr(options, name)))


def one_of(*allowed: object) -> checks.Check[object]:
    def check(name: str, value: object) -> object:
        if not isinstance(value := python_scalar(value), str | bool) or value not in allowed:
            raise ArgumentError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")
        return value

    return check


def _columns(_: str, columns: Any) -> tuple[int | str, ...]:
    if isinstance(columns, Set):
        raise ArgumentTypeError("columns gives an order, and a set has none: use a list")
    if isinstance(columns, range):
        columns = columns[: kernel.MOST_COLUMNS + 1]
    asked = _as_list(columns)
    if not 0 < len(asked) <= kernel.MOST_COLUMNS:
        raise ArgumentError(f"columns takes 1 to {kernel.MOST_COLUMNS:,} columns, or None for all")
    for column in asked:
        if not isinstance(column, str) and not _is_whole(column):
            raise ArgumentTypeError(f"columns takes indices and header names, not {column!r}")
    return tuple(str(c) if isinstance(c, str) else operator.index(c) for c in asked)


def dtype(dtype: Any) -> np.dtype[Any]:
    if isinstance(dtype, str) and dtype == "bfloat16":
        from ml_dtypes import bfloat16

        dtype = bfloat16
    try:
        checked: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"dtype must be a NumPy dtype, not {dtype!r}") from None
    is_number = checked.kind in "iu" or checked.name in _FLOATS
    if dtype is None or not checked.isnative or not is_number:
        raise ArgumentError(f"dtype must be an integer dtype, {', '.join(_FLOATS)}, not {dtype!r}")
    return checked


def delimiter(_: str, delimiter: object) -> str | None:
    if delimiter is None or delimiter == WHITESPACE:
        return None if delimiter is None else WHITESPACE
    if not isinstance(delimiter, str):
        raise ArgumentTypeError(f"delimiter is a str or None, not {delimiter!r}")
    if not delimiter or any(c.isalnum() or c in '+-"\r\n\0' for c in delimiter):
        raise ArgumentError(
            f"delimiter cannot be {delimiter!r}: it is not empty and has no letter, digit, sign, "
            f'quote or line end. For runs of blanks it is r"{WHITESPACE}"'
        )
    # Spaces around the delimiter mean nothing, since cells are stripped of them.
    return delimiter.strip(" ") or delimiter


def texts(name: str, value: Any, numbers: bool = False) -> tuple[str, ...]:
    texts = []
    for text in () if value is None else _as_list(value):
        if numbers and (_is_whole(text) or isinstance(text, float | np.floating)):
            text = str(text)
        if not isinstance(text, str):
            raise ArgumentTypeError(f"{name} takes a str or several, not {text!r}")
        if any(c in text for c in "\r\n\0"):
            raise ArgumentError(f"{name} cannot have a line end or a NUL, as {text!r} does")
        texts.append(str(text))
    return tuple(sorted(texts) if isinstance(value, Set) else texts)


def fits(value: float, dtype: np.dtype[Any]) -> bool:
    """Whether an array of `dtype` can hold the number, if need be rounded to a float."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
    if value != value or abs(value) == math.inf:
        return True
    with np.errstate(over="ignore"):
        return abs(value) < 2**1023 and bool(np.isfinite(dtype.type(float(value))))


def widths(_: str, widths: Any) -> tuple[int, ...]:
    if isinstance(widths, str) or not isinstance(widths, Iterable):
        raise ArgumentTypeError(f"widths lists the width of every field, not {widths!r}")
    checked = tuple(min(checks.positive("widths", width), 1 << 31) for width in _as_list(widths))
    if not 0 < len(checked) <= kernel.MOST_COLUMNS:
        raise ArgumentError(f"widths takes 1 to {kernel.MOST_COLUMNS:,} widths, or None")
    return checked


def _encoding(_: str, encoding: Any) -> str:
    if not isinstance(encoding, str):
        raise ArgumentTypeError(f"encoding is the name of a codec, not {encoding!r}")
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise ArgumentError(f"encoding={encoding!r} is not a text codec that Python has") from None
    name = codecs.lookup(encoding).name
    return "utf-8" if name == "utf-8-sig" else name
