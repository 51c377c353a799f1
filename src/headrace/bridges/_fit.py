"""Fitting elements to a framework: to the spec that it was promised, and to its types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._core import casts, nests, specs, values
from headrace._core.arrays import Array, too_wide
from headrace._core.blocks import Block
from headrace._core.errors import HeadraceError, SpecError
from headrace._core.specs import LeafSpec, TensorSpec
from headrace._plan.node import Node

Column = Array | Sequence[Any]
"""One leaf of each row of a block: stacked, or as they came."""

_WIDENINGS = ((np.int32, np.int64), (np.float32, np.float64))
_INFERRED = ", as in the first elements. Declare float64 with output_signature="


class Fit:
    """Checks elements against the spec. Some differences pass, and the caller converts them: a time
    in another unit, an empty list, and 32 bits for 64, which a Python number gets by its value."""

    def __init__(self, node: Node) -> None:
        self.inferred = not specs.is_known(node.spec(guess=False))
        self.spec = node.spec(guess=True)

    def columns(self, block: Block) -> list[Column]:
        """One for each leaf, in the spec's order. Raises `SpecError` if some row does not fit."""
        found: list[Column] = []

        def stacked(pair: Sequence[Any], path: str) -> None:
            spec, array = pair
            array = _rounded(spec, array, path, len(array))
            _require(spec, TensorSpec(array.shape[1:], array.dtype), path)
            found.append(array)

        def listed(column: Sequence[Any], path: str) -> None:
            spec, leaves = column[0], column[1:]
            kinds = _one_of_each_kind(leaves)
            if any(_is_wider(spec, leaf) for leaf in kinds):
                kinds = leaves = [_rounded(spec, leaf, path, 1) for leaf in leaves]
            for leaf in kinds:
                if not _plainly_fits(spec, leaf):
                    _require(spec, specs.spec_of(leaf), path)
            found.append(leaves)

        try:
            if block.regular:
                nests.combine(stacked, [self.spec, block.columns()])
            else:
                nests.combine(listed, [self.spec, *block.elements()])
        except SpecError as error:
            told = "was inferred from the first elements" if self.inferred else "is declared"
            raise SpecError(
                f"an element does not fit the dataset's spec: {error}. The spec "
                f"{specs.show(self.spec)} {told}. Declare one that all elements fit with "
                "output_signature= on the stage that makes them, with None for a size that varies"
            ) from None
        return found

    def arrays(self, element: Any) -> list[Array] | None:
        """A quick look: the leaves in the spec's order, if all are arrays of just its types."""
        found: list[Array] = []
        return found if _gather(self.spec, element, found) else None


def map_with_paths(fn: Callable[[Any, str], Any], nest: Any, path: str = "") -> Any:
    return nests.combine(lambda leaves, at: fn(leaves[0], at), [nest], path)


def converted(convert: Callable[..., Any], element: Any) -> Any:
    """Paths take time, so `convert` gets a leaf's path only when it is run again for an error."""
    try:
        return nests.map_leaves(convert, element)
    except HeadraceError:
        pass
    return map_with_paths(convert, element)


def narrowed(array: Array, dtype: Any, path: str, remedy: str) -> Array:
    """The array in a framework's narrower dtype. Raises where the framework would silently wrap."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        narrow = array.astype(dtype)
        lost = casts.lost(array, narrow)
    if np.count_nonzero(lost):
        raise SpecError(
            f"{nests.field_name(path)} holds the {array.dtype.name} {array[lost][0]}, which does "
            f"not fit in {narrow.dtype}{remedy}"
        )
    return narrow


def ragged_refusal(path: str, framework: str) -> SpecError:
    return SpecError(
        f"{nests.field_name(path)} is ragged, and {framework} has no such type. "
        "Map it with to_tensor()"
    )


def _is_wider(spec: Any, leaf: Any) -> bool:
    wide = isinstance(leaf, np.ndarray | np.float64) and leaf.dtype.type is np.float64
    return wide and isinstance(spec, TensorSpec) and spec.dtype == casts.FLOAT32


def _rounded(spec: Any, leaf: Any, path: str, rows: int) -> Any:
    """A large Python float is float64, also where the first elements promised float32."""
    if not _is_wider(spec, leaf) or not leaf.size:
        return leaf
    if not too_wide(np.reshape(leaf, (rows, -1))).any(axis=1).all():
        return leaf
    return narrowed(np.asarray(leaf), casts.FLOAT32, path, _INFERRED)[()]


def _one_of_each_kind(leaves: Sequence[Any]) -> Sequence[Any]:
    if len(leaves) == 1:
        return leaves
    kinds = set(map(type, leaves))
    if kinds == {np.ndarray}:
        return list({(leaf.shape, leaf.dtype): leaf for leaf in leaves}.values())
    return leaves[:1] if len(kinds) == 1 and kinds <= {bytes, str, *values.SCALARS} else leaves


def _plainly_fits(spec: LeafSpec, leaf: Any) -> bool:
    return (
        isinstance(spec, TensorSpec)
        and isinstance(leaf, np.ndarray | np.generic)
        and leaf.dtype == spec.dtype
        and specs.shapes_agree(spec.shape, leaf.shape)
    )


def _gather(spec: Any, value: Any, found: list[Array]) -> bool:
    if not isinstance(spec, tuple | dict):
        found.append(value)
        return type(value) is np.ndarray and _plainly_fits(spec, value)
    same = type(value) is type(spec) and nests.mirrors(value, spec)
    return same and all(_gather(spec[key], value[key], found) for key in nests.keys_of(spec))


def _require(expected: Any, found: Any, path: str) -> None:
    if specs.same_kind(expected, found) and hasattr(expected, "dtype"):
        passes = casts.is_blank(found) or (found.dtype, expected.dtype) in _WIDENINGS
        timed = expected.dtype.kind == found.dtype.kind in "mM"
        if (passes or timed) and specs.shapes_agree(expected.shape, found.shape):
            return
    specs.require_compatible(expected, found, path)
