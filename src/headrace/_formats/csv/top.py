"""What the top of a file decides: its delimiter, its header and the width of its rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile

from headrace._core.errors import FormatError
from headrace._formats.csv import syntax as grammar
from headrace._formats.csv.options import Options
from headrace._formats.csv.spelling import MISSING, is_value, text_of
from headrace._formats.csv.stretches import Window
from headrace._formats.csv.syntax import Syntax, shown, syntax_of, unquoted
from headrace._formats.table.delimiters import SEPARATOR_LINE
from headrace._formats.table.names import folded
from headrace._kernel import table as kernel

TOP_BYTES = 1 << 14

_DELIMITERS = "|,;\t"
"""Of two that fit equally well, the later is the less likely to stand inside a cell."""
_LEAST_ROWS, _MOST_ROWS = 20, 100
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")
_LONE_TAB = re.compile(rb"[^,;|\s] *\t|\t\t")


@dataclass(frozen=True, slots=True)
class Heading:
    syntax: Syntax
    names: tuple[str, ...]
    width: int
    """The cells of a row: more than the names, if rows end in delimiters."""
    line: int
    header: tuple[bytes, ...]
    """The cells of the header, if the file has one."""
    hides_labels: bool
    """Whether its first column is left out, so that a row of sums would look like any other."""


@dataclass
class _Row:
    start: int
    end: int
    cells: list[bytes]
    fault: str
    after_gap: bool

    @cached_property
    def reach(self) -> int:
        """Its width without the empty cells at its end."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)

    @cached_property
    def only_names(self) -> bool:
        return not any(map(is_value, self.cells))

    def has(self, names: set[str]) -> bool:
        return bool(names) and names <= {folded(text_of(cell)) for cell in self.cells}


def read_heading(
    path: str, window: Window, options: Options, known: Sequence[str]
) -> Heading | None:
    """Leaves `window` below the header. None if the file has no rows.

    `known` are names that the header should have.
    """
    window.grow(TOP_BYTES)
    if options.encoding == "utf-8" and (
        window.text.startswith(_WIDE_MARKS) or window.text[:8].count(0) >= 4
    ):
        raise FormatError(
            f'{path}:1: this is not UTF-8 text. If it is UTF-16, pass encoding="utf-16"'
        )
    window.skip_lines(options.skip_rows)
    window.grow(TOP_BYTES)
    first_line = window.text[: kernel.line_end(window.text, 0)].removeprefix(grammar.BOM)
    delimiter = options.delimiter
    if (told := SEPARATOR_LINE.fullmatch(first_line)) and told[1].isascii():
        delimiter = delimiter or told[1].decode()
        window.skip_lines(1)
    top = _Top(path, window, options, known, delimiter)
    return top.heading() if top.rows else None


class _Top:
    def __init__(
        self,
        path: str,
        window: Window,
        options: Options,
        known: Sequence[str],
        delimiter: str | None,
    ) -> None:
        self._path, self._window, self._options = path, window, options
        self._known = set(map(folded, options.names or known))
        self._guessed = delimiter is None
        self._syntax, self.rows = self._sample(delimiter) if delimiter else self._best_sample()
        self._blank = {word.encode() for word in (*MISSING, *options.na_values)}

    def _sample(self, delimiter: str) -> tuple[Syntax, list[_Row]]:
        """The first rows. It goes by sizes of its own, so that how bytes arrive cannot matter."""
        options, window, size = self._options, self._window, TOP_BYTES
        syntax = syntax_of(delimiter, options.comments, options.quotes, options.multiline)
        while True:
            window.grow(size + 1)
            final = len(window.text) <= size
            rows: list[_Row] = []
            gap = False
            for start, end, cells, fault in syntax.records(window.text[:size], final=final):
                if cells:
                    cells = list(map(unquoted, cells)) if options.quotes and not fault else cells
                    rows.append(_Row(start, end, cells, fault, gap))
                gap = not cells
                if len(rows) == _MOST_ROWS:
                    break
            if final or len(rows) >= _LEAST_ROWS or (len(rows) > 1 and size >= TOP_BYTES << 8):
                return syntax, rows
            if size > grammar.MOST_ROW_BYTES:
                if not rows:
                    raise self._error(0, f"there is no row in the first {size:,} bytes")
                return syntax, rows
            size *= 4

    def _best_sample(self) -> tuple[Syntax, list[_Row]]:
        usual = ";" if self._options.decimal == "," else ","
        samples = {usual: self._sample(usual)}
        rows = samples[usual][1]
        text = self._window.text[: rows[-1].end if rows else 0]
        for delimiter in _DELIMITERS.replace(usual, ""):
            # A tab beside another delimiter is padding.
            if _LONE_TAB.search(text) if delimiter == "\t" else delimiter.encode() in text:
                samples[delimiter] = self._sample(delimiter)
        if len(samples) == 1:
            return samples[usual]

        def fit(delimiter: str) -> tuple[int, ...]:
            rows = samples[delimiter][1]
            width = _usual_width(rows)
            fits = [len(row.cells) == width and not row.fault for row in rows]
            wide = [row for row, fit in zip(rows, fits, strict=True) if fit and row.reach > 1]
            if delimiter == self._options.decimal and not any(row.only_names for row in wide):
                wide = []
            named = len(self._known) > 1 and any(row.has(self._known) for row in rows)
            if not wide:
                return named, 0, delimiter == usual
            run = max(len(list(run)) for fit, run in groupby(fits) if fit)
            return named, 1, run, sum(fits), _DELIMITERS.index(delimiter)

        return samples[max(samples, key=fit)]

    def heading(self) -> Heading:
        at = self._header()
        rows = self.rows if at is None else self.rows[at + 1 :]
        given = self._options.names
        header = None if at is None else self.rows[at]
        if header and header.fault:
            raise self._error(header.start, header.fault)
        line = self._line(header.start if header else rows[0].start)
        sound = [row for row in rows if not row.fault]
        usual = _usual_width(sound)
        alike = [row for row in sound if len(row.cells) == usual]
        reach = max((row.reach for row in alike), default=0)
        if header:
            count = max(header.reach, reach if usual == len(header.cells) else 0, 1)
        else:
            count = len(given) if given else reach or usual or 1
        names = given or self._names(header, count)
        if given and header and self._options.header == "auto":
            # The header has these very names, and tells their order.
            order = [folded(text_of(cell)) for cell in header.cells]
            names = tuple(sorted(given, key=lambda name: order.index(folded(name))))
        if len(names) != count:
            raise FormatError(
                f"{self._path}:{line}: names has {len(names)} names, and the header has {count}"
            )
        # One delimiter too many may be one inside a cell, so it passes only if all rows have it.
        trailing = usual > count >= reach and (
            (header and len(header.cells) == usual) or all(len(r.cells) != count for r in sound)
        )
        if count == 1 and header and self._guessed:
            self._refuse_blanks(header, alike)
        self._window.take(header.end if header else 0)
        cells = tuple((header.cells + [b""] * count)[:count]) if header else ()
        chosen = {folded(c) if isinstance(c, str) else c for c in self._options.columns or [0]}
        hidden = chosen.isdisjoint([0, -count, folded(names[0])])
        return Heading(self._syntax, names, usual if trailing else count, line, cells, hidden)

    def _names(self, header: _Row | None, count: int) -> tuple[str, ...]:
        cells = header.cells if header else [b""] * count
        try:
            return tuple(cells[at].decode().strip() or f"column_{at}" for at in range(count))
        except UnicodeDecodeError as error:
            assert header
            fault = not_encoded(error.object, self._options.encoding)
            raise self._error(header.start, f"in the header, {fault}") from None

    def _header(self) -> int | None:
        options, rows = self._options, self.rows
        if options.header != "auto":
            return 0 if options.header else None
        if (at := self._named_row()) is not None:
            if options.dtypes is None and self._heads_again(at) > 1:
                raise self._two_headers(*rows[at : at + 2])
            return at
        if options.names:
            if rows[0].only_names and self._heads(0):
                raise self._error(
                    rows[0].start,
                    "this looks like a header, with other names than names gives. "
                    "Pass header=True to replace it, or header=False if it is data",
                )
            return None
        at = self._below_titles()
        while self._is_title_of_full_width(at):
            at += 1
        if not rows[at].only_names and not self._heads(at):
            raise self._error(
                rows[at].start,
                f"{self._text(rows[at])} looks like data, not like names. Pass header=True if it "
                "is the header, names=[...] or header=False if there is none, or skip_rows",
            )
        if options.dtypes is None and (lower := self._header_below_settings(at)):
            raise self._two_headers(rows[at], lower)
        return at

    def _header_below_settings(self, at: int) -> _Row | None:
        """Instruments list their settings above the header, in rows that may be as wide."""
        rows = self.rows
        first = next((n for n in range(at, len(rows)) if is_value(rows[n].cells[0])), at)
        if first < at + 2 or not rows[first - 1].only_names:
            return None
        header = rows[first - 1]
        return header if self._heads(first - 1) == len(set(header.cells) - {b""}) > 1 else None

    def _named_row(self) -> int | None:
        """The row that has the known names. A single name might be a cell of data as well."""
        width, widest = _usual_width(self.rows), 0
        for at, row in enumerate(self.rows):
            single = len(self._known) == 1
            if row.has(self._known) and not (single and (row.reach <= widest or row.reach < width)):
                return at
            widest = max(widest, row.reach)
        return None

    def _below_titles(self) -> int:
        rows = self.rows
        width = _usual_width(rows)
        reach = _commonest([row.reach for row in rows if len(row.cells) == width])
        at = next(at for at, row in enumerate(rows) if reach <= row.reach <= width)
        wider = next((n for n in range(at, len(rows)) if rows[n].reach > rows[at].reach), at)
        if rows[wider].reach <= width and rows[wider].only_names and self._heads(wider):
            at = wider
        header, titles = rows[at], rows[:at]
        if not titles or (header.only_names and self._heads(at)):
            return at
        apart = header.after_gap and not titles[-1].after_gap
        few = len(titles) < len(rows) - at
        unlike = all(title.reach != header.reach for title in titles)
        if apart and few and unlike and (header.only_names or self._heads(at)):
            return at
        if not header.only_names:
            return 0
        if few and all(
            title.reach == 1 and (b" " in title.cells[0] or len(title.cells) > 1)
            for title in titles
        ):
            return at
        raise self._two_headers(titles[0], header)

    def _heads_again(self, at: int) -> int:
        """In how many columns the row below this one looks like a header too."""
        if at + 2 >= len(self.rows):
            return 0
        below, third = self.rows[at + 1 : at + 3]
        if len(below.cells) != len(third.cells) or not below.only_names:
            return 0
        count = self._heads(at + 1)
        # A row of units may have a single one, and nothing else.
        return len(below.cells) if count == sum(map(bool, below.cells)) else count

    def _is_title_of_full_width(self, at: int) -> bool:
        if not (headed := self._heads_again(at)):
            return False
        row, below, third = self.rows[at : at + 3]
        apart = below.after_gap and not third.after_gap
        if below.reach >= row.reach and ((apart and below.reach > 1) or row.cells[0][:2] == b"# "):
            return True
        if apart or headed > 1 or not row.only_names:
            raise self._two_headers(row, below)
        return False

    def _heads(self, at: int) -> int:
        """In how many columns this row has a word above what are mostly values."""
        cells = self.rows[at].cells
        below = [row.cells for row in self.rows[at + 1 : at + 11]]
        count = 0
        for column, cell in enumerate(cells):
            if cell not in self._blank and not is_value(cell):
                under = [row[column] for row in below if column < len(row)]
                values = [is_value(cell) for cell in under if cell not in self._blank]
                count += 2 * sum(values) > len(values)
        return count

    def _refuse_blanks(self, header: _Row, rows: list[_Row]) -> None:
        count = len(header.cells[0].split())
        parts = [row.cells[0].split() for row in rows if not is_value(row.cells[0])]
        if count > 1 and parts and all(len(p) == count and any(map(is_value, p)) for p in parts):
            raise self._error(
                header.start,
                'the cells seem to be separated by blanks. Pass delimiter=" " if it is one blank, '
                'use TableDataset if it is several, or pass delimiter="," for a single column',
            )

    def _two_headers(self, upper: _Row, lower: _Row) -> FormatError:
        return self._error(
            upper.start,
            f"both {self._text(upper)} and, on line {self._line(lower.start)}, "
            f"{self._text(lower)} could be the header. Pass header=True for the first, "
            f"skip_rows={self._line(lower.start) - 1} for the second, or names=[...] and "
            f"skip_rows={self._line(lower.end) - 1} for neither",
        )

    def _text(self, row: _Row) -> str:
        return shown(self._window.text[row.start : row.end].strip())

    def _line(self, offset: int) -> int:
        return (self._window.line or 1) + kernel.count_line_ends(self._window.text[:offset])

    def _error(self, offset: int, message: str) -> FormatError:
        return FormatError(f"{self._path}:{self._line(offset)}: {message}")


def _commonest(numbers: list[int]) -> int:
    """Of those that are equally common, the largest."""
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number), default=0)


def _usual_width(rows: Sequence[_Row]) -> int:
    widths = [len(row.cells) for row in rows]
    usual = _commonest(widths)
    # A short table may have more lines of title than rows.
    last = list(takewhile(lambda width: width == widths[-1], reversed(widths)))
    return last[0] if len(last) > 1 and last[0] > usual and last[0] not in widths[:1] else usual


def not_encoded(cell: bytes, encoding: str) -> str:
    return (
        f"{shown(cell)} is not {encoding} text. Pass the file's encoding, such as "
        'encoding="cp1252" for one that Excel saved'
    )
