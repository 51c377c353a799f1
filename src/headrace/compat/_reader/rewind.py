"""Rewinding a reader over the rows that an adapter read ahead and did not use."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from headrace._core.blocks import Block

Bookmark = Callable[[int], None]

# This is more blocks than an adapter ever reads ahead.
_ENTRIES = 4096


def bookmark_of(reader: Any) -> Bookmark | None:
    """None for a reader that is not ours."""
    return reader._bookmark() if hasattr(reader, "_bookmark") else None


def progress_of(reader: Any) -> object:
    return reader._progress() if hasattr(reader, "_progress") else None


class _TrackedBlock(NamedTuple):
    start: int
    stop: int
    before: Bookmark
    after: Bookmark


class Rewinder:
    """Records the reader's position around each block of one pass. An error counts as an item."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self._entries: deque[_TrackedBlock] = deque(maxlen=_ENTRIES)
        self._count, self._progress = 0, progress_of(reader)

    def track(self, blocks: Iterator[Block]) -> Iterator[Block]:
        while True:
            self._forget_if_moved()
            before, start, size = bookmark_of(self._reader), self._count, 1
            try:
                block = next(blocks, None)
                size = len(block) if block else 0
            finally:
                if size and before and (after := bookmark_of(self._reader)):
                    self._entries.append(_TrackedBlock(start, start + size, before, after))
                self._count += size
                self._progress = progress_of(self._reader)
            if block is None:
                return
            yield block

    def _forget_if_moved(self) -> None:
        """Going back past rows that someone else has read would repeat them."""
        if progress_of(self._reader) != self._progress:
            self._entries.clear()

    def take_over(self, other: Rewinder, rows: int) -> None:
        """Moves the last `rows` rows of the latest block of `other` to this pass."""
        self._entries.clear()
        if other._entries and hasattr(self._reader, "_blocks"):
            after, start = other._entries[-1].after, self._count
            self._entries.append(_TrackedBlock(start, start + rows, lambda _: after(rows), after))
        self._count, self._progress = self._count + rows, other._progress
        other._count -= rows
        other._entries.clear()

    def rewind(self, used: int) -> bool:
        """Moves the reader to just after the first `used` items. Returns whether it moved."""
        self._forget_if_moved()
        if not (entry := next((each for each in self._entries if used < each.stop), None)):
            return False
        if used > entry.start and hasattr(self._reader, "_blocks"):
            entry.after(entry.stop - used)
        else:
            entry.before(0)
            deque(islice(self._reader, max(used - entry.start, 0)), 0)
        return True
