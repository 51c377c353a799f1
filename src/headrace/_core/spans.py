"""Blocks whose rows differ in length and lie in one buffer: byte strings, and lists of numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from headrace._core import values
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns, Rows, joined
from headrace._core.ragged import splits_of
from headrace._kernel.json import make_texts
from headrace._kernel.lines import copy_spans, make_bytes


class Packed(Block):
    """Row `i` is `buffer[starts[i] : ends[i]]`. A reader's rows ascend, and may have gaps.

    Nothing writes to these rows, since whatever is handed to a user is a copy.
    """

    __slots__ = ("buffer", "ends", "starts")

    _LARGE: ClassVar[int]
    """For rows of more bytes than this, an object for each costs less than another copy."""

    def __init__(self, buffer: Any, starts: Array, ends: Array) -> None:
        self.buffer = buffer
        self.starts = starts
        self.ends = ends

    def items(self) -> Array:
        """The buffer as an array."""
        buffer = self.buffer
        return buffer if type(buffer) is np.ndarray else np.frombuffer(buffer, np.uint8)

    def lengths(self) -> Array:
        lengths: Array = self.ends - self.starts
        return lengths

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def nbytes(self) -> int:
        count = int(self.lengths().sum())
        return count * _item_bytes(self.items()) + self.starts.nbytes + self.ends.nbytes

    def layout(self) -> Any:
        items = self.items()
        return type(self), items.shape[1:], items.dtype

    def cut(self, start: int, stop: int) -> Self:
        return type(self)(self.buffer, self.starts[start:stop], self.ends[start:stop])

    def take(self, rows: Array) -> Block:
        taken = type(self)(self.buffer, self.starts[rows], self.ends[rows])
        return taken.compact()

    @classmethod
    def concat(cls, blocks: Sequence[Self]) -> Block:
        first, done = blocks[0].items(), 0
        splits = splits_of(np.concatenate([block.lengths() for block in blocks]))
        if splits[-1] * _item_bytes(first) > cls._LARGE * (len(splits) - 1):
            return joined([block._as_objects() for block in blocks])
        buffer = np.empty((splits[-1], *first.shape[1:]), first.dtype)
        for block in blocks:
            block.copy_to(buffer, splits[done : (done := done + len(block))])
        return cls(buffer, splits[:-1], splits[1:])

    def by_leaf(self, path: str = "") -> Self:
        return self

    def compact(self) -> Block:
        return self.concat([self])

    def lent(self) -> Block:
        compact = self.compact()
        return compact if isinstance(compact, Packed) else compact.lent()

    def copied(self, room: int = 0) -> Self:
        """These rows end to end in a new buffer, which has `room` for more items."""
        items, splits = self.items(), splits_of(self.lengths())
        buffer = np.empty((splits[-1] + room, *items.shape[1:]), items.dtype)
        self.copy_to(buffer, splits[:-1])
        return type(self)(buffer, splits[:-1].copy(), splits[1:])

    def copy_to(self, out: Array, places: Array) -> None:
        """Row `i` goes to `out[places[i] :]`. `out` is contiguous, and has the buffer's layout."""
        source, target = self.items().ravel().view(np.uint8), out.ravel().view(np.uint8)
        copy_spans(source, self.starts, self.ends, target, places, _item_bytes(out))

    def __reduce__(self) -> Any:
        own = self.copied()
        return type(self), (own.buffer, own.starts, own.ends)

    def _as_objects(self) -> Block:
        if self.regular:
            return Columns(self.columns(), len(self))
        return Rows(values.all_detached(self.elements()))


def _item_bytes(array: Array) -> int:
    return array.itemsize * math.prod(array.shape[1:])


class Spans(Packed):
    """Each row is a `bytes`."""

    __slots__ = ()
    _LARGE = 256

    @staticmethod
    def of(block: Block) -> Spans:
        """A stage such as `shuffle` may have made an object of each row."""
        if isinstance(block, Spans):
            return block
        rows = block.elements()
        splits = splits_of(list(map(len, rows)))
        return Spans(b"".join(rows), splits[:-1], splits[1:])

    def elements(self) -> list[bytes]:
        strings: list[bytes] = self.columns().tolist()
        return strings

    def columns(self) -> Array:
        strings = np.empty(len(self), object)
        self.write_to(strings)
        return strings

    def write_to(self, strings: Array) -> None:
        make_bytes(self.buffer, self.starts, self.ends, strings)


class StringArray(Spans):
    """Stands for a 1-D object array of `bytes`, and is described and stored as that array."""

    __slots__ = ()


class Texts(Packed):
    """Each row is a `str`, which is held as valid UTF-8."""

    __slots__ = ()
    _LARGE = 256

    def elements(self) -> list[Any]:
        texts: list[Any] = self.columns().tolist()
        return texts

    def columns(self) -> Array:
        make_texts(self.buffer, self.starts, self.ends, texts := np.empty(len(self), object))
        return texts


class Lists(Packed):
    """Each row is an array. The buffer is a contiguous array that holds no objects."""

    __slots__ = ()
    _LARGE = 16 << 10
    regular = False

    def elements(self) -> list[Array]:
        own = self.copied()
        return list(map(own.buffer.__getitem__, map(slice, own.starts.tolist(), own.ends.tolist())))
