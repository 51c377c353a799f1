"""What a pass notes beside its rows: the time of each stage, and the dropped elements."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from time import perf_counter
from typing import Any, TypeVar

from headrace._plan.fields import Frozen
from headrace._plan.protocol import Chunks

R = TypeVar("R")


class Recorder:
    """Counts each stage's rows, and its time without that of the stages that it calls."""

    def __init__(self, nodes: Iterable[Frozen]) -> None:
        self._known = set(nodes)
        self._thread = threading.local()
        self._lock = threading.Lock()
        self.seconds: dict[Frozen, float] = defaultdict(float)
        self.rows: dict[Frozen, int] = defaultdict(int)

    def watch(self, source: object, chunks: Chunks) -> Chunks:
        """A stage that another makes for itself, as `flat_map` does, counts toward its maker."""
        node: Any = getattr(source, "original", source)
        known = isinstance(node, Frozen) and node in self._known
        return self._watched(node, chunks) if known else chunks

    def _watched(self, node: Frozen, chunks: Chunks) -> Chunks:
        with closing(chunks):
            while chunk := self.timed(node, lambda: next(chunks, None)):
                self.count(node, len(chunk[0]))
                yield chunk

    def count(self, node: Frozen, rows: int) -> None:
        with self._lock:
            self.rows[node] += rows

    def current(self) -> Frozen | None:
        return getattr(self._thread, "node", None)

    def timed(self, node: Frozen | None, call: Callable[[], R]) -> R:
        thread = self._thread
        caller, elsewhere = self.current(), getattr(thread, "elsewhere", 0.0)
        thread.node, thread.elsewhere = node, 0.0
        start = perf_counter()
        try:
            return call()
        finally:
            spent = perf_counter() - start
            if node is not None:
                with self._lock:
                    self.seconds[node] += spent - thread.elsewhere
            thread.node, thread.elsewhere = caller, elsewhere + spent


class Drops:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.found: dict[str, tuple[int, str]] = {}
        """The count and the first error, by the line that added the stage."""

    def add(self, origin: str, error: Exception) -> None:
        with self._lock:
            count, first = self.found.get(origin) or (0, repr(error))
            self.found[origin] = count + 1, first

    def close(self) -> None:
        for origin, (count, first) in list(self.found.items()):
            elements = f"{count:,} element{'s' * (count > 1)}"
            message = "ignore_errors, added at %s, dropped %s. The first error: %s"
            log(message, origin, elements, first)


def log(message: str, *values: Any) -> None:
    import logging  # Its hooks upset a fork that waits for the first import.

    logging.getLogger("headrace").warning(message, *values)
