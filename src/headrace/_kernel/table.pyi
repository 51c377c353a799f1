from collections.abc import Sequence
from enum import Enum, auto
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Text: TypeAlias = bytes | memoryview | NDArray[np.uint8]

MOST_COLUMNS: int
NUMBERED_BYTES: int

class Fault(Enum):
    WIDTH = auto()
    NOT_A_NUMBER = auto()
    OVERFLOW = auto()
    NOT_WHOLE = auto()
    QUOTE = auto()
    NUL = auto()
    AMBIGUOUS_POINT = auto()
    TOTALS = auto()
    ROUNDED = auto()

class Syntax:
    def __init__(
        self,
        delimiter: bytes,
        widths: Sequence[int],
        comments: Sequence[bytes],
        missing: Sequence[bytes],
        point: str,
        fortran: bool,
        utf8: bool,
        keeps_empty: bool,
    ) -> None: ...
    def split(self, line: bytes, most: int = ...) -> list[bytes]: ...
    def shows_point(self, line: bytes, /) -> bool: ...
    def counts_from_zero(self, line: bytes, /) -> bool: ...
    def is_numbered_header(self, text: bytes, /) -> bool | None: ...
    def is_missing(self, cell: bytes, /) -> bool: ...
    def is_number(self, cell: bytes, /) -> bool: ...

class Layout:
    def __init__(
        self,
        syntax: Syntax,
        dtype: str,
        fill: bytes,
        width: int,
        trailing: int,
        columns: Sequence[int],
        checks_points: bool,
        totals: Sequence[bytes],
        refuses_rounding: bool,
        keeps_blank: bool,
    ) -> None: ...
    def with_even_ends(self) -> Layout: ...

class DialectRules:
    def __init__(
        self,
        layout: Layout,
        skip_lines: int,
        titles: Sequence[bytes],
        header: int | None,
        any_digits: bool,
        any_words: bool,
        comment: bytes,
        absent: bytes,
        present: bytes,
        empty_cells: int,
        stops_early: bool,
        point_lines: int,
        maybe_header: int | None,
    ) -> None: ...
    @property
    def row_length(self) -> int: ...
    def read(self, text: bytes, out: NDArray[np.uint8]) -> int | None: ...

def parse(
    layout: Layout, text: _Text, start: int, out: NDArray[np.uint8], most_bad: int
) -> tuple[int, int, list[tuple[Fault, int, int, int, int]]]:
    """The rows written, where to go on, and `(fault, row, start, end, column)` of bad rows."""

def read_range(
    layout: Layout,
    version: tuple[bytes, int, int, int],
    start: int,
    stop: int,
    out: NDArray[np.uint8],
) -> tuple[int, int]: ...
def row_starts(layout: Layout, text: _Text, start: int) -> bytes:
    """Where the lines begin that `parse` takes for rows, good or bad, as int64."""

def line_end(text: _Text, start: int) -> int: ...
def count_line_ends(text: _Text) -> int: ...
def read_files(
    paths: bytes, dialects: tuple[DialectRules, ...], out: NDArray[np.uint8], listed: bool = False
) -> list[int]: ...
def instruction_sets() -> list[bytes]: ...
def use_instruction_set(name: bytes, /) -> None: ...
