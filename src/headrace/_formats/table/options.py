"""The options of a table, checked and normalised."""

from __future__ import annotations

import codecs
import difflib
import math
import operator
from collections.abc import Iterable, Set
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal, Self

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._kernel import table as kernel
from headrace._storage.compression import check_compression

BLANKS = r"\s+"
"""The delimiter that stands for runs of blanks and tabs, spelt as in pandas."""

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_NAMES_ELSEWHERE = {
    "usecols": "columns",
    "sep": "delimiter",
    "nrows": "max_rows",
    "missing_values": "na_values",
    "compression": "compression_type",
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is described in docs/tables.md. They accept more than the types they are kept as."""

    columns: tuple[int | str, ...] | None = None
    dtype: np.dtype[Any] = field(default=np.dtype(np.float32))
    delimiter: str | None = None
    comments: tuple[str, ...] = ("#",)
    skip_rows: int = 0
    max_rows: int | None = None
    header: bool | Literal["auto"] = "auto"
    decimal: str = "."
    na_values: tuple[str, ...] = ()
    fill_value: float = math.nan
    widths: tuple[int, ...] | None = None
    fortran: bool = False
    encoding: str = "utf-8"
    compression_type: str | None = None
    threads: int | None = field(default=None, metadata={"tuning": True})

    def __new__(cls, **options: Any) -> Self:
        known = [option.name for option in fields(cls)]
        for name in options:
            if name not in known:
                near = _NAMES_ELSEWHERE.get(name) or "".join(
                    difflib.get_close_matches(name, known, 1)
                )
                advice = f"Did you mean {near}?" if near else f"They are {', '.join(known)}"
                raise ArgumentTypeError(f"{name} is not a table option. {advice}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        dtype = _dtype(self.dtype)
        na_values = _texts("na_values", self.na_values, numbers=True)
        checked = {
            "columns": _columns(self.columns),
            "dtype": dtype,
            "delimiter": _delimiter(self.delimiter),
            "comments": _texts("comments", self.comments),
            "skip_rows": _count("skip_rows", self.skip_rows, 0),
            "max_rows": None if self.max_rows is None else _count("max_rows", self.max_rows, 0),
            "header": _one_of("header", self.header, ("auto", True, False)),
            "decimal": _one_of("decimal", self.decimal, (".", ",")),
            "na_values": tuple(text.strip(" \t") for text in na_values),
            "fill_value": _fill_value(self.fill_value, dtype, needed=bool(na_values)),
            "widths": _widths(self.widths),
            "fortran": _one_of("fortran", self.fortran, (True, False)),
            "encoding": _encoding(self.encoding),
            "compression_type": check_compression(self.compression_type),
            "threads": None if self.threads is None else _count("threads", self.threads, 1),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        self._check_together()

    def _check_together(self) -> None:
        if self.delimiter is not None and self.widths is not None:
            raise ArgumentError("delimiter and widths are two ways to cut a line: give only one")
        if self.delimiter not in (None, BLANKS) and self.decimal in (self.delimiter or ""):
            raise ArgumentError(
                f"delimiter and decimal cannot both have {self.decimal!r}. "
                "If such numbers are quoted, leave delimiter out"
            )
        for marker in self.comments:
            if not marker or marker[0] in " \t" or marker in (self.delimiter, self.decimal):
                raise ArgumentError(
                    f"comments cannot be {marker!r}: a marker is not empty, does not start with a "
                    "blank, and is not the delimiter or the decimal sign. None means no comments"
                )
        if self.names and self.header is False:
            raise ArgumentError(f"columns has the name {self.names[0]!r}, which header=False hides")
        for text in (self.delimiter or "", *self.comments, *self.na_values):
            try:
                self.encode(text)
            except UnicodeError:
                raise ArgumentError(f"encoding={self.encoding!r} cannot spell {text!r}") from None

    @property
    def names(self) -> list[str]:
        return [column for column in self.columns or () if isinstance(column, str)]

    @property
    def known_width(self) -> int | None:
        """The length of a result's rows, if the options alone fix it."""
        return len(self.columns or self.widths or ()) or None

    @property
    def transcoded(self) -> bool:
        """Whether the kernel gets the text as UTF-8, not as it is stored."""
        return self.encoding != "utf-8" and not _extends_ascii(self.encoding)

    @property
    def _kernel_encoding(self) -> str:
        return "utf-8" if self.transcoded else self.encoding

    def encode(self, text: str) -> bytes:
        return text.encode(self._kernel_encoding)

    def decode(self, text: bytes) -> str:
        return text.decode(self._kernel_encoding, "backslashreplace")

    def syntax(self, delimiter: str | None) -> kernel.Syntax:
        """How to cut lines at `delimiter`; at runs of blanks or by `widths` if it is None."""
        return kernel.Syntax(
            self.encode(delimiter or ""),
            self.widths or (),
            [self.encode(marker) for marker in self.comments],
            [self.encode(text) for text in self.na_values],
            self.decimal,
            self.fortran,
            self._kernel_encoding == "utf-8",
        )

    def fill_bytes(self) -> bytes:
        return np.array(self.fill_value if self.na_values else 0, self.dtype).tobytes()


@cache
def _extends_ascii(encoding: str) -> bool:
    """Whether every byte is a character, and the first 128 are ASCII's."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    characters = (decoder.decode(bytes([byte])) for byte in range(256))
    return all(c == chr(n) if n < 128 else len(c) == 1 for n, c in enumerate(characters))


def _several(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(value.ravel().tolist())
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    return list(value)


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _count(name: str, value: Any, least: int) -> int:
    if not _is_whole(value):
        raise ArgumentTypeError(f"{name} takes a whole number, not {value!r}")
    if value < least:
        raise ArgumentError(f"{name} must be {least} or more, not {value}")
    return operator.index(value)


def _one_of(name: str, value: object, allowed: tuple[object, ...]) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | bool) or value not in allowed:
        raise ArgumentError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")
    return value


def _columns(columns: Any) -> tuple[int | str, ...] | None:
    if columns is None:
        return None
    if isinstance(columns, Set):
        raise ArgumentTypeError("columns gives an order, and a set has none: use a list")
    if isinstance(columns, range):
        columns = columns[: kernel.MOST_COLUMNS + 1]
    asked = _several(columns)
    if not 0 < len(asked) <= kernel.MOST_COLUMNS:
        raise ArgumentError(f"columns takes 1 to {kernel.MOST_COLUMNS:,} columns, or None for all")
    for column in asked:
        if not isinstance(column, str) and not _is_whole(column):
            raise ArgumentTypeError(f"columns takes indices and header names, not {column!r}")
    return tuple(str(c) if isinstance(c, str) else operator.index(c) for c in asked)


def _dtype(dtype: Any) -> np.dtype[Any]:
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


def _delimiter(delimiter: object) -> str | None:
    if delimiter is None or delimiter == BLANKS:
        return None if delimiter is None else BLANKS
    if not isinstance(delimiter, str):
        raise ArgumentTypeError(f"delimiter is a str or None, not {delimiter!r}")
    if not delimiter or any(c.isalnum() or c in '+-"\r\n\0' for c in delimiter):
        raise ArgumentError(
            f"delimiter cannot be {delimiter!r}: it is not empty and has no letter, digit, sign, "
            f'quote or line end. For runs of blanks it is r"{BLANKS}"'
        )
    # Cells lose their padding anyway.
    return delimiter.strip(" ") or delimiter


def _texts(name: str, value: Any, numbers: bool = False) -> tuple[str, ...]:
    texts = []
    for text in () if value is None else _several(value):
        if numbers and (_is_whole(text) or isinstance(text, float | np.floating)):
            text = str(text)
        if not isinstance(text, str):
            raise ArgumentTypeError(f"{name} takes a str or several, not {text!r}")
        if any(c in text for c in "\r\n\0"):
            raise ArgumentError(f"{name} cannot have a line end or a NUL, as {text!r} does")
        texts.append(str(text))
    return tuple(sorted(texts) if isinstance(value, Set) else texts)


def _fill_value(value: Any, dtype: np.dtype[Any], needed: bool) -> float:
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
            f"{dtype} cannot hold fill_value={value}, which na_values read as. "
            "Give a fill_value that it can hold, or another dtype"
        )
    number: float = value
    return number


def _widths(widths: Any) -> tuple[int, ...] | None:
    if widths is None:
        return None
    if isinstance(widths, str) or not isinstance(widths, Iterable):
        raise ArgumentTypeError(f"widths lists the width of every field, not {widths!r}")
    checked = tuple(min(_count("widths", width, 1), 1 << 31) for width in _several(widths))
    if not 0 < len(checked) <= kernel.MOST_COLUMNS:
        raise ArgumentError(f"widths takes 1 to {kernel.MOST_COLUMNS:,} widths, or None")
    return checked


def _encoding(encoding: Any) -> str:
    if not isinstance(encoding, str):
        raise ArgumentTypeError(f"encoding is the name of a codec, not {encoding!r}")
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise ArgumentError(f"encoding={encoding!r} is not a text codec that Python has") from None
    name = codecs.lookup(encoding).name
    return "utf-8" if name == "utf-8-sig" else name
