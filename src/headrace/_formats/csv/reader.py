"""One file's rows, by byte range or as a stream."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from headrace._core.blocks import Failure, Item, with_failures
from headrace._core.errors import FormatError
from headrace._formats.csv import syntax as grammar
from headrace._formats.csv.cells import RawCells, split_cells
from headrace._formats.csv.columns import Converter
from headrace._formats.csv.dialect import SAMPLE_BYTES, SMALL_BYTES, CsvDialect
from headrace._formats.csv.record_index import RecordChunk, RecordIndex, TextBuffer, record_at
from headrace._formats.csv.rows import RowConverter
from headrace._formats.line_chunks import line_number, stream_lines
from headrace._formats.reader import Reader, RecordOffset
from headrace._kernel.csv import Columns
from headrace._storage.files import File

_PIECE_BYTES = 1 << 19


@dataclass(slots=True)
class Unconverted:
    """The good rows of a small file, to be converted with those of others."""

    reader: CsvReader
    chunk: RecordChunk
    text: bytes
    rows: int

    def __len__(self) -> int:
        return self.rows

    def converted(self) -> Iterator[Item]:
        return self.reader.items_of([self.chunk])


class CsvReader(Reader):
    """It gives raw cells at once, for type inference, and rows after `use_columns`."""

    dialect: CsvDialect | None
    defers = False
    """Whether `read_within` may give `Unconverted` rows."""
    _kernel: Columns | None = None
    _rest: RecordChunk | None = None
    """All that follows the header, if detection has read it."""
    _stream: tuple[Generator[bytes, None, None], TextBuffer] | None = None
    """The rest of a file that cannot be split."""

    def __init__(
        self,
        file: File,
        encoding: str,
        detect: Callable[[TextBuffer], CsvDialect | None],
        known: tuple[CsvDialect, RecordIndex | None] | None,
    ) -> None:
        """`known` is from an earlier reader of this version of the file, which was `splittable`."""
        super().__init__(file, encoding == "utf-8")
        self.dialect, index = known or (self._detected(encoding, detect), None)
        if self.dialect:
            self.index = index or RecordIndex(self.dialect.syntax, self.dialect.start)
        self.columns: Sequence[Converter] = []

    def _detected(
        self, encoding: str, detect: Callable[[TextBuffer], CsvDialect | None]
    ) -> CsvDialect | None:
        if self.splittable:
            pieces = self.file.stream(SAMPLE_BYTES)
        else:  # What the encoding cannot read becomes invalid UTF-8, which fails only its row.
            decoding = encoding, "surrogateescape"
            pieces = stream_lines(self.file, _PIECE_BYTES, grammar.MAX_ROW_BYTES, True, *decoding)
        buffer, dialect = TextBuffer(pieces, line=1), None
        try:
            dialect = detect(buffer)
            if buffer.final and buffer.offset + len(buffer.text) < SMALL_BYTES:
                self._rest = RecordChunk(buffer.offset, buffer.text)
            return dialect
        finally:
            if self.splittable or not dialect:
                pieces.close()
            else:
                self._stream = pieces, buffer

    def use_columns(self, converter: RowConverter) -> None:
        self.converter, self.columns, self.spec = converter, converter.columns, converter.spec
        self._kernel = converter.kernel

    def has_spec(self, shown: str) -> bool:
        return self.spec is None or self.converter.shown == shown

    def close(self) -> None:
        if self._stream:
            self._stream[0].close()

    def where(self) -> str:
        return f"{self.file.path}:{self.dialect.line if self.dialect else 1}"

    def read(self, start: int, stop: int) -> list[Item]:
        return list(self.items_of(self.chunks_in(start, stop)))

    def read_within(self, start: int, stop: int, borders: tuple[int, int]) -> Iterable[Any]:
        chunks = self.chunks_in(start, stop)
        if self.defers and (self.file.size or 0) < SMALL_BYTES and len(chunks) == 1:
            assert self.dialect
            if (text := chunks[0].text) and (split := self.dialect.split(text)):
                return [Unconverted(self, chunks[0], text, split[0].rows)]
        first = [RecordOffset(offset=chunk.offset) for chunk in chunks[:1] if start]
        return chain(first, self.items_of(chunks))

    def items_of(self, chunks: list[RecordChunk]) -> Iterator[Item]:
        return self._items(self._cells(chunks))

    def note_record(self, place: RecordOffset) -> None:
        if self.dialect:
            self.index.add(place.offset)

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        with closing(self):
            yield from self._items(self.all_cells(block_bytes))

    def layout(self) -> Hashable:
        """It is equal for files whose rows `parse` reads in the same way."""
        if not (d := self.dialect):
            return None
        rows = d.syntax, len(d.names), d.width, d.header, d.keeps_empty_rows
        return rows, tuple(self.converter.positions), tuple(self.columns)

    def parse(self, text: bytes) -> Iterator[Item]:
        """Whole rows from anywhere. The place that a failure names is not their own."""
        assert self.dialect
        return self._items(split_cells(self.dialect, text, int, self._kernel))

    def row_at(self, offset: int) -> Item | None:
        """The row that is known to begin there, so that the text above it is not scanned."""
        assert self.dialect
        text = record_at(self.file, self.dialect.syntax, offset)
        line = partial(line_number, self.file, offset)
        return next(self._items(split_cells(self.dialect, text, line)), None)

    def chunks_in(self, start: int, stop: int) -> list[RecordChunk]:
        if not self.dialect:
            return []
        if self._rest and not start and stop >= (self.file.size or 0):
            return [self._rest]
        return self.index.within(self.file, start, stop)

    def cells_in(self, start: int, stop: int) -> Iterator[RawCells]:
        return self._cells(self.chunks_in(start, stop))

    def _cells(self, chunks: list[RecordChunk]) -> Iterator[RawCells]:
        for offset, text in chunks:
            assert self.dialect
            line = partial(line_number, self.file, offset)
            yield from split_cells(self.dialect, text, line, self._kernel)

    def all_cells(self, step: int) -> Iterator[RawCells]:
        size = self.file.size or 0
        for start in range(0, size if self.splittable else 0, step):
            yield from self.cells_in(start, min(start + step, size))
        while self._stream and self.dialect:
            buffer = self._stream[1]
            line = partial(int, buffer.line or 0)
            # A chunk is what has arrived, so that damage is raised after the rows before it.
            if (chunk := buffer.chunk(self.dialect.syntax, None)) is None:
                return
            yield from split_cells(self.dialect, chunk.text, line, self._kernel)

    def _items(self, cells: Iterable[RawCells]) -> Iterator[Item]:
        for raw in cells:
            block, faults = self.converter.convert(raw)
            failures = (
                (start, stop, Failure(FormatError(f"{self.file.path}:{line}: {cause}")))
                for start, stop, line, cause in raw.faults(faults)
            )
            yield from with_failures(block, failures)
