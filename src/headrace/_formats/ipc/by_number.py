"""Random access to local files that are not compressed, where each row is read by itself."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.blocks import Failure, Item
from headrace._core.errors import FormatError
from headrace._core.ragged import splits_of
from headrace._formats import arrow
from headrace._formats.columnar.catalog import Catalog, conformed
from headrace._formats.columnar.decoding import RowDecoder
from headrace._formats.columnar.reading import RowRange
from headrace._formats.ipc.buffers import LocalBuffers, bases_of
from headrace._formats.ipc.file import ArrowFile
from headrace._formats.ipc.flatbuffers import Damage
from headrace._formats.ipc.gather import Gatherer, Ranges
from headrace._formats.ipc.index import Index
from headrace._formats.ipc.layouts import Layout
from headrace._formats.reader import RandomAccess


class _Column:
    """Where one column is in each file. Most often, all store it in one way."""

    def __init__(self, name: str, catalog: Catalog, files: Sequence[ArrowFile]) -> None:
        self.name, self.type = name, catalog.schema.field(name).type
        self.ways: list[Layout | None] = []
        """None stands for the files that lack it."""
        ways, places, cells = [], [], []
        for file in files:
            layout, place = file.columns.get(name, (None, 0))
            if layout not in self.ways:
                self.ways.append(layout)
            ways.append(self.ways.index(layout))
            places.append(place)
        self.way_of, self.places = np.array(ways), np.array(places)
        if None in self.ways:
            absent = pa.nulls(1, self.type)
            for file in files:
                groups = catalog.groups_in(file.file.path)
                cells.append(catalog.folders(groups[0]).get(name, absent) if groups else absent)
        self.from_folders = pa.concat_arrays(cells) if cells else None


class GatheredRows(RandomAccess):
    def __init__(
        self,
        catalog: Catalog,
        files: Mapping[str, ArrowFile],
        decoder: RowDecoder,
        splits: Sequence[RowRange],
    ) -> None:
        super().__init__(catalog.files[:1])
        self._catalog, self._decoder, self._splits = catalog, decoder, splits
        opened = list(files.values())
        indexes, stored = [file.index for file in opened], [file.file for file in opened]
        self._index = Index.joined(indexes, bases_of(stored))
        self._buffers = LocalBuffers(stored, self._index)
        self._columns = [_Column(name, catalog, opened) for name in decoder.columns]
        self._owners = np.repeat(np.arange(len(opened)), [len(index.rows) for index in indexes])
        self._batch_firsts = splits_of(self._index.rows)
        totals = splits_of([index.rows.sum() for index in indexes]).tolist()
        firsts = dict(zip(files, totals, strict=False))
        self._firsts = splits_of([split.stop - split.start for split in splits])
        self._places = np.array(
            [firsts[s.path] + s.group.first + s.start if s.group else -1 for s in splits], np.int64
        )
        """Where each split starts among the rows of the index, if its file could be opened."""
        self.count = int(self._firsts[-1])
        self.size = sum(catalog.size_of(s.group, decoder.columns) for s in splits if s.group)

    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        """Rows that are too large together, or among which is a bad one, are read in halves."""
        splits = np.searchsorted(self._firsts, numbers, "right") - 1
        rows = numbers - self._firsts[splits]
        item = self._block(self._places[splits], rows, 4 * block_bytes)
        if item is not None:
            yield item
        elif half := len(numbers) // 2:
            yield from self.read(numbers[:half], block_bytes)
            yield from self.read(numbers[half:], block_bytes)
        else:
            yield self._one(self._splits[splits[0]], int(rows[0]))

    def _block(self, places: Array, rows: Array, room: int) -> Item | None:
        if places.min() < 0:
            return None
        batches = np.searchsorted(self._batch_firsts, rows := places + rows, "right") - 1
        rows = rows - self._batch_firsts[batches]
        ranges = Ranges(self._index.first_nodes[batches], rows, rows + 1)
        gatherer = Gatherer(self._index, self._buffers, len(rows), room)
        files = self._owners[batches]
        try:
            cells = {each.name: _cells(each, gatherer, ranges, files) for each in self._columns}
            return self._decoder.block(cells, len(rows))
        except (Damage, FormatError, UnicodeDecodeError):
            return None

    def _one(self, split: RowRange, row: int) -> Item:
        """By the plain reader, which words the error."""
        catalog, decoder, row = self._catalog, self._decoder, split.start + row
        try:
            group = split.group or catalog.groups_in(split.path)[0]
        except (FormatError, OSError) as error:
            return Failure(error)
        try:
            ((rows, cells),) = catalog.scan(group, decoder.columns, None, None, row, row + 1)
        except FormatError as error:
            return Failure(error)
        return next(decoder.early(group, rows, cells))


def _cells(column: _Column, gatherer: Gatherer, ranges: Ranges, files: Array) -> Any:
    ranges, ways = ranges._replace(nodes=ranges.nodes + column.places[files]), column.way_of[files]
    name, parts = column.name, []
    for way, layout in enumerate(column.ways):
        if layout:
            part = gatherer.array(layout, ranges.where(ways == way))
            parts.append(conformed({name: part}, len(part), {name: column.type}, "")[name])
        else:
            assert column.from_folders is not None
            parts.append(column.from_folders.take(arrow.number_array(files[ways == way])))
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.argsort(ways, kind="stable"))
    return pa.concat_arrays(parts).take(arrow.number_array(order))
