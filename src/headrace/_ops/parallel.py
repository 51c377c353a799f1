"""Running a stage's jobs on the shared threads, a bounded way ahead of its consumer."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter

from headrace._core.blocks import Block, Failure, Item
from headrace._core.pool import Executor, Task
from headrace._plan import checks
from headrace._plan.cursor import Cursor, shifted
from headrace._plan.protocol import ALL, After, Chunk, Chunks, Demand
from headrace._plan.run import Run

MOST_THREADS = 1024
"""The limit for one stage. More would gain nothing, and the system refuses a few thousand."""


def threads_for(run: Run, asked: int | None) -> int:
    """The thread count that a value of `num_parallel_calls` stands for."""
    most = min(run.settings.most_threads or MOST_THREADS, MOST_THREADS)
    return run.settings.threads if asked == checks.AUTOTUNE else min(asked or 1, most)


class TaskSizer:
    """How many rows to handle at a time: enough to be worth a hand-over, and still a block."""

    __slots__ = ("_block_bytes", "_seconds", "rows")

    def __init__(self, block_bytes: int, seconds: float, rows: int = 1) -> None:
        self._block_bytes, self._seconds, self.rows = block_bytes, seconds, rows

    def note(self, rows: int, size: int, seconds: float = 0.0) -> None:
        fits = min(self._block_bytes / max(size, 1), self._seconds / max(seconds, 1e-9), 16)
        self.rows = max(int(rows * fits), 1) if fits < 1 else max(int(rows * fits), self.rows)


@dataclass(slots=True)
class TaskResult:
    """What one task got out of a job."""

    chunks: deque[Chunk] = field(default_factory=deque)
    size: int = 0
    seconds: float = 0.0
    finished: bool = False
    error: Exception | None = None


def _advance(job: Chunks, budget: int) -> TaskResult:
    made, start = TaskResult(), perf_counter()
    try:
        for chunk in job:
            made.chunks.append(chunk)
            made.size += chunk[0].nbytes
            # A job of one large row is let run to its end, rather than queued again for that.
            if made.size > budget and len(made.chunks) > 1:
                break
        else:
            made.finished = True
    except Exception as error:
        made.error = error
    made.seconds = perf_counter() - start
    return made


def run_in_parallel(
    run: Run,
    next_job: Callable[[bool], Chunks | None],
    threads: int,
    ordered: bool = True,
    note: Callable[[TaskResult], None] | None = None,
) -> Chunks:
    """The chunks of each job. One that turns out large is run a few blocks at a time.

    `next_job` is told whether nothing is under way. If so, its None means the end.
    """
    timed, budget = run.timer(), 4 * run.settings.block_bytes
    window: deque[tuple[Chunks, Task[TaskResult]]] = deque()
    room, fatal = max(threads, 2), None
    with Executor(threads) as executor:

        def start(job: Chunks) -> tuple[Chunks, Task[TaskResult]]:
            return job, executor.submit(partial(timed, partial(_advance, job, budget)))

        while True:
            try:
                while len(window) < room and not fatal and (job := next_job(not window)):
                    window.append(start(job))
            except Exception as error:  # It is raised after the rows before it.
                fatal = error
            if not window:
                break
            if not ordered:
                run.wait(partial(_first_done_to_front, window, executor))
            job, task = window.popleft()
            made = run.wait(task.result)
            if not (made.finished or made.error):
                window.appendleft(start(job))
            room = max(min(2 * threads, run.settings.queue_bytes // max(made.size, 1)), 2)
            if note:
                note(made)
            while made.chunks:
                yield made.chunks.popleft()
            if made.error:
                raise made.error
    if fatal:
        raise fatal


def _first_done_to_front(
    window: deque[tuple[Chunks, Task[TaskResult]]], executor: Executor
) -> None:
    while True:
        executor.finished.clear()
        for entry in window:
            if entry[1].done():
                window.remove(entry)
                window.appendleft(entry)
                return
        executor.finished.wait()


def placed(items: Iterable[Item], after: After) -> Chunks:
    """Gives positions to items that replace, row for row, the chunk that `after` is for."""
    done = 0
    for item in items:
        size = len(item)
        yield item, shifted(after, done)
        done += size


def mapped(work: Callable[[Block], Iterable[Item]], item: Item, after: After) -> Chunks:
    """`work` of a chunk's rows, which starts when the first is asked for. A failure passes."""
    yield from placed([item] if isinstance(item, Failure) else work(item), after)


def parallel_map(
    run: Run,
    source: Cursor,
    demand: Demand,
    work: Callable[[Block], Iterable[Item]],
    threads: int,
    sizer: TaskSizer,
    ordered: bool = True,
    first: int = 1,
    batch: int = 1,
) -> Chunks:
    """`work`, which gives a row or a failure for each row, on pieces of `source` in parallel.
    Pieces end at multiples of `batch` rows, so that the consumer's batches need no joining."""
    queued = done = 0

    def next_job(idle: bool) -> Chunks | None:
        nonlocal queued
        # Small tasks at first, so that a short input still spreads over the threads.
        rows = min(sizer.rows, first + done // (4 * threads))
        rows = min(rows + -(done + queued + rows) % batch, demand.most - (0 if idle else queued))
        if rows <= 0 or not (chunk := source.pull(rows, ALL, rows)):
            return None
        queued += len(chunk[0])
        return mapped(work, *chunk)

    def note(made: TaskResult) -> None:
        nonlocal queued, done
        if rows := sum(len(item) for item, _ in made.chunks):
            queued, done = queued - rows, done + rows
            sizer.note(rows, made.size, made.seconds)

    return run_in_parallel(run, next_job, threads, ordered, note)
