"""`from_lanes`: global batches that are joined from a batch of each of several pipelines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import field, replace
from functools import cache, partial, reduce

from headrace._core import specs
from headrace._core.blocks import Block, Failure, Item, batch_of
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.specs import Spec
from headrace._ops.batch import Batching, Unbatch
from headrace._ops.group import Buckets
from headrace._ops.ranks.slicing import Seat, rows_of
from headrace._plan.cursor import Cursor
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Mark, Position
from headrace._plan.run import Run
from headrace._plan.turns import EVERY, Turns


def batchings(last: Node) -> list[Node]:
    """The stages that cut the batches which `last` gives."""
    if isinstance(last, Batching | Buckets | Lanes):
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
    """Ends with its shortest lane. A failure in a lane stands for the whole step."""

    lanes: tuple[Node, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        for index, lane in enumerate(self.lanes):
            try:
                specs.unbatched(lane.spec(guess=False))
            except SpecError as error:
                raise ArgumentError(f"lane {index} must give batches, but {error}") from None
        self.spec(guess=False)

    def spec(self, guess: bool) -> Spec:
        return _Joined(self, Seat(0, 1, False), True).spec(guess)

    def cardinality(self) -> int:
        # Never kept, since the files under a `global_shuffle` may change between epochs.
        sizes = [lane.cardinality() for lane in self.lanes]
        if UNKNOWN in sizes:
            return UNKNOWN
        return min((size for size in sizes if size != INFINITE), default=INFINITE)

    def full(self, which: range) -> int | None:
        """The rows in a batch of each of these lanes together, where that is one number."""
        sizes = [batch_sizes(self.lanes[index]) for index in which]
        return sum(size[0] for size in sizes) if all(len(size) == 1 for size in sizes) else None

    def for_seat(self, seat: Seat, watches: bool) -> Node:
        return self.stand_in(_Joined(self, seat, watches))

    def select(self, turns: Turns) -> Node:
        return self.for_seat(Seat(0, 1, False), True).select(turns)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return self.select(EVERY).chunks(run, at, demand)


@operator("rank_lanes", stored=False)
class _Joined(Stage):
    """A rank's lanes. A position is the steps so far, and the position of each lane it runs.

    With `pad` it ends with the longest lane, so that every row counts.
    """

    seat: Seat
    watches: bool
    """Whether it runs the other ranks' lanes too, to learn where they end."""
    turns: Turns = field(default=EVERY, kw_only=True)

    @property
    def _whole(self) -> Lanes:
        assert isinstance(self.source, Lanes)
        return self.source

    @property
    def _own(self) -> range:
        count = len(self._whole.lanes) // self.seat.world_size
        return range(self.seat.rank * count, (self.seat.rank + 1) * count)

    def spec(self, guess: bool) -> Spec:
        own = [self._whole.lanes[index].spec(guess) for index in self._own]
        sizes = [specs.unbatched(spec)[0] for spec in own]
        size = None if None in sizes else sum(filter(None, sizes))
        if self.seat.pad:
            size = self._whole.full(self._own)
        return self.seat.spec(reduce(specs.widened, own), size)

    def cardinality(self) -> int:
        if not self.seat.pad:
            return self._whole.cardinality()
        sizes = [lane.cardinality() for lane in self._whole.lanes]
        return INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else max(sizes)

    def select(self, turns: Turns) -> Node:
        return self.altered(turns=turns)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        done, saved = (at[0], at[1]["lanes"]) if at else (0, {})
        lanes, own, known, pad = self._whole.lanes, self._own, self.cardinality(), self.seat.pad
        turns = self.turns.since(done).until(ALL if known < 0 else known)
        steps = turns.count(turns.end)
        full = (pad and self._whole.full(own)) or 0
        spare = cache(partial(self._spare, run))
        lengths: list[int] = []
        in_lane = replace(turns, tally=lengths.append if turns.tally and self.watches else None)
        with ExitStack() as stack:
            cursors = {
                index: stack.enter_context(
                    Cursor(lanes[index].select(in_lane), run, saved.get(str(index)))
                )
                for index in (range(len(lanes)) if self.watches else own)
            }
            for given in range(steps + 1):  # Once more, since a cache is complete only at the end.
                chunks = {index: cursor.pull(1, ALL, 1) for index, cursor in cursors.items()}
                ended = [index for index, chunk in chunks.items() if not chunk]
                if given == steps:
                    break
                for index in () if pad else ended:
                    if not self.watches or lanes[index].cardinality() == INFINITE:
                        raise self._ended(index, turns.position(given))
                if self.watches and (len(ended) == len(chunks) if pad else ended):
                    break
                items = [chunk[0] for index in own if (chunk := chunks[index])]
                marks = {index: cursor.mark() for index, cursor in cursors.items()}
                after = partial(_position, turns.position(given) + 1, marks)
                yield self._slice(items, full, spare), after
        turns.tell((max if pad else min)(lengths, default=turns.end))

    def _slice(self, items: Sequence[Item], full: int, spare: Callable[[], Block]) -> Item:
        try:
            blocks = []
            for item in items:
                if isinstance(item, Failure):
                    return item
                blocks.append(rows_of(item.elements()[0], item.shared))
            real = sum(map(len, blocks))
            blocks = self.seat.filled(blocks or [spare()], full)
            return self.seat.element(batch_of(blocks), real, sum(map(len, blocks)))
        except SpecError as error:
            return Failure(self.blame(error))

    def _spare(self, run: Run) -> Block:
        """A row to pad with, once all of this rank's lanes have ended."""
        lanes, first = self._whole.lanes, self._own.start
        for lane in lanes[first:] + lanes[:first]:
            with Cursor(lane, replace(run, trial=True)) as batches:
                while chunk := batches.pull(1, 1, 1):
                    if isinstance(chunk[0], Block):
                        return rows_of(chunk[0].elements()[0], shared=True).cut(0, 1)
        raise SpecError("no lane has a row to pad with")

    def _ended(self, lane: int, step: int) -> Exception:
        remedy = (
            "Put repeat() in each lane, or take fewer steps, so that no rank stops early"
            if self._whole.lanes[lane].cardinality() != INFINITE
            else "It has no rows. Compressed and TFRecord files are dealt out whole, so use no "
            "more lanes than there are such files"
        )
        return self.blame(ArgumentError(f"lane {lane} has no batch for step {step}. {remedy}"))


def _position(steps: int, marks: dict[int, Mark], _: int) -> Position:
    return [steps, {"lanes": {str(index): mark() for index, mark in marks.items()}}]
