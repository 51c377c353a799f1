"""Which plans can be cut into parts that together have the very rows of the whole."""

from __future__ import annotations

import os
from contextlib import suppress
from stat import S_ISDIR, S_ISREG
from typing import TypeGuard

from headrace._core.errors import ArgumentError
from headrace._formats.archive.saved import Load
from headrace._formats.files import ReadFiles, ShuffleSplits
from headrace._formats.folders import ReadTables
from headrace._ops.batch import Unbatch
from headrace._ops.cache import Cache
from headrace._ops.choose import Sample
from headrace._ops.filter import Filter, IgnoreErrors
from headrace._ops.indexed import Indexed
from headrace._ops.map import Map, RandomMap
from headrace._ops.nested import Nesting
from headrace._ops.partition import Partition, Split
from headrace._ops.prefetch import Prefetch
from headrace._ops.shuffle import Shuffle
from headrace._ops.take import Concatenate, Repeat
from headrace._plan.indices import Strides
from headrace._plan.node import INFINITE, Node, Resume, Stage, walk
from headrace._plan.selecting import KeepRows
from headrace._storage.paths import STDIN
from headrace._storage.urls import Url

# `partition` passes more than these, such as `batch` and `random_map`, but then makes other rows.
_SOURCES = (Indexed, ReadFiles, Load)
_BY_ROW = (Map, Filter, IgnoreErrors, Unbatch, Nesting, Split, ReadTables, Prefetch, Cache)
_REORDERING = (Shuffle, ShuffleSplits, Repeat, Concatenate, Sample)


def named(node: Node) -> str:
    return f"{node.label()}, added at {node.origin},"


def _shares(node: Node) -> bool:
    """Whether the partitions of a plan have just its rows."""
    if isinstance(node, Partition):
        return _shares(node.lowered)
    if isinstance(node, Indexed) and node.cardinality() != INFINITE:
        return True
    known = isinstance(node, _SOURCES + _BY_ROW + _REORDERING) and not isinstance(node, RandomMap)
    return known and all(map(_shares, node.inputs)) and node.partition(2, 0, 1) is not None


def _stretch(node: Node, count: int, index: int) -> Node | None:
    """Consecutive positions of the output. None if there are none for this part."""
    size = node.cardinality()
    start, stop = (size * at // count for at in (index, index + 1))
    return (
        node.select(Strides(period=size, start=start, width=stop - start)) if stop > start else None
    )


def _seeks(node: Node) -> bool:
    """Whether a stretch skips the others' reading and the user's work on them."""
    if node.cardinality() < 0:
        return False
    last = _stretch(node, 2, 1)
    dealt = [stage.source for stage in walk(last) if isinstance(stage, KeepRows)] if last else []
    return all(isinstance(stage, Indexed | Shuffle) for whole in dealt for stage in walk(whole))


def _follows(node: Node) -> TypeGuard[Stage]:
    """Whether it can run on a stretch of its input.

    `ignore_errors` cannot, since in a stretch a failure stands for its whole batch.
    """
    return type(node) in (Map, Filter, Unbatch, Prefetch) or isinstance(node, Nesting)


def _cuts(node: Node) -> bool:
    return _shares(node) or _seeks(node) or (_follows(node) and _cuts(node.source))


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
    if _shares(node):
        return Partition(node, count, index)
    if _seeks(node):
        return _stretch(node, count, index)
    assert _follows(node)
    part = part_of(node.source, count, index)
    return part and node.altered(source=part)


def require_own_draws(inner: Node) -> None:
    """For what `flat_map` or `interleave` makes in a part, which numbers its elements from 0."""
    for node in walk(inner) if inner.random_states else ():
        random_state = getattr(node, "random_state", None)
        if (
            random_state
            and not (random_state.drawn or random_state.per_element)
            and not _shares(inner)
        ):
            raise ArgumentError(
                f"{named(node)} serves many elements of a flat_map or interleave, and would give "
                "other rows in a partition. Add it inside the function, or pass partitions=1"
            )


def _is_private(path: str) -> bool:
    if isinstance(path, Url):
        return path.scheme == "memory"
    with suppress(OSError):  # Reading reports it.
        mode = os.stat(path).st_mode
        return path == STDIN or not (S_ISREG(mode) or S_ISDIR(mode))
    return path == STDIN


def require_readable(last: Node) -> None:
    """Raises unless other processes can read this plan to its end, and do so again."""
    for node in walk(last):
        if path := next(filter(_is_private, node.files()), None):
            raise ArgumentError(
                f"{path}: Ray's workers cannot read a pipe, or this process's memory. "
                "Write it to a file first"
            )
        if node.resume() is Resume.NEVER:
            raise ArgumentError(
                f"{named(node)} cannot repeat its output, as a task that Ray retries must. "
                "Store it with save, and call to_ray on what load gives"
            )
    if last.is_endless():
        first = next(node for node in walk(last) if node.is_endless())
        raise ArgumentError(
            f"{named(first)} has no end, and a Ray dataset needs one. Give it a count, or use take"
        )
