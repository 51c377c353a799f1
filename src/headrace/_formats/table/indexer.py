"""Finding the rows of tables for the offset index, and parsing any of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Columns
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.properties import cached_property
from headrace._formats.indexed.indexer import Parsed, RecordIndexer, RecordStarts
from headrace._formats.reading import as_first, refuse_unlike
from headrace._formats.table import text
from headrace._kernel import table as kernel
from headrace._plan.protocol import ALL
from headrace._storage.files import File

_LINE_FEED = ord("\n")


class TableIndexer(RecordIndexer):
    def __init__(
        self, reader_class: Callable[..., Any], format: Any, files: Sequence[File]
    ) -> None:
        super().__init__(format, files)
        self._reader_class = reader_class
        if format.max_rows is not None:
            self.most_records, self.splittable = format.max_rows, False

    def key(self) -> str:
        # It has the names as given, since the suffix tells something about the delimiter.
        given = [getattr(self.format, f.name) for f in fields(self.format) if not f.metadata]
        return ascii([given, [file.path.rpartition("/")[2] for file in self.files]])

    @cached_property
    def _first(self) -> list[Any] | None:
        for file in self.files:
            with suppress(FormatError, ArgumentError):
                if (reader := self._reader_class(file, self.format)).found:
                    return as_first(reader)
        return None

    def _open(self, file: File) -> Any:
        reader = self._reader_class(file, self.format)
        if len(self.files) > 1 and self._first:
            refuse_unlike(reader, self._first)
        return reader

    def scan(self, reader: Any, start: int, stop: int) -> RecordStarts:
        runs, end = [np.empty(0, np.int64)], None
        for low, high in reader.splits(start, stop, text.MAX_READ_BYTES):
            lines = text.lines_in(reader.file, low, high)
            found = kernel.row_starts(reader.layout, lines.text, lines.start)
            runs.append(np.frombuffer(found, np.int64) + lines.offset)
            if lines.overlong:
                runs.append(np.array([lines.offset + len(lines.text)]))
        size = reader.file.size or 0
        if start < size <= stop and reader.file.read(size - 1, size) == text.CTRL_Z:
            end = size - 1
        dialect = reader.dialect
        way = dialect.delimiter, dialect.width, dialect.trailing, dialect.columns
        return RecordStarts(
            np.concatenate(runs), end, reader.found and (way, dialect.ambiguous_points)
        )

    def room(self, lengths: Array, lasts: Array) -> Array:
        room: Array = lengths + (lasts | (self.format.skip_empty_rows is False))
        return room

    def decode(self, model: int, buffer: Array, starts: Array, ends: Array) -> Parsed:
        # A file's last row may lack its line end, and has been given room for one.
        buffer[ends[ends != np.append(starts[1:], len(buffer))]] = _LINE_FEED
        if self.format.skip_empty_rows is False:  # A second line end would be another row.
            buffer = np.delete(buffer, ends[buffer[ends - 1] == _LINE_FEED])
        reader = self.reader(model)
        out = np.empty((len(starts) + 1, reader.row_length), self.format.dtype)
        rows, _, bad = kernel.parse(reader.layout, buffer, 0, out.view(np.uint8), ALL)
        return Columns(out[:rows], rows), [row + n for n, (_, row, *_) in enumerate(bad)]
