"""The samples of one shard, in order."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Item, around
from headrace._core.errors import FormatError
from headrace._core.properties import cached_property
from headrace._formats.reader import MAX_RECORD_BYTES, Reader, RecordOffset
from headrace._formats.tar.members import Members
from headrace._storage.files import File

_HELD_BYTES = 8 << 20
"""A stream's first samples wait for this much, since an unsorted shard usually shows by then."""
_HEADER_BYTES = 512
_GATHERED_ROWS, _BLOCKS_AT_ONCE = 16, 4

_Placed = tuple[RecordOffset, Item]


class ShardReader(Reader):
    def __init__(self, file: File) -> None:
        # A member's data may itself be a tar file.
        super().__init__(file, splittable=False)
        self._local = file.ranged and not file.remote

    def stream_from(
        self, place: RecordOffset | None, block_bytes: int
    ) -> Generator[Item | RecordOffset, None, None]:
        place = place or RecordOffset()
        # Only a shard whose samples lie together gives a place with an offset.
        if self._local and not place.offset and self.unsorted:
            placed = self.gathered(place.number, _GATHERED_ROWS)
        else:
            placed = self.split(place, _BLOCKS_AT_ONCE * block_bytes)
        with closing(placed):
            for start, item in placed:
                yield from (start, item) if self.file.ranged else (item,)

    def first_members(self) -> tuple[Members, Array]:
        """Of a local shard: its members, and the row of the first one of each sample."""
        members = Members.of(self.file)
        firsts = members.runs()[:-1]
        if len(set(members.keys)) == len(members.keys):
            vars(self)["unsorted"] = None
            return members, firsts
        numbers = {key: number for number, key in enumerate(dict.fromkeys(members.keys))}
        samples = np.array([numbers[key] for key in members.keys])[members.table["key"]]
        order = np.argsort(samples, kind="stable")
        bounds = np.searchsorted(samples[order], np.arange(len(numbers) + 1))
        vars(self)["unsorted"] = members, order, bounds
        return members, order[bounds[:-1]]

    @cached_property
    def unsorted(self) -> tuple[Members, Array, Array] | None:
        """If a sample's members lie apart: all members, their rows by sample, and the bounds."""
        self.first_members()
        return self.unsorted

    def gathered(self, first: int, step: int) -> Generator[_Placed, None, None]:
        assert self.unsorted
        members, order, bounds = self.unsorted
        if not members.closed:  # Any sample may have lost a member.
            raise self._stopped(members, RecordOffset(), 0, self.file.top)
        for number in range(first, len(bounds) - 1, step):
            ends = bounds[number : number + step + 1].tolist()
            rows = map(order.__getitem__, map(slice, ends, ends[1:]))
            block, problems = members.gathered(rows, self.file.read)
            yield from self._placed(block, problems, number, np.zeros(len(block), np.int64))

    def split(self, place: RecordOffset, step: int) -> Generator[_Placed, None, None]:
        """A sample is given once the next one starts, or the shard ends as it should."""
        seen, held = set[str](), list[_Placed]()
        with closing(_Window(self.file, place.offset, step)) as window:
            while True:
                members, start = Members.of(window.data), window.start
                whole = window.ended and members.closed and not window.damage
                bounds, count = members.runs(), max(len(members.keys) - (not whole), 0)
                offsets = start + np.append(members.table["header"][bounds[:-1]], members.end)
                again = None if self._local else _first_repeat(members.keys[:count], seen)
                if count := count if again is None else again:
                    block, problems = members.samples(window.data, bounds[: count + 1])
                    held += self._placed(block, problems, place.number, offsets)
                place = RecordOffset(place.number + count, int(offsets[count]))
                large = start + members.needs - place.offset > MAX_RECORD_BYTES
                last = window.ended or members.fault or large
                if self._local or place.offset >= _HELD_BYTES or (last and again is None):
                    yield from held
                    held = []
                if again is not None:
                    raise place.error(
                        self.file.path,
                        f"the members of the sample {members.keys[again]!r} lie apart. They are "
                        "brought together only in a local, uncompressed shard: unpack or download "
                        "it, or write it with tar --sort=name",
                    )
                if whole:
                    return
                if window.damage:
                    raise place.lost(self.file.path, window.damage)
                if last:
                    raise self._stopped(members, place, start, window.data, large)
                window.move(place.offset, start + members.needs)

    def _placed(
        self, block: Block, problems: dict[int, str], first: int, offsets: Array
    ) -> Iterator[_Placed]:
        path, done = self.file.path, 0
        for item in around(
            block, {at: FormatError(f"{path}: {why}") for at, why in problems.items()}
        ):
            yield RecordOffset(first + done, int(offsets[done])), item
            done += len(item)

    def _stopped(
        self, members: Members, place: RecordOffset, start: int, data: bytes, large: bool = False
    ) -> FormatError:
        """The error for a shard that does not end as it should. `members` and `data` begin at
        `start`."""
        if not (start or members.end) and (members.fault or len(data) < _HEADER_BYTES):
            self.file.refuse_compressed(data[:16])
            return FormatError(
                f"{self.file.path}: this is not a tar file, or its start is damaged: it "
                + (f"starts with {data[:16]!r}" if data else "is empty")
                + ". To leave out the other files of a folder, give a pattern such as *.tar"
            )
        problem = "the shard ends early. It was cut short, or is still being written"
        if members.fault:
            problem = f"{members.fault}, after byte {start + members.end}. The shard is damaged"
        elif large:
            problem = f"a sample is larger than the limit of {MAX_RECORD_BYTES:,} bytes"
        key = f"at or after the sample {members.keys[-1]!r}, " if members.keys else ""
        return place.error(self.file.path, key + problem)


class _Window:
    """The content of a file from `start` on, as far as it has been read."""

    def __init__(self, file: File, start: int, step: int) -> None:
        self._file, self._step = file, step
        self.data, self.start, self.ended = b"", start, False
        self.damage: FormatError | None = None
        """Of the compressed data after `data`."""
        self._pieces = self._streamed(start)
        self.move(start, start + _HEADER_BYTES)

    def _streamed(self, start: int) -> Generator[bytes, None, None]:
        file = self._file
        if file.ranged:
            file.expect(start, file.size or 0)
            yield from (
                file.read(at, at + self._step) for at in range(start, file.size or 0, self._step)
            )
        else:
            try:
                yield from file.stream(self._step, archive=True)
            except FormatError as error:
                self.damage = error

    def move(self, start: int, stop: int) -> None:
        """Drops what is before `start`, and reads at least to `stop`."""
        file, kept = self._file, self.start + len(self.data) - start
        # Doubling keeps the time linear for a sample of many members.
        size = max(stop - start, 2 * kept)
        if file.ranged and not file.remote:  # To read a little twice costs less than to join.
            self.data = file.read(start, start + max(size, self._step))
            self.ended = start + len(self.data) == file.size
        else:
            pieces = [self.data[start - self.start :]]
            while kept < size and (piece := next(self._pieces, b"")):
                pieces.append(piece)
                kept += len(piece)
            self.data, self.ended = b"".join(pieces), kept < size
        self.start = start

    def close(self) -> None:
        self._pieces.close()


def _first_repeat(keys: list[str], seen: set[str]) -> int | None:
    """Adds those before it to `seen`."""
    for at, key in enumerate(keys):
        if key in seen:
            return at
        seen.add(key)
    return None
