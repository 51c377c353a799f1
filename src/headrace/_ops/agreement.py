"""The check that inputs which feed one stream have one nest and the same dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._core import casts, nests, specs
from headrace._core.arrays import too_wide
from headrace._core.blocks import Block, Item
from headrace._core.composite import Composite
from headrace._core.errors import SpecError
from headrace._core.specs import Spec
from headrace._plan.node import Node


class Agreement:
    """Looks at each input's first row, since a spec may not be known when the plan is built."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._checked: set[int] = set()
        self._spec: Spec = specs.UNSEEN

    def check(self, number: int, item: Item) -> None:
        if number in self._checked or not isinstance(item, Block):
            return
        spec = nests.map_leaves(_outline, item.cut(0, 1).elements()[0])
        try:
            self._spec = specs.widened(self._spec, spec) if self._checked else spec
        except SpecError as error:
            raise self._node.annotate_error(
                SpecError(f"input {number} does not match: {error}")
            ) from None
        self._checked.add(number)


def _outline(leaf: Any) -> Spec:
    if isinstance(leaf, np.ndarray | np.generic):
        # An empty list and a large Python float do not tell the dtype of the rows after them.
        if casts.is_blank(leaf) or (leaf.dtype == np.float64 and too_wide(np.asarray(leaf)).any()):
            return specs.UNSEEN
    elif not isinstance(leaf, Composite | bytes | str):
        return specs.UNSEEN
    return specs.spec_of(leaf)
