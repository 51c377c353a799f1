"""Random access to groups of rows that can each be read only from their start."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import FormatError
from headrace._formats.reader import RandomAccess
from headrace._storage.errors import changed

_MOST_PAUSED = 4
_GAPS = 32
"""A reader that leaves out this many times its usual gap has stopped in the middle of a group."""


class _Paused(NamedTuple):
    row: int
    item: Item | None
    """That which starts at `row`."""
    rest: Iterator[Item]


class SequentialAccess(RandomAccess):
    """A group that lies in two windows is read once, since its stream is kept between them."""

    def __init__(
        self, paths: Sequence[str], owners: Sequence[str], rows: Sequence[int], sizes: Sequence[int]
    ) -> None:
        """The last three have each group's file, number of rows and bytes in memory."""
        super().__init__(paths)
        self._owners, self._firsts, self._sizes = owners, np.cumsum([0, *rows]), np.array(sizes)
        self.count, self.size = int(self._firsts[-1]), sum(sizes)
        self._paused: dict[tuple[int, object], dict[int, _Paused]] = {}

    def stream(self, group: int, block_bytes: int) -> Generator[Item, None, None]:
        """An item for each row. A `FormatError` becomes a failure for each row that is left."""
        raise NotImplementedError

    def groups(self) -> tuple[Array, Array]:
        return self._firsts[1:], self._sizes

    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        return self.read_group(numbers, block_bytes, None)

    def read_group(self, numbers: Array, block_bytes: int, lane: object) -> Iterator[Item]:
        group = int(np.searchsorted(self._firsts, numbers[0], "right")) - 1
        first, end = self._firsts[group : group + 2].tolist()
        # A forked child must not use its parent's streams, nor a lane take another's.
        own = self._paused.setdefault((os.getpid(), lane), {})
        paused = own.pop(group, None)
        if not paused or paused.row > numbers[0]:
            paused = _Paused(first, None, self.stream(group, block_bytes))
        (row, item, rest), done = paused, 0
        try:
            while done < len(numbers):
                if item is not None:
                    stop = done + int(np.searchsorted(numbers[done:], row + len(item)))
                    if stop - done == len(item):
                        yield item
                    elif done < stop and isinstance(item, Block):
                        yield item.take(numbers[done:stop] - row)
                    if (done := stop) == len(numbers):
                        break
                    row += len(item)
                if (item := next(rest, None)) is None or row + len(item) > end:
                    raise changed(self._owners[group])
        except FormatError as error:
            yield from (Failure(error) for _ in numbers[done:])
            return
        last = int(numbers[-1])
        if (end - 1 - last) * len(numbers) > _GAPS * (last + 1 - int(numbers[0])):
            own[group] = _Paused(row, item, rest)
            for oldest in list(own)[:-_MOST_PAUSED]:
                own.pop(oldest, None)
