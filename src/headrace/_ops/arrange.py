"""Putting the fields of rows into another nest, with no work for each row."""

from __future__ import annotations

from typing import Any

from headrace._core import nests, specs
from headrace._core.blocks import Block, from_columns
from headrace._core.specs import Spec
from headrace._ops.elementwise import Elementwise
from headrace._ops.fields import field_of, key_in
from headrace._plan.node import operator


@operator("arrange")
class Arrange(Elementwise):
    nest: Any
    """Its leaves are keys of the input's rows."""

    def spec(self, guess: bool) -> Spec:
        if specs.is_unseen(given := self.source.spec(guess)):
            return specs.UNSEEN
        return nests.map_leaves(lambda key: given[key_in(given, key)], self.nest)

    def transform(self, block: Block) -> Block:
        return from_columns(
            nests.map_leaves(lambda key: field_of(block, key), self.nest), len(block)
        )
