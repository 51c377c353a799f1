"""`from_source` is two stages: the numbers of a source's items, and then their fetching.

Stages that only pick rows go between the two, so an item is fetched only if it is delivered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Block, Columns, Failure, Item, Rows
from headrace._core.specs import Spec
from headrace._ops.bases import Picking
from headrace._ops.calls import Mapper
from headrace._ops.global_shuffle import GlobalShuffle
from headrace._ops.indexed import RowNumbers, Which, as_array
from headrace._ops.map import Map
from headrace._ops.partition import Partition
from headrace._ops.source.base import Source
from headrace._ops.take import Repeat
from headrace._plan.fields import link
from headrace._plan.infer import inferred
from headrace._plan.node import Node, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Traits


@operator("from_source")
class SourceRows(RowNumbers):
    def rows(self, run: Run, which: Which) -> Block:
        return Columns(as_array(which), len(which))


@operator("fetch")
class Fetch(Map):
    map_func: Source = link(elastic=True)
    """As a link, it is pickled once for all the stages that hold it. A state knows it by its
    `identity`."""
    length: int = field(kw_only=True, metadata={"tuning": True})
    deterministic: bool | None = field(init=False, default=None)
    vectorized: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "vectorized", self.map_func.by_column)

    def label(self) -> str:
        return f"from_source({self.map_func.__name__})" + f" {self.name!r}" * bool(self.name)

    def functions(self) -> list[Callable[..., Any]]:
        return [] if self.map_func.by_column else [self.map_func]

    def traits(self) -> Traits:
        return super().traits()._replace(identity=self.map_func.known_as)

    def spec(self, guess: bool) -> Spec:
        if self.output_signature is not None:
            return self.output_signature
        if guess and (source := self.map_func).spec is specs.UNSEEN:
            rows = SourceRows(self.length, origin=self.origin)
            whole = replace(self, source=rows, num_parallel_calls=None, processes=False)
            source.spec = inferred(whole, whole)
        return self.map_func.spec if guess else specs.UNSEEN

    def _mapper(self, run: Run) -> Mapper:
        return _Fetcher(self.map_func, self.output_signature, False, run.settings.block_bytes)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        try:
            self.map_func.require_length(self.length)
        except Exception as error:
            raise self.annotate_error(error) from None
        yield from super().chunks(run, at, demand)


@dataclass(frozen=True, slots=True)
class _Fetcher(Mapper):
    fn: Source

    def items(self, block: Block, demand: Demand) -> Iterator[Item]:
        rows, done = np.asarray(block.columns()), 0
        while done < len(rows):
            for item in self._fetched(rows[done:][: ALL if self.fn.by_column else demand.want]):
                if isinstance(item, Failure):
                    item.error.add_note(f"While fetching item {rows[done]}.")
                done += len(item)
                yield item

    def _fetched(self, rows: Any) -> Iterator[Item]:
        casting = Mapper(_whole, self.signature, False, self.block_bytes)
        for item in self.fn.fetch(rows):
            if self.signature is None or isinstance(item, Failure):
                yield item
            else:
                yield from casting.items(Rows([(row,) for row in item.elements()]), Demand(ALL))


def _whole(element: Any) -> Any:
    return element


def fetching_last(node: Node) -> Node:
    """For a stage that is being added: the same plan, with this stage before a `Fetch` if it only
    picks rows. `repeat` moves only for such a stage, since it must see a pass that has no rows."""
    if not isinstance(node, Picking | GlobalShuffle | Partition) or isinstance(node, Repeat):
        return node
    fetch = node.source
    if isinstance(fetch, Repeat) and isinstance(fetch.source, Fetch):
        fetch = replace(fetch.source, source=replace(fetch, source=fetch.source.source))
    if not isinstance(fetch, Fetch) or node.functions():
        return node
    return replace(fetch, source=replace(node, source=fetch.source))
