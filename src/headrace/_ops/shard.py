"""`shard`, which is also how a stage is partitioned where its input cannot be."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError
from headrace._core.properties import cached_property
from headrace._ops.bases import Renumbering
from headrace._ops.indexed import Indexed, Picked
from headrace._plan import checks
from headrace._plan.cursor import Cursor, counting, picking, tagged
from headrace._plan.fields import arg
from headrace._plan.indices import Share, Strides
from headrace._plan.node import INFINITE, Node, Stage, abstract, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.traits import Traits
from headrace._plan.walks import finder, reordering, unseeded, walk


def _wrapped(chunks: Chunks) -> Chunks:
    with closing(chunks):
        for item, after in chunks:
            yield item, tagged(after)


def by_number(
    source: Node,
    run: Run,
    at: Position,
    choose: Callable[[int, int], Array],
    want: Callable[[int], int],
) -> Chunks:
    """The rows that `choose(first, count)` picks. A failure is numbered too."""
    upstream, done = at or (None, 0)
    with Cursor(source, run, upstream) as cursor:
        while chunk := cursor.pull(min(want(done), ALL)):
            item, after = chunk
            if len(rows := choose(done, len(item))):
                kept = item if isinstance(item, Failure) else item.take(rows)
                yield kept, picking(counting(after, done), rows)
            done += len(item)


@finder
def _unordered(node: Node) -> bool:
    return getattr(node, "deterministic", None) is False and node.traits().reorders


def require_seeded(rows: Node, cutter: str) -> None:
    """Refuses a plan that is to be cut by position, if its order differs between processes."""
    if node := _unordered(rows):
        raise ArgumentError(
            f"{node.where()}, has deterministic=False, so each process has another order, and "
            f"the parts that {cutter} gives would overlap. Put {cutter} before it"
        )
    if stage := unseeded(rows):
        raise ArgumentError(
            f"{stage.where()}, has no seed, so each process has another "
            f"order, and the parts that {cutter} gives in one would overlap those in another. "
            f"Pass seed= there, or put {cutter} before it"
        )


@operator("shard")
class Shard(Renumbering):
    num_shards: int = arg(checks.positive)
    index: int = arg(checks.whole)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.index_below("index", self.index, self.num_shards)

    def kept(self) -> range:
        return range(self.index, ALL, self.num_shards)

    def traits(self) -> Traits:
        part = (self.num_shards, self.index) if self.num_shards > 1 else None
        return Traits(only_picks=True, part=part, by_position=not self.early)

    def select(self, indices: Strides | Node) -> Node | None:
        if isinstance(indices, Node):
            return super().select(indices)
        direct = self._direct()
        return direct and select(direct, indices)

    @cached_property
    def early(self) -> Node | None:
        """Processes cannot agree on an order that has no seed. So where each row is still one
        element, the shard is cut before the shuffle."""
        stages, rows = list[Stage](), self.source
        while self.num_shards > 1 and unseeded(rows):
            if not isinstance(rows, Stage) or not rows.traits().keeps_rows:
                return None
            stages.append(rows)
            rows = rows.source
        if not stages:
            return None
        shard = Shard(rows, self.num_shards, self.index, origin=self.origin)
        rows = shard._direct() or shard
        for stage in reversed(stages):
            rows = stage.altered(source=rows)
            if rows.traits().draws_per_row:
                part = *rows.arguments()["part"], self.num_shards, self.index
                rows = rows.altered(part=part)
        return rows

    def require_disjoint(self) -> None:
        nodes = walk(self.source) if unseeded(self.source) else []
        stages = (node.traits() for node in nodes if unseeded(node))
        # `enumerate` would number the rows of each shard from 0.
        numbered = any(t.keeps_rows and t.counts and not t.elementwise for t in stages)
        if self.num_shards > 1 and (numbered or not self.early):
            require_seeded(self.source, "shard")

    def _direct(self) -> Node | None:
        if isinstance(self.source, Indexed) and self.source.cardinality() != INFINITE:
            rows = Strides(self.num_shards, self.index, 1, end=self.source.size())
            return Picked(self.source, rows)
        return None

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if direct := self._direct():
            return direct.chunks(run, at, demand)
        # Release 0.1.0 counted the shuffled rows, and its positions have two parts.
        if self.early and len(at or ()) < 2:
            return _wrapped(self.early.chunks(run, at and at[0], demand))
        count, index = self.num_shards, self.index
        return by_number(
            self.source,
            run.validated_by(partial(require_seeded, cutter="shard")) if count > 1 else run,
            at,
            lambda first, rows: np.arange((index - first) % count, rows, count),
            lambda first: (index - first) % count + 1 + (demand.want - 1) * count,
        )


def share_of(source: Node, share: Share, reader: Node) -> Node | None:
    part = source.partition(share)
    if part is None and not reordering(source):
        return Shard(source, share.total, share.number, origin=reader.origin)
    return part


def partitioned(stage: Stage, share: Share, **changes: Any) -> Node | None:
    """`stage` over a share of its input."""
    part = share_of(stage.source, share, stage)
    return part and stage.altered(source=part, **changes)


@abstract
class Resizing(Stage):
    """Runs on any share of its input. It changes the number of rows, so it needs no alignment."""

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share._replace(alignment=1))
