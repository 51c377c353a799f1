"""The first elements of a plan, from which specs are guessed.

A stage's guess needs that of the stage before it. If each ran the plan up to itself, the work would
grow with the square of the plan's length. So one run records the first elements of every stage.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from headrace._core import values
from headrace._core.blocks import Block, Failure
from headrace._plan.cursor import Cursor, Source
from headrace._plan.epochs import dry_run
from headrace._plan.node import Node
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run

SAMPLES = 8
_ATTEMPTS = 1000
_RECORDED_BYTES = 32 << 20


@dataclass(slots=True)
class _Record:
    run: Run
    elements: list[Any] = field(default_factory=list)
    whole: bool = False
    """Whether the stage has no other elements."""


class _Records:
    def __init__(self) -> None:
        # The plans that a function makes of elements must not be kept alive.
        self.of: WeakKeyDictionary[Node, _Record] = WeakKeyDictionary()
        self.room = _RECORDED_BYTES

    def watched(self, source: Source) -> Source:
        return _Watched(source, self) if isinstance(source, Node) else source


@dataclass(slots=True)
class _Watched:
    node: Node
    records: _Records

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        chunks = self.node.chunks(run, at, demand)
        if at is not None or self.node in self.records.of:
            return chunks
        self.records.of[self.node] = record = _Record(replace(run, delegate=None))
        return self._recorded(chunks, record)

    def _recorded(self, chunks: Chunks, record: _Record) -> Chunks:
        with closing(chunks):
            for chunk in chunks:
                kept_all = isinstance(chunk[0], Block) and self._keep(chunk[0], record.elements)
                yield chunk
                if not kept_all:
                    break
            else:
                record.whole = True
            yield from chunks

    def _keep(self, block: Block, elements: list[Any]) -> bool:
        if not (count := min(len(block), SAMPLES - len(elements))):
            return False
        first = block.cut(0, count)
        if (size := first.nbytes) > self.records.room:
            return False
        self.records.room -= size
        elements += map(values.copy, first.elements())
        return count == len(block)


_records: ContextVar[_Records | None] = ContextVar("records", default=None)


@contextmanager
def recording() -> Iterator[None]:
    """Within it, `first_elements` runs no stage again for what an earlier run has shown."""
    token = _records.set(_records.get() or _Records())
    try:
        yield
    finally:
        _records.reset(token)


def _record_of(node: Node) -> _Record | None:
    records = _records.get()
    return records.of.get(node) if records else None


def sampled_run(node: Node) -> Run:
    """The run that its first elements are of."""
    return record.run if (record := _record_of(node)) else dry_run(node)


def first_elements(source: Node) -> Generator[Any, None, None]:
    """A failure stands in the place of its element."""
    records, known = _records.get(), []
    if record := _record_of(source):
        whole, known = record.whole, record.elements.copy()
        yield from known
        if whole:
            return
    plain = dry_run(source)
    watching = replace(plain, delegate=records.watched) if records else plain
    with watching.scope() as run, Cursor(source, run) as cursor:
        for attempt in range(_ATTEMPTS):
            chunk = cursor.pull(1, max(SAMPLES - attempt, 1), 1)
            if chunk is None:
                return
            if attempt >= len(known):
                yield chunk[0] if isinstance(chunk[0], Failure) else chunk[0].elements()[0]
