"""Ranges of rows, from any batches, as one Arrow array.

pyarrow trusts an array's offsets and indices. So each is checked here, and arrays are built anew.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.ragged import splits_of
from headrace._formats import arrow
from headrace._formats.ipc.buffers import Buffers
from headrace._formats.ipc.flatbuffers import Damage
from headrace._formats.ipc.index import Index
from headrace._formats.ipc.layouts import Form, Layout
from headrace._formats.reader import MAX_RECORD_BYTES
from headrace._kernel.lines import copy_spans

_INLINE_BYTES = 12
_OBJECT_BYTES = 32
"""What is counted for a value that takes no bytes in the file."""


class TooLarge(Damage):
    """Fewer rows may fit."""


class Ranges(NamedTuple):
    """Of the values of nodes that have one layout."""

    nodes: Array
    starts: Array
    stops: Array

    def where(self, kept: Array) -> Ranges:
        return self if kept.all() else Ranges(*(each[kept] for each in self))


class Gatherer:
    """It reads the columns of some rows, which may take up to about `room` bytes together."""

    def __init__(self, index: Index, buffers: Buffers, rows: int, room: int) -> None:
        self._index, self._buffers = index, buffers
        self._room = min(room, MAX_RECORD_BYTES) if rows > 1 else MAX_RECORD_BYTES
        self.size = 0.0

    def _spend(self, size: float) -> None:
        self.size += size
        if self.size > self._room:
            raise TooLarge("it claims over 1 GiB, which is the most for a row")

    def array(self, layout: Layout, ranges: Ranges) -> Any:
        nodes, starts, stops = ranges = ranges.where(ranges.starts != ranges.stops)
        if not len(nodes):
            return pa.nulls(0, layout.type)
        if ((starts < 0) | (stops < starts) | (stops > self._index.lengths[nodes])).any():
            raise Damage("a list lies outside of its values")
        total = (stops - starts).sum(dtype=float)
        self._spend(total * (_OBJECT_BYTES if layout.form is Form.NULL else layout.bits < 8))
        if layout.form is Form.NULL:
            return pa.nulls(int(total))
        count, valid = int(total), self._valid(ranges)
        if layout.form is Form.DICTIONARY:
            return self._decoded(layout, ranges, valid)
        parts, children = self._parts(layout, ranges, valid)
        kind, nulls = layout.storage, None if valid is None else ~valid
        if pa.types.is_map(kind):
            children = [_entries(kind, children[0])]
        array = arrow.arrow_array(kind, count, nulls, *parts, children=children or None)
        return array if kind is layout.type else pa.ExtensionArray.from_storage(layout.type, array)

    def _parts(
        self, layout: Layout, ranges: Ranges, valid: Array | None
    ) -> tuple[list[Array], list[Any]]:
        """The buffers after that of the nulls, and the children."""
        form, (nodes, starts, stops) = layout.form, ranges
        if form is Form.FIXED:
            return [self._values(ranges, 1, layout.bits // 8)], []
        if form is Form.BOOL:
            flags = self._flags(ranges, 1, np.ones(len(nodes), bool))
            return [np.packbits(flags, bitorder="little")], []
        if form is Form.VIEW:
            return self._views(ranges, valid), []
        if form is Form.STRUCT:
            steps = splits_of([child.nodes for child in layout.children]) + 1
            members = zip(layout.children, steps, strict=False)
            return [], [self.array(of, Ranges(nodes + at, starts, stops)) for of, at in members]
        if form is Form.FIXED_LIST:
            size = layout.storage.list_size
            items = Ranges(nodes + 1, starts * size, stops * size)
            return [], [self.array(layout.children[0], items)]
        dtype = np.dtype(f"<i{layout.bits // 8}")
        if form is Form.LIST_VIEW:
            firsts, sizes = (self._values(ranges, at, dtype.itemsize).view(dtype) for at in (1, 2))
            firsts, sizes = firsts.astype(np.int64), sizes if valid is None else sizes * valid
            items = Ranges(np.repeat(nodes + 1, stops - starts), firsts, firsts + sizes)
            return [splits_of(sizes)], [self.array(layout.children[0], items)]
        offsets, items = self._offsets(ranges, dtype)
        if form is Form.BYTES:
            return [offsets, self._values(items.where(items.starts < items.stops), 2, 1)], []
        return [offsets], [self.array(layout.children[0], items._replace(nodes=nodes + 1))]

    def _require(self, buffers: Array, starts: Array, stops: Array) -> None:
        if ((starts < 0) | (stops > self._buffers.sizes(buffers))).any():
            raise Damage("a value lies outside of its buffer")
        self._spend((stops - starts).sum(dtype=float))

    def _values(self, ranges: Ranges, buffer: int, width: int) -> Array:
        """The bytes of these ranges of the nodes' first, second or third buffers."""
        buffers = self._index.first_buffers[ranges.nodes] + buffer
        starts, stops = ranges.starts * width, ranges.stops * width
        self._require(buffers, starts, stops)
        places = splits_of(stops - starts)
        out = np.empty(places[-1], np.uint8)
        self._buffers.copy(buffers, starts, stops, out, places[:-1])
        return out

    def _flags(self, ranges: Ranges, buffer: int, stored: Array) -> Array:
        """They are true in the ranges that are not `stored`."""
        places = splits_of(ranges.stops - ranges.starts)
        nodes, starts, stops = ranges.where(stored)
        covering = Ranges(nodes, starts >> 3, (stops + 7) >> 3)
        bits = np.unpackbits(self._values(covering, buffer, 1), bitorder="little")
        firsts = 8 * splits_of(covering.stops - covering.starts)[:-1] + (starts & 7)
        flags = np.ones(places[-1], np.uint8)
        copy_spans(bits, firsts, firsts + stops - starts, flags, places[:-1][stored], 1)
        return flags.view(bool)

    def _valid(self, ranges: Ranges) -> Array | None:
        has_nulls = self._index.has_nulls[ranges.nodes]
        return self._flags(ranges, 0, has_nulls) if has_nulls.any() else None

    def _offsets(self, ranges: Ranges, dtype: np.dtype[Any]) -> tuple[Array, Ranges]:
        """Those of the new array, and the range of items that each range of rows has."""
        nodes, starts, stops = ranges
        stored = self._values(Ranges(nodes, starts, stops + 1), 1, dtype.itemsize).view(dtype)
        places = splits_of(stops + 1 - starts)
        sizes = np.delete(np.diff(stored), places[1:-1] - 1)
        if stored.min() < 0 or sizes.min() < 0:
            raise Damage("its offsets do not ascend from 0")
        firsts, lasts = (stored[at].astype(np.int64) for at in (places[:-1], places[1:] - 1))
        return splits_of(sizes).astype(dtype, copy=False), Ranges(nodes, firsts, lasts)

    def _views(self, ranges: Ranges, valid: Array | None) -> list[Array]:
        """A view has a size, and then the string itself, or a prefix, a buffer and an offset."""
        index, stored = self._index, self._values(ranges, 1, 16)
        views = stored.view("<i4").reshape(-1, 4)
        sizes = views[:, 0].astype(np.int64) * (1 if valid is None else valid)
        near, far = np.flatnonzero(sizes <= _INLINE_BYTES), np.flatnonzero(sizes > _INLINE_BYTES)
        nodes = np.repeat(ranges.nodes, ranges.stops - ranges.starts)[far]
        numbers, starts = views[far, 2].astype(np.int64) + 2, views[far, 3].astype(np.int64)
        if sizes.min() < 0 or ((numbers < 2) | (numbers >= index.buffer_counts[nodes])).any():
            raise Damage("a string lies outside of its buffers")
        buffers, stops = index.first_buffers[nodes] + numbers, starts + sizes[far]
        self._require(buffers, starts, stops)
        offsets = splits_of(sizes)
        out = np.empty(offsets[-1], np.uint8)
        copy_spans(stored, 16 * near + 4, 16 * near + 4 + sizes[near], out, offsets[near], 1)
        self._buffers.copy(buffers, starts, stops, out, offsets[far])
        return [offsets, out]

    def _decoded(self, layout: Layout, ranges: Ranges, valid: Array | None) -> Any:
        """Only the values that these rows use are read, each once."""
        index, width, counts = self._index, layout.bits // 8, ranges.stops - ranges.starts
        assert layout.values
        self._spend(8.0 * counts.sum())
        indices = self._values(ranges, 1, width).view(f"<{'ui'[layout.signed]}{width}")
        present = slice(None) if valid is None else valid
        own = indices[present].astype(np.int64)
        low, high = np.repeat(index.entries[ranges.nodes], counts, axis=0)[present].T
        if ((own < 0) | (own >= high - low)).any():
            raise Damage("an index lies outside of its dictionary")
        entries, picks = np.unique(low + own, return_inverse=True)
        parts = np.searchsorted(index.part_ends, entries, "right")
        nodes = index.parts[parts]
        rows = entries - index.part_ends[parts] + index.lengths[nodes]
        before = self.size
        values = self.array(layout.values, Ranges(nodes, rows, rows + 1))
        if len(values) and layout.values.form in (Form.BYTES, Form.VIEW):
            self._spend(np.diff(arrow.bounds_of(values))[picks].sum(dtype=float))
        elif len(values):  # At worst, one value has nearly all the bytes.
            uneven = layout.values.children or layout.values.values
            self._spend((self.size - before) * (np.bincount(picks).max() if uneven else 0))
        chosen = np.zeros(len(indices), np.int64)
        chosen[present] = picks
        nulls = None if valid is None else ~valid
        return values.take(arrow.arrow_array(pa.int64(), len(chosen), nulls, chosen))


def _entries(kind: Any, pairs: Any) -> Any:
    """pyarrow aborts the process if it is to make a map with a null key."""
    if pairs.null_count or pairs.field(0).null_count:
        raise Damage("a map has a null key")
    members = [pairs.field(0), pairs.field(1)]
    return arrow.arrow_array(kind.field(0).type, len(pairs), None, children=members)
