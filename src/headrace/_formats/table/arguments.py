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

WHITESPACE = r"\s+"
"""The delimiter that stands for runs of blanks and tabs, spelt as in pandas."""

_FLOATS = ("float16", "bfloat16", "float32", "float64")


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(value.ravel().tolist())
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    return list(value)


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def one_of(name: str, value: object, allowed: tuple[object, ...]) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | bool) or value not in allowed:
        raise ArgumentError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")
    return value


def columns(columns: Any) -> tuple[int | str, ...] | None:
    if columns is None:
        return None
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
    if (
        dtype is None
        or not checked.isnative
        or not (checked.kind in "iu" or checked.name in _FLOATS)
    ):
        raise ArgumentError(f"dtype must be an integer dtype, {', '.join(_FLOATS)}, not {dtype!r}")
    return checked


def delimiter(delimiter: object) -> str | None:
    if delimiter is None or delimiter == WHITESPACE:
        return None if delimiter is None else WHITESPACE
    if not isinstance(delimiter, str):
        raise ArgumentTypeError(f"delimiter is a str or None, not {delimiter!r}")
    if not delimiter or any(c.isalnum() or c in '+-"\r\n\0' for c in delimiter):
        raise ArgumentError(
            f"delimiter cannot be {delimiter!r}: it is not empty and has no letter, digit, sign, "
            f'quote or line end. For runs of blanks it is r"{WHITESPACE}"'
        )
    # Cells lose their padding anyway.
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


def fill_value(value: Any, dtype: np.dtype[Any], needed: bool) -> float:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ArgumentTypeError(f"fill_value is a number, not {value!r}")
    if value != value:
        # One object, so that two formats with NaN are equal.
        value = math.nan
    if dtype.kind in "iu":
        fits = np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
    else:
        with np.errstate(over="ignore"):
            fits = abs(value) < 2**1023 and bool(np.isfinite(dtype.type(float(value))))
        fits = fits or value in (math.nan, math.inf, -math.inf)
    if needed and not fits:
        raise ArgumentError(
            f"{dtype} cannot hold fill_value={value}. Pass a fill_value that it can hold"
        )
    number: float = value
    return number


def widths(widths: Any) -> tuple[int, ...] | None:
    if widths is None:
        return None
    if isinstance(widths, str) or not isinstance(widths, Iterable):
        raise ArgumentTypeError(f"widths lists the width of every field, not {widths!r}")
    checked = tuple(min(checks.positive("widths", width), 1 << 31) for width in _as_list(widths))
    if not 0 < len(checked) <= kernel.MOST_COLUMNS:
        raise ArgumentError(f"widths takes 1 to {kernel.MOST_COLUMNS:,} widths, or None")
    return checked


def encoding(encoding: Any) -> str:
    if not isinstance(encoding, str):
        raise ArgumentTypeError(f"encoding is the name of a codec, not {encoding!r}")
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise ArgumentError(f"encoding={encoding!r} is not a text codec that Python has") from None
    name = codecs.lookup(encoding).name
    return "utf-8" if name == "utf-8-sig" else name
