"""Gathering encoded rows into the row groups of each folder, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.buffers import bounds_of, values_of
from headrace._core.settings import settings
from headrace._formats.arrow import number_array
from headrace._formats.writing.rows import EncodedRows

_SORT_BYTES = 32
"""The bytes that it takes to sort a row into its folder."""


@dataclass(frozen=True, slots=True)
class GroupSize:
    """A group ends with the row at which it reaches either limit."""

    rows: int
    bytes: int

    def ends(self, sizes: Array) -> list[int]:
        """Where each full group ends, among rows of these sizes."""
        before = np.concatenate([[0], np.cumsum(sizes)])
        ends: list[int] = []
        end = 0
        while True:
            end = min(end + self.rows, int(before.searchsorted(before[end] + self.bytes)))
            if end > len(sizes):
                return ends
            ends.append(end)


def grouped(batches: Iterable[EncodedRows], size: GroupSize) -> Iterator[tuple[str, Any]]:
    """Each group as a `pyarrow.Table`, with its folder. Each folder's rows keep their order."""
    buffer = _GroupBuffer(size)
    for batch in batches:
        buffer.add(batch)
        if buffer.is_full():
            yield from buffer.release(everything=False)
    yield from buffer.release(everything=True)


class _GroupBuffer:
    """The rows wait unsorted, since a table for each folder would cost more than its few rows."""

    def __init__(self, size: GroupSize) -> None:
        self._size = size
        self._spare = settings().queue_bytes // 4
        """The bytes of unfinished groups that may wait. Beyond that, the largest end early."""
        self._clear()

    def _clear(self) -> None:
        self._numbers: dict[str, int] = {}
        self._parts: list[tuple[Any, Array, Array]] = []
        """Batches, with the number of each row's folder and each row's size."""
        self._rows = self._bytes = self._kept = 0

    def add(self, batch: EncodedRows) -> None:
        numbers, count = self._numbers, len(batch.cells)
        if batch.folders is None:
            owners = np.full(count, numbers.setdefault("", 0), np.int32)
        else:
            found = [numbers.setdefault(folder, len(numbers)) for folder in batch.folders]
            owners = np.array(found, np.int32)
        self._parts.append((batch.cells, owners, sizes := row_sizes(batch.cells.columns)))
        self._rows += count
        self._bytes += int(sizes.sum())

    def is_full(self) -> bool:
        if len(self._numbers) == 1:
            return self._rows >= self._size.rows or self._bytes >= self._size.bytes
        return self._bytes + _SORT_BYTES * self._rows >= 2 * max(self._spare, self._kept)

    def release(self, everything: bool) -> Iterator[tuple[str, Any]]:
        if not self._parts:
            return
        folders, (batches, numbers, lengths) = list(self._numbers), zip(*self._parts, strict=True)
        table = pa.Table.from_batches(batches)
        owners, sizes = np.concatenate(numbers), np.concatenate(lengths)
        del batches, numbers, lengths
        self._clear()
        if (owners[1:] < owners[:-1]).any():
            table = table.combine_chunks()  # Otherwise `take` holds the rows three times.
            order = owners.argsort(kind="stable")
            table, sizes = table.take(number_array(order)), sizes[order]

        rests = []
        bounds = [0, *np.bincount(owners, minlength=len(folders)).cumsum().tolist()]
        for folder, (first, stop) in zip(folders, pairwise(bounds), strict=True):
            start = first
            for end in self._size.ends(sizes[first:stop]):
                yield folder, table[start : first + end]
                start = first + end
            if start < stop:
                weight = int(sizes[start:stop].sum()) + _SORT_BYTES * (stop - start)
                rests.append((weight, folder, start, stop))

        rests.sort()
        # A folder that has nearly all the rows may keep growing to a group of the full size.
        alone = len(rests) == 1 or (rests and rests[-1][0] > 0.9 * sum(rest[0] for rest in rests))
        for weight, folder, start, stop in rests:
            if everything or (self._kept + weight > self._spare and not alone):
                yield folder, table[start:stop]
            else:
                self._kept += weight
                # The rest is copied, since a slice would keep the whole table.
                rest = pa.concat_batches(table[start:stop].to_batches())
                self.add(EncodedRows(rest, [folder] * len(rest) if folder else None))


def row_sizes(columns: Sequence[Any]) -> Array:
    """The bytes of each row of these arrays, before compression."""
    sizes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if pa.types.is_struct(column.type):
            sizes += 2 + row_sizes(column.flatten())
        elif pa.types.is_large_list(column.type):
            bounds = values_of(column.offsets, np.int64)
            items = column.values[bounds[0] : bounds[-1]]
            sizes += 8 + _sums(items, bounds - bounds[0])
        elif column.type.num_buffers == 3:
            sizes += 4 + np.diff(bounds_of(column))
        else:
            sizes += max(column.type.bit_width // 8, 1)
    return sizes


def _sums(items: Any, bounds: Array) -> Array:
    if pa.types.is_primitive(items.type):
        sums: Array = np.diff(bounds) * max(items.type.bit_width // 8, 1)
        return sums
    return np.diff(np.concatenate([[0], row_sizes([items]).cumsum()])[bounds])
