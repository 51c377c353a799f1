"""The shared threads, and bounded parallel work on them."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextvars import Context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, Self, TypeVar

from headrace._core.settings import settings

T = TypeVar("T")
R = TypeVar("R")

_IDLE_SECONDS = 0.5
_EXIT_SECONDS = 2.0


class _ThisThread(threading.local):
    in_task = False
    stop: Sequence[bool] = ()
    """Not empty once this thread's work is no longer wanted. The jobs that it starts share it."""


this_thread = _ThisThread()


class _Pool:
    """Threads that start when none is free and end when idle, so a job never waits for one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.life = object()
        self._jobs: SimpleQueue[tuple[Callable[[], None], Sequence[bool]]] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0
        self._busy = 0

    def start(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self._idle:
                self._idle -= 1
            else:
                # On free-threaded Python it would inherit this job's context, and keep it for all.
                serve = partial(Context().run, self._serve)
                threading.Thread(target=serve, name="headrace", daemon=True).start()
            self._busy += 1
            self._jobs.put((job, this_thread.stop))

    def _serve(self) -> None:
        while True:
            try:
                job, this_thread.stop = self._jobs.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    # The count may be 0 with no job waiting, if Ctrl-C interrupted `start`.
                    if self._idle or self._jobs.empty():
                        self._idle = max(self._idle - 1, 0)
                        return
                continue
            job()
            del job, this_thread.stop
            with self._lock:
                self._busy -= 1
                self._idle += 1

    def finish(self) -> None:
        """Lets running jobs end: Python kills a thread that leaves a kernel during shutdown."""
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._busy and time.monotonic() < deadline:
            time.sleep(0.002)


pool = _Pool()
atexit.register(pool.finish)
os.register_at_fork(after_in_child=pool.reset)


def thread_count(asked: int | None = None) -> int:
    """How many threads a job may use. One inside a task, whose stage already fills the cores."""
    if asked is not None:
        return asked
    return 1 if this_thread.in_task else settings().threads


class Task(Generic[R]):
    """One call that an `Executor` runs."""

    __slots__ = ("_call", "_error", "_running", "_value")

    def __init__(self, call: Callable[[], R]) -> None:
        self._call = call
        self._error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def run(self) -> None:
        try:
            self._value = self._call()
        except BaseException as error:
            self._error = error
        del self._call
        self._running.release()

    def done(self) -> bool:
        return not self._running.locked()

    def result(self) -> R:
        """Waits for the call, and returns or raises what it did."""
        with self._running:
            if self._error is not None:
                raise self._error
            return self._value


class Executor:
    """Runs calls on the shared threads, in order and at most `size` at once."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: deque[Task[Any]] = deque()
        self._lock = threading.Lock()
        self.finished = threading.Event()
        """Set whenever a task ends."""

    def submit(self, call: Callable[[], R]) -> Task[R]:
        task = Task(call)
        with self._lock:
            self._waiting.append(task)
            if self._free:
                self._free -= 1
                pool.start(self._work)
        return task

    def _work(self) -> None:
        this_thread.in_task = True
        while task := self._next():
            task.run()
            self.finished.set()
        this_thread.in_task = False

    def _next(self) -> Task[Any] | None:
        with self._lock:
            try:
                return self._waiting.popleft()
            except IndexError:
                self._free += 1
                return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Drops the calls that have not begun. Those that have are left to end on their own."""
        self._waiting.clear()


def spread(calls: Sequence[Callable[[], R]], threads: int) -> list[R | Exception]:
    """What each call returns or raises. For short calls: the caller's thread takes part, and no
    thread waits for another until the end."""
    results: list[Any] = [None] * len(calls)
    waiting = deque(enumerate(calls))

    def work() -> None:
        while True:
            try:
                number, call = waiting.popleft()
            except IndexError:
                return
            try:
                results[number] = call()
            except Exception as error:
                results[number] = error

    if (threads := min(threads, len(calls))) < 2:
        work()
        return results
    with Executor(threads) as executor:
        try:
            others = [executor.submit(work) for _ in range(threads - 1)]
            work()
        finally:
            waiting.clear()
        for task in others:
            task.result()
    return results


def in_order(fn: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """`map(fn, items)` on `threads` threads, with at most two results each held ahead."""
    if threads == 1:
        yield from map(fn, items)
        return
    with Executor(threads) as executor:
        ahead: deque[Task[R]] = deque()
        for item in items:
            ahead.append(executor.submit(partial(fn, item)))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
