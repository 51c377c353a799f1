"""`from_lanes`: global batches that are joined from a batch of each of several pipelines."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import field, replace
from functools import partial, reduce
from itertools import islice
from typing import Any

from headrace._core import specs
from headrace._core.blocks import Block, Failure, Item, Rows, batch_of, slices_of
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec
from headrace._ops.batch import Batch, Batching, Unbatch
from headrace._ops.global_shuffle import placeholder_plan
from headrace._ops.group import Buckets
from headrace._ops.indexed import Indexed
from headrace._ops.nested import Nesting
from headrace._ops.partition import Partition, evened, shares_files
from headrace._ops.prefetch import Prefetch
from headrace._ops.ranks.slicing import ALONE, DROPPED, RankInfo
from headrace._plan.changes import counted_in_batches
from headrace._plan.cursor import Cursor
from headrace._plan.fields import link
from headrace._plan.indices import EVERY, Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import ALL, Chunk, Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.seeding import run_of_input
from headrace._plan.selecting import select
from headrace._plan.traits import Traits
from headrace._plan.walks import is_endless, walk

Read = Callable[[], Item]
"""A lane's batch, which may not have been read yet."""


def batchings(last: Node) -> list[Node]:
    """The stages that cut the batches which `last` gives."""
    if last.traits().batches:
        return [last]
    if isinstance(last, Unbatch):
        return []
    return [found for part in last.inputs for found in batchings(part)]


def batch_sizes(last: Node) -> list[int]:
    """The sizes that its batches have unless they are short, in rising order."""
    sizes: set[int] = set()
    for stage in batchings(last):
        if isinstance(stage, Lanes):
            sizes.update(filter(None, [stage.full(range(len(stage.lanes)))]))
        elif isinstance(stage, Buckets):
            sizes.update(stage.bucket_batch_sizes)
        elif isinstance(stage, Batching):
            sizes.update(stage.sizes())
    return sorted(sizes)


@operator("from_lanes")
class Lanes(Node):
    """A step has a batch of each lane. Once a lane has ended, the others fill its place, so a step
    still has as many batches as there are lanes. Beside endless lanes, the first to end ends all.

    A failure in a lane stands for the whole step.
    """

    lanes: tuple[Node, ...] = link()

    def __post_init__(self) -> None:
        super().__post_init__()
        for index, lane in enumerate(self.lanes):
            try:
                specs.unbatched(lane.spec(guess=False))
            except SpecError as error:
                raise ArgumentError(f"lane {index} must give batches, but {error}") from None
        self.spec(guess=False)

    def spec(self, guess: bool) -> Spec:
        return RankLanes(self, ALONE, True).spec(guess)

    def cardinality(self) -> int:
        return self.steps(ALONE)

    def lengths(self) -> list[int]:
        # Never kept, since the files under a `global_shuffle` may change between epochs.
        # The files of an endless lane are left for its own rank to count.
        endless = (placeholder_plan(lane).cardinality() == INFINITE for lane in self.lanes)
        return [
            INFINITE if is_so else lane.cardinality()
            for is_so, lane in zip(endless, self.running, strict=True)
        ]

    @cached_property
    def running(self) -> tuple[Node, ...]:
        """The lanes as they are run."""
        if not self.partitions:
            return self.lanes
        return evened(self.lanes, self.partitions)

    def steps(self, rank_info: RankInfo) -> int:
        lengths, count = self.lengths(), len(self.lanes)
        if rank_info.pad:
            return next((size for size in (INFINITE, UNKNOWN) if size in lengths), max(lengths))
        if UNKNOWN in lengths:
            return UNKNOWN
        if INFINITE in lengths:
            return min((size for size in lengths if size != INFINITE), default=INFINITE)
        steps, rest = divmod(sum(lengths), count)
        if not rest or self.drops:
            return steps
        if rest >= rank_info.fewest:
            return steps + 1
        ends = [(n, at) for at, size in enumerate(lengths) for n in range(size)[-rest:]]
        rows = [_rows_in(self.running[at], number) for number, at in sorted(ends)[-rest:]]
        return UNKNOWN if None in rows else steps + rank_info.keeps(sum(filter(None, rows)))

    def may_end_short(self) -> bool:
        if self.drops or INFINITE in (lengths := self.lengths()):
            return False
        return UNKNOWN in lengths or sum(lengths) % len(lengths) > 0

    @cached_property
    def drops(self) -> bool:
        """Whether the lanes ask for batches of one size, which a last step would not have."""
        stages = [stage for lane in self.lanes for stage in batchings(lane) or [lane]]
        return all(isinstance(stage, Batching) and stage.drop_remainder for stage in stages)

    @cached_property
    def partitions(self) -> list[list[Partition]]:
        """Each lane's `partition` stages, if lane `i` is partition `i` for all lanes."""
        count = len(self.lanes)
        found = [
            [node for node in walk(lane) if isinstance(node, Partition) and node.count == count]
            for lane in self.lanes
        ]
        own = all({node.index for node in nodes} == {at} for at, nodes in enumerate(found))
        return found if own else []

    def require_even(self) -> None:
        """A repeated lane of one file would give its rows twice as often as a lane of two."""
        count, first = len(self.lanes), self.lanes[0]
        if not any(isinstance(node, Nesting) or node.traits().reads_files for node in walk(first)):
            return
        for node in (node for each in next(iter(self.partitions), ()) for node in walk(each)):
            files = node.cardinality() if isinstance(node, Indexed) and node.files() else 0
            if files % count and files < 2 * count and is_endless(first):
                raise ArgumentError(
                    f"the {files} files of list_files, added at {node.origin}, do not divide among "
                    f"{count} repeated lanes, so some would be read more often than others. Give "
                    "the pattern itself to the reader, or use a number of lanes that divides the "
                    "number of files"
                )

    def full(self, which: range) -> int | None:
        """The rows in a batch of each of these lanes together, where that is one number."""
        sizes = [batch_sizes(self.lanes[index]) for index in which]
        return sum(size[0] for size in sizes) if all(len(size) == 1 for size in sizes) else None

    def traits(self) -> Traits:
        return Traits(lanes=True, batches=True)

    def select(self, indices: Strides | Node) -> Node:
        return select(self.stand_in(RankLanes(self, ALONE, True)), indices)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return self.select(EVERY).chunks(run, at, demand)


def _rows_in(lane: Node, number: int) -> int | None:
    """The rows in one batch of a lane, where that can be told without reading."""
    while isinstance(lane, Prefetch):
        lane = lane.source
    if not isinstance(lane, Batch):
        return None
    return min(lane.source.cardinality() - number * lane.batch_size, lane.batch_size)


@operator("rank_lanes", stored=False)
class RankLanes(Stage):
    """A rank's lanes. With `pad`, a lane that has ended leaves its place to padding."""

    source: Lanes = link()
    rank_info: RankInfo
    runs_all: bool
    """Whether it runs the other ranks' lanes too, to learn where they end."""
    strides: Strides = field(default=EVERY, kw_only=True)

    @property
    def own(self) -> range:
        count = len(self.source.lanes) // self.rank_info.world_size
        return range(self.rank_info.rank * count, (self.rank_info.rank + 1) * count)

    def spec(self, guess: bool) -> Spec:
        own = [self.source.lanes[index].spec(guess) for index in self.own]
        sizes = [specs.unbatched(spec)[0] for spec in own]
        size = None if None in sizes or self.source.may_end_short() else sum(filter(None, sizes))
        if self.rank_info.pad:
            size = self.source.full(self.own)
        return self.rank_info.spec(reduce(specs.widened, own), size)

    def cardinality(self) -> int:
        return self.source.steps(self.rank_info)

    def select(self, indices: Strides | Node) -> Node:
        return self.altered(strides=indices)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with ExitStack() as stack:
            yield from _LanePass(self, run, at, stack).chunks()


class _LanePass:
    """A position is `[steps, {"lanes": {index: position}, "even": true}]`, with the lanes that the
    rank runs. Past the end of the shortest lane, their positions stay at the step `"from"`."""

    def __init__(self, node: RankLanes, run: Run, at: Position, stack: ExitStack) -> None:
        self._node, self._run, self._stack, self._rank_info = node, run, stack, node.rank_info
        self._lanes, self._lengths = node.source.running, node.source.lengths()
        self._done: int = at[0] if at else 0
        saved: dict[str, Any] = at[1] if at else {"lanes": {}, "even": True}
        self._strides = node.strides.since(self._done)
        self._late = "from" in saved
        self._first: int = saved.get("from", self._done)
        """A step before which every lane had a batch at each step."""
        # Without "even", lanes were dealt whole files. If they are not now, only the step holds.
        stale = "even" not in saved and shares_files(self._lanes[0], self._run_of(0))
        starts = {} if stale else saved["lanes"]
        self._marks: dict[int, LazyPosition] = {
            int(lane): partial(starts.get, lane) for lane in starts
        }
        """The lanes' positions, no later than that step."""
        self._told: list[int] = []
        self._tally = self._told.append if self._strides.tally and node.runs_all else None
        self._open: dict[int, tuple[Cursor, int]] = {}
        """Lanes that give each of their batches, with the number of the next."""

    def chunks(self) -> Chunks:
        lengths, strides = self._lengths, self._strides
        if self._rank_info.pad or INFINITE in lengths:
            known = self._node.cardinality()
            strides = strides.until(ALL if known < 0 else known)
            yield from self._side_by_side(strides, strides.end)
            steps = (max if self._rank_info.pad else min)(self._told, default=strides.end)
        else:
            shortest = ALL if UNKNOWN in lengths else min(lengths)
            # A lane that fills the others' places is read past the last step's number.
            ended = self._late or (yield from self._side_by_side(strides.until(shortest), ALL))
            if shortest < ALL:
                self._first = shortest
            goes_on = ended or shortest < ALL or self._tally
            steps = (yield from self._rest()) if goes_on else strides.end
        strides.tell(max(steps, self._done))

    def _run_of(self, lane: int) -> Run:
        whole = self._node.source
        run = run_of_input(whole, lane, self._run)
        return replace(run, lane=(len(self._lanes), lane)) if whole.partitions else run

    def _opened(self, lane: int, strides: Strides) -> Cursor:
        at = self._marks[lane]() if lane in self._marks else None
        node = select(counted_in_batches(self._lanes[lane]), replace(strides, tally=self._tally))
        return self._stack.enter_context(Cursor(node, self._run_of(lane), at))

    def _side_by_side(self, strides: Strides, end: int) -> Generator[Chunk, None, bool]:
        """The steps that have one batch of each lane. Tells whether a lane ended before them."""
        node, pad = self._node, self._rank_info.pad
        lanes = range(len(self._lanes)) if node.runs_all else node.own
        cursors = {lane: self._opened(lane, replace(strides, end=end)) for lane in lanes}
        steps, full = strides.count(strides.end), (pad and node.source.full(node.own)) or 0
        for given in range(steps + 1):
            step = strides.position(given)
            if given == steps and strides.end == self._strides.end < end:
                return False
            # Also once after the last step, since a cache is complete only at its end.
            ended = [lane for lane, cursor in cursors.items() if not cursor.ready(1)]
            for lane in () if pad or given == steps else ended:
                if not node.runs_all or self._lengths[lane] == INFINITE:
                    raise self._ended(lane, step)
            if given == steps or (len(ended) == len(lanes) and node.runs_all if pad else ended):
                break
            batches = {lane: c.take(1)[0] for lane, c in cursors.items() if lane not in ended}
            self._first, self._marks = step + 1, {lane: c.position() for lane, c in cursors.items()}
            own = [batches[lane] for lane in node.own if lane in batches]
            yield self._slice(own, full), partial(_position, step + 1, self._marks, {})
        if step == self._first and not strides.shared:
            self._open = {lane: (cursor, step) for lane, cursor in cursors.items()}
        return given < steps

    def _rest(self) -> Generator[Chunk, None, int]:
        """The steps at which the longer lanes fill the places. Gives the count of all steps."""
        count, strides, step = len(self._lanes), self._strides, self._first
        batches, late = self._left(), {"from": step}
        while step < strides.end and (group := list(islice(batches, count))):
            if len(group) < count and self._node.source.drops:
                break
            item = self._few(group) if len(group) < self._rank_info.fewest else None
            if item is DROPPED:
                break
            if strides.count(step + 1) > strides.count(step):
                start, stop, _ = self._rank_info.span(len(group), count)
                item = item or self._slice([read() for read in group[start:stop]])
                yield item, partial(_position, step + 1, self._marks, late)
            step += 1
        return step

    def _left(self) -> Iterator[Read]:
        """The lanes' batches in turn. Where the length is known, only those asked for are read."""
        lanes, number = list(range(len(self._lanes))), self._first
        while lanes:
            for lane in lanes.copy():
                if number < self._lengths[lane]:
                    yield partial(self._batch, lane, number)
                elif self._lengths[lane] == UNKNOWN and (item := self._batch(lane, number)):
                    yield [item].pop
                else:
                    lanes.remove(lane)
            number += 1

    def _batch(self, lane: int, number: int) -> Any:
        cursor, done = self._open.get(lane) or (self._opened(lane, EVERY.since(number)), number)
        self._open[lane] = cursor, number + 1
        for _ in range(done, number + 1):
            chunk = cursor.pull(1, ALL, 1)
        if number + 1 == self._lengths[lane]:
            cursor.ready(1)  # A cache is complete only at its end.
        return chunk and chunk[0]

    def _few(self, group: Sequence[Read]) -> Item:
        """A slice of a last step that has fewer batches than there are ranks."""
        if isinstance(whole := self._slice([read() for read in group]), Failure):
            return whole
        rows = slices_of(whole.elements()[0], shared=False)
        if not self._rank_info.keeps(len(rows)):
            return DROPPED
        start, stop, _ = self._rank_info.span(len(rows), len(rows))
        return Rows([batch_of([rows.cut(start, stop)])])

    def _slice(self, items: Sequence[Item], full: int = 0) -> Item:
        try:
            blocks = []
            for item in items:
                if isinstance(item, Failure):
                    return item
                blocks.append(slices_of(item.elements()[0], item.shared))
            real = sum(map(len, blocks))
            blocks = self._rank_info.filled(blocks or [self._spare], full)
            return self._rank_info.element(batch_of(blocks), real, sum(map(len, blocks)))
        except SpecError as error:
            return Failure(self._node.annotate_error(error))

    @cached_property
    def _spare(self) -> Block:
        """A row to pad with, once all of this rank's lanes have ended."""
        first = self._node.own.start
        for lane in self._lanes[first:] + self._lanes[:first]:
            with Cursor(lane, replace(self._run, dry=True)) as batches:
                while chunk := batches.pull(1, 1, 1):
                    if isinstance(chunk[0], Block):
                        return slices_of(chunk[0].elements()[0], shared=True).cut(0, 1)
        raise SpecError("no lane has a row to pad with")

    def _ended(self, lane: int, step: int) -> Exception:
        remedy = (
            "Put repeat() in each lane, or take fewer steps, so that no rank stops early"
            if self._lengths[lane] != INFINITE
            else "It has no rows, so use fewer lanes"
        )
        message = f"lane {lane} has no batch for step {step}. {remedy}"
        return self._node.annotate_error(ArgumentError(message))


def _position(steps: int, marks: dict[int, LazyPosition], late: dict[str, int], _: int) -> Position:
    lanes = {str(lane): mark() for lane, mark in marks.items()}
    return [steps, {"lanes": lanes, "even": True, **late}]
