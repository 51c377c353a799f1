"""The base of stages that make a row of each row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from headrace._core import nests
from headrace._core.blocks import Block, Columns, Failure, Item, Rows, halving
from headrace._core.errors import SpecError
from headrace._core.specs import UNSEEN, Spec
from headrace._ops.bases import SameOrder
from headrace._ops.parallel import placed
from headrace._ops.shard import partitioned
from headrace._plan.cursor import Cursor
from headrace._plan.indices import Share, Strides
from headrace._plan.infer import inferred
from headrace._plan.node import Node, Stage, abstract
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.traits import Traits

_TRAITS = Traits(elementwise=True, row_local=True, keeps_rows=True, counts=True)


def _lengths(made: Item) -> set[int]:
    columns = nests.leaves(made.data) if type(made) is Columns else []
    return {len(made), *(len(column) for column in columns if column is not None)}


@abstract
class Elementwise(SameOrder):
    """A subclass gives `transform`, or `chunks` if it has threads or must heed the demand."""

    only_reads: ClassVar[bool] = False
    """Whether `transform` may be given rows that a source keeps too."""

    def transform(self, block: Block) -> Block:
        """A row for each row. If it raises, it is called on halves to find the rows that fail."""
        raise NotImplementedError

    def spec(self, guess: bool) -> Spec:
        def transformed(element: Any) -> Any:
            return self.transform(Rows([element])).elements()[0]

        return inferred(self, self.source, transformed) if guess else UNSEEN

    def traits(self) -> Traits:
        return _TRAITS

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share)

    def select(self, indices: Strides | Node) -> Node:
        last = self.hoisted()
        return last.altered(source=select(last.source, indices))

    def hoisted(self) -> Stage:
        return self

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with Cursor(self.source, run, at) as source:
            while chunk := source.pull(demand.want, demand.most):
                if isinstance(chunk[0], Failure):
                    yield chunk
                else:
                    yield from placed(self.transformed(chunk[0]), chunk[1])

    def transformed(self, block: Block) -> Iterator[Item]:
        return self.annotate_errors(self._halved(block))

    def _transform_own(self, block: Block) -> Block:
        return self.transform(block if self.only_reads else block.owned())

    def _halved(self, block: Block) -> Iterator[Item]:
        for rows, made in halving(self._transform_own, block):
            if wrong := _lengths(made) - {rows}:
                raise SpecError(f"transform was given {rows} rows, and gave {wrong.pop()}")
            yield made
