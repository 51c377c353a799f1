"""Splitting CSV text into columns of raw cells, with Arrow wherever it gives the same result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from headrace._core.arrays import Array
from headrace._core.buffers import bounds_of, flags_of
from headrace._formats.arrow import binary_array, bytes_of
from headrace._formats.csv.columns import joined
from headrace._formats.csv.dialect import CsvDialect
from headrace._formats.csv.record_index import TextBuffer
from headrace._formats.csv.syntax import CsvRecord, too_long
from headrace._kernel import table as kernel

# Text that Arrow cannot parse is cut into this many parts, so that Python parses only a few.
_PARTS = 16
_MIN_PART_BYTES = 1 << 14
# Arrow reserves memory for the whole text in each column, so wider files go to Python.
_MAX_ARROW_COLUMNS = 1 << 13


class RawCells(NamedTuple):
    """The good rows of a chunk. If `text` is None, it stands for one row that is too long."""

    dialect: CsvDialect
    text: bytes | None
    first_line: Callable[[], int]
    columns: list[Any]
    clean: bool
    """Whether it has no bad rows."""

    @property
    def rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def faults(self, in_cells: Mapping[int, str]) -> Iterator[tuple[int, int, int, str]]:
        """For each bad row: the range that it takes among the good ones, its line and the cause."""
        if self.clean and not in_cells:
            return
        row, done, line = 0, 0, self.first_line()
        if self.text is None:
            yield 0, 0, line, too_long()
            return
        for start, _, _, fault in _rows(self.dialect, self.text):
            if cause := fault or in_cells.get(row):
                done, line = start, line + kernel.count_line_ends(self.text[done:start])
                yield row, row + (not fault), line, cause
            row += not fault


def _rows(dialect: CsvDialect, text: bytes) -> Iterator[CsvRecord]:
    empty = dialect.syntax.delimiter * (dialect.width - 1) if dialect.keeps_empty_rows else None
    for record in dialect.syntax.records(text):
        start, end, cells, fault = record
        if cells:
            fault = fault or _fault(dialect, cells)
            yield record._replace(fault=fault) if fault else record
        elif text[start:end].translate(None, b"\r\n" + dialect.syntax.spaces) == empty:
            yield CsvRecord(start, end, [b""] * dialect.width)


def row_starts(dialect: CsvDialect, text: bytes | None) -> Array:
    """Where the rows of a chunk begin, good or bad."""
    if text is None:
        return np.zeros(1, np.int64)
    starts = dialect.syntax.starts(text)
    ends, rows = np.append(starts[1:], len(text)), np.ones(len(starts), bool)
    for at in np.flatnonzero(dialect.syntax.may_be_empty(text, starts)).tolist():
        rows[at] = any(_rows(dialect, text[starts[at] : ends[at]]))
    return starts[rows]


def _split_with_arrow(dialect: CsvDialect, text: bytes, wanted: Sequence[int]) -> list[Any] | None:
    """The wanted columns. None if the text may have a bad row, or one that must be skipped."""
    syntax, spare = dialect.syntax, range(len(dialect.names), dialect.width)
    if (prepared := syntax.for_arrow(text)) is None:
        return None
    try:
        columns = _parsed(dialect, *prepared, list(dict.fromkeys([*wanted, 0, *spare])))
    except pa.ArrowInvalid:
        return None
    # Arrow skips blank lines and lets any quote join lines, so both are checked for here.
    count, gaps = len(columns[0]), dialect.width - 1
    has_quotes = syntax.quotes_may_be_text and b'"' in text
    joins = has_quotes and text.count(syntax.delimiter) > count * gaps
    if (
        any(bytes_of(columns.pop(at)).size for at in spare)
        or (not dialect.keeps_empty_rows and _has_row(columns, [b""] * dialect.width))
        or (len(dialect.header) > 1 and _has_row(columns, dialect.header))
        or ((joins or (dialect.keeps_empty_rows and not gaps)) and len(text.splitlines()) > count)
    ):
        return None
    return [columns[at] for at in wanted]


def _read_csv(text: bytes, *options: Any) -> Any:
    """On the main thread, Arrow gives up at SIGINT or SIGTERM even if their handler returns."""
    while True:
        with suppress(pa.ArrowCancelled):
            return csv.read_csv(pa.BufferReader(text), *options)


def _parsed(dialect: CsvDialect, text: bytes, trim: bool, wanted: Sequence[int]) -> dict[int, Any]:
    syntax, names = dialect.syntax, list(map(str, wanted))
    table = _read_csv(
        text,
        csv.ReadOptions(
            use_threads=False,
            block_size=len(text) + 1,
            column_names=list(map(str, range(dialect.width))),
        ),
        csv.ParseOptions(
            delimiter=syntax.delimiter.decode(),
            quote_char='"' if syntax.quotes else False,
            newlines_in_values=syntax.quotes,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary()), include_columns=names),
    )
    columns = {}
    for at, chunks in zip(wanted, table.columns, strict=True):
        cells = joined(chunks.chunks)
        if trim and bytes_of(cells).min(initial=255) <= ord(" "):
            cells = pc.ascii_trim(cells.view(pa.string()), syntax.spaces).view(pa.binary())
        columns[at] = cells
    return columns


def _has_row(columns: dict[int, Any], cells: Sequence[bytes]) -> bool:
    rows: Any = np.True_
    # Lengths are compared first, since that is cheaper and nearly always rules it out.
    for at, column in columns.items():
        bounds = bounds_of(column)
        if not (rows := rows & (bounds[1:] - bounds[:-1] == len(cells[at]))).any():
            return False
    for at, column in columns.items():
        if not (rows := rows & flags_of(pc.equal(column, binary_array([cells[at]])[0]))).any():
            return False
    return True


def _fault(dialect: CsvDialect, cells: list[bytes]) -> str:
    header, count = dialect.header, len(dialect.names)
    if len(header) > 1 and header[0] == cells[0] and tuple(cells[:count]) == header:
        return "this row repeats the header. Were several files joined? Read them one by one"
    if len(cells) == dialect.width:
        return f"this row has a cell beyond the {count} named columns" if any(cells[count:]) else ""
    found = f"this row has {len(cells)} cell{'s' * (len(cells) > 1)}, not {dialect.width}"
    if dialect.width > count:
        return f"{found}: the first rows have {count} and end in a delimiter"
    if not dialect.syntax.spaces:  # It is read as tf.data does, without the options named below.
        return found
    found += f" as line {dialect.line} has. "
    if dialect.syntax.quotes and any(cell.endswith((b"\\", b'\\"')) for cell in cells):
        return f'{found}If \\" stands for a quote, pass quotes="backslash"'
    if any(b"\n" in cell for cell in cells):
        return f"{found}A quote joins it to the next line. If that is plain text, pass quotes=False"
    if cells[0].startswith(b"#"):
        return f'{found}If it is a comment, pass comments="#"'
    if count == 1 and len(cells) == 2 and cells[1].isdigit():
        return f'{found}If it is one number, pass decimal=","'
    return f"{found}If that line is a title, pass skip_rows. ignore_errors() leaves this row out"


def split_cells(
    dialect: CsvDialect, text: bytes | None, first_line: Callable[[], int], wanted: Sequence[int]
) -> Iterator[RawCells]:
    raw, narrow = partial(RawCells, dialect, text, first_line), dialect.width <= _MAX_ARROW_COLUMNS
    if text and narrow and (columns := _split_with_arrow(dialect, text, wanted)) is not None:
        yield raw(columns, True)
        return
    parts, size = TextBuffer(iter([text or b""]), line=0), len(text or b"") // _PARTS
    while narrow and size >= _MIN_PART_BYTES:
        line = partial(lambda lines: first_line() + lines, parts.line)
        if (part := parts.chunk(dialect.syntax, size)) is None:
            return
        if part.text == text:
            break
        yield from split_cells(dialect, part.text, line, wanted)
    records = list(_rows(dialect, text or b""))
    rows = [record.cells for record in records if not record.fault]
    cells = binary_array([row[at] for at in wanted for row in rows])
    columns = [cells.slice(at, len(rows)) for at in range(0, len(cells), len(rows) or 1)]
    yield raw(columns, text is not None and len(rows) == len(records))
