"""The two ways to fetch from a user's object: by its own `[]`, or by whole columns."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._core import maps, values
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns, Failure, Item, halving
from headrace._core.errors import ArgumentError
from headrace._core.specs import UNSEEN, Spec
from headrace._core.tensors import on_host_if_possible
from headrace._ops.source.fetching import fetcher
from headrace._ops.source.items import converted, is_image
from headrace._plan.checksums import add_to_checksum

_BYTES_AT_ONCE = 32 << 20
_SAMPLED_BYTES = 8 << 20
_SAMPLE_ROUNDS = 16
_COMPARED = values.PYTHON_NUMBERS | values.SCALARS | {str, bytes}


class Source:
    """A user's object, and how to fetch from it."""

    by_column = False
    """Whether fetching runs no code of the user's, and so may run ahead of the demand."""

    def __init__(self, data: Any) -> None:
        self.data, self.__name__ = data, type(data).__name__
        self.spec: Spec = UNSEEN
        """That of its elements, once it has been inferred."""
        self._identity: str | None = None

    def fetch(self, rows: Array) -> Iterator[Item]:
        """An element or a failure for each of these positions."""
        raise NotImplementedError

    def __call__(self, row: Any) -> Any:
        (item,) = self.fetch(np.array([row], np.int64))
        if isinstance(item, Failure):
            raise item.release()
        return item.elements()[0]

    def require_length(self, length: int) -> None:
        if len(self.data) != length:
            raise ArgumentError(
                f"the source had {length} items when from_source got it, and has "
                f"{len(self.data)} now. Call from_source again"
            )

    def identity(self) -> str:
        """Tells it from others of its length, as far as that can be done without the user's code.
        It is the same for the same data in every process and on every machine."""
        return self.__name__

    def known_as(self) -> str:
        self._identity = self._identity or self.identity()
        return self._identity

    def _fingerprinted(self) -> Any:
        """All that decides its items, for the key of a snapshot."""
        return self.data

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (maps.dumps(self.data),)


def _unpickle(pickled: bytes) -> Source:
    from headrace._ops.source.kinds import source_of

    return source_of(pickle.loads(pickled))


def sampled(length: int, read: Callable[[Array], Sequence[Any]], count: int = 1024) -> str:
    """A checksum of `count` evenly spaced items, or of fewer if they are large."""
    rows = np.linspace(0, length - 1, min(length, count)).astype(np.int64)
    checksum = size = 0
    for first in range(min(_SAMPLE_ROUNDS, len(rows))):
        for item in read(rows[first::_SAMPLE_ROUNDS]):
            checksum, added = add_to_checksum(item, checksum)
            size += added
        if size > _SAMPLED_BYTES:
            break
    return f"#{checksum:08x}"


class ByItem(Source):
    """Any object, through its `__getitems__` or its `__getitem__`."""

    _item_bytes = 1
    _reuses_memory = False

    def getter(self, rows: list[int]) -> Callable[[int], Any]:
        """A function that gives each of these rows, when it is called for them in turn."""
        return fetcher(self.data, rows)

    def fetch(self, rows: Array) -> Iterator[Item]:
        while len(rows):
            count = max(_BYTES_AT_ONCE // self._item_bytes, 1)
            now, rows = rows[:count].tolist(), rows[count:]
            get = self.getter(now)
            while now:
                items = self._some(get, now)
                del now[: sum(map(len, items))]
                yield from items

    def _some(self, get: Callable[[int], Any], rows: list[int]) -> list[Item]:
        """For the first of these rows: until an error, or until they take much memory."""
        items: list[Any] = []
        failures: list[Item] = []
        before: list[Any] = []
        try:
            items.append(get(rows[0]))
            if len(rows) > 1 and not self._reuses_memory:
                self._item_bytes = _note_content(items[0], before)
                for row in rows[1 : _BYTES_AT_ONCE // self._item_bytes]:
                    items.append(get(row))
        except Exception as error:
            failures.append(Failure(error))
        # Items are copied together, which is wrong if the source writes each over an earlier one.
        if before and not getattr(self.data, "__getitems__", None):
            _note_content(items[0], after := list[Any]())
            if after != before:
                self._reuses_memory = True
                return []
        return [*converted(items), *failures]


def _note_content(item: Any, content: list[Any]) -> int:
    """Adds what would show that the item was written to. Gives about how many bytes it has."""
    if type(item) is list and values.PYTHON_NUMBERS.issuperset(map(type, item)):
        content.append(item.copy())
        return 64 + 32 * len(item)
    if isinstance(item, tuple | list | dict):
        parts = item.values() if isinstance(item, dict) else item
        return 64 + sum(_note_content(part, content) for part in parts)
    if isinstance(array := on_host_if_possible(item), np.ndarray):
        content.append(array.tobytes())
        return 64 + array.nbytes
    content.append(item if type(item) in _COMPARED else id(item))
    return 64 + (3 * item.width * item.height if is_image(item) else values.size_of(item))


class Listed(ByItem):
    """A list or a tuple, whose items can be looked at freely."""

    def identity(self) -> str:
        return "items " + sampled(len(self.data), lambda rows: [self.data[row] for row in rows])


class ByColumn(Source):
    """A library's container, whose rows can be gathered all at once."""

    by_column = True
    sample_rows = 1024

    def take(self, rows: Array) -> Block:
        """It shares no memory with the source, unless it is marked as shared."""
        raise NotImplementedError

    def fetch(self, rows: Array) -> Iterator[Item]:
        for _, item in halving(lambda part: self.take(part.columns()), Columns(rows)):
            yield item

    def identity(self) -> str:
        def read(rows: Array) -> list[Any]:
            blocks = (item for item in self.fetch(rows) if isinstance(item, Block))
            return [row for block in blocks for row in block.elements()]

        return f"{super().identity()} {sampled(len(self.data), read, self.sample_rows)}"
