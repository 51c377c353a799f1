"""`zip` and `enumerate`."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import field, replace
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns, Failure, Rows, from_columns, has_ragged_rows
from headrace._core.errors import ArgumentError
from headrace._core.specs import Spec, TensorSpec
from headrace._ops.bases import SameOrder
from headrace._ops.calls import ROWS_AT_ONCE
from headrace._ops.elementwise import Elementwise
from headrace._ops.global_shuffle import require_one_order
from headrace._ops.indexed import int64, spaced
from headrace._plan.cursor import Cursor, counting
from headrace._plan.fields import arg, link, per_node
from headrace._plan.groups import RowGroups
from headrace._plan.indices import Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import After, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import count_rows, select
from headrace._plan.traits import Traits


def side_by_side(structure: Any, blocks: Sequence[Block]) -> Block:
    """`structure` is a nest of indices into `blocks`."""
    rows = len(blocks[0])
    if all(block.regular for block in blocks):
        columns = nests.map_leaves(lambda at: blocks[at].columns(), structure)
        return Columns(columns, rows, any(block.shared for block in blocks))
    if any(map(has_ragged_rows, blocks)):
        return from_columns(nests.map_leaves(blocks.__getitem__, structure), rows)
    return Rows(nests.transpose(structure, rows, lambda at: blocks[at].owned().elements()))


@operator("zip")
class Zip(Node):
    """A failure in one input takes the row beside it in each other, so that they stay aligned."""

    parts: tuple[Node, ...] = link()
    structure: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        places = [at for at in nests.leaves(self.structure) if at is not None]
        if any(type(at) is not int for at in places) or {*places} != {*range(len(self.parts))}:
            raise ArgumentError("the structure and the datasets do not fit together")

    def spec(self, guess: bool) -> Spec:
        return nests.map_leaves(lambda at: self.parts[at].spec(guess), self.structure)

    @per_node
    def cardinality(self) -> int:
        """Kept, since a dataset that is zipped with itself would be asked twice at each level."""
        sizes = [part.cardinality() for part in self.parts]
        if UNKNOWN in sizes:
            return UNKNOWN
        return min((size for size in sizes if size != INFINITE), default=INFINITE)

    def traits(self) -> Traits:
        return Traits(zips=True, counts=True)

    def row_count(self, read: bool) -> int:
        return min(count_rows(part, read) for part in dict.fromkeys(self.parts))

    def row_groups(self) -> RowGroups | None:
        if not (found := list(filter(None, (p.row_groups() for p in dict.fromkeys(self.parts))))):
            return None
        return RowGroups.zipped([groups.within(range(self.row_count(True))) for groups in found])

    def select(self, indices: Strides | Node) -> Node | None:
        require_one_order(self)
        if isinstance(indices, Strides) and indices.tally:
            if (size := self.cardinality()) == UNKNOWN:
                return None
            indices = indices if size == INFINITE else indices.until(size)
            indices.tell(indices.end)
            indices = replace(indices, tally=None)
        selected = {part: select(part, indices) for part in dict.fromkeys(self.parts)}
        return self.altered(**self.with_inputs(selected))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        require_one_order(self)
        with ExitStack() as stack:
            starts = zip(self.parts, at or [None] * len(self.parts), strict=True)
            sources = [stack.enter_context(Cursor(part, run, start)) for part, start in starts]
            while True:
                count = demand.most
                for source in sources:
                    count = min(count, source.ready(min(demand.want, count), demand.most))
                    if not count:
                        return
                items, afters = zip(*(source.take(count) for source in sources), strict=True)
                failure = next((item for item in items if isinstance(item, Failure)), None)
                yield failure or side_by_side(self.structure, items), _together(afters)


def _together(afters: Sequence[After]) -> After:
    return lambda rows: [after(rows) for after in afters]


@operator("enumerate")
class Enumerate(SameOrder):
    """A failure uses up a number, so that a row's number does not depend on the others' fate."""

    start: int = arg(int64, 0)

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((), np.int64), self.source.spec(guess)

    def traits(self) -> Traits:
        expands = self.source.traits().expands
        return Traits(keeps_rows=True, only_picks=True, counts=True, expands=expands)

    def select(self, indices: Strides | Node) -> Node:
        rows = select(self.source, indices)
        if isinstance(indices, Strides):
            return _SelectedEnumerate(rows, self.start, strides=indices)
        return Zip((spaced(indices, self.start), rows), (0, 1))

    def hoisted(self) -> Stage | None:
        last = self.source.hoisted()
        return last and _WithNumbers(self.altered(source=last.source), last)

    def _numbers(self, done: int, size: int) -> Array:
        return np.arange(self.start + done, self.start + done + size, dtype=np.int64)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, done = at or (None, 0)
        with Cursor(self.source, run, upstream) as source:
            while chunk := source.pull(demand.want, demand.most):
                item, after = chunk
                size = len(item)
                if isinstance(item, Block):
                    numbers = Columns(self._numbers(done, size), size)
                    item = side_by_side((0, 1), [numbers, item])
                yield item, counting(after, done)
                done += size


@operator("enumerate", stored=False)
class _SelectedEnumerate(Enumerate):
    """Gives each row the number that it has in the whole stream."""

    strides: Strides = field(kw_only=True)

    def _numbers(self, done: int, size: int) -> Array:
        return self.start + self.strides.positions(np.arange(done, done + size, dtype=np.int64))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return Enumerate.chunks(self, run, [at[0], 0] if at and self.strides.anew else at, demand)


@operator("beside_numbers", stored=False)
class _WithNumbers(Elementwise):
    """Runs `stage` on rows that are numbered already, and keeps each number with its row."""

    stage: Stage

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((), np.int64), self.stage.spec(guess)

    def traits(self) -> Traits:
        return self.stage.traits()

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        waiting: deque[int] = deque()
        with Cursor(self.stage.altered(source=_Unnumbered(self.source, waiting)), run, at) as rows:
            while chunk := rows.pull(demand.want, demand.most):
                item, after = chunk
                numbers = np.array([waiting.popleft() for _ in range(len(item))], np.int64)
                if isinstance(item, Block):
                    item = side_by_side((0, 1), [Columns(numbers), item])
                yield item, after


@operator("unnumbered", stored=False)
class _Unnumbered(Stage):
    numbers: deque[int]

    def spec(self, guess: bool) -> Spec:
        return self.source.spec(guess)[1]

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with Cursor(self.source, run, at) as source:
            while chunk := source.pull(demand.want, demand.most, ROWS_AT_ONCE):
                item, after = chunk
                if isinstance(item, Failure):
                    numbers = [0]
                elif item.regular:
                    numbers, columns = item.columns()
                    item = Columns(columns, len(item), item.shared)
                else:
                    numbers, rows = map(list, zip(*item.elements(), strict=True))
                    item = Rows(rows, item.shared)
                self.numbers.extend(numbers)
                yield item, after
