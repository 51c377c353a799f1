"""Byte ranges of files, and opening them: remote ones many at a time, before they are needed."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from weakref import WeakKeyDictionary

from headrace._core.blocks import Failure
from headrace._core.errors import SpecError
from headrace._core.pool import Executor, Task
from headrace._core.settings import Settings
from headrace._formats.reader import Format
from headrace._plan.protocol import ALL, LazyPosition
from headrace._plan.run import Run
from headrace._storage.files import File, stamps_of
from headrace._storage.remote.objects import first_bytes, unit_bytes
from headrace._storage.remote.store import REQUESTS
from headrace._storage.urls import Url

_FIRST_ROOM = 4


@dataclass(frozen=True, slots=True)
class FileRange:
    """A byte range of a file."""

    path: str
    start: int = 0
    stop: int = ALL
    owner: bool = True
    """Whether this range gets the whole file if that cannot be split, or cannot be opened."""
    stride: tuple[int, int] = (1, 0)
    """A count and an index, for lanes that take a file's records in turn as it cannot be split."""
    share: tuple[int, int] | None = None
    """For partitions that divide such a file, the bounds that `rows_in_share` takes."""
    borders: tuple[int, int] = (0, ALL)
    """The bytes of the file that such a partition has, of which this range may be only some."""


FileRanges = Generator[tuple[LazyPosition, FileRange | Failure], None, None]
"""Each with the position from which it comes next."""


Opening = tuple[LazyPosition, FileRange | Failure, Task[File] | None]
"""A split, and the request that opens it if one is under way."""


def sizes_of(paths: Sequence[str]) -> list[int]:
    """An empty file, a pipe and a missing file take one byte, so that a partition owns them."""
    return [stamp[0] or 1 if isinstance(stamp, tuple) else 1 for stamp in stamps_of(paths)]


class KnownSizes:
    """The sizes of each reader's files, as they were when its latest pass began."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[object, tuple[tuple[int, ...], list[int]]]
        self._known, self._lock = WeakKeyDictionary(), threading.Lock()

    def of(self, reader: object, passes: tuple[int, ...], paths: Sequence[str]) -> list[int]:
        with self._lock:
            if (known := self._known.get(reader)) is None or known[0] != passes:
                known = self._known[reader] = passes, sizes_of(paths)
            return known[1]

    def close(self) -> None:
        self._known.clear()


def open_file(path: str, format: Format, run: Run) -> File:
    file = File(path, format.compression)
    if run.dry and file.size is None:
        raise SpecError(
            f"{path}: a pipe can be read only once, so its records cannot be looked at. "
            "Declare the spec with map(..., output_signature=)"
        )
    if run.replicated and file.size is None:
        raise SpecError(
            f"{path}: a pipe can be read only once, so several workers cannot share it. "
            "Use at most one worker"
        )
    return file


def opened_ahead(
    splits: FileRanges, format: Format, sizes: Settings
) -> Generator[Opening, None, None]:
    """Local files are passed on as they come, since opening one takes no waiting."""
    with closing(splits):
        for where, split in splits:
            if isinstance(split, FileRange) and isinstance(split.path, Url):
                with Executor(REQUESTS) as executor:
                    yield from _OpeningQueue(executor, format, sizes).over(
                        chain([(where, split)], splits)
                    )
                return
            yield where, split, None


class _OpeningQueue:
    def __init__(self, executor: Executor, format: Format, sizes: Settings) -> None:
        self._executor, self._format, self._sizes = executor, format, sizes
        self._openings: deque[tuple[Opening, int]] = deque()
        self._held, self._room = 0, _FIRST_ROOM
        self._last: Task[File] | None = None
        # The splits of a file, in whatever order, are of one version and need its first bytes once.
        self._shared = lru_cache(REQUESTS)(
            lambda url: executor.submit(partial(File, url, format.compression, False, sizes))
        )

    def over(self, splits: Iterator[tuple[LazyPosition, FileRange | Failure]]) -> Iterator[Opening]:
        fatal = None
        try:
            for where, split in splits:
                self._add(where, split)
                while self._full():
                    yield self._pop()
        except Exception as error:  # It is raised only after the files before it.
            fatal = error
        while self._openings:
            yield self._pop()
        if fatal:
            raise fatal

    def _add(self, where: LazyPosition, split: FileRange | Failure) -> None:
        task, size = None, 0
        if isinstance(split, FileRange) and isinstance(url := split.path, Url):
            whole = split.start == 0 and split.stop >= (url.metadata.size if url.metadata else ALL)
            task = self._executor.submit(
                partial(self._open, split, None if whole else self._shared(url))
            )
            size = first_bytes(url, self._sizes)
            if not url.metadata or url.metadata.size > size:
                size += unit_bytes(self._sizes)
        self._openings.append(((where, split, task), size))
        self._held += size

    def _full(self) -> bool:
        if self._last and self._last.done():
            with suppress(Exception):  # Its reader has reported that.
                file = self._last.result()
                # Each file from a server with no ranges arrives whole.
                fit = self._sizes.queue_bytes // (file.size or 1) if file.spooled else REQUESTS
                self._room = min(2 * self._room, max(fit, 1), REQUESTS)
            self._last = None
        return len(self._openings) > self._room or self._held > self._sizes.queue_bytes

    def _pop(self) -> Opening:
        opening, size = self._openings.popleft()
        self._held, self._last = self._held - size, opening[2]
        return opening

    def _open(self, split: FileRange, shared: Task[File] | None) -> File:
        if shared:
            file = shared.result().clone()
        else:
            file = File(split.path, self._format.compression, sizes=self._sizes)
        if file.ranged or not shared:
            file.expect(split.start, split.stop, now=True)
        return file
