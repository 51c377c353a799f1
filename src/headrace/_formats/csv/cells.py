"""Splitting CSV text into raw cells: good rows in the kernel, and the others by the grammar."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._core.arrays import Array
from headrace._formats.csv.dialect import CsvDialect
from headrace._formats.csv.record_index import TextBuffer
from headrace._formats.csv.syntax import CsvRecord, too_long
from headrace._kernel.csv import Cells, Columns
from headrace._kernel.table import count_line_ends

# Text that the kernel declines is cut into this many parts, so that Python splits only a few.
_PARTS = 16
_MIN_PART_BYTES = 1 << 11


class RawCells(NamedTuple):
    """The good rows of a chunk. If `text` is None, it stands for one row that is too long."""

    dialect: CsvDialect
    text: bytes | None
    first_line: Callable[[], int]
    clean: bool
    """Whether it has no bad rows."""
    cells: Cells
    values: Sequence[Any] = ()
    """What the kernel's `Columns` have read of the cells, if it split them."""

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
                done, line = start, line + count_line_ends(self.text[done:start])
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
    dialect: CsvDialect,
    text: bytes | None,
    first_line: Callable[[], int],
    columns: Columns | None = None,
) -> Iterator[RawCells]:
    if text and (split := dialect.split(text, columns)):
        yield RawCells(dialect, text, first_line, True, *split)
        return
    parts, size = TextBuffer(iter([text or b""]), line=0), len(text or b"") // _PARTS
    while size >= _MIN_PART_BYTES:
        line = partial(lambda lines: first_line() + lines, parts.line)
        if (part := parts.chunk(dialect.syntax, size)) is None:
            return
        if part.text == text:
            break
        yield from split_cells(dialect, part.text, line, columns)
    records = list(_rows(dialect, text or b""))
    good = [cell for record in records if not record.fault for cell in record.cells]
    cells = Cells(good, dialect.width)
    clean = text is not None and cells.rows == len(records)
    yield RawCells(dialect, text, first_line, clean, cells)
