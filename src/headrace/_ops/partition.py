"""`partition`: a share of a dataset that is cut as near to its source as it can be."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from headrace._core.errors import ArgumentError
from headrace._ops.bases import Composite
from headrace._ops.shard import Shard
from headrace._plan import checks
from headrace._plan.fields import arg
from headrace._plan.indices import Share
from headrace._plan.node import Node, operator
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._plan.walks import reordering, walk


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
    nodes = walk(last) if run.lane else []
    nodes += [
        stage for node in nodes if isinstance(node, Partition) for stage in walk(node.lowered)
    ]
    readers: list[Any] = [node for node in nodes if hasattr(node, "lanes_for_a_file")]
    return any(reader.lanes_for_a_file(run) > 1 for reader in readers)


def _blocks(node: Node, count: int) -> bool:
    """Whether this is the stage that a share cannot get past."""
    return not node.partition(Share(count, 0)) and all(
        part.partition(Share(count, 0)) for part in node.inputs
    )
