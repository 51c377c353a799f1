"""What a line near the top of a file looks like, under each delimiter that it might have."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from headrace._formats.table.arguments import WHITESPACE
from headrace._formats.table.options import TableOptions
from headrace._kernel import table as kernel

Delimiter: TypeAlias = str | None
"""None is runs of blanks, or fixed widths."""

NUMBER, MISSING, TEXT = "n", "g", "t"

GUESSED = ("\t", ";", "|", ",")
"""In order of preference: the earlier are the less likely to occur inside a cell."""

_CHECKED_CELLS = 256
_SIGN = r"(?:[-+]|\xe2\x88\x92|\xe2\x80\x93)?"
_GROUPING = r"(?:[_']|\xc2?\xa0|\xe2\x80[\x89\x99\xaf])"
_INVISIBLE = r"(?:\xc2?\xa0|\xe2\x80[\x89\x8b\xaf]|[\x0b\x0c\x1a])*"
# A damaged number must not pass for a header, which would drop its row without a word.
_LIKE_A_NUMBER = re.compile(
    rf"""(?!\d+\.\d+\.\d+$) {_INVISIBLE} ["']? (?:[<>]=?\ ?)? {_SIGN} (?:
        (?=[.,]?\d) [\d.]* (?:{_GROUPING}[\d.]+)* (?:,[\d.]+)? (?:[ed]{_SIGN}\d+)? %?
        | \d*\.\d+ [ed]{_SIGN} | (?=[^.]*\.) [\d.*] [-+\d.ed*]* [\d*]
        | 0x[\da-f]+ | \([\d,]*\.\d+\) | [\d.]*\d- | (?:\$|\xc2\xa3|\xe2\x82\xac)[\d.,]*\d
        | (?:\xef\xbc[\x8b-\x99])+
    ) ["']? {_INVISIBLE}""".encode(),
    re.IGNORECASE | re.VERBOSE,
)
_LIKE_MISSING = re.compile(rb"|\"\"|\?|\*+|N/?A|n/a|null|NULL|None|#[A-Z/0]+[!?]?|#{4,}")
_MAX_CHECKED_BYTES = 1000
_AS_SPACES = bytes.maketrans("".join(GUESSED).encode(), b" " * len(GUESSED))


class LineSplitter:
    """The delimiters that the options allow, and the syntax of each."""

    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.delimiters: tuple[Delimiter, ...]
        if options.widths is not None or options.delimiter == WHITESPACE:
            self.delimiters = (None,)
        elif options.delimiter is not None:
            self.delimiters = (options.delimiter,)
        else:
            self.delimiters = (*(d for d in GUESSED if d not in options.comments), None)
        self._syntaxes: dict[Delimiter, kernel.Syntax] = {}

    def syntax(self, delimiter: Delimiter) -> kernel.Syntax:
        if delimiter not in self._syntaxes:
            self._syntaxes[delimiter] = self.options.syntax(delimiter)
        return self._syntaxes[delimiter]

    def delimiters_in(self, text: bytes) -> list[Delimiter]:
        """Those worth trying. The last is always among them."""
        *guesses, last = self.delimiters
        return [d for d in guesses if d and ord(d) in text] + [last]

    def has_cells(self, text: bytes) -> bool:
        return any(self.syntax(d).split(text, 1) for d in reversed(self.delimiters_in(text)))

    def kinds(self, cells: Sequence[bytes]) -> str:
        """NUMBER, GAP or TEXT for each of the first cells."""
        syntax = self.syntax(self.delimiters[-1])
        return "".join(
            [NUMBER if syntax.is_number(c) else _kind(c, syntax) for c in cells[:_CHECKED_CELLS]]
        )


def _kind(cell: bytes, syntax: kernel.Syntax) -> str:
    if len(cell) <= _MAX_CHECKED_BYTES and _LIKE_A_NUMBER.fullmatch(cell):
        return NUMBER
    return MISSING if _LIKE_MISSING.fullmatch(cell) or syntax.is_missing(cell) else TEXT


def is_half_numbers(kinds: str) -> bool:
    return NUMBER in kinds and 2 * kinds.count(NUMBER) >= len(kinds)


@dataclass(slots=True, eq=False)
class Line:
    splitter: LineSplitter
    number: int
    offset: int
    text: bytes
    comments: tuple[bytes, ...]
    """The last few between the line before and this one."""
    _cells: dict[Delimiter, list[bytes]] = field(default_factory=dict)
    _kinds: dict[Delimiter, str] = field(default_factory=dict)

    @property
    def delimiters(self) -> list[Delimiter]:
        return self.splitter.delimiters_in(self.text)

    def cells(self, delimiter: Delimiter) -> list[bytes]:
        if delimiter not in self._cells:
            self._cells[delimiter] = self.splitter.syntax(delimiter).split(self.text)
        return self._cells[delimiter]

    def filled(self, delimiter: Delimiter) -> int:
        """How many cells it has, not counting empty ones at its end."""
        cells = self.cells(delimiter)
        return next((n for n in range(len(cells), 0, -1) if cells[n - 1]), 0)

    def selected(self, delimiter: Delimiter, columns: Sequence[int] | None) -> list[bytes]:
        """Those of `columns` that it has."""
        cells = self.cells(delimiter)
        if columns is None:
            return cells
        # A negative index counts from the last cell that a trailing delimiter does not add.
        end = len(cells) if "" in self.splitter.options.na_values else self.filled(delimiter)
        return [
            cells[c if c >= 0 else end + c]
            for c in columns[:_CHECKED_CELLS]
            if -end <= c < len(cells)
        ]

    def kinds(self, delimiter: Delimiter, columns: Sequence[int] | None = None) -> str:
        if columns is not None:
            return self.splitter.kinds(self.selected(delimiter, columns))
        if delimiter not in self._kinds:
            self._kinds[delimiter] = self.splitter.kinds(self.cells(delimiter))
        return self._kinds[delimiter]

    def only_numbers(self, delimiter: Delimiter, columns: Sequence[int] | None = None) -> bool:
        """Whether it has a number and no text: in `columns`, or in all of its cells."""
        kinds = self.kinds(delimiter)
        if columns is not None and TEXT in kinds:
            kinds = self.kinds(delimiter, columns)
        return NUMBER in kinds and TEXT not in kinds

    def numbers_with_any_delimiter(self) -> bool:
        """Whether it is a row of numbers, if perhaps with another delimiter than the others."""
        cells = self.text[:_MAX_CHECKED_BYTES].translate(_AS_SPACES).split()
        return set(self.splitter.kinds(cells)) == {NUMBER}

    def half_numbers(self, delimiter: Delimiter, columns: Sequence[int] | None = None) -> bool:
        return is_half_numbers(self.kinds(delimiter, columns))
