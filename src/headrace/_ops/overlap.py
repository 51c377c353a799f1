"""Refusing `take(n)` beside `skip(n)` where the order changes, as the two parts would overlap."""

from __future__ import annotations

from typing import TypeVar

from headrace._core.errors import ArgumentError
from headrace._ops.batch import Batch
from headrace._ops.nested import Nesting
from headrace._ops.take import Repeat, Skip, Take
from headrace._plan.describe import describe
from headrace._plan.epochs import dry_run
from headrace._plan.fields import per_node
from headrace._plan.node import Node, Stage
from headrace._plan.walks import finder, reordering, unpinned

Cut = TypeVar("Cut", Take, Skip)

_any_reordering = finder(lambda node: node.traits().reorders)


def require_no_overlap(cut: Cut) -> Cut:
    """Notes the cut on the stage that orders the rows, and refuses the other kind of cut there."""
    node, row = cut.source, cut.count
    between: list[str] = []
    if row <= 0 or not (node.random_states or _any_reordering(node)):
        return cut
    while isinstance(node, Stage) and not (node.traits().reorders or isinstance(node, Nesting)):
        if node.traits().pins_epoch or (isinstance(node, Repeat) and node.count != 1):
            return cut
        if isinstance(node, Batch) and not between:
            row *= node.batch_size
        elif isinstance(node, Skip) and not between:
            row += node.count
        # A `take(1)` only peeks, so it is no part of a split.
        elif isinstance(node, Take) and row > 1:
            pass
        elif not (node.traits().keeps_rows and node.traits().counts):
            between.append(describe(node, exact=False))
        node = node.source
    if not node.random_states and not node.traits().reorders:
        return cut
    if _cuts(node).setdefault((row, *between), cut.kind) != cut.kind and (moving := _moving(node)):
        raise ArgumentError(
            f"take and skip are cut at one place from rows that {moving.label()}, added at "
            f"{moving.origin}, reorders in each epoch, so the two parts would overlap. Use split "
            "before it, as in train, validation = ds.split([0.8, 0.2])"
        )
    return cut


@per_node
def _cuts(rows: Node) -> dict[tuple[int | str, ...], str]:
    return {}


def _moving(rows: Node) -> Node | None:
    """A stage that reorders the rows in each epoch. One before a `repeat` does not count, since a
    cut after that is a number of steps."""
    stages = list(unpinned(rows))
    repeated = {n for stage in stages if isinstance(stage, Repeat) for n in unpinned(stage)}
    for stage in (stage for stage in stages if stage not in repeated):
        if stage.traits().reorders:
            return stage
        inner = stage.first_inner(dry_run(stage), 1) if isinstance(stage, Nesting) else ()
        if moving := next(map(reordering, inner), None):
            return moving
    return None
