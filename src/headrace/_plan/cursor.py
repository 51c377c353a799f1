"""How a stage reads its input."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial, wraps
from typing import Any, Protocol, Self, TypeVar

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item, joined
from headrace._core.errors import StateError
from headrace._plan.node import Node
from headrace._plan.protocol import (
    ALL,
    After,
    Cancelled,
    Chunk,
    Chunks,
    Demand,
    LazyPosition,
    Position,
)
from headrace._plan.run import Run
from headrace._plan.traits import Resume
from headrace._plan.walks import walk

N = TypeVar("N", bound=Node)


class Source(Protocol):
    """A node, or a private stand-in that a stage makes for itself."""

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks: ...


class Cursor:
    """Runs a node, and hands out its chunks in the sizes that are asked for."""

    __slots__ = ("_after", "_before", "_chunks", "_demand", "_item", "_size", "_stops", "_used")

    def __init__(self, node: Source, run: Run, at: Position = None) -> None:
        self._demand = Demand()
        self._chunks = (run.delegate(node) if run.delegate else node).chunks(run, at, self._demand)
        if run.recorder:
            self._chunks = run.recorder.watch(node, self._chunks)
        self._stops = run.stops
        self._item: Any = None
        self._after: After = fixed(at)
        self._before: LazyPosition = lambda: at
        self._used = self._size = 0

    def ready(self, want: int, most: int = ALL) -> int:
        """How many rows `take` can give, after reading on if there were none. 0 at the end."""
        if self._used == self._size:
            if any(self._stops):
                raise Cancelled
            self._demand.want = want if want < most else most
            self._demand.most = most
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._before = self.position()
            self._item, self._after = chunk
            self._used, self._size = 0, len(self._item)
        return self._size - self._used

    @property
    def held(self) -> int:
        """How many rows `take` can give without reading on. A failure counts as one."""
        return self._size - self._used

    @property
    def draining(self) -> bool:
        return self._demand.draining

    @property
    def failed(self) -> bool:
        """Whether the next item is a failure."""
        return isinstance(self._item, Failure)

    @property
    def kind(self) -> type:
        """The type of the next item."""
        return type(self._item)

    def peek(self, count: int) -> Block:
        block: Block = self._item.cut(self._used, self._used + count)
        return block

    def take(self, count: int) -> Chunk:
        item, start = self._item, self._used
        self._used = stop = start + count
        if stop == self._size:
            self._item = None
            if not start:
                return item, self._after
        return item.cut(start, stop), shifted(self._after, start)

    def pull(self, want: int, most: int = ALL, limit: int = ALL) -> Chunk | None:
        """The next chunk, of at most `most` and `limit` rows. None at the end."""
        count = self.ready(want, most)
        return self.take(min(count, most, limit)) if count else None

    def gather(self, count: int, most: int) -> Chunk | None:
        """As `pull`, but it joins small blocks until it has `count` rows or meets a failure."""
        blocks: list[Any] = []
        starts, afters = [0], []
        while (missing := count - starts[-1]) and (ready := self.ready(missing, most - starts[-1])):
            if self.failed and not blocks:
                return self.take(1)
            if self.failed:
                break
            block, after = self.take(min(ready, missing))
            blocks.append(block)
            starts.append(starts[-1] + len(block))
            afters.append(after)

        def after_all(rows: int) -> Position:
            at = bisect_left(starts, rows) - 1
            return afters[at](rows - starts[at])

        return (joined(blocks), after_all) if blocks else None

    def next_rows(self, count: int) -> list[Item]:
        items = []
        while count and (chunk := self.pull(count, ALL, count)):
            items.append(chunk[0])
            count -= len(chunk[0])
        return items

    def position(self) -> LazyPosition:
        """The position after all that has been taken."""
        return partial(self._after, self._used) if self._used else self._before

    def positions(self) -> After:
        """The position after 0 or more of the rows that are held."""
        before, after, used = self.position(), self._after, self._used
        return lambda rows: after(used + rows) if rows else before()

    def close(self) -> None:
        self._item = None
        self._chunks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def fixed(position: Position) -> After:
    return lambda _: position


def shifted(after: After, start: int) -> After:
    return (lambda rows: after(start + rows)) if start else after


def counting(after: After, before: int) -> After:
    """The input's position, with a count of rows that was `before` when the chunk began."""
    return lambda rows: [after(rows), before + rows]


def tagged(after: After, *tags: Any) -> After:
    return lambda rows: [after(rows), *tags]


def replaying(start: LazyPosition, before: int) -> After:
    """For `replays`: `before` items came between `start` and this chunk."""
    return lambda rows: [start(), before + rows]


def picking(after: After, rows: Sequence[int] | Array) -> After:
    """For a chunk that holds only these rows of the one that `after` is for."""
    return lambda count: after(int(rows[count - 1]) + 1)


def unresumable(reason: str) -> After:
    def refuse(_: int) -> Position:
        raise StateError(f"this iterator has no state to resume from: {reason}")

    return refuse


Method = Callable[[N, Run, Position, Demand], Chunks]


def replays(chunks: Method[N]) -> Method[N]:
    """For a stage whose positions are `[start, count]`: it is run from `start` again, and its
    first `count` items are dropped."""

    @wraps(chunks)
    def resumed(node: N, run: Run, at: Position, demand: Demand) -> Chunks:
        start, count = at or (None, 0)
        stream = chunks(node, run, start, demand)
        return dropping(stream, count, demand) if count else stream

    return resumed


def dropping(chunks: Chunks, count: int, demand: Demand) -> Chunks:
    want, most = demand.want, demand.most
    with closing(chunks):
        if count < 0:
            raise StateError(f"the state is damaged: it says that {count} elements were read")
        while count:
            demand.want, demand.most = count, min(count + most, ALL)
            chunk = next(chunks, None)
            if chunk is None:
                raise StateError(
                    f"the data ended {count} elements before the saved position. "
                    "A generator or function must give the same elements each time to be resumed"
                )
            item, after = chunk
            if len(item) > count and isinstance(item, Block):
                yield item.cut(count, len(item)), shifted(after, count)
                break
            count -= len(item)
        else:
            demand.want, demand.most = want, most
        yield from chunks


def unrepeatable(last: Node) -> After | None:
    """If some stage cannot repeat its output: an `After` that raises an error which says so."""
    for node in walk(last):
        if node.traits().resume is Resume.NEVER:
            return unresumable(f"{node.where()}, cannot repeat its output")
    return None


def numbered(
    node: Node, items: Generator[Item, None, None], at: Position, demand: Demand
) -> Chunks:
    """For a stage that resumes by running from its very start. A position is a count of items."""
    refusal = unrepeatable(node)

    def count() -> Chunks:
        done = 0
        with closing(items):
            for item in items:
                size = len(item)
                yield item, refusal or done.__add__
                done += size

    return dropping(count(), at, demand) if at else count()


def passed_on(node: Source, run: Run, at: Position, demand: Demand) -> Chunks:
    """For a stage that gives just the chunks of `node`."""
    with Cursor(node, run, at) as source:
        while chunk := source.pull(demand.want, demand.most):
            yield chunk
