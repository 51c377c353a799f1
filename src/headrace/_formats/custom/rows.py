"""Formats that give a number of rows for each file, and read any of them.

A file's rows are taken to lie evenly over its bytes. So the engine cuts them into splits and
partitions as it does lines, and only their numbers flow until the decoding stage reads them.
"""

from __future__ import annotations

import os
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, BinaryIO

import numpy as np

from headrace._core import blocks
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Columns, Failure, Item
from headrace._core.errors import ArgumentError, StoreError
from headrace._core.pool import in_order, thread_count
from headrace._formats.custom.seekable import SeekableFile, content_of, is_plain
from headrace._formats.decoding import (
    DecodedFormat,
    LocatedRecords,
    MakeMapper,
    UndecodedFormat,
    user_function,
)
from headrace._formats.reader import RandomAccess, Reader
from headrace._formats.scanned import SPLIT_BYTES
from headrace._ops.gathering import put_back
from headrace._ops.source.fetching import fetcher
from headrace._plan.groups import RowGroups
from headrace._plan.protocol import ALL, Demand
from headrace._plan.selecting import no_access
from headrace._plan.stored.kinds import record
from headrace._storage.compression import check_compression
from headrace._storage.files import File
from headrace._storage.urls import Url

_MOST_OPEN = 32
_NUMBERS_AT_ONCE = 1 << 16


class FileRows(Reader):
    """The numbers of the rows of one version of a file. It is their `Origin` too."""

    def __init__(
        self,
        file: File,
        count: int = 1,
        cuts: Sequence[int] | None = None,
        packed: bool = False,
        error: Exception | None = None,
    ) -> None:
        """A `packed` file is decompressed whole. One that did not open has an `error`, and one row,
        which fails."""
        self.file, self.splittable = file, count > 1
        self.count, self.cuts, self.packed, self.error = count, cuts, packed, error

    def __call__(self, row: int) -> str:
        path = self.file.path
        return f"{path}, row {row} (counting from 0)" if self.count > 1 else path

    def read(self, start: int, stop: int) -> Generator[Item, None, None]:
        end = self.before(stop or ALL)  # The one split of an empty file stops at 0.
        for at in range(self.before(start), end, _NUMBERS_AT_ONCE):
            numbers = np.arange(at, min(at + _NUMBERS_AT_ONCE, end))
            yield Failure(self.error) if self.error else _numbered(self, numbers)

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        return self.read(0, ALL)

    def before(self, offset: int) -> int:
        """How many rows are taken to begin before this offset."""
        if offset and offset >= (self.file.size or 0):
            return self.count
        row = -(-offset * self.count // (self.file.size or 1))
        if self.cuts is None or not row:
            return row
        at = bisect_left(self.cuts, row)
        return min(int(self.cuts[at]), self.count) if at < len(self.cuts) else self.count

    def cheap(self) -> bool:
        """Whether a row costs as little by itself as among its neighbours."""
        local = not isinstance(self.file.path, Url)
        return self.count < 2 or (local and self.cuts is None and not self.packed)

    def groups(self) -> RowGroups:
        row_bytes = -(-(self.file.size or 1) // max(self.count, 1))
        step = self.count if self.packed else -(-SPLIT_BYTES // row_bytes)
        if self.packed or self.cuts is None:
            return RowGroups.even(self.count, step, row_bytes)
        ends = np.unique(np.clip([*self.cuts, self.count], 0, self.count))
        return RowGroups.of(ends, np.diff(ends, prepend=0) * row_bytes)


class CountedFormat(DecodedFormat):
    def rows_in(self, file: File) -> FileRows:
        return FileRows(file)

    def undecoded(self) -> UndecodedFormat:
        return RowNumbers(self, check_compression(self.compression))


class WholeFile(CountedFormat):
    """`decode(content)` gives one element for each file. The content is `bytes`.

    A zip file is unpacked only if its name ends in `.zip`. The function does not get the path: if
    you need it, zip the dataset with `Dataset.list_files(files, shuffle=False)`.

    >>> _ = Path("note.txt").write_text("four")
    >>> list(hr.Dataset.from_files("*.txt", hr.formats.WholeFile(len)))
    [np.int32(4)]
    """

    splittable = False

    def __init__(
        self, decode: Callable[[bytes], Any], *, compression_type: str | None = None
    ) -> None:
        self.function = user_function("decode", decode)
        self.compression_type = check_compression(compression_type)

    def decode_block(
        self, block: LocatedRecords, demand: Demand, mapper: MakeMapper
    ) -> Iterable[Item]:
        def decode(rows: FileRows) -> Any:
            assert self.function
            return self.function(content_of(rows.file.clone(), self.compression))

        files = blocks.Rows(block.each_origin())
        return mapper(decode).items(files, demand)


class Rows(CountedFormat):
    """`open(file)` returns a source: anything with `__len__` and `__getitem__`.

    The file is binary and seekable. A URL is read by range, and a compressed file is first unpacked
    to a temporary one. Since formats such as `.npz` are zip files, a zip is unpacked only if its
    name ends in `.zip`. A file that does not open is one error.

    A source's `__getitems__` is used if it has one. One thread at a time uses a source, unless a
    subclass sets `thread_safe = True`, and each process opens its own. The 32 most recently used
    stay open, so for `global_shuffle` over more files, `open` should read only a header.

    To work by batch, subclass this and override `open_source`, `read_rows` and optionally `cuts`.

    >>> np.save("squares.npy", np.arange(3) ** 2)
    >>> list(hr.Dataset.from_files("*.npy", hr.formats.Rows(np.load)))
    [np.int64(0), np.int64(1), np.int64(4)]
    """

    thread_safe = False
    """Whether several threads may use one source at once."""

    def __init__(
        self, open: Callable[[BinaryIO], Any] | None = None, *, compression_type: str | None = None
    ) -> None:
        if open is not None or type(self).open_source is Rows.open_source:
            self.function = user_function("open", open)
        self.compression_type = check_compression(compression_type)

    def open_source(self, file: BinaryIO) -> Any:
        """Opens `file`, and returns what the other methods get as `source`. It needs a `len`."""
        assert self.function
        return self.function(file)

    def read_rows(self, source: Any, rows: Array) -> Any:
        """A batch of the given `rows` of `source`, which are an array of numbers in any order."""
        raise NotImplementedError

    def cuts(self, source: Any) -> Sequence[int] | None:
        """The ascending rows of `source` at which it is cheap to start reading, or None for all."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_by_process"}

    def close(self) -> None:
        self._sources().entry.cache_clear()

    def _sources(self) -> _OpenSources:
        # A forked child must not use its parent's files, whose offsets it shares.
        by_process: dict[int, _OpenSources] = vars(self).setdefault("_by_process", {})
        return by_process.get(pid := os.getpid()) or by_process.setdefault(pid, _OpenSources())

    def rows_in(self, file: File) -> FileRows:
        if file.size is None:
            raise ArgumentError(
                f"{file.path}: {self.label()} cannot seek in a pipe. Save it to a file"
            )
        counts, key = self._sources().counts, (file.path, file.stamp)
        if key not in counts:
            try:
                with self._source(file) as source:
                    found = len(source), self.cuts(source), not is_plain(file, self.compression)
                counts[key] = found
            except StoreError:
                raise
            except Exception as error:
                error.add_note(f"While opening {file.path} with {self.label()}.")
                if self.compression is None and file.path.lower().endswith(".zip"):
                    error.add_note('To get the zip file as it is, give compression_type="".')
                return FileRows(file, error=error)
        return FileRows(file, *counts[key])

    @contextmanager
    def _source(self, file: File) -> Iterator[Any]:
        entry = self._sources().entry(file.path, file.stamp, file.inode)
        with entry.lock:
            if entry.opened is None:
                seekable = SeekableFile(file, self.compression)
                with seekable.checked():
                    entry.opened = seekable, self.open_source(seekable.binary)
        seekable, source = entry.opened
        with nullcontext() if self.thread_safe else entry.lock, seekable.checked():
            yield source

    def decode_block(
        self, block: LocatedRecords, demand: Demand, mapper: MakeMapper
    ) -> Iterator[Item]:
        batched = type(self).read_rows is not Rows.read_rows
        done = 0
        while done < len(block):
            now = block.cut(done, done := min(done + (ALL if batched else demand.want), len(block)))
            if isinstance(now.origins, FileRows):
                yield from self._read(now.origins, now.numbers, mapper)
                continue
            places = defaultdict(list)
            for at, rows in enumerate(now.each_origin()):
                places[rows].append(at)
            items = []
            for rows, own in places.items():
                items += self._read(rows, now.numbers[own], mapper)
            yield from put_back(items, np.concatenate([*places.values()]))

    def _read(self, rows: FileRows, numbers: Array, mapper: MakeMapper) -> list[Item]:
        with self._source(rows.file) as source:
            if type(self).read_rows is not Rows.read_rows:
                read = mapper(partial(self.read_rows, source), vectorized=True)
                return list(read.items(Columns(numbers), Demand(ALL)))
            read = mapper(fetcher(source, listed := numbers.tolist()))
            return list(read.items(blocks.Rows(listed), Demand(ALL)))


class _OpenSource:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.opened: tuple[SeekableFile, Any] | None = None


class _OpenSources:
    """The sources that were used last. One that is dropped closes when its last user is done."""

    def __init__(self) -> None:
        self.entry = lru_cache(_MOST_OPEN)(lambda *version: _OpenSource())
        self.counts: dict[object, tuple[int, Sequence[int] | None, bool]] = {}


@dataclass(frozen=True)
class RowNumbers(UndecodedFormat):
    format: CountedFormat
    compression: str | None = None
    """It is a field so that a state notices it, also where the format is no dataclass."""

    only_counts = True

    def open(self, file: File) -> Reader:
        return self.format.rows_in(file)

    def random_access(self, paths: Sequence[str]) -> RandomAccess:
        return _CountedFiles(self.format, paths)


record("row_numbers", RowNumbers)


def _numbered(origins: Array | FileRows, numbers: Array) -> LocatedRecords:
    return LocatedRecords(Columns(numbers), origins, numbers)


class _CountedFiles(RandomAccess):
    def __init__(self, format: CountedFormat, paths: Sequence[str]) -> None:
        super().__init__(paths)

        def count(path: str) -> FileRows:
            file = File(path, format.compression, whole=False)
            if file.size is None:
                raise no_access(f"the pipe {path}")
            return format.rows_in(file)

        with closing(format):
            self._files = objects(in_order(count, paths, thread_count()), len(paths))
        self._failed = np.array([rows.error is not None for rows in self._files], bool)
        self._firsts = np.cumsum([0, *(rows.count for rows in self._files)])
        self.count, self.size = int(self._firsts[-1]), 8 * int(self._firsts[-1])

    def groups(self) -> tuple[Array, Array] | None:
        if all(rows.cheap() for rows in self._files):
            return None
        groups = RowGroups.chained([rows.groups() for rows in self._files])
        return groups.ends, groups.rows() * groups.row_bytes

    def splittable(self, file: int) -> bool:
        return bool(self._files[file].splittable)

    def before(self, file: int, offset: int) -> int:
        return int(self._firsts[file] + self._files[file].before(offset))

    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        owners = np.searchsorted(self._firsts, numbers, "right") - 1
        origins = self._files[0] if len(self._files) == 1 else self._files[owners]
        block, done = _numbered(origins, numbers - self._firsts[owners]), 0
        for at in np.flatnonzero(self._failed[owners]).tolist():
            if done < at:
                yield block.cut(done, at)
            yield Failure(self._files[owners[at]].error)
            done = at + 1
        if done < len(block):
            yield block.cut(done, len(block))
