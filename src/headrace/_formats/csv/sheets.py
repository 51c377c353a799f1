"""One file's rows as columns of cells, which are still text."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from headrace._formats.arrow import binary_array, bounds_of, bytes_of, flags_of
from headrace._formats.csv.options import Options
from headrace._formats.csv.stretches import Index, Stretch, Window, content
from headrace._formats.csv.syntax import Record, shown, too_long, unquoted
from headrace._formats.csv.top import TOP_BYTES, Heading, read_heading
from headrace._formats.table.doubts import LABELS
from headrace._formats.table.text import LineNumbers, lines_in
from headrace._kernel import table as kernel
from headrace._storage.files import File

# Text that Arrow cannot take as it is gets cut into this many parts, most of which it can.
_PARTS = 16
_LEAST_PART_BYTES = 1 << 14
_PIECE_BYTES = 1 << 19


class Sheet:
    """The rows of a stretch that have the right width, and what is wrong with the others."""

    def __init__(self, heading: Heading, text: bytes, first_line: Callable[[], int]) -> None:
        self._heading, self._text, self._first_line = heading, text, first_line
        self.columns: list[Any] = []
        self.faults: list[tuple[int, int, str]] = []
        """For each bad row: how many good ones are above it, its offset, and the cause."""
        self._counted: tuple[int, int] | None = None

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @cached_property
    def offsets(self) -> list[int]:
        """Those of the good rows."""
        records = self._heading.syntax.records(self._text)
        return [r.start for r in records if r.cells and not _fault(self._heading, r)]

    def line_at(self, offset: int) -> int:
        """Offsets must not go down from one call to the next."""
        done, line = self._counted or (0, self._first_line())
        self._counted = offset, line + kernel.count_line_ends(self._text[done:offset])
        return self._counted[1]

    def cut_quickly(self, wanted: Sequence[int]) -> bool:
        """False if the text may have a row that is bad, or is none."""
        heading = self._heading
        if (prepared := heading.syntax.for_arrow(self._text)) is None:
            return False
        spare = range(len(heading.names), heading.width)
        try:
            columns = _parsed(heading, *prepared, list(dict.fromkeys([*wanted, 0, *spare])))
        except pa.ArrowInvalid:
            return False
        if (
            any(bytes_of(columns.pop(at)).size for at in spare)
            or _has_row(columns, [b""] * heading.width)
            or (len(heading.header) > 1 and _has_row(columns, heading.header))
            or (heading.hides_labels and _has_label(columns[0]))
        ):
            return False
        self.columns = [columns[at] for at in wanted]
        return True

    def cut_carefully(self, wanted: Sequence[int]) -> None:
        heading = self._heading
        rows: list[bytes] = []
        self.offsets = []
        for record in heading.syntax.records(self._text):
            if not record.cells:
                continue
            if fault := _fault(heading, record):
                self.faults.append((len(rows), record.start, fault))
            else:
                rows.append(heading.syntax.delimiter.join(record.cells))
                self.offsets.append(record.start)
        if rows:
            # An empty line comes first, or Arrow would take a cell's first bytes for a BOM.
            columns = _parsed(heading, b"\n".join([b"", *rows, b""]), False, wanted)
            self.columns = [columns[at] for at in wanted]


def _read_csv(text: bytes, *options: Any) -> Any:
    """On the main thread, Arrow gives up at SIGINT or SIGTERM even if their handler returns."""
    while True:
        with suppress(pa.ArrowCancelled):
            return csv.read_csv(pa.BufferReader(text), *options)


def _parsed(heading: Heading, text: bytes, trim: bool, wanted: Sequence[int]) -> dict[int, Any]:
    syntax, names = heading.syntax, list(map(str, wanted))
    table = _read_csv(
        text,
        csv.ReadOptions(
            use_threads=False,
            block_size=len(text) + 1,
            column_names=list(map(str, range(heading.width))),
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
        cells = chunks.chunk(0) if chunks.num_chunks == 1 else pa.concat_arrays(chunks.chunks)
        if trim and bytes_of(cells).min(initial=255) <= ord(" "):
            cells = pc.ascii_trim(cells.view(pa.string()), syntax.blanks).view(pa.binary())
        columns[at] = cells
    return columns


def _has_row(columns: dict[int, Any], cells: Sequence[bytes]) -> bool:
    rows: Any = np.True_
    # Lengths are the cheaper to compare, and nearly always tell.
    for at, column in columns.items():
        bounds = bounds_of(column)
        if not (rows := rows & (bounds[1:] - bounds[:-1] == len(cells[at]))).any():
            return False
    for at, column in columns.items():
        if not (rows := rows & flags_of(pc.equal(column, binary_array([cells[at]])[0]))).any():
            return False
    return True


def _has_label(cells: Any) -> bool:
    if bytes_of(cells).max(initial=0) <= ord("9"):
        return False
    return bool(flags_of(pc.is_in(cells, binary_array(LABELS))).any())


def _fault(heading: Heading, record: Record) -> str:
    cells, header, count = record.cells, heading.header, len(heading.names)
    if record.fault:
        return record.fault
    plain = unquoted if heading.syntax.quotes else bytes
    if len(header) > 1 and header[0] in cells[0] and tuple(map(plain, cells[:count])) == header:
        return "this row repeats the header. Were several files joined? Read them one by one"
    if heading.hides_labels and (label := plain(cells[0])) in LABELS:
        return (
            f"{shown(label)} marks a row of sums. comments={label.decode()!r} leaves it out. "
            f"If it is a row like any other, add {heading.names[0]!r} to columns"
        )
    if len(cells) == heading.width:
        if len(cells) == count or not any(map(plain, cells[count:])):
            return ""
        return f"this row has a cell beyond the {count} columns that have a name"
    found = f"this row has {len(cells)} cell{'s' * (len(cells) > 1)}, not {heading.width}"
    if heading.width > count:
        return f"{found}: the first rows have {count} and end in a delimiter"
    found += f" as line {heading.line} has. "
    if len(cells) < count:
        return f"{found}If that line is a title, pass skip_rows; if this is a comment, comments"
    if not any(cells[count:]):
        return f"{found}It ends in a delimiter, which the first rows do not"
    decimal = ', and numbers like 1,5 need decimal=","' * (count == 1)
    return (
        f"{found}A cell with {heading.syntax.delimiter.decode()!r} needs quotes{decimal}. "
        "If that line is a title, pass skip_rows"
    )


class Layout(NamedTuple):
    """What need not be found again when a file is opened again."""

    heading: Heading
    start: int
    records: Index


class Sheets:
    """A file whose top has been read."""

    def __init__(
        self, file: File, options: Options, known: Sequence[str], layout: Layout | None
    ) -> None:
        self.file = file
        self.splittable = file.ranged and options.encoding == "utf-8"
        self._lines = LineNumbers(file)
        self._pieces = content(
            file, options.encoding, TOP_BYTES if self.splittable else _PIECE_BYTES
        )
        self._window = window = Window(self._pieces, line=1)
        try:
            if layout is None and (heading := read_heading(file.path, window, options, known)):
                layout = Layout(heading, window.offset, Index(heading.syntax, window.offset))
        except BaseException:
            self.close()
            raise
        self.layout, self.heading = layout, layout.heading if layout else None
        if self.splittable or not layout:
            self.close()

    def close(self) -> None:
        self._pieces.close()

    def within(self, start: int, stop: int, wanted: Sequence[int]) -> Iterator[Sheet]:
        if self.layout is None or (start := max(start, self.layout.start)) >= stop:
            return
        heading, _, records = self.layout
        stretches = records.within if heading.syntax.multiline else _lines_within
        for offset, text in stretches(self.file, start, stop):
            yield from _cut(heading, text, partial(self._lines.at, offset), wanted)

    def streamed(self, step: int, wanted: Sequence[int]) -> Generator[Sheet, None, None]:
        size = self.file.size
        if self.splittable:
            for start in range(0, size or 0, step):
                yield from self.within(start, min(start + step, size or 0), wanted)
            return
        with closing(self):
            while self.heading:
                line = partial(int, self._window.line or 0)
                # Stretches are what has arrived, so that damage comes after the rows before it.
                if (stretch := self._window.stretch(self.heading.syntax, None)) is None:
                    return
                yield from _cut(self.heading, stretch.text, line, wanted)


def _lines_within(file: File, start: int, stop: int) -> Iterator[Stretch]:
    lines = lines_in(file, start, stop)
    around = bytes(lines.text[max(lines.start - 1, 0) : lines.start + 1])
    first = lines.start + (around == b"\r\n")
    yield Stretch(lines.offset + first, bytes(lines.text[first:]))
    if lines.overlong:
        yield Stretch(lines.offset + len(lines.text), None)


def _cut(
    heading: Heading, text: bytes | None, first_line: Callable[[], int], wanted: Sequence[int]
) -> Iterator[Sheet]:
    sheet = Sheet(heading, text or b"", first_line)
    if text is None:
        sheet.faults.append((0, 0, too_long()))
    elif text and not sheet.cut_quickly(wanted):
        size = len(text) // _PARTS
        if size >= _LEAST_PART_BYTES and (parts := _parts(heading, text, size)):
            for start, part in parts:
                line = partial(_line_at, first_line, text, start)
                yield from _cut(heading, part, line, wanted)
            return
        sheet.cut_carefully(wanted)
    yield sheet


def _line_at(first_line: Callable[[], int], text: bytes, offset: int) -> int:
    return first_line() + kernel.count_line_ends(memoryview(text)[:offset])


def _parts(heading: Heading, text: bytes, size: int) -> list[tuple[int, bytes]]:
    """None at all if the text does not come apart."""
    parts, start = [], 0
    while start < len(text) and (end := heading.syntax.boundary(text[start:], size, True)):
        parts.append((start, text[start : start + end]))
        start += end
    return parts if len(parts) > 1 and start == len(text) else []
