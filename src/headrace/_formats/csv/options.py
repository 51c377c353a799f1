"""The options of a CSV file, checked and normalised."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.specs import string
from headrace._formats.table import arguments
from headrace._formats.table.names import normalized
from headrace._plan import checks

DType: TypeAlias = np.dtype[Any]

UNREADABLE = (FormatError, ArgumentError, FileNotFoundError, PermissionError)
"""Inference skips a file with one of these errors, which is raised when the file is read. A
transient error, such as a store's, is not skipped, or two processes could infer different types."""

DATE_UNITS = ("D", "s", "ms", "us", "ns")
_DATE_NAMES = [f"datetime64[{unit}]" for unit in DATE_UNITS]
THOUSANDS = (",", ".", " ", "\N{NO-BREAK SPACE}", "\N{NARROW NO-BREAK SPACE}", "'", "\u2019")


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    """`CsvDataset` describes each. The types are those that the checks convert them to."""

    columns: tuple[int | str, ...] | None = None
    dtypes: DType | tuple[DType | None, ...] | dict[str, DType] | None = None
    delimiter: str | None = None
    header: bool | Literal["auto"] = "auto"
    names: tuple[str, ...] | None = None
    skip_rows: int = 0
    skip_empty_rows: bool | None = None
    comments: tuple[str, ...] = ()
    quotes: bool | Literal["double", "backslash"] = True
    multiline: bool = True
    decimal: str | None = None
    thousands: str | None = None
    na_values: tuple[str, ...] = ()
    fill_value: float | dict[str, float | bytes] = math.nan
    dayfirst: bool | None = None
    date_format: str | dict[str, str] | None = None
    encoding: str = "utf-8"
    compression_type: str | None = None
    verbatim: bool = False
    """As tf.data reads: text keeps its padding and may be any bytes, only an empty cell and
    `na_values` are missing, and a column that a dict of `fill_value` leaves out needs a value."""

    def __post_init__(self) -> None:
        flag = checks.optional(arguments.one_of(True, False))
        arguments.check_all(
            self,
            dtypes=_dtypes,
            delimiter=_delimiter,
            names=checks.optional(_names),
            skip_empty_rows=flag,
            quotes=arguments.one_of(True, False, "double", "backslash"),
            multiline=checks.flag,
            thousands=checks.optional(arguments.one_of(*THOUSANDS)),
            fill_value=_fill_values,
            dayfirst=flag,
            date_format=partial(_by_column, check=checks.optional(_date_format)),
        )
        if self.decimal and self.decimal == self.thousands:
            raise ArgumentError(f"decimal and thousands cannot both be {self.decimal!r}")
        for marker in self.comments:
            if not marker or marker[0] in ' \t"' or marker == self.delimiter:
                raise ArgumentError(
                    f"comments cannot be {marker!r}: a marker is not empty, does not start with a "
                    "blank or a quote, and is not the delimiter"
                )
        if self.columns and len(set(self.columns)) < len(self.columns):
            raise ArgumentError("columns lists a column twice, and a dict has each key once")

    @property
    def given_names(self) -> list[str]:
        """The column names that the options use. Rows have them in this spelling."""
        by_column = (self.dtypes, self.fill_value, self.date_format)
        return [
            *(column for column in self.columns or () if isinstance(column, str)),
            *(name for given in by_column if isinstance(given, dict) for name in given),
        ]

    def keeps_empty_rows(self, width: int) -> bool:
        """Whether a row of empty cells is data. It is if an option gives such cells a meaning."""
        if self.skip_empty_rows is not None:
            return not self.skip_empty_rows
        return width > 1 and ("" in self.na_values or self.fill_value == self.fill_value)

    def dtypes_of(self, keys: Sequence[str]) -> list[DType | None]:
        """The dtype of each column, or None where it is to be inferred."""
        if not isinstance(self.dtypes, tuple):
            return for_each(self.dtypes, keys, None)
        if len(self.dtypes) != len(keys):
            raise ArgumentError(
                f"dtypes lists {len(self.dtypes)} types for {len(keys)} columns. "
                "Give one for each, or a dict by name"
            )
        return list(self.dtypes)


def for_each(given: Any, keys: Sequence[str], default: Any) -> list[Any]:
    """An option that is one value for all columns, or a dict by name."""
    if not isinstance(given, dict):
        return [given] * len(keys)
    loosely = {normalized(name): value for name, value in given.items() if name not in keys}
    return [given[key] if key in given else loosely.get(normalized(key), default) for key in keys]


def _by_column(name: str, given: Any, check: Callable[[str, Any], Any]) -> Any:
    if not isinstance(given, Mapping):
        return check(name, given)
    return {
        checks.text(f"a key of {name}", key): check(f"{name}[{key!r}]", value)
        for key, value in given.items()
    }


def _dtypes(name: str, dtypes: Any) -> Any:
    if isinstance(dtypes, list | tuple):
        return tuple(_dtype(name, dtype) for dtype in dtypes)
    return _by_column(name, dtypes, _dtype)


def _dtype(name: str, given: Any) -> DType | None:
    if given is None:
        return None
    try:
        # A spec has a `dtype`, so that the `element_spec` of one dataset can type another.
        named: Any = given if isinstance(given, type) else getattr(given, "dtype", given)
        dtype: DType = np.dtype(named)
        if dtype.kind in "OSUT" and not (dtype.kind in "SU" and dtype.itemsize):
            return string
        if dtype.kind == "b" or (dtype.isnative and dtype.name in _DATE_NAMES):
            return dtype
    except (TypeError, ValueError):
        dtype = given
    try:
        return arguments.dtype(dtype)
    except (ArgumentError, ArgumentTypeError) as error:
        raise type(error)(
            f"{name} takes integer and float dtypes, bool, bytes for text, and datetime64 with a "
            f"unit of {', '.join(DATE_UNITS)}, not {given!r}"
        ) from None


def _delimiter(name: str, delimiter: object) -> str | None:
    checked = arguments.delimiter(name, delimiter)
    if checked is not None and not (len(checked) == 1 and checked.isascii()):
        raise ArgumentError(
            f"delimiter is one ASCII character, not {delimiter!r}. TableDataset takes longer ones"
        )
    return checked


def _names(name: str, names: Any) -> tuple[str, ...]:
    if not isinstance(names, list | tuple | np.ndarray):
        raise ArgumentTypeError(f"names is a list with a name for every column, not {names!r}")
    checked = arguments.texts(name, names)
    if not checked or len(set(checked)) < len(checked):
        raise ArgumentError(f"names must have a name of its own for every column, not {names!r}")
    return checked


def _fill_values(option: str, given: Any) -> Any:
    def check(name: str, value: Any) -> float | bytes:
        value = arguments.python_scalar(value)
        if isinstance(value, str | bytes) and isinstance(given, Mapping):
            return value.encode() if isinstance(value, str) else value
        if not isinstance(value, int | float):
            raise ArgumentTypeError(
                f"{name} is a number, not {value!r}. A dict by column name may also hold text"
            )
        return value if value == value else math.nan

    return _by_column(option, given, check)


def _date_format(name: str, value: Any) -> str:
    if "%" not in checks.text(name, value):
        raise ArgumentError(f'{name} is a format for strptime, such as "%d/%m/%y", not {value!r}')
    return str(value)
