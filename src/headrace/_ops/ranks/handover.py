"""Cutting a rank's plan in two: what one process reads, and what any process makes of each step.

Only elementwise stages are taken off, so the first part has the positions of the whole.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from headrace._core.blocks import Block, Item
from headrace._core.specs import Spec
from headrace._ops.ranks.for_rank import ForRank, OwnPadding, Validated
from headrace._ops.ranks.lanes import RankLanes
from headrace._ops.ranks.rows import RankSlices, Unbatched, obstacle, without_elementwise
from headrace._ops.ranks.slicing import DropShort, Sliced
from headrace._ops.take import Repeat, Rounds, Skip, Take
from headrace._plan.cursor import Cursor, fixed
from headrace._plan.indices import Strides
from headrace._plan.node import Node, Stage, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.walks import walk


@dataclass(frozen=True)
class Handover:
    reading: Node
    slices: RankSlices | None = None
    on_rows: Sequence[Stage] = ()
    on_batches: Sequence[Stage] = ()

    def finished(self, run: Run, step: Item) -> Item:
        """What the whole plan gives where `reading` gives `step`."""
        if self.slices and isinstance(step, Block):
            (rows,) = step.elements()
            if isinstance(rows, Unbatched):
                items = applied(self.on_rows, replace(run, passes=rows.passes), rows.items)
                step = self.slices.slice_of(items, rows.real)
        return applied(self.on_batches, run, [step])[0]


def repeats_work(last: Node) -> bool:
    """Whether processes that each selected some of its steps would all do the same work."""
    for stage in walk(select(last, Strides(2, 0, 1))):
        inner: Sequence[Node] = ()
        if isinstance(stage, Rounds):
            inner = stage.whole.inputs
        elif isinstance(stage, RankLanes):
            inner = [stage.source.lanes[at] for at in stage.own]
        elif isinstance(stage, RankSlices):
            inner = stage.inputs
        if stage.traits().reads_groups or any(map(repeats_work, inner)):
            return True
    return bool(obstacle(last))


def handover(node: Node) -> Handover:
    below, stages = without_elementwise(node)
    if stages:
        found = handover(below)
        return replace(found, on_batches=[*found.on_batches, *stages])
    if isinstance(node, ForRank):
        return handover(node.expanded())
    if isinstance(node, RankSlices):
        rows, stages = without_elementwise(node.source)
        return Handover(node.altered(source=rows, defers=True), node, stages)
    if isinstance(node, Validated | Take | Skip | Repeat | DropShort | OwnPadding):
        found = handover(node.source)
        if isinstance(node, Validated) or not any(map(_follows_the_pass, found.on_batches)):
            return replace(found, reading=node.altered(source=found.reading))
    return Handover(node)


def _follows_the_pass(stage: Stage) -> bool:
    return stage.traits().draws_per_row or (isinstance(stage, Sliced) and stage.short > 0)


@operator("given", stored=False)
class _Given(Node):
    items: list[Item]
    like: Node

    def spec(self, guess: bool) -> Spec:
        return self.like.spec(guess)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        for item in self.items:
            yield item, fixed(None)


def applied(stages: Sequence[Stage], run: Run, items: list[Item]) -> list[Item]:
    """What these elementwise stages make of `items`."""
    if not (stages := [stage for stage in stages if not stage.traits().transparent]):
        return items
    node: Node = _Given(items, stages[0].source)
    for stage in stages:
        node = stage.altered(source=node)
    made = []
    with Cursor(node, run) as rows:
        while chunk := rows.pull(ALL):
            made.append(chunk[0])
    return made
