"""A rank's slices of a `batch`, made from its own rows alone.

A position is `[steps, rows]`: the global batches so far, and a position of the rows from which
any rank of any world can reach the next.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from headrace._core.blocks import Block, Columns, Failure, Item
from headrace._core.errors import SpecError
from headrace._core.specs import Spec
from headrace._ops.batch import Batching, SelectedBatches, Unbatch
from headrace._ops.ranks.slicing import DROPPED, RankInfo
from headrace._ops.take import Rounds
from headrace._ops.zip import side_by_side
from headrace._plan.cursor import Cursor
from headrace._plan.indices import EVERY, Strides
from headrace._plan.node import INFINITE, Node, Stage, abstract, operator
from headrace._plan.protocol import ALL, After, Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.selecting import KeepRows, select
from headrace._plan.walks import walk


def rows_before(batch: Batching) -> Node:
    rows = batch.reading()
    return (isinstance(rows, Unbatch) and rows._undone()) or rows


def obstacle(rows: Node) -> Node | None:
    """A stage that has to read or work on the rows of other ranks too."""
    for stage in walk(select(rows, Strides(2, 0, 1))):
        if isinstance(stage, Rounds):
            found = next(filter(None, map(obstacle, stage.whole.inputs)), None)
        elif isinstance(stage, KeepRows):
            found = next(
                (n for n in reversed(walk(stage.source)) if not n.traits().only_picks), None
            )
        else:
            continue
        if found:
            return found
    return None


@abstract
class RankSlices(Stage):
    """Reads rows, and gives this rank's slice of each global batch that `strides` selects."""

    whole: Batching
    rank_info: RankInfo
    marks_dropped: bool
    """Whether a last batch of fewer rows than ranks is still a position, which holds `DROPPED`."""
    strides: Strides = field(default=EVERY, kw_only=True)

    @property
    def _full(self) -> int:
        return self.whole.sizes()[0]

    @property
    def _size(self) -> int:
        return self._full // self.rank_info.world_size

    def spec(self, guess: bool) -> Spec:
        fixed = self.rank_info.pad or self.whole.drop_remainder
        return self.rank_info.spec(self.whole.spec(guess), self._size if fixed else None)

    def select(self, indices: Strides | Node) -> Node | None:
        single = isinstance(indices, Strides) and indices.width == 1
        return self.altered(strides=indices) if single else None

    def _is_step(self, rows: int) -> bool:
        """Whether a short last batch of this many rows is a step."""
        return (
            rows > 0
            and not self.whole.drop_remainder
            and (self.marks_dropped or self.rank_info.keeps(rows))
        )

    def _gathered(self, rows: Cursor, count: int, real: int) -> Item:
        """The slice of the next `count` rows. The first failure among them stands for it."""
        items = rows.next_rows(count)
        if failure := _failure_in(items):
            return failure
        blocks = self.rank_info.filled(
            [item for item in items if isinstance(item, Block)], self._size
        )
        if isinstance(made := self.whole._made(blocks), Failure):
            return made
        return self.rank_info.element(made.elements()[0], real, self._size)


def _failure_in(items: list[Item]) -> Failure | None:
    return next((item for item in items if isinstance(item, Failure)), None)


def _at(steps: int, rows: LazyPosition) -> After:
    return lambda _: [steps, rows()]


@operator("rank_rows", stored=False)
class Counted(RankSlices):
    """The slices of rows whose number is known, or has no end."""

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        done, upstream = at or (0, None)
        strides, full, size = self.strides.since(done), self._full, self._size
        total = self.source.cardinality()
        steps, rest = (ALL, 0) if total == INFINITE else divmod(total, full)
        own = replace(strides.until(steps), tally=None).of_rows(full, True)
        own = replace(own, start=own.start + self.rank_info.rank * size, width=size)
        rows, whole = select(self.source, own), self.whole.altered(batch_size=size)
        batches = SelectedBatches(rows, size, whole.drop_remainder, whole=whole, strides=own)
        with Cursor(self.whole.stand_in(batches), run, [[upstream, 0], 0]) as source:
            given = 0
            while chunk := source.pull(demand.want, demand.most):
                item, after = chunk
                if self.rank_info.pad and isinstance(item, Block):
                    item = side_by_side((0, 1), [item, Columns(np.ones((len(item), size), bool))])
                yield item, partial(_after_batches, after, strides, given)
                given += len(item)
            upstream = source.position()()[0][0]
        if self._is_step(rest):
            if strides.count(steps + 1) > strides.count(steps):
                yield from self._last(run, upstream, steps, rest)
            steps += 1
        # Another world may have kept the last batch. Endless rows end only where there are none.
        strides.tell(0 if total == INFINITE and strides.end == ALL else max(steps, done))

    def _last(self, run: Run, upstream: Position, step: int, rest: int) -> Chunks:
        if not self.rank_info.keeps(rest):
            yield DROPPED, _at(step + 1, lambda: upstream)
            return
        start, stop, real = self.rank_info.span(rest, self._full)
        first = step * self._full
        own = select(self.source, Strides(1, 0, 1, first + start, first + stop, anew=True))
        with Cursor(own, run, upstream) as rows:
            yield self._gathered(rows, stop - start, real), _at(step + 1, rows.position())


def _after_batches(after: After, strides: Strides, given: int, batches: int) -> Position:
    return [strides.position(given + batches - 1) + 1, after(batches)[0][0]]


@operator("rank_stream", stored=False)
class Streamed(RankSlices):
    """The slices of rows that must all be read. Only the rank's own go through the last
    functions."""

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        stream, stages = self.source, list[Stage]()
        while stage := stream.hoisted():
            stream, stages = stage.source, [stage, *stages]
        cuts: deque[_Cut] = deque()
        own: Node = _RankRows(stream, self, cuts)
        for stage in stages:
            own = stage.altered(source=own)
        with Cursor(own, run, at) as rows:
            while rows.ready(self._size):
                cut = cuts.popleft()
                item = self._gathered(rows, cut.rows, cut.real)
                yield cut.instead or item, cut.after


@dataclass(frozen=True, slots=True)
class _Cut:
    rows: int
    real: int
    after: After
    instead: Item | None = None


@operator("rank_cutting", stored=False)
class _RankRows(Stage):
    """Gives a rank's rows of each global batch, and first tells `cuts` how many they are."""

    slices: Streamed
    cuts: deque[_Cut]

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        step, upstream = at or (0, None)
        slices = self.slices
        strides, full, rank_info = slices.strides, slices._full, slices.rank_info
        with Cursor(self.source, run, upstream) as source:
            while step < strides.end:
                items = source.next_rows(full)
                count, failure = sum(map(len, items)), _failure_in(items)
                kept = count == full or (not slices.whole.drop_remainder and rank_info.keeps(count))
                if count < full and not slices._is_step(count) and not failure:
                    break
                if failure and step < strides.begin and not strides.anew:
                    # This batch is one that `skip` leaves out, and it would not count a failure.
                    raise failure.release()
                after = _at(step + 1, source.position())
                if strides.count(step + 1) > strides.count(step):
                    if kept:
                        start, stop, real = rank_info.span(count, full)
                        self.cuts.append(_Cut(stop - start, real, after))
                        yield from ((item, after) for item in _between(items, start, stop))
                    else:
                        # All ranks see a failure among dropped rows, so it can be a step of its
                        # own. Only a failure passes the stages above untouched.
                        self.cuts.append(_Cut(1, 0, after, failure or DROPPED))
                        yield failure or Failure(SpecError()), after
                step += 1
        strides.tell(step)


def _between(items: list[Item], start: int, stop: int) -> Iterator[Item]:
    for item in items:
        size = len(item)
        if start < size and stop > 0:
            yield item if isinstance(item, Failure) else item.cut(max(start, 0), min(stop, size))
        start, stop = start - size, stop - size
