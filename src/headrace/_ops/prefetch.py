"""`prefetch`: reading ahead on a thread. Chunks keep their positions, so no state shows it."""

from __future__ import annotations

import atexit
import math
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from headrace._core.pool import pool
from headrace._ops.elementwise import Elementwise
from headrace._ops.parallel import TaskSizer
from headrace._plan import checks
from headrace._plan.cursor import Cursor, Source, passed_on
from headrace._plan.fields import arg
from headrace._plan.node import Stage, operator
from headrace._plan.protocol import Cancelled, Chunk, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Traits

_PULL_SECONDS = 0.004
_CLOSE_SECONDS = 0.25


class Prefetcher:
    """Runs a source on its own thread, at most `rows` rows and `queue_bytes` ahead.

    It uses only `SimpleQueue`s, because the garbage collector may close it from any thread.
    """

    def __init__(
        self,
        source: Source,
        run: Run,
        at: Position,
        rows: int,
        gate: AbstractContextManager[Any] | None = None,
        wake: threading.Event | None = None,
    ) -> None:
        """`gate` is held during each pull, and `wake` is set after it."""
        self._rows, self._gate, self._wake = rows, gate or nullcontext(), wake
        self._made: SimpleQueue[tuple[Chunk, int] | BaseException | None] = SimpleQueue()
        self._used: SimpleQueue[tuple[int, int] | None] = SimpleQueue()
        self._stop: list[bool] = []
        self._deadline = math.inf
        self._ended = threading.Lock()
        self._ended.acquire()
        self._life = pool.life
        _running.add(self)
        pool.start(
            partial(run.timer(), partial(self._work, source, run.stopped_by(self._stop), at))
        )

    def _work(self, source: Source, run: Run, at: Position) -> None:
        try:
            with Cursor(source, run, at) as cursor:
                self._read(cursor, run)
        except Cancelled:
            self._put(Cancelled())  # A new one, since a traceback would hold this in a cycle.
        except BaseException as error:
            self._put(error)
        else:
            self._put(None)
        self._ended.release()

    def _put(self, news: tuple[Chunk, int] | BaseException | None) -> None:
        self._made.put(news)
        if self._wake:
            self._wake.set()

    def _read(self, cursor: Cursor, run: Run) -> None:
        sizer = TaskSizer(run.settings.block_bytes, _PULL_SECONDS)
        rows = size = 0
        while True:
            limit = 4 * sizer.rows if self._rows == checks.AUTOTUNE else self._rows
            if rows >= limit or size >= run.settings.queue_bytes or not self._used.empty():
                if (used := run.wait(self._used.get)) is None:
                    raise Cancelled
                rows, size = rows - used[0], size - used[1]
                continue
            with self._gate:
                start = perf_counter()
                chunk = cursor.pull(min(sizer.rows, limit - rows))
            if chunk is None:
                return
            added = chunk[0].nbytes
            sizer.note(len(chunk[0]), added, perf_counter() - start)
            rows, size = rows + len(chunk[0]), size + added
            self._put((chunk, added))
            del chunk

    def has_ready(self) -> bool:
        return not self._made.empty()

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        while (news := run.wait(self._made.get)) is not None:
            if isinstance(news, BaseException):
                raise news
            self._used.put((len(news[0][0]), news[1]))
            yield news[0]

    def stop(self) -> None:
        self._deadline = min(self._deadline, perf_counter() + _CLOSE_SECONDS)
        self._stop.append(True)
        self._used.put(None)

    def close(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        """Waits for the thread until a moment after `stop`, so that many feeds wait only once.
        A thread inside a user's slow function ends after it."""
        if finalizing():  # It has been stopped, and this module may be torn down.
            return
        self.stop()
        patience = max(self._deadline - perf_counter(), 0)
        if self._life is pool.life and self._ended.acquire(timeout=patience):
            self._ended.release()


_running: weakref.WeakSet[Prefetcher] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    for feed in list(_running):
        feed.stop()


@operator("prefetch")
class Prefetch(Elementwise):
    buffer_size: int = arg(checks.at_least(0, AUTOTUNE=checks.AUTOTUNE), tuning=True)

    spec = Stage.spec

    def traits(self) -> Traits:
        return super().traits()._replace(transparent=True)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if self.buffer_size == 0:
            yield from passed_on(self.source, run, at, demand)
            return
        with closing(Prefetcher(self.source, run, at, self.buffer_size)) as feed:
            yield from feed.chunks(run, at, demand)
