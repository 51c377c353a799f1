"""Any records of a list of files, by number.

The files lie in one space of offsets, with a byte after each. What makes the plain reader give up
the rest of a file is one record here, which starts where the good ones stop.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import ArgumentError, FileChangedError, FormatError
from headrace._formats.indexed.cache import CachedOffsets
from headrace._formats.indexed.kinds import KINDS, Kind
from headrace._formats.indexed.scanning import scanned
from headrace._formats.reader import Format, Place
from headrace._formats.records.fixed import FixedLengthFormat
from headrace._kernel import offsets as kernel
from headrace._ops.gathering import put_back
from headrace._plan.random_state import hashed
from headrace._plan.selecting import no_access
from headrace._storage.files import File, changed, identity, unread

# The plain reader takes a larger record, since it knows the format's limits.
_MOST_BYTES = 16 << 20


class _Evenly:
    """The offsets of fixed-length records, which need no index."""

    def __init__(self, kind: Kind, bases: Array) -> None:
        format: FixedLengthFormat = kind.format
        self._size = format.record_bytes
        self._starts = bases[:-1] + format.header_bytes
        self.stops: dict[str, int] = {}
        counts = []
        for number, file in enumerate(kind.files):
            try:
                kind.reader(number)
            except FileChangedError:
                raise
            except (FormatError, ArgumentError):
                self._starts[number], self.stops[str(number)] = bases[number], 0
                counts.append(1)
            else:
                body = (file.size or 0) - format.header_bytes - format.footer_bytes
                counts.append(body // self._size)
        self._firsts = np.array([0, *accumulate(counts)], np.int64)
        self.count = sum(counts)

    def locate(self, numbers: Array) -> tuple[Array, Array]:
        owners = np.searchsorted(self._firsts, numbers, "right") - 1
        starts = self._starts[owners] + (numbers - self._firsts[owners]) * self._size
        return starts, starts + self._size


class Records:
    """The files as they were when this was made. Many threads may read at once."""

    def __init__(self, paths: Sequence[str], format: Format) -> None:
        self._paths, self._identities = paths, list(map(identity, paths))
        self._files = files = [File(path, format.compression) for path in paths]
        if streamed := next((file for file in files if not file.ranged), None):
            if streamed.compression:
                raise no_access(f"the compressed file {streamed.path}", "Unpack it")
            raise no_access(f"the pipe {streamed.path}")
        self.kind = kind = KINDS[type(format)](format, files)
        bases = [0, *accumulate((file.size or 0) + 1 for file in files)]
        self.bases = np.array(bases, np.int64)
        self._reader = kernel.Files()
        for file, base in zip(files, bases, strict=False):
            path, *facts = file.version()
            self._reader.add(path, base, *facts)
        self._index: _Evenly | CachedOffsets
        if isinstance(format, FixedLengthFormat):
            self._index = evenly = _Evenly(kind, self.bases)
            self.count, stops, models = evenly.count, evenly.stops, [0] * len(files)
        else:
            where = [list(map(os.path.abspath, paths)), format.compression, kind.options()]
            name = hashed(ascii(where).encode())
            key = hashed(ascii([name, self._identities, [f.stamp for f in files]]).encode())
            self._index = CachedOffsets(name, key, lambda: scanned(kind, bases, key))
            self.count, notes = self._index.offsets.count, self._index.offsets.notes
            stops, models = notes["stops"], notes["models"]
        self._stops = self.bases[1:] - 1
        for number, stop in stops.items():
            self._stops[int(number)] = bases[int(number)] + stop
        self._models = np.array(models, np.int64)
        self._one_way = len(set(models)) == 1

    def is_current(self) -> bool:
        return self._identities == list(map(identity, self._paths))

    def before(self, offset: int) -> int:
        """How many records start before this offset."""
        return bisect_left(
            range(self.count), offset, key=lambda at: self._index.locate(np.array([at]))[0][0]
        )

    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        starts, ends = self._index.locate(numbers)
        sums = np.cumsum(ends - starts)
        # Twice the aim, so that a block which only just misses it is not cut in two.
        most, done = min(2 * block_bytes, _MOST_BYTES), 0
        while done < len(numbers):
            stop = int(np.searchsorted(sums, most + (sums[done - 1] if done else 0), "right"))
            rows = slice(done, done := max(stop, done + 1))
            yield from self._block(numbers[rows], starts[rows], ends[rows])

    def _block(self, numbers: Array, starts: Array, ends: Array) -> Iterator[Item]:
        owners = np.searchsorted(self.bases, starts, "right") - 1
        stops = self._stops[owners]
        ends = np.minimum(ends, stops)
        lengths = ends - starts
        room = self.kind.room(lengths, ends == stops)
        odd = (lengths <= 0) | (lengths > _MOST_BYTES)
        items: list[Item] = []
        places: list[Array] = []
        for model, rows in self._alike(owners, odd):
            block, bad = self._together(model, starts[rows], lengths[rows], room[rows])
            if len(block) == len(numbers):
                yield block
                return
            chosen = np.arange(len(numbers))[rows]
            if len(block) + len(bad) != len(chosen):
                raise changed(self._files[owners[chosen[0]]].path)
            odd[chosen[list(bad)]] = True
            if len(block):
                items.append(block)
                places.append(np.delete(chosen, list(bad)))
        places.append(np.flatnonzero(odd))
        items += (self._alone(*map(int, (owners[i], numbers[i], starts[i]))) for i in places[-1])
        yield from put_back(items, np.concatenate(places))

    def _alike(self, owners: Array, odd: Array) -> Iterator[tuple[int, Array | slice]]:
        if self._one_way and not odd.any():
            yield 0, slice(None)
            return
        models = self._models[owners]
        for model in np.unique(models[~odd]).tolist():
            yield model, np.flatnonzero((models == model) & ~odd)

    def _together(
        self, model: int, starts: Array, lengths: Array, room: Array
    ) -> tuple[Block, Sequence[int]]:
        places = np.cumsum(room) - room
        buffer = np.empty(places[-1] + room[-1], np.uint8)
        if trouble := self._reader.gather(starts, starts + lengths, places, buffer):
            raise unread(self._files[trouble[0]].path, trouble[1])
        return self.kind.decode(model, buffer, places, places + lengths)

    def _alone(self, owner: int, number: int, start: int) -> Item:
        base = int(self.bases[owner])
        try:
            place = Place(number - self.before(base), start - base)
            item = self.kind.alone(self.kind.reader(owner), place)
        except FileChangedError:
            raise
        except (FormatError, ArgumentError) as error:
            return Failure(error)
        if item is None:
            raise changed(self._files[owner].path)
        return item
