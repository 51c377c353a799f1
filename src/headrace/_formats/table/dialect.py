"""Dialect detection for tables: the delimiter, the width, the header and the first row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from headrace._core.errors import FormatError
from headrace._formats.table import delimiters
from headrace._formats.table.delimiters import Selections
from headrace._formats.table.markers import POINT_ROWS, is_failed_row
from headrace._formats.table.names import NamedHeader, find_header, split_names
from headrace._formats.table.sample import (
    MAX_TITLE_LINES,
    MISSING,
    NUMBER,
    TEXT,
    Delimiter,
    LeadingLines,
    Line,
    is_half_numbers,
)
from headrace._kernel import table as kernel

_SAMPLE_ROWS = 16
PLAIN_ROWS = 3
_SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Dialect:
    """How a file is written. Lines count from 1. A file with no data has the defaults."""

    delimiter: str | None = None
    """None stands for runs of spaces, and for fixed widths."""
    width: int = 0
    """The cells of a row, selected or not, without the `trailing` ones."""
    trailing: int = 0
    """How many delimiters end every row."""
    columns: tuple[int, ...] | None = None
    """The selected cells, counted from 0. None for all."""
    names: tuple[str, ...] | None = None
    """One for each of the `width` cells."""
    header_line: int | None = None
    """Where the names are, unless that is a comment."""
    first_line: int = 0
    """The line of the first data row, good or bad."""
    width_line: int = 0
    """The line of the first row that has the full width."""
    ambiguous_points: bool = False
    """Whether 1.234 may as well be 1234, as in the files of spreadsheets that write semicolons."""


class Detection(NamedTuple):
    dialect: Dialect
    first: Line
    skipped: list[Line]
    comment: bytes
    """The comment that names the columns, if one does."""
    numbered_at: int | None
    """The index in `[*skipped, first]` of the line that is a header if it reads 0,1,2."""


def detect(leading: LeadingLines) -> Detection | None:
    """None if the file has nothing but comments and empty rows."""
    splitter, options = leading.splitter, leading.splitter.options
    first = next(iter(leading), None)
    if first is None:
        return None
    skip_to = 0
    if separator := delimiters.declared(first.text):
        skip_to = first.number
        if len(splitter.delimiters) > 1 and separator != options.point:
            splitter.delimiters = (separator,)

    header = find_header(leading) if options.names else None
    selections: Selections
    if header is None:
        asked = options.columns and [c for c in options.columns if isinstance(c, int)]
        selections = dict.fromkeys(splitter.delimiters, asked or None)
        if options.header is True:
            line = next((n for n in leading if n.number > skip_to and not _is_empty(n)), first)
            skip_to = line.number
    else:
        skip_to = header.line.number - bool(header.comment)
        selections = {d: header.indices(names) for d, (names, *_) in header.candidates.items()}

    found = _below(leading, skip_to, selections, header)
    if found and found.numbered_at is not None and _is_numbered_header(leading, found):
        below = _below(leading, found.first.number, selections, header)
        return below and below._replace(numbered_at=found.numbered_at)
    if found and options.header == "auto" and _may_name_columns(leading, found):
        raise _header_or_row(found.first)
    return found


def _below(
    leading: LeadingLines, skip_to: int, chosen: Selections, header: NamedHeader | None
) -> Detection | None:
    """Detects the table whose rows are all below the line with the number `skip_to`."""
    above, rows = _sample(leading, skip_to, chosen)
    if not rows:
        text, cut_short = [n for n in above if not _is_empty(n)], len(above) > MAX_TITLE_LINES
        if text or cut_short:
            raise _no_data((text or above)[0], cut_short)
        return None
    delimiter = delimiters.choose(rows, above, chosen)
    return _Detector(delimiter, chosen[delimiter], rows).detect(leading, skip_to, header)


def _is_numbered_header(leading: LeadingLines, found: Detection) -> bool:
    """Whether the first row is the 0,1,2 that pandas writes above columns that have no names."""
    line, syntax = found.first, found.first.splitter.syntax(found.dialect.delimiter)
    if not syntax.counts_from_zero(line.text):
        return False
    text = leading.text_from(line, kernel.NUMBERED_BYTES + len(line.text))
    if (is_header := syntax.is_numbered_header(text)) is None:
        raise _header_or_row(line)
    return is_header


def _may_name_columns(leading: LeadingLines, found: Detection) -> bool:
    """Whether the first row is like ,2019,2020: rising numbers beside an index with no name."""
    line, delimiter = found.first, found.dialect.delimiter
    corner, *cells = line.cells(delimiter) or [b""]
    if corner or not delimiter or found.dialect.names or "" in line.options.na_values:
        return False
    numbers = [float(cell) for cell in cells if cell.replace(b".", b"", 1).isdigit()]
    below = islice((n for n in leading if n.number > line.number), PLAIN_ROWS)
    indexed = {any(n.cells(delimiter)[:1]) for n in below} == {True}
    return indexed and len(cells) == len(numbers) > 1 and numbers == sorted(set(numbers))


def _is_empty(line: Line) -> bool:
    return not all(map(line.filled, line.delimiters))


def _header_or_row(line: Line) -> FormatError:
    return line.error(
        f"{line.text[:60].decode(errors='replace')!r} could be a header, as pandas writes it, "
        "or a row. Pass header=True, or header=False for a row"
    )


def _no_data(line: Line, cut_short: bool) -> FormatError:
    if b"\0" in line.text:
        return line.nul_error()
    below = f"the {MAX_TITLE_LINES} lines from here" if cut_short else "the file"
    advice = "If some columns hold text, choose the others with columns=[...], which counts from 0"
    if cut_short and not any(NUMBER in line.kinds(d) for d in line.delimiters):
        advice = "If the rows start further down, pass skip_rows"
    elif len(line.cells(line.delimiters[0])) == 1:
        advice = "If something else separates its cells, pass that as delimiter=..."
    shown = line.options.shown(line.text)
    return line.error(f"found {shown}, and no row of numbers in {below}. {advice}")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _sample(
    leading: LeadingLines, skip_to: int, selections: Selections
) -> tuple[list[Line], list[Line]]:
    """The lines above the first that looks like a row, and the first few that do."""

    def tried(line: Line) -> list[Delimiter]:
        return [d for d in line.delimiters if d in selections] or list(selections)

    def is_row(line: Line, test: Callable[..., bool] = Line.only_numbers) -> bool:
        return any(test(line, d, selections[d]) for d in tried(line))

    def all_missing(line: Line) -> bool:
        return any(set(line.kinds(d, selections[d])) == {MISSING} for d in tried(line))

    seen: list[Line] = []
    rows: list[Line] = []
    for line in leading:
        if line.number > skip_to and (is_row(line) or (rows and is_row(line, Line.half_numbers))):
            rows.append(line)
        elif not rows:
            seen.append(line)
        if len(seen) > MAX_TITLE_LINES or (rows and _enough(rows, line)):
            break
    if rows:
        return seen, rows
    # No row has only numbers, so the closest lines become the rows, and their faults are reported.
    rest = [n for n in seen if n.number > skip_to and all(n.cells(d) for d in n.delimiters[:1])]
    rows = [n for n in rest if is_row(n, Line.half_numbers)] or list(filter(all_missing, rest))
    if not rows and rest and rest[0].options.header is False:
        rows = rest
    return [line for line in seen if not rows or line.number < rows[0].number], rows[:_SAMPLE_ROWS]


def _enough(rows: list[Line], last: Line) -> bool:
    first = rows[0]
    # Another table may follow max_rows. But more rows are needed if the first may be a title.
    limit = first.options.max_rows or _SAMPLE_ROWS
    if limit < PLAIN_ROWS and not any(map(first.only_numbers, first.delimiters)):
        limit = PLAIN_ROWS
    return (
        len(rows) >= min(limit, _SAMPLE_ROWS)
        or last.offset + len(last.text) - first.offset > _SAMPLE_BYTES
        or _are_plain(rows)
    )


def _are_plain(rows: list[Line]) -> bool:
    """Whether sampling can stop early. More rows would cost a small file more than parsing it."""
    if len(rows) != PLAIN_ROWS:
        return False
    (delimiter, *others), *looks = (row.delimiters for row in rows)
    kinds = rows[0].kinds(delimiter)
    return (
        delimiter != "\t"
        and len(others) < 2
        and set(kinds) == {NUMBER}
        and (delimiter is None or len(kinds) > 2)
        and all(look == [delimiter, *others] for look in looks)
        and all(len(row.cells(delimiter)) == len(rows[0].cells(delimiter)) for row in rows)
        and all(row.kinds(delimiter) == kinds for row in rows)
    )


class _Detector:
    """Finds the header, the width and the first row, once the delimiter is known."""

    def __init__(
        self, delimiter: Delimiter, columns: Sequence[int] | None, rows: list[Line]
    ) -> None:
        self.splitter, self.options = rows[0].splitter, rows[0].options
        self.delimiter = delimiter
        self.columns = columns
        rows = [row for row in rows if row.cells(delimiter)] or rows
        self.rows = [row for row in rows if row.only_numbers(delimiter, columns)] or rows
        counts = Counter(len(row.cells(delimiter)) for row in self.rows)
        self.uniform = len(counts) == 1
        self.count = counts.most_common(1)[0][0]
        full = [row for row in self.rows if len(row.cells(delimiter)) == self.count]
        self.full_row = full[0]
        self.filled = max(row.filled(delimiter) for row in full) or self.count
        if self.options.widths is not None:
            self.count = self.filled = len(self.options.widths)

    def detect(self, leading: LeadingLines, skip_to: int, header: NamedHeader | None) -> Detection:
        lines = [*takewhile(lambda line: line is not self.full_row, leading), self.full_row]
        lines = [line for line in lines if line.cells(self.delimiter) or line is self.full_row]
        start = self._first_row(lines, skip_to)
        first, skipped = lines[start], lines[:start]
        if self.count > kernel.MOST_COLUMNS:
            raise self.full_row.too_wide_error()
        for line in skipped:
            if b"\0" in line.text:
                raise line.nul_error()

        header_line, names = self._requested(header) if header else self._detected(skipped)
        if self.options.header is True and header is None and names is None and self.delimiter:
            self._refuse_title_as_header(skipped)
        if self.delimiter == "," and len(self.splitter.delimiters) > 1 and names is None:
            delimiters.refuse_lone_commas(self.rows, under_text=bool(skipped))
        ambiguous = self.uniform and not (self.options.delimiter or self.options.keeps_empty_rows)
        if self.delimiter == "\t" and ambiguous and not (names and all(names[1:])):
            delimiters.refuse_aligning_tabs(self.rows)
        width = self._width(names)
        if self.count == 1 and self.options.skip_empty_rows is False:
            first = next(n for n in leading if not skipped or n.number > skipped[-1].number)
        guesses = self.options.header == "auto" and names is None and self.options.point == "."
        commas = "," in self.splitter.delimiters and (self.delimiter == "," or self.count == 1)
        semicolons = self.delimiter == ";" and self.options.decimal is None
        syntax = self.splitter.syntax(self.delimiter)
        top = islice((n for n in leading if n.number >= first.number), POINT_ROWS)
        dialect = Dialect(
            delimiter=self.delimiter,
            width=width,
            trailing=self.count - width,
            columns=self._selected(width),
            names=None if names is None else (*names, *[""] * (width - len(names))),
            header_line=header_line,
            first_line=first.number,
            width_line=self.full_row.number,
            ambiguous_points=semicolons and not any(syntax.shows_point(row.text) for row in top),
        )
        numbered_at = start if guesses and commas else None
        return Detection(dialect, first, skipped, header.comment if header else b"", numbered_at)

    def _fits(self, line: Line) -> bool:
        """Whether the line is as wide as the data rows."""
        cells = line.cells(self.delimiter)
        return len(cells) >= self.filled and line.filled(self.delimiter) <= self.count

    def _kinds(self, line: Line) -> str:
        return line.kinds(self.delimiter, self.columns)[: None if self.columns else self.filled]

    def _is_header(self, line: Line) -> bool:
        kinds = self._kinds(line)
        worded = TEXT in kinds and kinds[0] != NUMBER and not is_half_numbers(kinds)
        return worded and self._fits(line) and line.filled(self.delimiter) >= min(self.filled, 2)

    def _first_row(self, lines: list[Line], skip_to: int) -> int:
        """The first row's index. A line that may be a damaged row counts, so it is reported."""
        model = self.full_row, self.delimiter, self.columns
        above = lines[:-1]
        failed = [n.number > skip_to and self._fits(n) and is_failed_row(n, *model) for n in above]
        headers = [n for n, line in enumerate(above) if self._is_header(line) and not failed[n]]
        # Only the first header may have a number in it, since a later line could be a damaged row.
        worded = [n for n in headers if NUMBER not in lines[n].kinds(self.delimiter)]
        last_header = max(headers[:1] + worded, default=-1)
        for index, line in enumerate(above):
            if line.number <= skip_to:
                continue
            half = is_half_numbers(self._kinds(line)) or line.half_numbers(self.delimiter)
            if self.options.header is False or line.only_numbers(self.delimiter):
                return index
            if line.numbers_with_any_delimiter() or (half and self._fits(line)):
                return index
            if index > last_header and (failed[index] or self._may_be_row(line, bool(headers))):
                return index
        return len(lines) - 1

    def _may_be_row(self, line: Line, below_header: bool) -> bool:
        """Whether a line below all the headers may be a data row, if only a damaged one."""
        kinds, every = self._kinds(line), line.kinds(self.delimiter)
        if self.delimiter:
            cut_in_quotes = line.text.count(b'"') % 2
            damaged = every[0] == NUMBER or (NUMBER in every and (below_header or cut_in_quotes))
        else:  # A title such as "At 300 K" splits into cells, so one number proves little.
            starting = [some for some in (kinds, every) if some.startswith(NUMBER)]
            damaged = any(below_header or 2 * s.count(NUMBER) > len(s) for s in starting)
        if damaged or line.only_numbers(self.delimiter, self.columns):
            return True
        if TEXT in kinds or not self._fits(line):
            return False
        # If none of these holds, it is a title that a spreadsheet has padded with delimiters.
        selected = line.selected(self.delimiter, self.columns)
        labelled = TEXT in self.full_row.kinds(self.delimiter)
        return below_header or any(selected) or labelled or self.options.keeps_empty_rows

    def _fitting(self, variants: Iterable[list[str]]) -> list[str] | None:
        """The first of the ways to split a header that gives a name for each cell of a row."""
        return next((names for names in variants if self.filled <= len(names) <= self.count), None)

    def _detected(self, skipped: list[Line]) -> tuple[int | None, list[str] | None]:
        named = [
            (line.number, names)
            for line in skipped[-3:]
            if not delimiters.declared(line.text)
            and (names := self._fitting(split_names(self.splitter, line.text, self.delimiter)))
        ]
        # Names come before units, so the first line wins. Split at spaces, a title may fit too, so
        # the last wins.
        if self.delimiter is None and self.options.header is not True:
            named.reverse()
        plain = (h for h in named if not any(name.startswith(("[", "(")) for name in h[1]))
        return next(plain, named[0] if named else (None, None))

    def _requested(self, header: NamedHeader) -> tuple[int | None, list[str]]:
        variants = header.candidates[self.delimiter]
        if (names := self._fitting(variants)) is None:
            raise self.full_row.error(
                f"this row has {counted(self.count, 'field')} and the header above it has "
                f"{counted(len(variants[0]), 'name')}, so a name cannot tell its column. "
                "Give indices in columns"
            )
        self.columns = header.indices(names)
        return None if header.comment else header.line.number, names

    def _refuse_title_as_header(self, skipped: list[Line]) -> None:
        """The real header may be the numbers below, which would then be read as a row."""
        titles = [line for line in skipped if not delimiters.declared(line.text)]
        if len(titles) == 1 and titles[0].filled(self.delimiter) < self.filled - 1:
            raise titles[0].error(
                f"header=True takes this line for the header, but the rows have {self.filled} "
                f"fields. If it is a title, pass skip_rows={titles[0].number}"
            )

    def _width(self, names: list[str] | None) -> int:
        """Empty cells at the end of every row are trailing delimiters, unless they may be data."""
        if self.columns is not None and min(self.columns) >= 0 and self.uniform:
            return self.count
        if names is not None:
            return len(names)
        return self.count if "" in self.options.na_values else self.filled

    def _selected(self, width: int) -> tuple[int, ...] | None:
        if self.columns is None:
            return None
        for column in (max(self.columns), min(self.columns)):
            if not -width <= column < width:
                raise self.full_row.error(
                    f"columns asks for column {column}, but this row has "
                    f"{counted(width, 'field')}, and they count from 0"
                )
        return tuple(column % width for column in self.columns)
