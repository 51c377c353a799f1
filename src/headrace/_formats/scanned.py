"""Random access to files of any format, by counting the records of each split once."""

from __future__ import annotations

import math
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

from headrace._core import nests
from headrace._core.blocks import Failure, Item
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.pool import in_order, thread_count
from headrace._core.specs import Spec, TensorSpec
from headrace._formats.indexed.cache import CachedOffsets
from headrace._formats.indexed.scanning import await_next_tick
from headrace._formats.ranges import FileRange
from headrace._formats.reader import Format, Reader, RecordOffset
from headrace._formats.reading import as_first, refuse_unlike
from headrace._formats.sequential import SequentialAccess
from headrace._formats.shares import rows_in_share
from headrace._plan.random_state import hashed
from headrace._plan.selecting import no_access
from headrace._storage.errors import changed, missing
from headrace._storage.files import File, identity, stamps_of
from headrace._storage.offsets import Offsets, packed
from headrace._storage.remote.store import REQUESTS
from headrace._storage.urls import Url

# Stored positions depend on these.
SPLIT_BYTES = 1 << 20
_LEAST_SPLIT_BYTES, _FEWEST_SPLITS = 64 << 10, 256

_KEPT_FILES = 256


class _Split(NamedTuple):
    file: int
    start: int
    stop: int
    owner: bool
    """As a `FileRange` is."""


class _Measured(File):
    __slots__ = ("streamed",)

    def stream(
        self, piece_bytes: int, binary: bool = False, archive: bool = False
    ) -> Generator[bytes, None, None]:
        self.streamed = 0
        with closing(super().stream(piece_bytes, binary, archive)) as pieces:
            for piece in pieces:
                self.streamed += len(piece)
                yield piece


class ScannedFiles(SequentialAccess):
    def __init__(
        self, format: Format, every: Sequence[str], ranges: Sequence[FileRange], stage: str
    ) -> None:
        """`ranges` are one partition's of `every` file. `stage` describes their reader."""
        self._format, self._ranges = format, ranges
        paths = [each.path for each in ranges]
        self._stamps: list[Any] = stamps_of(paths)
        for path, stamp in zip(paths, self._stamps, strict=True):
            if not isinstance(stamp, tuple):
                raise no_access(f"the pipe {path}") if stamp else missing(path)
        self._first: list[Any] | None = None
        # The splits of a large file on a store need its first bytes once.
        self._shared = lru_cache(_KEPT_FILES)(
            lambda pid, path: _Measured(path, format.compression, whole=False)
        )
        places = [
            path.address if isinstance(path, Url) else os.path.abspath(path) for path in paths
        ]
        name = hashed(ascii([stage, places]).encode())
        bounds = [(each.start, each.stop, each.owner, *(each.share or ())) for each in ranges]
        versions = [None if isinstance(path, Url) else identity(path) for path in paths]
        learned = format.learned(zip(paths, self._stamps, strict=True))
        key = hashed(ascii([name, bounds, self._stamps, versions, learned]).encode())
        count = partial(self._counted, key)
        found = (
            count() if format.user_framed else CachedOffsets(name, key, count).offsets
        ).metadata
        self._first, self._splits = found["first"], [_Split(*each) for each in found["splits"]]
        owners = [paths[split.file] for split in self._splits]
        super().__init__(every, owners, found["rows"], found["bytes"])

    def _counted(self, key: int) -> Offsets:
        paths = [each.path for each in self._ranges]
        await_next_tick([path for path in paths if not isinstance(path, Url)])
        threads = REQUESTS if any(isinstance(path, Url) for path in paths) else thread_count()
        total = sum(map(len, map(self._span, range(len(paths)))))
        step = min(max(total // _FEWEST_SPLITS, _LEAST_SPLIT_BYTES), SPLIT_BYTES)
        if self._format.compares_files:
            readers = filter(None, map(self._opened, range(len(paths))))
            self._first = next((as_first(each) for each in readers if each.spec is not None), None)
        cut = in_order(partial(self._cut, step), range(len(paths)), threads)
        splits = list(chain.from_iterable(cut))
        counts = list(in_order(self._count, splits, threads))
        rows, sizes = ([each[at] for each in counts] for at in (0, 1))
        return packed(
            key, [], 0, {"first": self._first, "splits": splits, "rows": rows, "bytes": sizes}
        )

    def _span(self, file: int) -> range:
        own = self._ranges[file]
        return range(own.start, min(own.stop, self._stamps[file][0] or 1))

    def _opened(self, file: int) -> Reader | None:
        try:
            return self._format.open(self._shared(os.getpid(), self._ranges[file].path).clone())
        except (FormatError, ArgumentError):  # It is one record, which fails when it is read.
            return None

    def _cut(self, step: int, file: int) -> list[_Split]:
        span, owner = self._span(file), self._ranges[file].owner
        if len(span) > step and (reader := self._opened(file)) and reader.splittable:
            return [_Split(file, at, min(at + step, span.stop), False) for at in span[::step]]
        return [_Split(file, span.start, span.stop, owner)]

    def _count(self, split: _Split) -> tuple[int, int]:
        rows, opened = 0, list[Reader]()
        for item in self._items(split, SPLIT_BYTES, opened):
            rows += len(item)
        if not opened:
            return rows, 0
        file: Any = (reader := opened[0]).file
        stored = split.stop - split.start
        size = stored if reader.splittable else getattr(file, "streamed", stored)
        return rows, max(size, rows * _least_bytes(reader.spec or self._format.spec))

    def stream(self, group: int, block_bytes: int) -> Generator[Item, None, None]:
        return self._items(self._splits[group], block_bytes, [])

    def _items(
        self, split: _Split, block_bytes: int, opened: list[Reader]
    ) -> Generator[Item, None, None]:
        """As a pass in order gives them."""
        path, stamp = self._ranges[split.file].path, self._stamps[split.file]
        if split.stop - split.start < stamp[0] and not split.owner:
            file = self._shared(os.getpid(), path).clone()
        else:
            file = _Measured(path, self._format.compression)
        if file.stamp != stamp:
            raise changed(path)
        try:
            reader = self._format.open(file)
            if self._first:
                refuse_unlike(reader, self._first)
            opened.append(reader)
            if reader.splittable:
                file.expect(split.start, split.stop)
                yield from reader.read(split.start, min(split.stop, stamp[0]))
            elif share := self._ranges[split.file].share:
                yield from rows_in_share(reader.stream_from(None, block_bytes), share)
            elif split.owner:
                items = reader.stream_from(None, block_bytes)
                yield from (item for item in items if not isinstance(item, RecordOffset))
        except (FormatError, ArgumentError) as error:
            if split.owner or opened:
                yield Failure(error)


def _least_bytes(spec: Spec) -> int:
    """Those of a row's arrays. As text, a number may take less."""
    tensors = (leaf for leaf in nests.leaves(spec) if isinstance(leaf, TensorSpec))
    return sum(math.prod(filter(None, each.shape or ())) * each.dtype.itemsize for each in tensors)
