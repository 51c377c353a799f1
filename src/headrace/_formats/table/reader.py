"""One file's rows, by byte range or as a stream."""

from __future__ import annotations

import codecs
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Columns, Failure, Item
from headrace._core.equality import same_fields
from headrace._core.errors import FormatError
from headrace._core.settings import settings
from headrace._core.specs import TensorSpec, show
from headrace._formats.indexed.files import IndexedFormat
from headrace._formats.line_chunks import line_number
from headrace._formats.reader import Reader
from headrace._formats.table import dialect_cache, markers, messages, text
from headrace._formats.table.delimiters import is_csv
from headrace._formats.table.dialect import Detection, Dialect, detect
from headrace._formats.table.indexer import TableIndexer
from headrace._formats.table.options import TableOptions
from headrace._formats.table.sample import LeadingLines, Line, LineSplitter
from headrace._kernel import table as kernel
from headrace._plan.stored.kinds import record
from headrace._storage.files import File

Header = tuple[str, ...] | None

_SAMPLE_READ_BYTES = 1 << 14
_PROBE_BYTES = 1 << 12
_ERRORS_AT_ONCE = 1 << 10


@dataclass(frozen=True, kw_only=True)
class TableFormat(TableOptions, IndexedFormat):
    """Rows of numbers, as 1-D arrays."""

    compares_files = True

    __eq__ = same_fields

    @property
    def compression(self) -> str | None:
        return self.compression_type

    @property
    def spec(self) -> TensorSpec | None:
        return None if self.known_width is None else TensorSpec((self.known_width,), self.dtype)

    def indexable(self, paths: Sequence[str]) -> list[File] | None:
        return None if self.transcoded else super().indexable(paths)

    def indexer(self, files: Sequence[File]) -> TableIndexer:
        return TableIndexer(TableReader, self, files)

    def open(self, file: File) -> TableReader | SmallTable:
        content = dialect_cache.small_content(file, self, settings().block_bytes)
        if content is None:
            return TableReader(file, self)
        csv = is_csv(file.path)
        cached = dialect_cache.entries_for(repr(self), csv)
        if read := dialect_cache.read_cached(content, self, cached):
            return SmallTable(file, self, *read)
        reader = TableReader(file, self)
        entry = reader.cache_entry(csv, stops_early=self.max_rows is not None)
        # An entry that cannot read its own file would only evict useful ones.
        if entry and (read := dialect_cache.read_cached(content, self, [entry])):
            cached.appendleft(entry)
            return SmallTable(file, self, *read)
        return reader


record("table", TableFormat)


class _BaseTableReader(Reader):
    names: Header
    """All the names of the header, selected or not."""

    def __init__(self, file: File, options: TableOptions) -> None:
        super().__init__(file, not options.transcoded and options.max_rows is None)
        self.options = options

    def has_spec(self, shown: str) -> bool:
        """A state may have been saved before a `RoundingError` made its program ask for float64."""
        return self.spec is None or show(self.spec) in (shown, shown.replace("float32", "float64"))

    def refuse_reordered(self, expected: Sequence[str] | None, other: str) -> None:
        own = self.names
        if not own or not expected or own == expected or sorted(own) != sorted(expected):
            return
        for column in self.options.columns or range(len(own)):
            if isinstance(column, int) and own[column] != expected[column]:
                raise FormatError(
                    f"{self.where()}: the header names column {column} {own[column][:60]!r}, but "
                    f"in {other} it is {expected[column][:60]!r}: the columns are in another "
                    "order. Give their names in columns"
                )


class SmallTable(_BaseTableReader):
    """A file that was read whole when it was opened."""

    def __init__(self, file: File, options: TableOptions, rows: Array, names: Header) -> None:
        super().__init__(file, options)
        self.rows, self.names = rows, names
        self.spec = TensorSpec(rows.shape[1:], options.dtype)

    def where(self) -> str:
        return TableReader(self.file, self.options).where()

    def read(self, start: int, stop: int) -> list[Item]:
        if start or stop < (self.file.size or 0):
            return TableReader(self.file, self.options).read(start, stop)
        return [Columns(self.rows, len(self.rows))]

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        yield Columns(self.rows, len(self.rows))


class TableReader(_BaseTableReader):
    def __init__(
        self,
        file: File,
        options: TableOptions,
        chunks: Generator[text.TextChunk, None, None] | None = None,
    ) -> None:
        super().__init__(file, options)
        self.seekable = file.ranged and not options.transcoded
        """Whether byte ranges can be read. Reading one ignores `max_rows`."""
        self._splitter = LineSplitter(file.path, options)
        piece_bytes = _SAMPLE_READ_BYTES if self.seekable else settings().block_bytes
        chunks = chunks or text.chunks(file, options, piece_bytes)
        self._leading = LeadingLines(self._splitter, chunks)
        try:
            self.found: Detection | None = detect(self._leading)
        except BaseException:
            self._leading.close()
            raise
        if self.seekable or self.found is None:
            self._leading.close()
        self.dialect = dialect = self.found.dialect if self.found else Dialect()
        self.names = dialect.names
        from_file = self.found and not options.columns
        self.row_length = dialect.width if from_file else options.known_width
        """None if neither the options nor the file give it."""
        if self.found:
            self.spec = TensorSpec((self.row_length,), options.dtype)
            every = dialect.columns is None or dialect.columns == tuple(range(dialect.width))
            # With `comments=None`, a row may start with any word, also one that marks totals.
            labelled = options.comments and dialect.columns and 0 not in dialect.columns
            self.layout = kernel.Layout(
                self._splitter.syntax(dialect.delimiter),
                options.dtype.name,
                np.array(options.fill_value if options.fills else 0, options.dtype).tobytes(),
                dialect.width,
                dialect.trailing,
                () if every else dialect.columns or (),
                dialect.ambiguous_points,
                markers.LABELS if labelled else (),
                options.refuses_rounding,
                options.skip_empty_rows is False and dialect.width + dialect.trailing == 1,
            )

    def where(self) -> str:
        return f"{self.file.path}:{self.dialect.width_line or 1}"

    def cache_entry(self, csv: bool, stops_early: bool) -> dialect_cache.CachedDialect | None:
        return self.found and dialect_cache.cache_entry(self.found, self.layout, csv, stops_early)

    def read(self, start: int, stop: int) -> list[Item]:
        return list(self.items_in(start, stop, text.MAX_READ_BYTES))

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        items = self.items_in(0, sys.maxsize, block_bytes) if self.seekable else self._streamed()
        with closing(items), closing(self._leading):
            yield from first_rows(items, self.options.max_rows)

    def split_bytes(self, block_bytes: int) -> int:
        """The text of about four blocks of rows, since Python's work is for each split."""
        if not self.found:
            return block_bytes
        made = self._rows_in(block_bytes) * (self.row_length or 0) * self.options.dtype.itemsize
        return block_bytes * min(max(4 * block_bytes // max(made, 1), 1), 16)

    def _rows_in(self, size: int) -> int:
        """A generous guess from the first row, since counting is slower than a second call."""
        assert self.found
        return size * 9 // (8 * len(self.found.first.text) + 8) + 1

    def splits(self, start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
        """Cuts the part of a byte range that has rows into splits of `size` bytes."""
        if self.found:
            stop, size = min(stop, self.file.size or 0), min(size, text.MAX_READ_BYTES)
            for at in range(max(start, self.found.first.offset), stop, size):
                yield at, min(at + size, stop)

    def items_in(self, start: int, stop: int, size: int) -> Generator[Item, None, None]:
        """As `read`, but lazy, so that no message is built for an error that is never reached."""
        for low, high in self.splits(start, stop, size):
            while low < high and not self.file.remote:
                out = np.empty(
                    (self._rows_in(high - low), self.row_length or 0), self.options.dtype
                )
                version, raw = self.file.version(), out.view(np.uint8)
                rows, low = kernel.read_range(self.layout, version, low, high, raw)
                full = rows == len(out)
                if rows:
                    yield Columns(_trimmed(out, rows), rows)
                if not full:
                    break
            if low >= high:
                continue
            lines = text.lines_in(self.file, low, high)
            yield from self._parsed(lines.text, lines.start, lines.offset)
            if lines.overlong:
                number = line_number(self.file, lines.offset + len(lines.text))
                yield Failure(text.too_long(self.file.path, number))

    def _streamed(self) -> Generator[Item, None, None]:
        for chunk in self._leading.chunks_from(self.found.first) if self.found else ():
            if chunk.text is None:
                yield Failure(text.too_long(self.file.path, chunk.line))
            else:
                yield from self._parsed(chunk.text, 0, chunk.offset, chunk.line)

    def _parsed(
        self, lines: bytes | memoryview, start: int, offset: int, number: int | None = None
    ) -> Iterator[Item]:
        """`lines` lie at `offset` in the file, and begin on line `number` if that is known."""
        counted_to = 0
        while start < len(lines):
            out = self._output_for(lines, start)
            rows, start, bad = kernel.parse(
                self.layout, lines, start, out.view(np.uint8), _ERRORS_AT_ONCE
            )
            out = _trimmed(out, rows)
            if bad or start < len(lines):
                # While this is paused, its thread may read another split into the same memory.
                lines = bytes(lines)
            given = 0
            for fault, row, begin, end, column in bad:
                if row > given:
                    yield Columns(out[given:row], row - given)
                if number:
                    number += kernel.count_line_ends(lines[counted_to:begin])
                else:
                    number = line_number(self.file, offset + begin)
                given, counted_to = row, begin
                own = bytes(lines[begin:end]).removeprefix(codecs.BOM_UTF8)
                line = Line(self._splitter, number, 0, own, ())
                yield Failure(messages.bad_row(self.dialect, line, fault, column))
            if rows > given:
                yield Columns(out[given:rows], rows - given)

    def _output_for(self, lines: bytes | memoryview, start: int) -> Array:
        """An array for the rows, sized from the first few, because counting them all is slower."""
        left = len(lines) - start
        probe = lines[start : start + max(_PROBE_BYTES, left // 64)]
        likely = (kernel.count_line_ends(probe) + 1) * left // len(probe)
        rows = min(likely + likely // 16, left // self.dialect.width) + 1
        return np.empty((rows, self.row_length or 0), self.options.dtype)


def _trimmed(out: Array, rows: int) -> Array:
    if 4 * rows < 3 * len(out):
        out.resize((rows, out.shape[1]), refcheck=False)
    return out[:rows]


def first_rows(items: Iterable[Item], count: int | None) -> Iterator[Item]:
    """The first `count` rows, bad ones included. No item after the last is requested."""
    count = sys.maxsize if count is None else count
    for item in items if count else ():
        if len(item) > count and not isinstance(item, Failure):
            item = item.cut(0, count)
        count -= len(item)
        yield item
        if not count:
            return
