"""The options of a table, checked and normalised."""

from __future__ import annotations

import codecs
import difflib
import math
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal, Self

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._formats.table import arguments
from headrace._formats.table.arguments import WHITESPACE
from headrace._kernel import table as kernel
from headrace._plan import checks

SHOWN_BYTES = 60
_OTHER_LIBRARIES = {"usecols": "columns", "sep": "delimiter", "nrows": "max_rows"}


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """`read_table` describes each. The types are those that the checks convert them to."""

    columns: tuple[int | str, ...] | None = None
    dtype: np.dtype[Any] = field(default=np.dtype(np.float32))
    delimiter: str | None = None
    comments: tuple[str, ...] = ("#",)
    skip_rows: int = 0
    max_rows: int | None = None
    header: bool | Literal["auto"] = "auto"
    decimal: str | None = None
    na_values: tuple[str, ...] = ()
    fill_value: float = math.nan
    widths: tuple[int, ...] | None = None
    fortran: bool = False
    encoding: str = "utf-8"
    compression_type: str | None = None
    skip_empty_rows: bool | None = None
    threads: int | None = field(default=None, metadata={"tuning": True})
    rounds: bool = field(default=False, metadata={"tuning": True})
    """Whether float32 was asked for. It changes no value, so states and caches leave it out."""

    @classmethod
    def of(cls, *, dtype: Any = None, **options: Any) -> Self:
        """Builds it from a user's keywords, and suggests the right name for an unknown one."""
        known = [option.name for option in fields(cls) if option.name != "rounds"]
        for name in options.keys() - known:
            near = _OTHER_LIBRARIES.get(name) or "".join(difflib.get_close_matches(name, known, 1))
            advice = f"Did you mean {near}?" if near else f"They are {', '.join(known)}"
            raise ArgumentTypeError(f"{name} is not a table option. {advice}")
        if dtype is not None:
            options |= {"dtype": dtype, "rounds": arguments.dtype(dtype) == np.float32}
        return cls(**options)

    def __post_init__(self) -> None:
        arguments.check_all(
            self,
            dtype=lambda _, dtype: arguments.dtype(dtype),
            delimiter=arguments.delimiter,
            max_rows=checks.optional(checks.at_least(0)),
            fill_value=self._checked_fill_value,
            widths=checks.optional(arguments.widths),
            fortran=arguments.one_of(True, False),
            skip_empty_rows=checks.optional(checks.flag),
            threads=checks.optional(checks.positive),
        )
        self._check_together()

    def _checked_fill_value(self, name: str, value: Any) -> float:
        value = arguments.python_scalar(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ArgumentTypeError(f"{name} is a number, not {value!r}")
        if (self.na_values or value == value) and not arguments.fits(value, self.dtype):
            raise ArgumentError(
                f"{self.dtype} cannot hold {name}={value}. Pass a {name} that it can hold"
            )
        # NaN is always the same object, so that two formats with it are equal.
        return value if value == value else math.nan

    def _check_together(self) -> None:
        if self.delimiter is not None and self.widths is not None:
            raise ArgumentError("delimiter and widths are two ways to cut a line: give only one")
        if self.delimiter not in (None, WHITESPACE) and self.point in (self.delimiter or ""):
            raise ArgumentError(
                f"delimiter and decimal cannot both have {self.point!r}. "
                "If such numbers are quoted, leave delimiter out"
            )
        for marker in self.comments:
            if not marker or marker[0] in " \t" or marker in (self.delimiter, self.point):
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
    def point(self) -> str:
        return self.decimal or "."

    @property
    def refuses_rounding(self) -> bool:
        return self.dtype == np.float32 and not self.rounds

    @property
    def fills(self) -> bool:
        """Whether the dtype has a value for a missing cell."""
        return self.dtype.kind not in "iu" or not math.isnan(self.fill_value)

    @property
    def keeps_empty_rows(self) -> bool:
        """Whether a line of nothing but delimiters is a row."""
        if self.skip_empty_rows is None:
            return "" in self.na_values or not math.isnan(self.fill_value)
        return not self.skip_empty_rows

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

    def shown(self, text: bytes) -> str:
        """Escapes it, so that look-alike characters can be seen and control codes do nothing."""
        return ascii(self.decode(text[:SHOWN_BYTES])) + "..." * (len(text) > SHOWN_BYTES)

    def syntax(self, delimiter: str | None) -> kernel.Syntax:
        """How to split lines: at `delimiter`, or if that is None, by `widths` or at spaces."""
        # pandas writes "" for a missing value in one column. With widths, an empty field is a cut
        # line.
        usual = ("NA",) if self.widths else ("NA", "", '""')
        return kernel.Syntax(
            self.encode(delimiter or ""),
            self.widths or (),
            [self.encode(marker) for marker in self.comments],
            [self.encode(text) for text in self.na_values + usual * self.fills],
            self.point,
            self.fortran,
            self._kernel_encoding == "utf-8",
            self.keeps_empty_rows,
        )


@cache
def _extends_ascii(encoding: str) -> bool:
    """Whether every byte is a character, and the first 128 are ASCII's."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    characters = (decoder.decode(bytes([byte])) for byte in range(256))
    return all(c == chr(n) if n < 128 else len(c) == 1 for n, c in enumerate(characters))
