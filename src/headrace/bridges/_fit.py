"""Holding elements to their dataset's spec, for a framework that has been promised it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.arrays import Array
from headrace._core.blocks import Block
from headrace._core.errors import SpecError
from headrace._core.specs import LeafSpec, TensorSpec
from headrace._plan.node import Node

Column = Array | Sequence[Any]
"""One leaf of each row of a block: stacked, or as they came."""


class Fit:
    """Two differences pass, and the caller converts them: an int32 for an int64, since which of
    them a Python int becomes depends on its value, and a time in another unit."""

    def __init__(self, node: Node) -> None:
        self.inferred = not specs.is_known(node.spec(guess=False))
        self.spec = node.spec(guess=True)

    def columns(self, block: Block) -> list[Column]:
        """One for each leaf, in the spec's order. Raises `SpecError` if some row does not fit."""
        found: list[Column] = []

        def stacked(pair: Sequence[Any], path: str) -> None:
            spec, array = pair
            _require(spec, TensorSpec(array.shape[1:], array.dtype), path)
            found.append(array)

        def listed(column: Sequence[Any], path: str) -> None:
            spec, leaves = column[0], column[1:]
            for leaf in _one_of_each_kind(leaves):
                if not _plainly_fits(spec, leaf):
                    _require(spec, specs.spec_of(leaf), path)
            found.append(leaves)

        try:
            if block.regular:
                nests.combine(stacked, [self.spec, block.columns()])
            else:
                nests.combine(listed, [self.spec, *block.elements()])
        except SpecError as error:
            raise self.misfit(error) from None
        return found

    def misfit(self, what: object) -> SpecError:
        told = " was inferred from the first elements" if self.inferred else " is declared"
        return SpecError(
            f"an element does not fit the dataset's spec: {what}. The spec "
            f"{specs.show(self.spec)}{told}. Declare one that all elements fit with "
            "output_signature= on the stage that makes them, with None for a size that varies"
        )


def _one_of_each_kind(leaves: Sequence[Any]) -> Sequence[Any]:
    if len(leaves) == 1:
        return leaves
    kinds = set(map(type, leaves))
    if kinds == {np.ndarray}:
        return list({(leaf.shape, leaf.dtype): leaf for leaf in leaves}.values())
    return leaves[:1] if len(kinds) == 1 and kinds <= {bytes, str, *values.SCALARS} else leaves


def _plainly_fits(spec: LeafSpec, leaf: Any) -> bool:
    return (
        type(spec) is TensorSpec
        and isinstance(leaf, np.ndarray | np.generic)
        and leaf.dtype == spec.dtype
        and specs.shapes_agree(spec.shape, leaf.shape)
    )


def _require(expected: Any, found: Any, path: str) -> None:
    if type(expected) is type(found) and hasattr(expected, "dtype"):
        widens = (found.dtype, expected.dtype) == (np.int32, np.int64)
        timed = expected.dtype.kind == found.dtype.kind in "mM"
        if (widens or timed) and specs.shapes_agree(expected.shape, found.shape):
            return
    specs.require_compatible(expected, found, path)
