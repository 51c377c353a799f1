"""`from_lanes`: global batches that are joined from a batch of each of several pipelines."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import field
from functools import cached_property, reduce

from headrace._core import specs
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.specs import Spec
from headrace._ops.batch import Batch, Batching, Unbatch
from headrace._ops.group import Buckets
from headrace._ops.indexed import Indexed
from headrace._ops.nested import Nesting
from headrace._ops.partition import Partition
from headrace._ops.prefetch import Prefetch
from headrace._ops.ranks.lane_pass import LanePass
from headrace._ops.ranks.slicing import ALONE, RankInfo
from headrace._plan.fields import link
from headrace._plan.indices import EVERY, Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.traits import Traits
from headrace._plan.walks import is_endless, walk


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
        return [lane.cardinality() for lane in self.lanes]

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
        rows = [_rows_in(self.lanes[at], number) for number, at in sorted(ends)[-rest:]]
        return UNKNOWN if None in rows else steps + rank_info.keeps(sum(filter(None, rows)))

    def may_end_short(self) -> bool:
        if self.drops or INFINITE in (lengths := self.lengths()):
            return False
        return UNKNOWN in lengths or sum(lengths) % len(lengths) > 0

    @cached_property
    def drops(self) -> bool:
        """Whether the lanes ask for batches of one size, which a last step would not have."""
        stages = [stage for lane in self.lanes for stage in batchings(lane) or [lane]]
        return all(isinstance(stage, Batching) and stage.drops() for stage in stages)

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

    def for_rank_info(self, rank_info: RankInfo, runs_all: bool) -> Node:
        return self.stand_in(RankLanes(self, rank_info, runs_all))

    def traits(self) -> Traits:
        return Traits(lanes=True, batches=True)

    def select(self, indices: Strides | Node) -> Node:
        return select(self.for_rank_info(ALONE, True), indices)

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

    rank_info: RankInfo
    runs_all: bool
    """Whether it runs the other ranks' lanes too, to learn where they end."""
    strides: Strides = field(default=EVERY, kw_only=True)

    @property
    def whole(self) -> Lanes:
        assert isinstance(self.source, Lanes)
        return self.source

    @property
    def own(self) -> range:
        count = len(self.whole.lanes) // self.rank_info.world_size
        return range(self.rank_info.rank * count, (self.rank_info.rank + 1) * count)

    def spec(self, guess: bool) -> Spec:
        own = [self.whole.lanes[index].spec(guess) for index in self.own]
        sizes = [specs.unbatched(spec)[0] for spec in own]
        size = None if None in sizes or self.whole.may_end_short() else sum(filter(None, sizes))
        if self.rank_info.pad:
            size = self.whole.full(self.own)
        return self.rank_info.spec(reduce(specs.widened, own), size)

    def cardinality(self) -> int:
        return self.whole.steps(self.rank_info)

    def select(self, indices: Strides | Node) -> Node:
        return self.altered(strides=indices)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with ExitStack() as stack:
            yield from LanePass(self, run, at, stack).chunks()
