"""One pass over ranges of files, which are read on the shared threads and given in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Failure, Item
from headrace._core.errors import ArgumentError, FormatError, StoreError
from headrace._core.pool import Task
from headrace._core.settings import BLOCK_BYTES
from headrace._formats.ranges import FileRange, FileRanges, open_file, opened_ahead
from headrace._formats.reader import Format, Reader, RecordOffset
from headrace._formats.shares import rows_in_share
from headrace._ops.parallel import run_in_parallel, threads_for
from headrace._plan import checks
from headrace._plan.cursor import replaying, unresumable
from headrace._plan.node import Node
from headrace._plan.protocol import Chunks, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.state import changed_file, differs, stamp_of
from headrace._storage.errors import noticing_changes
from headrace._storage.files import File

FILES_IN_A_TASK = 128


@dataclass(slots=True)
class Job:
    chunks: Chunks
    size: int
    waits: bool = False
    """Whether it reads a pipe, whose rows are wanted as they come."""


class _Start(NamedTuple):
    """Where reading starts again on resuming. A position is this and a count of items after it."""

    split: Position = None
    offset: int | list[int] = 0
    """This may be a `RecordOffset` that the file's reader gave."""
    stamp: str | None = None
    first: list[Any] | None = None
    """The spec of the first file's records as text, where they are, and their names."""


class FilePass:
    def __init__(
        self, node: Node, format: Format, threads: int | None, run: Run, at: Position
    ) -> None:
        self._node, self._format, self._threads, self._run = node, format, threads, run
        self._compares = format.compares_files
        self._start = _Start(*at or ())

    def chunks(self, splits: FileRanges) -> Chunks:
        threads = threads_for(self._run, self._threads or checks.AUTOTUNE)
        small = self._run.settings.block_bytes >> 4
        with closing(opened_ahead(splits, self._format, self._run.settings)) as openings:
            jobs = self._grouped(chain.from_iterable(self._jobs(*each) for each in openings))
            upcoming: Job | None = None

            def next_job(idle: bool) -> Chunks | None:
                nonlocal upcoming
                job = upcoming = upcoming or next(jobs, None)
                if job is None or job.waits:
                    return None
                upcoming = None
                return job.chunks

            while upcoming := upcoming or next(jobs, None):
                if threads == 1 or upcoming.waits or upcoming.size < small:
                    job, upcoming = upcoming, None
                    yield from job.chunks
                else:
                    yield from run_in_parallel(self._run, next_job, threads)

    def _grouped(self, jobs: Iterable[Job]) -> Iterator[Job]:
        group: list[Chunks] = []
        size, limit = 0, self._run.settings.block_bytes
        try:
            for job in jobs:
                if group and (job.waits or job.size >= limit):
                    yield self._joined(group, size)
                    group, size = [], 0
                group.append(job.chunks)
                size += job.size
                if job.waits or size >= limit or len(group) == FILES_IN_A_TASK:
                    yield self._joined(group, size, True, job.waits)
                    group, size = [], 0
        except StoreError:  # It is raised only after the rows of the files before it.
            yield self._joined(group, size)
            raise
        if group:
            yield self._joined(group, size)

    def _joined(
        self, group: list[Chunks], size: int, full: bool = False, waits: bool = False
    ) -> Job:
        """A group that is `full` is worth a thread, whatever its size."""
        least = self._run.settings.block_bytes if full else 0
        return Job(_in_sequence(group), max(size, least), waits)

    def _jobs(
        self, where: LazyPosition, split: FileRange | Failure, opening: Task[File] | None
    ) -> Iterator[Job]:
        """A small file is opened in its task, and a large one here, for its splits to share."""
        _, offset, stamp, first = self._start
        self._start = unread = _Start(first=first)
        place = None
        if isinstance(offset, list):
            offset = (place := RecordOffset(*offset)).offset
        if isinstance(split, Failure):
            yield Job(_placed([split], where, unread), 0)
            return
        run, step = self._run, self._run.settings.block_bytes
        reader = None
        try:
            file = run.wait(opening.result) if opening else open_file(split.path, self._format, run)
            if ((file.size or 0) > step and file.ranged) or (first is None and self._compares):
                reader = self._open(file, first)
        except (FormatError, OSError, ArgumentError) as error:
            if split.owner or isinstance(error, StoreError):  # Its owner may see no outage.
                yield Job(_placed([Failure(self._node.annotate_error(error))], where, unread), 0)
            return
        if reader and first is None and self._compares and reader.spec is not None:
            self._start = _Start(first=as_first(reader))
        now = stamp_of(file)
        if stamp and differs(stamp, now) and run.check_files:
            raise changed_file(file.path, stamp, now)
        start, stop = max(split.start, offset), min(split.stop, file.size or 0)
        in_ranges = reader is not None and reader.splittable and split.stride[0] == 1
        if place and reader and in_ranges:
            if stamp == now:
                reader.note_record(place)
            place = None
        if opening and in_ranges and start > split.start:
            file.expect(start, stop)
        # Checks ask for smaller blocks, to get many cuts.
        if reader and in_ranges and not file.remote and step >= BLOCK_BYTES:
            fair = (stop - start) // (4 * run.settings.threads)
            step = max(min(reader.split_bytes(step), fair), step)
        for low in range(start, stop, step) if in_ranges else [start]:
            high = min(low + step, stop) if in_ranges else stop
            items = self._items(file, reader, first, low, high, split, place)
            chunks = _placed(items, where, _Start(None, list(place) if place else low, now, first))
            if file.size is None:
                yield Job(_refusing(chunks, file.path), step, waits=True)
            else:
                # Asking for `ranged` would read the small files here, one by one.
                yield Job(chunks, 4 * file.size if file.known_compressed else high - low)

    def _open(self, file: File, first: Any) -> Reader:
        reader = self._format.open(file)
        if first:
            refuse_unlike(reader, first)
        return reader

    def _items(
        self,
        file: File,
        reader: Reader | None,
        first: Any,
        start: int,
        stop: int,
        split: FileRange,
        place: RecordOffset | None,
    ) -> Iterator[Item | RecordOffset]:
        try:
            with noticing_changes():
                reader = reader or self._open(file, first)
                if split.stride[0] > 1:
                    if split.owner:
                        items = reader.stream_from(None, self._run.settings.block_bytes)
                        yield from _every(items, *split.stride)
                elif reader.splittable:
                    yield from reader.read_within(start, stop, split.borders)
                elif split.share:
                    items = reader.stream_from(None, self._run.settings.block_bytes)
                    yield from rows_in_share(items, split.share)
                elif split.owner:
                    yield from reader.stream_from(place, self._run.settings.block_bytes)
            return
        except (FormatError, OSError, ArgumentError) as error:
            failure = Failure(self._node.annotate_error(error))
        if split.owner or reader:
            yield failure


def _every(items: Iterator[Item | RecordOffset], count: int, index: int) -> Iterator[Item]:
    for item in items:
        if not isinstance(item, RecordOffset):
            if len(rows := np.arange(index, len(item), count)):
                yield item if isinstance(item, Failure) else item.take(rows)
            index = (index - len(item)) % count


def as_first(reader: Reader) -> list[Any]:
    """What the files after the first are compared with."""
    return [specs.show(reader.spec), reader.where(), reader.names]


def refuse_unlike(reader: Reader, first: list[Any]) -> None:
    if not reader.has_spec(first[0]):
        raise FormatError(
            f"{reader.where()}: its records are {specs.show(reader.spec)}, but those from "
            f"{first[1]} are {first[0]}. Choose the same columns of each with columns=, "
            "or read the files as separate datasets"
        )
    reader.refuse_reordered(first[2], first[1])


def _position(where: LazyPosition, start: _Start) -> Position:
    return [where(), *start[1:]]


def _placed(items: Iterable[Item | RecordOffset], where: LazyPosition, start: _Start) -> Chunks:
    done = 0
    for item in items:
        if isinstance(item, RecordOffset):
            start, done = start._replace(offset=list(item)), 0
        elif size := len(item):
            yield item, replaying(partial(_position, where, start), done)
            done += size


def _refusing(chunks: Chunks, path: str) -> Chunks:
    refusal = unresumable(f"{path} is a pipe, which cannot be read again")
    for item, _ in chunks:
        yield item, refusal


def _in_sequence(jobs: list[Chunks]) -> Chunks:
    for job in jobs:
        yield from job
