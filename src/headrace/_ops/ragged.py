"""Batches in which the spec asks for ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._core import casts, nests, specs, values
from headrace._core.blocks import Block, batch_of, joined
from headrace._core.ragged import RaggedTensor, as_ragged, splits_of
from headrace._core.spans import Lists
from headrace._core.specs import Spec
from headrace._core.tensors import on_host_if_possible


def ragged_leaves(spec: Spec, unseen: bool = False) -> dict[str, Any]:
    """By path, the leaves of a row's spec whose batch is ragged, and with `unseen` those too."""
    found: dict[str, Any] = {}
    nests.combine(lambda leaves, path: found.update({path: leaves[0]}), [spec])
    return {
        path: leaf
        for path, leaf in found.items()
        if hasattr(leaf, "ragged_rank") or (unseen and specs.is_unseen(leaf))
    }


def ragged_batch_of(blocks: Sequence[Block], ragged: dict[str, Any]) -> Any:
    """`ragged` is from `ragged_leaves`. Within an unseen leaf, every axis is ragged."""

    def stack(column: Sequence[Block], path: str) -> Any:
        spec = next((leaf for at, leaf in ragged.items() if path.startswith(at)), None)
        return batch_of(column, path) if spec is None else _stacked(column[0], spec, path)

    return nests.combine(stack, [joined(blocks).by_leaf()])


def _stacked(column: Block, spec: Any, path: str) -> Any:
    rank = getattr(spec, "ragged_rank", None)
    if isinstance(column, Lists) and rank == 0:
        return RaggedTensor._of(column.copied().buffer, splits_of(column.lengths()))
    rows = column.owned().elements()
    if set(map(type, rows)) != {np.ndarray}:
        rows = [
            values.convert_result(r) if type(r) is list else on_host_if_possible(r) for r in rows
        ]
        if not all(type(row) is np.ndarray for row in rows):
            return values.stack_leaves(rows, path)
    if rank is not None and all(map(casts.is_blank, rows)):
        rows = [row.astype(spec.dtype) for row in rows]
    if rank != 0:
        rows = [as_ragged(row, min(row.ndim - 1, rank or row.ndim)) for row in rows]
    return RaggedTensor._stack(rows, path)
