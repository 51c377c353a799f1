"""The rows of one window of `global_shuffle`, which come as they lie and leave in another order.

Numbers are held row by row, in memory that the next window but one uses again. Picking a row then
misses the cache once, and not once for each column, and the reader's own buffers are soon free.
"""

from __future__ import annotations

import threading
from collections.abc import Generator
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.arrays import Array
from headrace._core.blocks import (
    Block,
    Columns,
    Failure,
    Fields,
    Item,
    from_columns,
    joined,
    layout,
)
from headrace._core.pool import in_order
from headrace._ops.gathering import put_back

_CACHED_BYTES, _FEWEST_ROWS = 256 << 10, 1024
"""How much is copied column by column before the next rows are."""


def _columns_of(block: Block) -> Any:
    """A nest of arrays and blocks, as `from_columns` takes it."""
    if type(block) is Fields:
        return nests.map_leaves(_columns_of, block.fields)
    return block.data if type(block) is Columns else block


def _kind_of(column: Array | Block) -> tuple[np.dtype[Any], tuple[int, ...]] | None:
    plain = type(column) is np.ndarray and column.size and not column.dtype.hasobject
    return (column.dtype, column.shape[1:]) if plain else None  # type: ignore[union-attr]


def _refilled(nest: Any, leaves: list[Any]) -> Any:
    remaining = iter(leaves)
    return nests.map_leaves(lambda _: next(remaining), nest)


class HeldRows:
    def __init__(self, picks: Array, limit: int, spare: list[Array]) -> None:
        """`picks` has, for each position, the number of the row that is due. The memory for the
        numbers comes from `spare`, and goes back there."""
        self.picks, self._limit, self._spare = picks, limit, spare
        self._items: dict[int, Item] = {}
        self._size, self._lock = 0, threading.Lock()
        self._kinds: list[Any] = []
        self._memory = self._records = np.empty(0, np.uint8)

    def overflows(self) -> bool:
        return self._size > self._limit

    def add(self, first: int, item: Item) -> None:
        """Many threads call this at once."""
        if isinstance(item, Block):
            leaves, size = nests.leaves(columns := _columns_of(item)), item.nbytes
            with self._lock:
                self._size += size
                if not self._kinds:
                    self._allocate(list(map(_kind_of, leaves)))
            if self.overflows():
                return
            pairs = enumerate(zip(map(_kind_of, leaves), self._kinds, strict=False))
            if fitting := [at for at, (kind, own) in pairs if kind and kind == own]:
                self._store(self._records[first : first + len(item)], leaves, fitting)
                item = from_columns(_refilled(columns, leaves), len(item))
        self._items[first] = item

    def _allocate(self, kinds: list[Any]) -> None:
        fields = [(str(at), *kind) for at, kind in enumerate(kinds) if kind]
        self._kinds, dtype = kinds, np.dtype(fields, align=True)
        if (size := len(self.picks) * dtype.itemsize) > self._limit:
            self._size = size
        elif size:
            memory = self._spare.pop() if self._spare else self._memory
            self._memory = memory if len(memory) >= size else np.empty(size + size // 4, np.uint8)
            self._records = self._memory[:size].view(dtype)

    @staticmethod
    def _store(records: Array, leaves: list[Any], fitting: list[int]) -> None:
        """Replaces these of `leaves` with their copies in `records`."""
        copies = [(records[str(at)], leaves[at]) for at in fitting]
        step = max(_CACHED_BYTES // records.itemsize, _FEWEST_ROWS)
        for start in range(0, len(records), step):
            for target, source in copies:
                target[start : start + step] = source[start : start + step]
        for at, (target, _) in zip(fitting, copies, strict=True):
            leaves[at] = target

    def _joined(self, blocks: list[Block]) -> tuple[Any, list[Block | None]]:
        """The nest of the columns, and each as one block, or None if it is among the records."""
        nest = list(map(_columns_of, blocks))
        outlines = [nests.map_leaves(lambda _: 0, each) for each in nest]
        if len(set(map(layout, outlines))) != 1:
            return 0, [joined(blocks)] if blocks else []

        def whole(parts: tuple[Any, ...]) -> Block | None:
            if all(getattr(part, "base", None) is self._memory for part in parts):
                return None
            return joined([Columns(p) if isinstance(p, np.ndarray) else p for p in parts])

        return outlines[0], list(map(whole, zip(*map(nests.leaves, nest), strict=True)))

    def items(self, block_bytes: int, threads: int) -> Generator[Item, None, None]:
        """In the order of `picks`. Called once."""
        errors = {at: item.error for at, item in self._items.items() if isinstance(item, Failure)}
        failed = np.array(sorted(errors), np.int64)
        found = (self._items.pop(at) for at in sorted(self._items))
        outline, columns = self._joined([item for item in found if isinstance(item, Block)])
        records = self._records
        # NumPy keeps the GIL while it takes from an array that has fields.
        as_bytes = records.view(np.uint8).reshape(len(records), records.itemsize)

        def take(rows: Array, good: Array) -> Block:
            own: Any = len(records) and as_bytes.take(rows, axis=0).view(records.dtype)[:, 0]
            leaves = [
                np.ascontiguousarray(own[str(at)]) if each is None else _columns_of(each.take(good))
                for at, each in enumerate(columns)
            ]
            return from_columns(_refilled(outline, leaves), len(rows))

        def gathered(start: int) -> list[Item]:
            rows = self.picks[start : start + step]
            if not errors:
                return [take(rows, rows)]
            before = np.searchsorted(failed, rows)
            bad = failed[np.minimum(before, len(failed) - 1)] == rows
            good: list[Item] = [] if bad.all() else [take(rows[~bad], (rows - before)[~bad])]
            failures = [Failure(errors[at]) for at in rows[bad].tolist()]
            return list(put_back(good + failures, np.argsort(bad, kind="stable")))

        # A power of two, so that the usual batch sizes divide a block and no batch is joined.
        count = len(self.picks)
        step = 1 << (block_bytes * count // max(self._size, count) // 2).bit_length()
        starts = range(0, count, step)
        with closing(in_order(gathered, starts, min(threads, len(starts)))) as blocks:
            yield from chain.from_iterable(blocks)
        self._spare.append(self._memory)
