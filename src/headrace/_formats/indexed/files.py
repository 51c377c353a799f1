"""Any records of a list of files, by number.

The files lie in one space of offsets, with a byte after each. What makes the plain reader give up
the rest of a file is one record here, which starts where the good ones stop.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.specs import TensorSpec, string
from headrace._formats.indexed.cache import CachedOffsets
from headrace._formats.indexed.indexer import RecordIndexer
from headrace._formats.indexed.scanning import scanned
from headrace._formats.reader import Format, RandomAccess, RecordOffset
from headrace._kernel import offsets as kernel
from headrace._ops.gathering import put_back
from headrace._plan.random_state import hashed
from headrace._plan.selecting import no_access
from headrace._storage.compression import check_compression
from headrace._storage.errors import changed, read_error
from headrace._storage.files import File
from headrace._storage.paths import STDIN, compression_of
from headrace._storage.urls import Url

# The plain reader takes a larger record, since it knows the format's limits.
_MOST_BYTES = 16 << 20


class IndexedFormat(Format):
    """A format that gets random access to local, uncompressed files from an offset index."""

    __slots__ = ()

    def indexer(self, files: Sequence[File]) -> RecordIndexer:
        raise NotImplementedError

    def random_access(self, paths: Sequence[str]) -> Callable[[], RandomAccess] | None:
        for path in paths:
            if path == STDIN:
                raise no_access("standard input")
            if isinstance(path, Url):
                raise no_access(f"the URL {path}", "Copy the files to a local disk")
            if compression_of(path) if self.compression is None else self.compression:
                raise no_access(f"the compressed file {path}", "Unpack it")
        return partial(IndexedFiles, self, paths)


class BytesFormat(IndexedFormat):
    """A format whose records are `bytes`. A subclass has `compression` as a field."""

    __slots__ = ()

    spec = TensorSpec((), string)

    def __post_init__(self) -> None:
        object.__setattr__(self, "compression", check_compression(self.compression))


class IndexedFiles(RandomAccess):
    def __init__(self, format: IndexedFormat, paths: Sequence[str]) -> None:
        super().__init__(paths)
        self._files = files = [File(path, format.compression) for path in paths]
        for file in files:
            if file.compression:
                raise no_access(f"the compressed file {file.path}", "Unpack it")
            if not file.ranged:
                raise no_access(f"the pipe {file.path}")
        self._indexer = indexer = format.indexer(files)
        bases = [0, *accumulate((file.size or 0) + 1 for file in files)]
        self._bases, self.size = np.array(bases, np.int64), bases[-1]
        self._reader = kernel.Files()
        for file, base in zip(files, bases, strict=False):
            self._reader.add(file.version(), base)
        if not (index := indexer.computed_offsets(self._bases)):
            where = [list(map(os.path.abspath, paths)), format.compression, indexer.key()]
            name = hashed(ascii(where).encode())
            key = hashed(ascii([name, self._identities, [f.stamp for f in files]]).encode())
            index = CachedOffsets(name, key, lambda: scanned(indexer, bases, key))
        self._index, self.count = index, index.count
        self._stops = self._bases[1:] - 1
        for number, stop in index.notes["stops"].items():
            self._stops[int(number)] = bases[int(number)] + stop
        self._models = np.array(index.notes["models"], np.int64)
        self._one_dialect = len(set(index.notes["models"])) == 1

    def splittable(self, file: int) -> bool:
        return self._indexer.splittable

    def before(self, file: int, offset: int) -> int:
        base, end = self._bases[file : file + 2].tolist()
        return bisect_left(range(self.count), min(base + offset, end), key=self._start)

    def _start(self, number: int) -> int:
        return int(self._index.locate(np.array([number]))[0][0])

    def _place(self, number: int) -> tuple[int, RecordOffset]:
        """The number of a record's file, and where it is in that."""
        owner = int(np.searchsorted(self._bases, start := self._start(number), "right")) - 1
        return owner, RecordOffset(number - self.before(owner, 0), start - int(self._bases[owner]))

    def locate(self, number: int) -> str:
        owner, place = self._place(number)
        return self._indexer.locate(self._files[owner], place)

    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        starts, ends = self._index.locate(numbers)
        sums = np.cumsum(ends - starts)
        # The limit is twice the block size, so that a slightly larger block is not cut in two.
        most, done = min(2 * block_bytes, _MOST_BYTES), 0
        while done < len(numbers):
            stop = int(np.searchsorted(sums, most + (sums[done - 1] if done else 0), "right"))
            rows = slice(done, done := max(stop, done + 1))
            yield from self._block(numbers[rows], starts[rows], ends[rows])

    def _block(self, numbers: Array, starts: Array, ends: Array) -> Iterator[Item]:
        owners = np.searchsorted(self._bases, starts, "right") - 1
        stops = self._stops[owners]
        ends = np.minimum(ends, stops)
        lengths = ends - starts
        room = self._indexer.room(lengths, ends == stops)
        singly = (lengths <= 0) | (lengths > _MOST_BYTES)
        items: list[Item] = []
        places: list[Array] = []
        for model, rows in self._by_dialect(owners, singly):
            block, bad = self._read_many(model, starts[rows], lengths[rows], room[rows])
            if len(block) == len(numbers):
                yield block
                return
            chosen = np.arange(len(numbers))[rows]
            if len(block) + len(bad) != len(chosen):
                raise changed(self._files[owners[chosen[0]]].path)
            singly[chosen[list(bad)]] = True
            if len(block):
                items.append(block)
                places.append(np.delete(chosen, list(bad)))
        places.append(np.flatnonzero(singly))
        items += map(self._read_one, numbers[singly].tolist())
        yield from put_back(items, np.concatenate(places))

    def _by_dialect(self, owners: Array, singly: Array) -> Iterator[tuple[int, Array | slice]]:
        if self._one_dialect and not singly.any():
            yield 0, slice(None)
            return
        models = self._models[owners]
        for model in np.unique(models[~singly]).tolist():
            yield model, np.flatnonzero((models == model) & ~singly)

    def _read_many(
        self, model: int, starts: Array, lengths: Array, room: Array
    ) -> tuple[Block, Sequence[int]]:
        places = np.cumsum(room) - room
        buffer = np.empty(places[-1] + room[-1], np.uint8)
        if trouble := self._reader.gather(starts, starts + lengths, places, buffer):
            raise read_error(self._files[trouble[0]].path, trouble[1])
        return self._indexer.decode(model, buffer, places, places + lengths)

    def _read_one(self, number: int) -> Item:
        owner, place = self._place(number)
        try:
            item = self._indexer.read_one(self._indexer.reader(owner), place)
        except (FormatError, ArgumentError) as error:
            return Failure(error)
        if item is None:
            raise changed(self._files[owner].path)
        return item
