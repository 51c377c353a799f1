"""A plan in the form in which it travels to Ray's workers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import ray

from headrace._core.blocks import Block, Rows, in_order_of, joined
from headrace._core.specs import Spec
from headrace._formats.files import ReadFiles
from headrace._formats.ranges import FileRange
from headrace._formats.reading import FilePass
from headrace._formats.table.reader import TableFormat
from headrace._ops.indexed import Indexed, Which, as_array
from headrace._ops.memory import Slices
from headrace._plan.fields import state
from headrace._plan.node import Node, operator
from headrace._plan.protocol import Position
from headrace._plan.run import Run
from headrace._plan.walks import held_bytes, walk
from headrace._storage.paths import FileList

_WORTH_STORING = 1 << 16
_PIECE_BYTES = 16 << 20
_FIRST_FILES = 4


@operator("stored_slices", stored=False)
class _InStore(Indexed):
    """Rows in Ray's object store, in pieces, of which a task fetches those that it reads."""

    pieces: tuple[Any, ...]
    piece_rows: int
    length: int
    bytes_each: int
    element_spec: Spec
    _fetched: dict[int, Block] = state(dict)

    def spec(self, guess: bool) -> Spec:
        return self.element_spec

    def cardinality(self) -> int:
        return self.length

    def row_bytes(self) -> int:
        return self.bytes_each

    def _piece(self, number: int) -> Block:
        if number not in self._fetched:
            self._fetched[number] = ray.get(self.pieces[number])
        return self._fetched[number]

    def rows(self, run: Run, which: Which) -> Block:
        if not len(which):
            return Rows([])
        numbers, rows = np.divmod(as_array(which), self.piece_rows)
        parts = [self._piece(n).take(rows[numbers == n]) for n in np.unique(numbers).tolist()]
        return parts[0] if len(parts) == 1 else in_order_of(numbers, joined(parts))

    def __reduce__(self) -> tuple[Any, ...]:
        # Ray's own pickler must see the references, or it would not count them.
        return partial(_InStore, **self.arguments()), ()


@operator(ReadFiles.kind, stored=False)
class _Compared(ReadFiles):
    """A partition whose tables must be like the first of the whole, and not only like its own."""

    def reading(self, run: Run, at: Position) -> FilePass:
        reading = super().reading(run, at)
        if self.part[0] > 1:
            # No row lies in these pieces. There are several, since the first files may be empty.
            tops = (FileRange(path, 0, 0, owner=False) for path in self.files()[:_FIRST_FILES])
            deque(reading.chunks((int, top) for top in tops), maxlen=0)
        return reading


def _stored(node: Slices, count: int) -> Node:
    block, size = node.block(), node.cardinality()
    step = max(min(-(-size // count), _PIECE_BYTES // node.row_bytes()), 1)
    pieces = tuple(ray.put(block.cut(at, min(at + step, size))) for at in range(0, size, step))
    spec = node.spec(guess=False)
    return _InStore(pieces, step, size, node.row_bytes(), spec, origin=node.origin)


def _rewritten(last: Node, change: Callable[[Any], Node]) -> Node:
    """With each node exchanged for what `change` gives, whose inputs are exchanged in turn."""
    done: dict[Node, Node] = {}
    for node in walk(last):
        made = change(node)
        if any(done[part] is not part for part in made.inputs):
            made = replace(made, **made.with_inputs(done))
        done[node] = made
    return done[last]


def in_fixed_order(last: Node) -> Node:
    """Ray passes over the blocks that a failed task gave, so its retry must give the same."""

    def ordered(node: Any) -> Any:
        loose = getattr(node, "deterministic", None) is False
        return replace(node, deterministic=True) if loose else node

    return _rewritten(last, ordered)


def for_tasks(last: Node, count: int) -> Node:
    """With sources that suit `count` tasks."""

    def source(node: Node) -> Node:
        if isinstance(node, Slices) and held_bytes(node) > _WORTH_STORING:
            return _stored(node, count)  # Once, and not in each task.
        if type(node) is ReadFiles and not node.inputs and isinstance(node.format, TableFormat):
            # Files whose columns differ are then an error even if no task reads both.
            compared = _Compared(**node.arguments())
            compared.known["found"] = FileList(list(node.files()), set())
            return compared
        return node

    return _rewritten(last, source)
