"""Dialect detection for CSV: the delimiter, the header and the width of the rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from headrace._core.errors import FormatError
from headrace._core.properties import cached_property
from headrace._formats.csv import header as detect
from headrace._formats.csv import syntax as grammar
from headrace._formats.csv.header import SampleRow, names_in, usual_width
from headrace._formats.csv.options import CsvOptions
from headrace._formats.csv.parsing import form_of, text_of
from headrace._formats.csv.record_index import TextBuffer
from headrace._formats.csv.syntax import CsvSyntax, not_encoded, shown, syntax_of
from headrace._formats.table.delimiters import declared
from headrace._formats.table.names import normalized
from headrace._kernel import table as kernel
from headrace._kernel.csv import Cells, Columns, Dialect

SAMPLE_BYTES = 1 << 14
SMALL_BYTES = 1 << 14
"""Below this, a file costs less to parse than to open."""
MAX_COLUMNS = 1 << 19

DELIMITERS = "|,;\t"
"""Of two that fit equally well, the later is the less likely to stand inside a cell."""
MIN_ROWS, _MAX_ROWS = 20, 100
_WORDS_BYTES = 1 << 16
_WIDE_BOMS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")
_LONE_TAB = re.compile(rb"[^,;|\s] *\t|\t\t")


@dataclass(frozen=True)
class CsvDialect:
    """Files that begin alike share one."""

    syntax: CsvSyntax
    names: tuple[str, ...]
    width: int
    """The cells of a row: more than the names, if rows end in delimiters."""
    line: int
    header: tuple[bytes, ...]
    """The cells of the header, if the file has one."""
    keeps_empty_rows: bool
    start: int
    """The offset after the header."""

    def split(self, text: bytes, columns: Columns | None = None) -> tuple[Cells, list[Any]] | None:
        """The cells, and what `columns` read of them. None unless all rows are good or empty."""
        if len(text) >= grammar.MAX_ROW_BYTES:
            return None
        if columns:
            return columns.split_and_read(self._splitter, text)
        return (cells, []) if (cells := self._splitter.split(text)) else None

    @cached_property
    def _splitter(self) -> Dialect:
        syntax = self.syntax
        return Dialect(
            syntax.delimiter.decode(),
            syntax.spaces,
            syntax.quotes,
            syntax.backslash,
            syntax.multiline,
            syntax.quotes_may_be_text,
            syntax.comments,
            self.width,
            len(self.names),
            self.header,
            self.keeps_empty_rows,
        )


def detect_dialect(
    path: str, buffer: TextBuffer, options: CsvOptions, known: Sequence[str]
) -> CsvDialect | None:
    """Leaves `buffer` after the header. None if the file has no rows.

    `known` are names that the header should have.
    """
    buffer.grow(SAMPLE_BYTES)
    wide = buffer.text.startswith(_WIDE_BOMS) or buffer.text[:8].count(0) >= 4
    if wide and options.encoding == "utf-8":
        raise FormatError(
            f'{path}:1: this is not UTF-8 text. If it is UTF-16, pass encoding="utf-16"'
        )
    buffer.skip_lines(0 if options.verbatim else options.skip_rows)
    detector = _CsvDetector(path, buffer, options, known)
    if options.verbatim and options.skip_rows and detector.rows:  # A header, of any lines.
        buffer.take(detector.rows[0].end)
        detector = _CsvDetector(path, buffer, options, known)
    return detector.dialect() if detector.rows else None


class _CsvDetector:
    def __init__(
        self, path: str, buffer: TextBuffer, options: CsvOptions, known: Sequence[str]
    ) -> None:
        self._path, self._buffer, self._options = path, buffer, options
        self._known = set(map(normalized, options.names or known))
        buffer.grow(SAMPLE_BYTES)
        first_line = buffer.text[: kernel.line_end(buffer.text, 0)].removeprefix(grammar.BOM)
        if separator := declared(first_line):
            buffer.skip_lines(1)
        delimiter = options.delimiter or separator
        self._syntax, self.rows = self._sample(delimiter) if delimiter else self._best_sample()
        if not delimiter and usual_width(self.rows) == 1:
            self._try_spaces()
        self._delimiter = self._syntax.delimiter.decode()
        if options.quotes is True and self.rows and b'\\"' in buffer.text[: self.rows[-1].end]:
            double, backslash = (self._sample(self._delimiter, q) for q in ("double", "backslash"))
            if sum(_fits(backslash[1])) > sum(_fits(double[1])):
                self._syntax, self.rows = backslash

    def _sample(
        self, delimiter: str, quotes: str = "", size: int = SAMPLE_BYTES, limit: int = _MAX_ROWS
    ) -> tuple[CsvSyntax, list[SampleRow]]:
        """The first rows. It reads fixed sizes, so that it cannot matter how the bytes arrive."""
        options, buffer = self._options, self._buffer
        quoting, pads = quotes or options.quotes, not options.verbatim
        syntax = syntax_of(delimiter, options.comments, quoting, options.multiline, pads)
        while True:
            buffer.grow(size + 1)
            final = len(buffer.text) <= size
            rows: list[SampleRow] = []
            gap = False
            for start, end, cells, fault in syntax.records(buffer.text[:size], final=final):
                if len(cells) > MAX_COLUMNS:
                    raise self._error(start, f"a row is past the limit of {MAX_COLUMNS:,} columns")
                if cells:
                    rows.append(SampleRow(start, end, cells, fault, gap))
                gap = not cells
                if len(rows) == limit:
                    break
            if final or len(rows) >= MIN_ROWS or (len(rows) > 1 and size >= SAMPLE_BYTES << 8):
                return syntax, rows
            if size > grammar.MAX_ROW_BYTES:
                if not rows:
                    raise self._error(0, f"there is no row in the first {size:,} bytes")
                return syntax, rows
            size *= 4

    def _best_sample(self) -> tuple[CsvSyntax, list[SampleRow]]:
        usual = ";" if self._options.decimal == "," else ","
        samples = {usual: self._sample(usual)}
        rows = samples[usual][1]
        text = self._buffer.text[: rows[-1].end if rows else 0]
        for delimiter in DELIMITERS.replace(usual, ""):
            # A tab beside another delimiter is padding.
            if _LONE_TAB.search(text) if delimiter == "\t" else delimiter.encode() in text:
                samples[delimiter] = self._sample(delimiter)

        def fit(delimiter: str) -> tuple[int, ...]:
            rows = samples[delimiter][1]
            fits = _fits(rows)
            wide = [row for row, fit in zip(rows, fits, strict=True) if fit and row.filled > 1]
            if delimiter == self._options.decimal and not any(row.only_words for row in wide):
                wide = []
            named = len(self._known) > 1 and any(map(self._has_known_names, rows))
            if not wide:
                return named, 0, delimiter == usual
            run = max(len(list(run)) for fit, run in groupby(fits) if fit)
            return named, 1, run, sum(fits), DELIMITERS.index(delimiter)

        return samples[max(samples, key=fit) if len(samples) > 1 else usual]

    def dialect(self) -> CsvDialect:
        given, at = self._options.names, self._header()
        first = self.rows[at or 0]
        good = [row for row in self.rows[0 if at is None else at + 1 :] if not row.fault]
        usual = usual_width(good)
        filled = max((row.filled for row in good if len(row.cells) == usual), default=0)
        filled = usual if self._options.verbatim else filled
        if at is None:
            cells, count = [], len(given) if given else filled or usual or 1
        elif first.fault:
            raise self._error(first.start, first.fault)
        elif self._has_row_names(at):
            cells, count = [b"", *first.cells], usual
        else:
            cells = first.cells
            count = max(first.filled, filled if usual == len(cells) else 0, 1)
        try:
            own = [cell.decode().strip() for cell in (cells + [b""] * count)[:count]]
        except UnicodeDecodeError as error:
            fault = not_encoded(error.object, self._options.encoding)
            if not given:
                raise self._error(first.start, f"in the header, {fault}") from None
        names = given or tuple(name or f"column_{at}" for at, name in enumerate(own))
        if len(names) != count:
            cause = f"names has {len(names)} names, and the header has {count}"
            raise self._error(first.start, cause)
        if given and cells and self._options.header == "auto":
            # The header has exactly these names, so it gives their order.
            order = [normalized(text_of(cell)) for cell in cells]
            names = tuple(sorted(names, key=lambda name: order.index(normalized(name))))
        # An extra delimiter may be inside a cell, so it is trailing only if all rows have it.
        trailing = len(cells) == usual or all(len(row.cells) != count for row in good)
        width = usual if trailing and usual > count >= filled else count
        line = self._line(first.start)
        self._buffer.take(first.end if cells else 0)
        keeps, start = self._options.keeps_empty_rows(width), self._buffer.offset
        return CsvDialect(self._syntax, names, width, line, tuple(cells[:count]), keeps, start)

    def _header(self) -> int | None:
        options, rows, commas = self._options, self.rows, self._delimiter == ","
        if options.header != "auto":
            return 0 if options.header else None
        if (at := self._named_row()) is None:
            if options.names:
                if names_in(rows, 0):
                    raise self._unclear(rows[0])
                return None
            if self._has_row_names(0) and not names_in(rows, 1):
                shifted = replace(rows[0], cells=[b"", *rows[0].cells])
                if detect.is_header([shifted, *rows[1:]], commas):
                    return 0
                raise self._unclear(rows[0])
            if (at := detect.below_titles(rows, commas)) is None:
                skip = self._line(rows[detect.first_full(rows)].start) - 1
                remedy = f"Pass skip_rows={skip} for a title, or else header=True or header=False"
                raise self._error(rows[0].start, f"{self._text(rows[0])} may be a title. {remedy}")
            if rows[at].only_words and not names_in(rows, at):
                # Only a word that comes again shows that such a row is data, so more are needed.
                rows = self._sample(self._delimiter, "", _WORDS_BYTES, _WORDS_BYTES)[1]
            if (found := detect.is_header(rows[at:], commas)) is None:
                raise self._unclear(rows[at])
            if not found:
                return None
        if options.dtypes is None and (lower := detect.second_header(self.rows, at)):
            raise self._two_headers(rows[at], lower)
        return at

    def _has_known_names(self, row: SampleRow) -> bool:
        names = (normalized(text_of(cell)) for cell in row.cells)
        return bool(self._known) and self._known.issubset(names)

    def _named_row(self) -> int | None:
        """The row that has the known names. A single name might be a cell of data as well."""
        width, widest = usual_width(self.rows), 0
        for at, row in enumerate(self.rows):
            ambiguous = len(self._known) == 1 and (row.filled <= widest or row.filled < width)
            if not ambiguous and self._has_known_names(row):
                return at
            widest = max(widest, row.filled)
        return None

    def _has_row_names(self, at: int) -> bool:
        """Whether rows start with a name that has no header cell, as R writes them."""
        header, *rows = self.rows[at:]
        quoted = self._buffer.text[header.start : header.end].removeprefix(grammar.BOM)[:1] == b'"'
        numbers = enumerate(rows, start=not rows or rows[0].cells[0] != b"0")
        numbered = len(rows) > 1 and all(row.cells[0] == b"%d" % n for n, row in numbers)
        return (
            {len(row.cells) for row in rows} == {len(header.cells) + 1}
            and (quoted or (len(header.cells) > 1 and (self._delimiter != "," or numbered)))
            and header.filled == len(header.cells)
            and any(row.cells[-1] for row in rows)
            and len({row.cells[0] for row in rows}) == len(rows)
        )

    def _try_spaces(self) -> None:
        """Spaces are a delimiter between numbers. Beside words, they may lie inside one cell."""
        if self.rows[0].fault:  # R writes `"x" "y"`.
            spaced = self._sample(" ")
            if not any(row.fault for row in spaced[1]):
                self._syntax, self.rows = spaced
                return
        count = len(self.rows[0].cells[0].split())
        parts = [row.cells[0].split() for row in self.rows[1:] if row.forms[0] == "text"]
        values = [sum(form_of(cell) not in ("", "text") for cell in part[:100]) for part in parts]
        if count > 1 and {len(part) for part in parts} == {count} and all(values):
            spaced = self._sample(" ")
            single = all(row.filled == count and not row.fault for row in spaced[1])
            if not (single and min(values) > 2):
                remedy = 'Pass delimiter=" "' if single else "Read its numbers with TableDataset"
                cause = f'spaces seem to separate cells. {remedy}, or delimiter="," for one column'
                raise self._error(self.rows[0].start, cause)
            self._syntax, self.rows = spaced

    def _unclear(self, row: SampleRow) -> FormatError:
        skip = f"skip_rows={self._line(row.start) - 1} and " * (row.start > self.rows[0].start)
        remedy = f"Pass {skip}header=True if it is the header, or header=False if it is data"
        return self._error(row.start, f"{self._text(row)} may be names or data. {remedy}")

    def _two_headers(self, upper: SampleRow, lower: SampleRow) -> FormatError:
        return self._error(
            upper.start,
            f"both {self._text(upper)} and, on line {self._line(lower.start)}, "
            f"{self._text(lower)} could be the header. Pass header=True for the first, "
            f"skip_rows={self._line(lower.start) - 1} for the second, or header=False and "
            f"skip_rows={self._line(lower.end) - 1} for neither",
        )

    def _text(self, row: SampleRow) -> str:
        return shown(self._buffer.text[row.start : row.end].strip())

    def _line(self, offset: int) -> int:
        return (self._buffer.line or 1) + kernel.count_line_ends(self._buffer.text[:offset])

    def _error(self, offset: int, message: str) -> FormatError:
        return FormatError(f"{self._path}:{self._line(offset)}: {message}")


def _fits(rows: Sequence[SampleRow]) -> list[bool]:
    width = usual_width(rows)
    return [len(row.cells) == width and not row.fault for row in rows]
