"""The first lines of a table, read on demand, and their cells under each possible delimiter."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count
from typing import TypeAlias

from headrace._core.errors import FormatError
from headrace._formats.table.arguments import WHITESPACE
from headrace._formats.table.options import TableOptions
from headrace._formats.table.text import MAX_LINE_BYTES, TextChunk, too_long
from headrace._kernel import table as kernel

Delimiter: TypeAlias = str | None
"""None stands for runs of spaces, or for fixed widths."""

NUMBER, MISSING, TEXT = "n", "g", "t"

GUESSED = ("\t", ";", "|", ",")
"""In order of preference: the earlier are the less likely to occur inside a cell."""

MAX_TITLE_LINES = 1000
CHECKED_CELLS = 256
_KEPT_COMMENTS = 8
_BOMS = re.compile(rb"\A(?:\xef\xbb\xbf)*")
_SIGN = r"(?:[-+]|\xe2\x88\x92|\xe2\x80\x93)?"
_GROUPING = r"(?:[_']|\xc2?\xa0|\xe2\x80[\x89\x99\xaf])"
_INVISIBLE = r"(?:\xc2?\xa0|\xe2\x80[\x89\x8b\xaf]|[\x0b\x0c\x1a])*"
# A damaged number must not be taken for a header, which would silently drop its row.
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

    def __init__(self, path: str, options: TableOptions) -> None:
        self.path, self.options = path, options
        self.delimiters: tuple[Delimiter, ...]
        if options.widths is not None or options.delimiter == WHITESPACE:
            self.delimiters = (None,)
        elif options.delimiter is not None:
            self.delimiters = (options.delimiter,)
        else:
            self.delimiters = (*(d for d in GUESSED if d not in options.comments), None)
        self.syntax = cache(options.syntax)

    def delimiters_in(self, text: bytes) -> list[Delimiter]:
        """The possible delimiters that occur in the text, and always the last, as the fallback."""
        *guesses, last = self.delimiters
        return [d for d in guesses if d and ord(d) in text] + [last]

    def has_cells(self, text: bytes) -> bool:
        return any(self.syntax(d).split(text, 1) for d in reversed(self.delimiters_in(text)))

    def kinds(self, cells: Sequence[bytes]) -> str:
        """NUMBER, MISSING or TEXT for each of the first cells."""
        syntax = self.syntax(self.delimiters[-1])
        return "".join(
            [NUMBER if syntax.is_number(c) else _kind(c, syntax) for c in cells[:CHECKED_CELLS]]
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
    """The last few comments between the previous line and this one."""
    _cells: dict[Delimiter, list[bytes]] = field(default_factory=dict)
    _kinds: dict[Delimiter, str] = field(default_factory=dict)

    @property
    def options(self) -> TableOptions:
        return self.splitter.options

    def error(self, message: str, kind: type[FormatError] = FormatError) -> FormatError:
        return kind(f"{self.splitter.path}:{self.number}: {message}")

    def nul_error(self) -> FormatError:
        return self.error(f"found a NUL byte in {self.text[:20]!r}. The file is damaged or binary")

    def too_wide_error(self) -> FormatError:
        return self.error(f"this row has more than {kernel.MOST_COLUMNS:,} columns")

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
        """Its cells in `columns`, leaving out those that it is too short to have."""
        cells = self.cells(delimiter)
        if columns is None:
            return cells
        # A negative index counts from the last cell before any trailing delimiters.
        end = len(cells) if "" in self.options.na_values else self.filled(delimiter)
        return [
            cells[c if c >= 0 else end + c]
            for c in columns[:CHECKED_CELLS]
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
        """Whether it is a row of numbers, even with a delimiter that the other rows lack."""
        cells = self.text[:_MAX_CHECKED_BYTES].translate(_AS_SPACES).split()
        return set(self.splitter.kinds(cells)) == {NUMBER}

    def half_numbers(self, delimiter: Delimiter, columns: Sequence[int] | None = None) -> bool:
        return is_half_numbers(self.kinds(delimiter, columns))


class LeadingLines:
    """Iterates, any number of times, over the lines that are not skipped, empty or comments."""

    def __init__(self, splitter: LineSplitter, source: Generator[TextChunk, None, None]) -> None:
        self.splitter = splitter
        self._source = source
        self._chunks: deque[TextChunk] = deque()
        self._ahead: deque[TextChunk] = deque()
        self._lines: list[Line] = []
        self._unread = self._read()

    def __iter__(self) -> Iterator[Line]:
        for index in count():
            if index == len(self._lines):
                if (line := next(self._unread, None)) is None:
                    return
                self._lines.append(line)
            yield self._lines[index]

    def text_from(self, line: Line, size: int) -> bytes:
        """Whole lines from this one on: more than `size` bytes of them, if there are so many."""
        parts, held = [], [*self._chunks, *self._ahead]
        for index, chunk in enumerate(chain(held, self._source)):
            if index >= len(held):
                self._ahead.append(chunk)
            if chunk.text is None:
                break
            parts.append(chunk.text[max(line.offset - chunk.offset, 0) :])
            if chunk.offset + len(chunk.text) > line.offset + size:
                break
        return b"".join(parts)

    def chunks_from(self, line: Line) -> Generator[TextChunk, None, None]:
        """The text from this line on, for a file that cannot be read twice."""
        self._lines.clear()
        while held := self._chunks or self._ahead:
            chunk = held.popleft()
            cut = line.offset - chunk.offset
            if cut <= 0:
                yield chunk
            elif chunk.text is not None and cut < len(chunk.text):
                yield TextChunk(line.offset, line.number, chunk.text[cut:])
        yield from self._source

    def close(self) -> None:
        self._unread.close()
        self._source.close()
        self._chunks.clear()
        self._ahead.clear()
        self._lines.clear()

    def _read(self) -> Generator[Line, None, None]:
        path, options = self.splitter.path, self.splitter.options
        comments: deque[bytes] = deque(maxlen=_KEPT_COMMENTS)
        while chunk := self._ahead.popleft() if self._ahead else next(self._source, None):
            if not self._lines:
                self._chunks.clear()
            self._chunks.append(chunk)
            if chunk.text is None:
                if not self._lines:
                    raise too_long(path, chunk.line)
                return
            if chunk.offset == 0 and chunk.text[:4].count(0) < 3:
                wide = json.detect_encoding(chunk.text[:4])
                if not wide.startswith("utf-8"):
                    raise FormatError(f'{path}:1: this is {wide} text. Pass encoding="{wide}"')
            if options.skip_rows >= chunk.line + kernel.count_line_ends(chunk.text):
                continue
            end = chunk.offset
            for number, whole in enumerate(chunk.text.splitlines(keepends=True), chunk.line):
                offset, end = end, end + len(whole)
                if number <= options.skip_rows:
                    continue
                text = _BOMS.sub(b"", whole.rstrip(b"\r\n"), 1)
                if self._lines and offset - self._lines[0].offset > 2 * MAX_LINE_BYTES:
                    return
                blank = not text.strip(b" \t")
                if (blank and options.skip_empty_rows is False) or self.splitter.has_cells(text):
                    yield Line(self.splitter, number, offset, text, tuple(comments))
                    comments.clear()
                elif not blank:
                    comments.append(text)
