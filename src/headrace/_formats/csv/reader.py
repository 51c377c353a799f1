"""One file's rows, by byte range or as a stream."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from headrace._core.blocks import Failure, Fields, Item, with_failures
from headrace._core.errors import FormatError
from headrace._core.spans import Spans
from headrace._core.specs import TensorSpec
from headrace._formats.csv import syntax as grammar
from headrace._formats.csv.cells import RawCells, split_cells
from headrace._formats.csv.columns import Converter, Faults, in_groups, joined
from headrace._formats.csv.dialect import SAMPLE_BYTES, CsvDialect, detect_dialect
from headrace._formats.csv.options import CsvOptions
from headrace._formats.csv.record_index import TextBuffer
from headrace._formats.line_chunks import line_number, stream_lines
from headrace._formats.reader import Reader
from headrace._storage.files import File

_PIECE_BYTES = 1 << 19


class CsvReader(Reader):
    """It gives raw cells at once, for type inference, and rows after `use_columns`."""

    def __init__(
        self, file: File, options: CsvOptions, known: Sequence[str], dialect: CsvDialect | None
    ) -> None:
        super().__init__(file, options.encoding == "utf-8")
        if self.splittable:
            self._pieces = file.stream(SAMPLE_BYTES)
        else:  # What the encoding cannot read becomes invalid UTF-8, which fails only its row.
            decoding = options.encoding, "surrogateescape"
            self._pieces = stream_lines(file, _PIECE_BYTES, grammar.MAX_ROW_BYTES, True, *decoding)
        self._buffer = TextBuffer(self._pieces, line=1)
        try:
            self.dialect = dialect or detect_dialect(file.path, self._buffer, options, known)
        except BaseException:
            self.close()
            raise
        if self.splittable or not self.dialect:
            self.close()
        self.use_columns([], [])

    def use_columns(self, columns: Sequence[Converter], positions: Sequence[int]) -> None:
        self.columns, self._positions = columns, positions
        self._alike: dict[Converter, list[int]] = defaultdict(list)
        for at, column in enumerate(columns):
            self._alike[column].append(at)
        self.spec = {c.key: TensorSpec((), c.dtype) for c in columns} or None

    def close(self) -> None:
        self._pieces.close()

    def where(self) -> str:
        return f"{self.file.path}:{self.dialect.line if self.dialect else 1}"

    def read(self, start: int, stop: int) -> list[Item]:
        return list(self._items(self.cells_in(start, stop, self._positions)))

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        with closing(self):
            yield from self._items(self.all_cells(block_bytes, self._positions))

    def cells_in(self, start: int, stop: int, wanted: Sequence[int]) -> Iterator[RawCells]:
        if dialect := self.dialect:
            for offset, text in dialect.index.within(self.file, start, stop):
                line = partial(line_number, self.file, offset)
                yield from split_cells(dialect, text, line, wanted)

    def all_cells(self, step: int, wanted: Sequence[int]) -> Iterator[RawCells]:
        size = self.file.size or 0
        if self.splittable:
            for start in range(0, size, step):
                yield from self.cells_in(start, min(start + step, size), wanted)
            return
        while self.dialect:
            line = partial(int, self._buffer.line or 0)
            # A chunk is what has arrived, so that damage is raised after the rows before it.
            if (chunk := self._buffer.chunk(self.dialect.syntax, None)) is None:
                return
            yield from split_cells(self.dialect, chunk.text, line, wanted)

    def _items(self, cells: Iterable[RawCells]) -> Iterator[Item]:
        for raw in cells:
            fields, faults = self._converted(raw)
            failures = (
                (start, stop, Failure(FormatError(f"{self.file.path}:{line}: {cause}")))
                for start, stop, line, cause in raw.faults(faults)
            )
            yield from with_failures(Fields(fields, raw.rows), failures)

    def _converted(self, raw: RawCells) -> tuple[dict[str, Any], Faults]:
        """The values of each column, and for each bad row the fault of its first bad cell."""
        count, keys = raw.rows, [column.key for column in self.columns]
        fields: dict[str, Any] = dict.fromkeys(keys)
        causes: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for column, alike in self._alike.items():
            for group in in_groups(alike, count):
                values, faults = column.convert(joined([raw.columns[at] for at in group]))
                for start, at in zip(range(0, len(values), count), group, strict=True):
                    stop = start + count
                    fields[keys[at]] = (
                        values.cut(start, stop) if isinstance(values, Spans) else values[start:stop]
                    )
                for cell, cause in faults.items():
                    causes[cell % count].append((group[cell // count], cause))
        firsts = ((row, *min(found)) for row, found in causes.items())
        return fields, {row: f"in column {keys[at]!r}, {cause}" for row, at, cause in firsts}
