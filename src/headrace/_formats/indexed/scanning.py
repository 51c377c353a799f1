"""One pass over files, on the shared threads, that finds where each record starts."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.pool import in_order, thread_count
from headrace._core.settings import settings
from headrace._formats.indexed.indexer import RecordIndexer, RecordStarts
from headrace._formats.reading import FILES_IN_A_TASK
from headrace._storage.offsets import Offsets, packed

_FINE_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.01, 2.0

_Job = tuple[int, int, int]
"""The number of a file, and a range of its bytes."""


@dataclass(slots=True)
class _IndexScan:
    indexer: RecordIndexer
    bases: Sequence[int]
    stops: dict[str, int] = field(default_factory=dict)
    """For each file whose records end before it does, where."""
    models: list[int] = field(default_factory=list)
    """For each file, the first that is decoded in the same way."""
    _dialects: dict[object, int] = field(default_factory=dict)

    def runs(self) -> Iterator[Array]:
        limit, number, left = self.indexer.most_records, -1, 0
        with closing(in_order(self._run, self._tasks(), thread_count())) as tasks:
            for owner, (starts, stop, dialect) in (each for task in tasks for each in task):
                if owner != number:
                    number, left = owner, limit
                    self.models.append(self._dialects.setdefault(dialect, number))
                if left < 0:
                    continue
                if len(starts) > left:
                    starts, stop, left = starts[:left], int(starts[left]), -1
                else:
                    left -= len(starts)
                if stop is not None:
                    self.stops[str(number)] = stop
                yield starts.astype(np.int64, copy=False) + self.bases[number]

    def _tasks(self) -> Iterator[list[_Job]]:
        step = settings().block_bytes
        task: list[_Job] = []
        held = 0
        for number, file in enumerate(self.indexer.files):
            size = file.size or 0
            stride = step if self.indexer.scans_ranges else size + 1
            for start in range(0, size or 1, stride):
                if str(number) in self.stops:
                    break
                task.append((number, start, start + stride))
                held += min(stride, size - start)
                if held >= step or len(task) == FILES_IN_A_TASK:
                    yield task
                    task, held = [], 0
        yield task

    def _run(self, task: list[_Job]) -> list[tuple[int, RecordStarts]]:
        return [(job[0], self._found(*job)) for job in task]

    def _found(self, number: int, start: int, stop: int) -> RecordStarts:
        try:
            reader = self.indexer.reader(number)
        except (FormatError, ArgumentError):  # It is one record, which fails when it is read.
            return RecordStarts(np.zeros(0 if start else 1, np.int64), 0)
        return self.indexer.scan(reader, start, stop)


def await_next_tick(paths: Sequence[str]) -> None:
    """Writes within one tick of a file system's clock have one time, so a second one is unseen."""
    newest = max((os.stat(path).st_ctime_ns for path in paths), default=0)
    tick = _FINE_TICK_SECONDS if newest % 10**9 else _COARSE_TICK_SECONDS
    time.sleep(min(max(newest / 1e9 + tick - time.time(), 0), tick))


def scanned(indexer: RecordIndexer, bases: Sequence[int], key: int) -> Offsets:
    await_next_tick([file.path for file in indexer.files])
    scan = _IndexScan(indexer, bases)
    return packed(key, scan.runs(), bases[-1], {"stops": scan.stops, "models": scan.models})
