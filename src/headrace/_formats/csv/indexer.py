"""Finding the rows of CSV files for the offset index, and parsing any of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item, Rows, joined
from headrace._formats.csv.cells import row_starts
from headrace._formats.csv.reader import CsvReader
from headrace._formats.indexed.indexer import Parsed, RecordIndexer, RecordStarts
from headrace._formats.reader import RecordOffset
from headrace._storage.files import File

_CR, _LF = b"\r\n"


class CsvIndexer(RecordIndexer):
    def __init__(self, format: Any, files: Sequence[File]) -> None:
        super().__init__(format, files)
        # With declared types nothing is inferred, but the first file still has to give the keys.
        format.schema.learn(file for file in files)

    def key(self) -> str:
        stamps = ((file.path, file.stamp) for file in self.files)
        return ascii([self.format, self.format.learned(stamps)])

    def scan(self, reader: CsvReader, start: int, stop: int) -> RecordStarts:
        runs = [np.empty(0, np.int64)]
        if dialect := reader.dialect:
            chunks = reader.chunks_in(start, stop)
            runs += (row_starts(dialect, text) + offset for offset, text in chunks)
        return RecordStarts(np.concatenate(runs), dialect=reader.layout())

    def decode(self, model: int, buffer: Array, starts: Array, ends: Array) -> Parsed:
        reader = self.reader(model)
        # A lone CR would make one line end with the blank row after it.
        buffer[ends[buffer[ends - 1] == _CR] - 1] = _LF
        text = buffer.tobytes()
        # A row with no line end, or with an open quote, would run into the next. It is read alone.
        alone = buffer[ends - 1] != _LF
        alone[reader.dialect.syntax.unclosed(text, starts, ends)] = True
        if alone.any():
            text = buffer[np.repeat(~alone, ends - starts)].tobytes()
        blocks: list[Block] = []
        bad, rows, done = np.flatnonzero(alone).tolist(), np.flatnonzero(~alone), 0
        for item in reader.parse(text):
            if isinstance(item, Failure):
                bad += rows[done : done + 1].tolist()
            else:
                blocks.append(item)
            done += len(item)
        return joined(blocks) if blocks else Rows([]), bad

    def read_one(self, reader: CsvReader, place: RecordOffset) -> Item | None:
        return reader.row_at(place.offset)
