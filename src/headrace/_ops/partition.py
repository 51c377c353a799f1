"""`partition`: a share of a dataset that is cut as near to its source as it can be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._core.errors import ArgumentError
from headrace._core.properties import cached_property
from headrace._ops.bases import Composite
from headrace._ops.global_shuffle import GlobalShuffle
from headrace._ops.shard import Shard
from headrace._plan import checks
from headrace._plan.fields import arg
from headrace._plan.indices import Share
from headrace._plan.node import Node, operator
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._plan.walks import reordering, replaced, walk


@operator("partition")
class Partition(Composite):
    count: int = arg(checks.positive)
    index: int = arg(checks.whole)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.index_below("index", self.index, self.count)
        _ = self.lowered  # This refuses a plan that cannot be shared out.

    @cached_property
    def lowered(self) -> Node:
        if self.count == 1:
            return self.source
        if share := self.source.partition(Share(self.count, self.index)):
            return share
        if moving := reordering(self.source):
            blocker = next(n for n in reversed(walk(self.source)) if _blocks(n, self.count))
            raise ArgumentError(
                f"partition cannot pass {blocker.label()}, so it would deal out rows by their "
                f"order, which {moving.label()} changes in each epoch. The shares would overlap: "
                f"put partition before {blocker.label()}"
            )
        return Shard(self.source, self.count, self.index, origin=self.origin)

    def traits(self) -> Traits:
        return Traits(only_picks=True, part=(self.count, self.index) if self.count > 1 else None)

    def partition(self, share: Share) -> Node | None:
        return self.lowered.partition(share)


def shares_files(last: Node, run: Run) -> bool:
    """Whether the lane that runs this plan gets other rows than the same partition does alone."""
    return bool(run.lane) and any(reader.lanes_for_a_file(run) > 1 for reader in _readers(last))


def _readers(last: Node) -> list[Any]:
    nodes = walk(last)
    nodes += [
        stage for node in nodes if isinstance(node, Partition) for stage in walk(node.lowered)
    ]
    return [node for node in nodes if hasattr(node, "lanes_for_a_file")]


def evened(lanes: Sequence[Node], partitions: Sequence[Sequence[Partition]]) -> tuple[Node, ...]:
    """Where compressed files are too few to divide evenly, lanes that are read in order share
    their rows as they run. `global_shuffle` counts its rows before that, so it needs a plan."""
    count = len(lanes)
    shuffled = [
        {stage for node in walk(lane) if isinstance(node, GlobalShuffle) for stage in walk(node)}
        for lane in lanes
    ]
    run = Run({}, lane=(count, 0))
    readers = (each for part in shuffled[0].intersection(partitions[0]) for each in _readers(part))
    found = ((reader.lanes_for_a_file(run), reader) for reader in readers)
    if (sharing := math.lcm(*(n for n, reader in found if n > 1 and reader.row_groups()))) == 1:
        return tuple(lanes)

    def shared(part: Partition) -> Node:
        files = part.altered(count=count // sharing, index=part.index // sharing)
        return Shard(files, sharing, part.index % sharing, origin=part.origin)

    return tuple(
        replaced(lane, {part: shared(part) for part in own if part in below})
        for lane, below, own in zip(lanes, shuffled, partitions, strict=True)
    )


def _blocks(node: Node, count: int) -> bool:
    """Whether this is the stage that a share cannot get past."""
    return not node.partition(Share(count, 0)) and all(
        part.partition(Share(count, 0)) for part in node.inputs
    )
