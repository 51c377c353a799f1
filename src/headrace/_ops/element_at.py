"""`ds[i]`."""

from __future__ import annotations

import operator
from typing import Any

from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._ops.batch import Batching
from headrace._ops.indexed import Range
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import dry_run
from headrace._plan.node import Node
from headrace._plan.protocol import ALL
from headrace._plan.selecting import select
from headrace._plan.walks import walk


def element_at(node: Node, index: Any) -> Any:
    """In the next epoch, which is not used up."""
    if not hasattr(type(index), "__index__") or getattr(index, "ndim", None):
        remedy = "skip and take give a range" if isinstance(index, slice) else "map picks a field"
        raise ArgumentTypeError(f"ds[i] takes an integer, not {type(index).__name__}. {remedy}")
    given, length = operator.index(index), _length(node)
    if length == ALL and not 0 <= given < ALL:
        raise IndexError(f"there is no element {given} in a dataset that has no end")
    if not -length <= given < length:
        raise IndexError(f"there is no element {given} among {length}")
    plan = _between(node, given % length, given % length + 1)
    with dry_run(node).scope() as run, Cursor(plan, run) as cursor:
        chunk = cursor.pull(1, 1)
        assert chunk
        if isinstance(chunk[0], Failure):
            raise chunk[0].release()
        return chunk[0].owned().elements()[0]


def _batch_size(node: Node) -> int:
    """0 unless each element is made of that many of the input's."""
    return node.batch_size if isinstance(node, Batching) and node.reading() is node.source else 0


def _length(node: Node) -> int:
    if size := _batch_size(node):
        assert isinstance(node, Batching)
        rows = _length(node.source)
        return ALL if rows == ALL else rows // size if node.drop_remainder else -(-rows // size)
    if last := node.traits().elementwise and node.hoisted():
        return _length(last.source)
    for stage in walk(node):
        try:
            length = stage.row_count(read=False)
        except ArgumentError as error:
            raise _no_access(stage) from error
        if length is None:
            raise _no_access(stage)
    length = node.row_count(read=True)
    assert length is not None
    return length


def _no_access(stage: Node) -> ArgumentTypeError:
    remedy = "Use global_shuffle" if stage.traits().shuffles else "Use next(iter(ds.skip(i)))"
    return ArgumentTypeError(
        f"ds[i] needs random access, which {stage.where()}, does not give. {remedy}"
    )


def _between(node: Node, start: int, stop: int) -> Node:
    if size := _batch_size(node):
        (rows,) = node.inputs
        return node.altered(source=_between(rows, start * size, min(stop * size, _length(rows))))
    if last := node.traits().elementwise and node.hoisted():
        return last.altered(source=_between(last.source, start, stop))
    return select(node, Range(start, stop))
