"""Which plans can be cut into parts that together have the very rows of the whole."""

from __future__ import annotations

from os.path import exists, isdir, isfile
from typing import TypeGuard

from headrace._core.errors import ArgumentError
from headrace._ops.indexed import Indexed
from headrace._ops.partition import Partition
from headrace._plan.indices import Share, Strides
from headrace._plan.node import INFINITE, Node, Stage
from headrace._plan.selecting import KeepRows, select
from headrace._plan.traits import Resume
from headrace._plan.walks import is_endless, walk
from headrace._storage.paths import STDIN
from headrace._storage.urls import Url


def _divides(node: Node) -> bool:
    """Whether the partitions of a plan have just its rows."""
    if isinstance(node, Partition):
        return _divides(node.lowered)
    if isinstance(node, Indexed) and node.cardinality() != INFINITE:
        return True
    traits = node.traits()
    exact = traits.row_local or traits.exact_partitions or not node.inputs
    return exact and all(map(_divides, node.inputs)) and node.partition(Share(2, 0)) is not None


def _row_range(node: Node, count: int, index: int) -> Node | None:
    """Consecutive positions of the output. None if there are none for this part."""
    size = node.cardinality()
    start, stop = (size * at // count for at in (index, index + 1))
    if start == stop:
        return None
    return select(node, Strides(period=size, start=start, width=stop - start))


def _seeks(node: Node) -> bool:
    """Whether a range of rows skips the others' reading and the user's work on them."""
    if node.cardinality() < 0:
        return False
    last = _row_range(node, 2, 1)
    dealt = [stage.source for stage in walk(last) if isinstance(stage, KeepRows)] if last else []
    return all(
        isinstance(stage, Indexed) or (stage.traits().shuffles and stage.traits().only_picks)
        for whole in dealt
        for stage in walk(whole)
    )


def _follows(node: Node) -> TypeGuard[Stage]:
    return isinstance(node, Stage) and node.traits().row_local


def _cuts(node: Node) -> bool:
    return _divides(node) or _seeks(node) or (_follows(node) and _cuts(node.source))


def obstacle(node: Node) -> Node | None:
    """The stage that keeps this plan in one part, if any does."""
    if _cuts(node):
        return None
    below = (obstacle(part) for part in node.inputs if part.cardinality() != INFINITE)
    return next(filter(None, below), node)


def part_of(node: Node, count: int, index: int) -> Node | None:
    """For a plan with no `obstacle`. None stands for an empty part."""
    if count == 1:
        return node
    if _divides(node):
        return Partition(node, count, index)
    if _seeks(node):
        return _row_range(node, count, index)
    assert _follows(node)
    part = part_of(node.source, count, index)
    return part and node.altered(source=part)


def require_own_draws(inner: Node) -> None:
    """For what `flat_map` or `interleave` makes in a part, which numbers its elements from 0."""
    for node in walk(inner) if inner.random_states else ():
        state = getattr(node, "random_state", None)
        if state and not (state.drawn or state.per_element) and not _divides(inner):
            raise ArgumentError(
                f"{node.where()}, serves many elements of a flat_map or interleave, and would give "
                "other rows in a partition. Add it inside the function, or pass partitions=1"
            )


def _is_private(path: str) -> bool:
    if isinstance(path, Url):
        return path.scheme == "memory"
    # Reading reports a missing file.
    return path == STDIN or (exists(path) and not (isfile(path) or isdir(path)))


def require_readable(last: Node) -> None:
    """Raises unless other processes can read this plan to its end, and do so again."""
    for node in walk(last):
        if path := next(filter(_is_private, node.files()), None):
            raise ArgumentError(
                f"{path}: Ray's workers cannot read a pipe, or this process's memory. "
                "Write it to a file first"
            )
        if node.traits().resume is Resume.NEVER:
            raise ArgumentError(
                f"{node.where()}, cannot repeat its output, as a task that Ray retries must. "
                "Store it with save, and call to_ray on what load gives"
            )
    if is_endless(last):
        first = next(node for node in walk(last) if is_endless(node))
        raise ArgumentError(
            f"{first.where()}, has no end, and a Ray dataset needs one. Give a count, or use take"
        )
