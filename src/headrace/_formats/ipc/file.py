"""One Arrow file or stream: its columns, and its record batches in groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.errors import FormatError
from headrace._core.properties import cached_property
from headrace._core.ragged import splits_of
from headrace._formats.columnar.catalog import ColumnBatches, ScanOptions
from headrace._formats.columnar.footers import coalesced, prefetched
from headrace._formats.columnar.matching import Bounds
from headrace._formats.columnar.reading import PIECE_BYTES
from headrace._formats.ipc.buffers import Buffers, DictionaryCache, FetchedBuffers, LocalBuffers
from headrace._formats.ipc.flatbuffers import Damage
from headrace._formats.ipc.gather import Gatherer, Ranges, TooLarge
from headrace._formats.ipc.index import index_of
from headrace._formats.ipc.layouts import Form, layout_of
from headrace._formats.ipc.messages import headers_of
from headrace._plan.state import stamp_of
from headrace._storage.files import File
from headrace._storage.remote.store import REQUESTS
from headrace._storage.urls import Url

_GROUP_BYTES = 1 << 20
"""Smaller record batches are joined, up to this. Stored positions depend on it."""
_GAP_BYTES = 16 << 10


class ArrowFile:
    def __init__(self, path: str, dictionaries: DictionaryCache) -> None:
        self.file, self._dictionaries = File(path, "", whole=False), dictionaries
        self.stamp = stamp_of(self.file)
        try:
            schema, headers = headers_of(self.file)
            stored = zip(schema.arrow.types, schema.fields, strict=True)
            layouts = [layout_of(kind, field, schema.version) for kind, field in stored]
            self.index = index = index_of(layouts, headers)
        except Damage as damage:
            raise FormatError(f"{path}: {damage}") from None
        names, places = schema.arrow.names, splits_of([each.nodes for each in layouts]).tolist()
        self.columns = dict(zip(names, zip(layouts, places, strict=False), strict=True))
        """The layout of each, and its first node within a batch."""
        self.unreadable: Mapping[str, str] = {
            name: f"column {name!r} has the type {part.type}, which is not supported"
            for name, layout in zip(names, layouts, strict=True)
            for part in layout.walk(values=True)
            if part.form is Form.UNSUPPORTED
        }
        self.fields = [
            (name, pa.null() if name in self.unreadable else layout.type)
            for name, layout in zip(names, layouts, strict=True)
        ]
        self.from_pandas = b"pandas" in (schema.arrow.metadata or ())
        self.is_plain = not (isinstance(path, Url) or index.codecs.any())
        """Whether any row is cheap to read by itself."""
        self._firsts, self._sums = splits_of(index.rows), splits_of(index.sizes)
        sizes = self._sums[index.first_nodes + places[-1]] - self._sums[index.first_nodes]
        self._groups = [*_group_starts(sizes.tolist()), len(sizes)]
        self.rows: list[int] = np.diff(self._firsts[self._groups]).tolist()

    def bounds(self, group: int, column: str, kind: object) -> Bounds:
        return Bounds(values=column in self.columns)

    def _nodes(self, group: int, columns: Iterable[str]) -> Iterator[tuple[Array, Array]]:
        """For each column, where its nodes start and stop in each batch."""
        firsts = self.index.first_nodes[self._groups[group] : self._groups[group + 1]]
        for layout, at in filter(None, map(self.columns.get, columns)):
            yield firsts + at, firsts + at + layout.nodes

    def size_of(self, group: int, columns: Sequence[str]) -> int:
        sums = self._sums
        return sum(int((sums[b] - sums[a]).sum()) for a, b in self._nodes(group, columns))

    @cached_property
    def _local(self) -> LocalBuffers:
        return LocalBuffers([self.file], self.index)

    def _buffers(self, group: int, columns: Sequence[str], fetch: bool) -> Buffers:
        if self.is_plain:
            return self._local
        index, path = self.index, self.file.path
        read: Callable[[int, int], Any] = self.file.read_exactly
        if fetch and isinstance(path, Url):
            buffers = [
                at
                for starts, stops in self._nodes(group, columns)
                for first, last in zip(starts, stops - 1, strict=True)
                for at in range(
                    index.first_buffers[first],
                    index.first_buffers[last] + index.buffer_counts[last],
                )
                if index.stored[at]
            ]
            starts, sizes = index.starts[buffers], index.stored[buffers]
            ranges = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
            read = prefetched(read, coalesced(ranges, _GAP_BYTES), REQUESTS)
        return FetchedBuffers(path, read, index, self._dictionaries)

    def batches(self, group: int, columns: Iterable[str], options: ScanOptions) -> ColumnBatches:
        """Reads those of the columns that the file has. The rows before any damage come first."""
        names = [name for name in columns if name in self.columns]
        rows, size = self.rows[group], self.size_of(group, names)
        room = options.block_bytes or PIECE_BYTES
        step = max(min(rows * room // max(size, 1), room // 8), 1)
        done, stop = options.start, min(options.stop, rows)
        buffers = self._buffers(group, names, size <= PIECE_BYTES and done < stop)
        own = slice(self._groups[group], self._groups[group + 1] + 1)
        firsts, nodes, most = self._firsts[own], self.index.first_nodes[own], step
        while done < stop:
            count, first = min(step, stop - done), int(firsts[0]) + done
            cuts = np.clip(firsts, first, first + count)
            wanted = np.flatnonzero(np.diff(cuts))
            spans = cuts[wanted] - firsts[wanted], cuts[wanted + 1] - firsts[wanted]
            gatherer, cells = Gatherer(self.index, buffers, count, 4 * room), {}
            try:
                for name in names:
                    layout, at = self.columns[name]
                    cells[name] = gatherer.array(layout, Ranges(nodes[wanted] + at, *spans))
            except Damage as damage:
                if step := count // 2:
                    continue
                fault = "is too large" if isinstance(damage, TooLarge) else "is damaged"
                raise FormatError(
                    f"{self.file.path}: row {first}: column {name!r} {fault}: {damage}"
                ) from None
            yield done, count, cells
            done += count
            step = min(2 * step, most) if gatherer.size < room else step


def _group_starts(sizes: Sequence[int]) -> Iterator[int]:
    held = _GROUP_BYTES + 1
    for number, size in enumerate(sizes):
        if (held := held + size) > _GROUP_BYTES:
            held = size
            yield number
