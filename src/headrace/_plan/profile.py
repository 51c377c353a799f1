"""Where a pipeline's time goes."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from time import perf_counter
from typing import TypeVar

from headrace._core.blocks import Failure
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import dry_run
from headrace._plan.node import Node, walk
from headrace._plan.protocol import ALL, Chunks

R = TypeVar("R")


class Recorder:
    """Counts each stage's rows, and its time without that of the stages that it calls."""

    def __init__(self, nodes: list[Node]) -> None:
        self._known = set(nodes)
        self._thread = threading.local()
        self._lock = threading.Lock()
        self.seconds: dict[Node, float] = defaultdict(float)
        self.rows: dict[Node, int] = defaultdict(int)

    def watch(self, source: object, chunks: Chunks) -> Chunks:
        """A stage that another makes for itself, as `flat_map` does, counts toward its maker."""
        node = getattr(source, "stands_for", source)
        return (
            self._watched(node, chunks)
            if isinstance(node, Node) and node in self._known
            else chunks
        )

    def _watched(self, node: Node, chunks: Chunks) -> Chunks:
        with closing(chunks):
            while chunk := self.timed(node, lambda: next(chunks, None)):
                self.count(node, len(chunk[0]))
                yield chunk

    def count(self, node: Node, rows: int) -> None:
        with self._lock:
            self.rows[node] += rows

    def current(self) -> Node | None:
        return getattr(self._thread, "node", None)

    def timed(self, node: Node | None, call: Callable[[], R]) -> R:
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


@dataclass(frozen=True)
class StageProfile:
    name: str
    origin: str
    """The user's line that added it."""
    rows: int
    seconds: float
    """Its own work, summed over threads."""


@dataclass(frozen=True, repr=False)
class Profile:
    """What `Dataset.profile` measured. Printing it gives a table."""

    stages: tuple[StageProfile, ...]
    elements: int
    seconds: float
    bottleneck: StageProfile
    advice: str

    def __repr__(self) -> str:
        total = sum(stage.seconds for stage in self.stages) or 1.0
        width = max(5, *(len(stage.name) for stage in self.stages))
        rows = (
            f"{s.name:{width}}  {s.rows:>11,}  {s.seconds:>8.3f}  {s.seconds / total:>5.0%}"
            for s in self.stages
        )
        slowest = self.bottleneck
        return "\n".join(
            [
                f"{'stage':{width}}  {'rows':>11}  {'seconds':>8}  share",
                *rows,
                f"{self.elements:,} elements in {self.seconds:.3f} s.",
                f"The bottleneck is {slowest.name}, added at {slowest.origin}. {self.advice}",
            ]
        )


def profile(last: Node, count: int | None, seconds: float) -> Profile:
    nodes = walk(last)
    recorder = Recorder(nodes)
    elements, limit, start = 0, count or ALL, perf_counter()
    with (
        replace(dry_run(last), recorder=recorder).scope() as run,
        Cursor(last, run) as cursor,
    ):
        while elements < limit and perf_counter() - start < seconds:
            chunk = cursor.pull(1, limit - elements)
            if chunk is None:
                break
            if isinstance(chunk[0], Failure):
                raise chunk[0].release()
            elements += len(chunk[0])
        spent = perf_counter() - start
    stages = {
        n: StageProfile(n.label(), n.origin, recorder.rows[n], recorder.seconds[n]) for n in nodes
    }
    slowest = max(nodes, key=lambda node: stages[node].seconds)
    shuffled = any(n.kind == "global_shuffle" and slowest in walk(n)[:-1] for n in nodes)
    advice = (slowest.shuffled_advice() if shuffled else slowest.advice()) or (
        "It runs no code of yours. Batch earlier, so that it handles fewer elements, and end the "
        "pipeline with prefetch, so that it runs while your model does."
    )
    return Profile(tuple(stages.values()), elements, spent, stages[slowest], advice)
