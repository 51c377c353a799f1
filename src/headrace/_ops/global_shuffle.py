"""`global_shuffle`: row `i` is the row of the input that a keyed permutation makes of `i`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from functools import singledispatch
from typing import Any

import numpy as np

from headrace._core.blocks import Block, Columns
from headrace._core.errors import ArgumentError
from headrace._core.specs import Spec, TensorSpec
from headrace._kernel import rng as kernel
from headrace._ops.access import Access, Picked, access, spaced
from headrace._ops.indexed import Indexed, Selection, Which
from headrace._ops.shuffle import Shuffle
from headrace._plan.cursor import Cursor
from headrace._plan.indices import Strides
from headrace._plan.node import INFINITE, Elementwise, Node, Stage, operator, reordering, walk
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run

# Little is made that a reader who has just resumed, or stops soon, does not use.
_NUMBERS_SHARE = 4
_PLACEHOLDER_ROWS = 1 << 24


@operator("permutation", stored=False)
class _Permutation(Indexed):
    length: int
    random_state: RandomState
    part: tuple[int, ...]

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((), np.int64)

    def cardinality(self) -> int:
        return self.length

    def reorders(self) -> bool:
        return True

    def row_bytes(self) -> int:
        return 8 * _NUMBERS_SHARE

    def rows(self, run: Run, which: Which) -> Block:
        if isinstance(which, range):
            numbers = np.arange(which.start, which.stop, which.step, dtype=np.int64)
        else:
            numbers = np.array(which, np.int64)
        kernel.permute(
            run.key(self.random_state, "global_shuffle", *self.part), self.length, numbers
        )
        return Columns(numbers, len(numbers))


@operator("global_shuffle")
class GlobalShuffle(Stage):
    random_state: RandomState = field(kw_only=True)
    part: tuple[int, ...] = ()
    """The count, index and grain of each share taken. A share has the same rows in any epoch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.__dict__["_access"] = access(self.source)
        if placeholder_plan(self.source).cardinality() == INFINITE:
            raise ArgumentError("global_shuffle cannot permute a dataset that has no end")

    @property
    def _below(self) -> Access:
        below: Access = self.__dict__["_access"]
        return below

    def _order(self) -> Indexed:
        if (size := self._below.size()) >= ALL:
            raise ArgumentError(f"global_shuffle permutes fewer than {ALL:,} rows")
        own: Node | None = _Permutation(size, self.random_state, ())
        start = 0
        for at in range(0, len(self.part), 3):
            own = own and own.partition(*self.part[at : at + 3])
            assert isinstance(own, Selection)
            start, size = start + own.start, own.size()
        return spaced(_Permutation(size, self.random_state, self.part, origin=self.origin), start)

    @property
    def lowered(self) -> Node:
        """The same rows, with the permutation below every other stage."""
        return self._below.rows(self._order())

    def cardinality(self) -> int:
        return self._order().cardinality()

    def reorders(self) -> bool:
        return True

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        if reordering(self.source):
            return None
        return self.altered(part=(*self.part, count, index, alignment))

    def select(self, strides: Strides) -> Node:
        return self.lowered.select(strides)

    def hoisted(self) -> Elementwise | None:
        return self.lowered.hoisted()

    def advice(self) -> str:
        return "Where random reads are slow, use shuffle_splits and then shuffle."

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with Cursor(self.lowered, run, at) as source:
            while chunk := source.pull(demand.want, demand.most):
                yield chunk


@access.register
def _shuffled(node: GlobalShuffle) -> Access:
    return Access(
        node.cardinality, lambda numbers: node._below.rows(Picked(node._order(), numbers))
    )


@operator("unread", stored=False)
class _Placeholder(Indexed):
    spec_of: Callable[[bool], Spec]

    def spec(self, guess: bool) -> Spec:
        return self.spec_of(guess)

    def cardinality(self) -> int:
        return _PLACEHOLDER_ROWS


def placeholder_plan(last: Node) -> Node:
    """A plan of the same form that cannot be run, and whose known lengths are made up.

    It answers what is asked while a plan is built, when the real lengths would cost an index.
    """
    made: dict[Node, Node] = {}

    def swapped(link: Any) -> Any:
        if isinstance(link, tuple):
            return tuple(map(swapped, link))
        return made.get(link, link) if isinstance(link, Node) else link

    for node in walk(last):
        if isinstance(node, GlobalShuffle):
            made[node] = _Placeholder(node.spec)
        elif any(part in made for part in node.inputs):
            links = {name: swapped(getattr(node, name)) for name in node._links}
            made[node] = node.altered(**links)
    return made.get(last, last)


@singledispatch
def unshuffled(node: Node) -> Node:
    """Without the shuffles whose order a permutation of the output would only undo."""
    if isinstance(node, Shuffle):
        return unshuffled(node.source)
    if isinstance(node, Elementwise) and (source := unshuffled(node.source)) is not node.source:
        return node.altered(source=source)
    return node
