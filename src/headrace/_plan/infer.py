"""Guessing the spec of what a user's function returns, from a few real elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial, reduce
from typing import Any

import numpy as np

from headrace._core import casts, nests, specs, values
from headrace._core.arrays import Array
from headrace._core.blocks import Failure
from headrace._core.errors import SpecError
from headrace._core.specs import Spec
from headrace._plan.node import Node
from headrace._plan.sampling import SAMPLES, first_elements, recording

_SAMPLES_WHILE_BLANK = 128

Sizes = list[int | None]


def inferred(node: Node, source: Node, call: Callable[[Any], Any] | None = None) -> Spec:
    """The spec of `call(element)` for the elements of `source`, kept on `node`."""
    if inferred not in node.memo:
        with recording():
            node.memo.setdefault(inferred, _infer(node, source, call))
    return node.memo[inferred]


def _infer(node: Node, source: Node, call: Callable[[Any], Any] | None) -> Spec:
    samples = _Samples(call)
    first, error = None, None
    with closing(first_elements(source)) as elements:
        for element in elements:
            failure = element.release() if isinstance(element, Failure) else samples.add(element)
            error = error or failure
            if not failure and len(samples.made) == 1:
                first = element
            if samples.suffice():
                break
    if not samples.made:
        why = f"its first elements all fail ({error!r})" if error else "it has no elements"
        raise SpecError(
            f"the spec of {node.where()}, cannot be inferred, because {why}. "
            "Declare it with output_signature= on this stage, or on a map after it"
        ) from error
    unknown: list[Sizes] = []
    if call is not None:
        declared = source.spec(guess=True)
        samples.add_resized(first, declared)
        unknown = _unknown_sizes(declared, samples.given)
    try:
        return _following(reduce(specs.covering, samples.made), len(samples.made), unknown)
    except SpecError as mismatch:
        raise SpecError(
            f"{node.where()}, gives elements that share no spec: "
            f"{mismatch}. Give them one nest and dtype, or declare it with output_signature="
        ) from None


class _Samples:
    """The specs of some elements, and of what a function made of them."""

    def __init__(self, call: Callable[[Any], Any] | None) -> None:
        self._call = call
        self.given: list[Spec] = []
        self.made: list[Spec] = []

    def add(self, element: Any) -> Exception | None:
        """Gives the error, if the element fails."""
        try:
            # A Python list in a row stays one object, and may be ragged.
            given = specs.spec_of(nests.map_leaves(lambda v: "" if type(v) is list else v, element))
            made = specs.spec_of(self._call(values.copy(element))) if self._call else given
        except Exception as error:
            return error
        self.given.append(given)
        self.made.append(made)
        return None

    def suffice(self) -> bool:
        """A leaf that was an empty list each time has not shown its dtype yet."""
        if len(self.made) < SAMPLES:
            return False
        columns = zip(*map(_arrays, self.made), strict=False)
        blank = any(all(map(casts.is_blank, column)) for column in columns)
        return not blank or len(self.made) >= _SAMPLES_WHILE_BLANK

    def add_resized(self, element: Any, declared: Spec) -> None:
        """A batch of another size tells its axis from one that only happens to be as long."""
        has_batch = any(map(_leads_with_unknown, nests.leaves(declared)))
        if not has_batch or not specs.compatible(declared, self.given[0]):
            return
        # Doubling is for a function that needs the size to divide, as a reshape does.
        for resize in (_one_off, _doubled):
            if not self.add(nests.combine(partial(_resized, resize), [element, declared])):
                return


def _leads_with_unknown(leaf: Any) -> bool:
    return isinstance(leaf, specs.TensorSpec) and (leaf.shape or ())[:1] == (None,)


def _resized(resize: Callable[[Array], Array], pair: Sequence[Any], path: str) -> Any:
    leaf, spec = pair
    return resize(leaf) if _leads_with_unknown(spec) else leaf


def _one_off(array: Array) -> Array:
    return array[:-1] if len(array) > 2 else np.concatenate([array, array[:1]])


def _doubled(array: Array) -> Array:
    return np.concatenate([array, array])


def _arrays(spec: Spec) -> list[Any]:
    """The leaves that have a shape, also within datasets and optionals."""
    return [
        array
        for leaf in nests.sorted_leaves(spec)
        for array in (_arrays(leaf.element_spec) if hasattr(leaf, "element_spec") else [leaf])
    ]


def _unknown_sizes(declared: Spec, given: list[Spec]) -> list[Sizes]:
    """For each axis that the input's spec leaves open, its size in each sample."""
    found = []
    for leaf, *samples in zip(_arrays(declared), *map(_arrays, given), strict=False):
        for axis, size in enumerate(getattr(leaf, "shape", None) or ()):
            if size is None:
                found.append([_size(sample, axis) for sample in samples])
    return found


def _size(leaf: Any, axis: int) -> int | None:
    shape = getattr(leaf, "shape", None) or ()
    return shape[axis] if axis < len(shape) else None


def _following(spec: Spec, samples: int, unknown: list[Sizes]) -> Spec:
    """`spec`, without the sizes that were those of an unknown input axis in every sample."""

    def loosen(leaf: Any) -> Any:
        if hasattr(leaf, "element_spec"):
            return type(leaf)(nests.map_leaves(loosen, leaf.element_spec))
        if not getattr(leaf, "shape", None):
            return leaf
        shape = [None if [size] * samples in unknown else size for size in leaf.shape]
        return leaf._like(shape, leaf.dtype)

    return nests.map_leaves(loosen, spec)
