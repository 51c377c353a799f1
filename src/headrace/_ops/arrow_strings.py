"""`as_arrow_iterator`: strings as Arrow arrays, which need no object for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.blocks import Block, Fields, Rows, batch_of
from headrace._core.errors import SpecError
from headrace._core.ragged import splits_of
from headrace._core.spans import Packed, Spans, Texts
from headrace._ops.batch import Batch, reshaped
from headrace._ops.elementwise import Elementwise
from headrace._plan.iterator import DatasetIterator
from headrace._plan.node import Node, Stage, operator
from headrace._plan.protocol import ALL


class ArrowIterator(DatasetIterator):
    def _running(self) -> Node:
        return self._node.stand_in(_ToArrow(_batching_to_arrow(self._node)))


def _batching_to_arrow(node: Node) -> Node:
    """The same plan, whose last `batch` makes Arrow arrays if no later stage looks into them."""
    passing: list[Stage] = []
    last = node
    while isinstance(last, Stage) and _passes_on(last):
        passing.append(last)
        last = last.source
    if type(last) is not Batch or last.has_gaps:
        return node
    last = last.copied_as(_ArrowBatch(**last.arguments()))
    for stage in reversed(passing):
        last = stage.altered(source=last)
    return last


def _passes_on(stage: Stage) -> bool:
    traits = stage.traits()
    return traits.transparent or (traits.only_picks and traits.counts)


@operator("batch_to_arrow", stored=False)
class _ArrowBatch(Batch):
    lazy_rows = ALL

    def make(self, blocks: Sequence[Block]) -> Any:
        if not _packed(blocks):
            return super().make(blocks)
        return nests.combine(_leaf, [block.by_leaf() for block in blocks])

    def make_all(self, block: Block, size: int) -> Block | None:
        if not _packed([block]):
            return reshaped(block, size) if block.regular and not self._ragged else None
        starts = range(0, len(block), size)
        whole = self.make([block])
        return Rows(
            nests.transpose(whole, len(starts), lambda x: [x[at : at + size] for at in starts])
        )


def _packed(blocks: Sequence[Block]) -> bool:
    alike = len({block.layout() for block in blocks}) == 1
    return alike and all(isinstance(block, Packed | Fields) and block.regular for block in blocks)


def _leaf(blocks: Sequence[Any], path: str) -> Any:
    import pyarrow as pa  # Loading a stored plan imports every stage, and may need no pyarrow.

    if not isinstance(blocks[0], Spans | Texts):
        return batch_of(blocks, path)
    offsets, done = splits_of(np.concatenate([block.lengths() for block in blocks])), 0
    data = np.empty(offsets[-1], np.uint8)
    for block in blocks:
        block.copy_to(data, offsets[done : (done := done + len(block))])
    kind = pa.large_string() if isinstance(blocks[0], Texts) else pa.large_binary()
    return pa.Array.from_buffers(kind, done, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


@operator("to_arrow", stored=False)
class _ToArrow(Elementwise):
    """For the strings that are objects already."""

    def transform(self, block: Block) -> Block:
        return Rows([nests.combine(_converted, [row]) for row in block.elements()])


def _converted(leaves: Sequence[Any], path: str) -> Any:
    import pyarrow as pa

    (leaf,) = leaves
    if type(leaf) is not np.ndarray or leaf.dtype != object or leaf.ndim != 1:
        return leaf
    cells = leaf.tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds:
        return pa.nulls(len(cells))
    if kinds not in ({str}, {bytes}):
        return leaf
    try:
        return pa.array(cells, pa.large_string() if str in kinds else pa.large_binary())
    except UnicodeEncodeError as error:
        raise SpecError(
            f"{nests.field_name(path)} has {error.object[error.start : error.end]!a}, half of a "
            "surrogate pair, which Arrow cannot hold. Read it with iter, or replace it in a map"
        ) from None
