"""`global_shuffle`: row `i` is the row of the input that a keyed permutation makes of `i`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from headrace._core.blocks import Block, Columns
from headrace._core.errors import ArgumentError
from headrace._core.specs import Spec
from headrace._kernel import rng as kernel
from headrace._ops.bases import Composite
from headrace._ops.indexed import Indexed, RowNumbers, Which, as_array, spaced
from headrace._plan.fields import link
from headrace._plan.indices import Share
from headrace._plan.node import INFINITE, Node, operator
from headrace._plan.protocol import ALL
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.selecting import count_rows, select
from headrace._plan.traits import Traits
from headrace._plan.walks import reordering, walk

# Blocks of numbers are small, so that a reader which stops soon wastes little.
_NUMBERS_SHARE = 4
_PLACEHOLDER_ROWS = 1 << 24


@operator("permutation", stored=False)
class _Permutation(RowNumbers):
    random_state: RandomState = link()
    part: tuple[int, ...]

    def traits(self) -> Traits:
        return Traits(only_picks=True, reorders=True)

    def row_bytes(self) -> int:
        return 8 * _NUMBERS_SHARE

    def rows(self, run: Run, which: Which) -> Block:
        key = run.key(self.random_state, "global_shuffle", *self.part)
        numbers = as_array(which) if isinstance(which, range) else np.array(which, np.int64)
        kernel.permute(key, self.length, numbers)
        return Columns(numbers, len(numbers))


@operator("global_shuffle")
class GlobalShuffle(Composite):
    random_state: RandomState = link(kw_only=True)
    part: tuple[int, ...] = ()
    """The count, index and alignment of each share. A share has the same rows in any epoch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        count_rows(self.source, read=False)  # This refuses an input with no random access.
        if placeholder_plan(self.source).cardinality() == INFINITE:
            raise ArgumentError("global_shuffle cannot permute a dataset that has no end")

    def _order(self) -> Node:
        if (size := count_rows(self.source)) >= ALL:
            raise ArgumentError(f"global_shuffle permutes fewer than {ALL:,} rows")
        start, stop = 0, size
        for at in range(0, len(self.part), 3):
            start, stop = Share(*self.part[at : at + 3]).bounds(start, stop)
        order = _Permutation(stop - start, self.random_state, self.part, origin=self.origin)
        return spaced(order, start)

    @property
    def lowered(self) -> Node:
        """The same rows, with the permutation below every other stage."""
        return select(self.source, self._order())

    def cardinality(self) -> int:
        return self._order().cardinality()

    def row_count(self, read: bool) -> int:
        return self.cardinality() if read else count_rows(self.source, read)

    def traits(self) -> Traits:
        return Traits(reorders=True, keeps_rows=True)

    def partition(self, share: Share) -> Node | None:
        return None if reordering(self.source) else self.altered(part=(*self.part, *share))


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
    for node in walk(last):
        if isinstance(node, GlobalShuffle):
            made[node] = _Placeholder(node.spec)
        elif any(part in made for part in node.inputs):
            made[node] = node.altered(**node.with_inputs(made))
    return made.get(last, last)


def unshuffled(node: Node) -> Node:
    """Without the shuffles whose order a permutation of the output would only undo."""
    traits = node.traits()
    if not node.inputs or not (traits.shuffles or traits.elementwise or traits.reads_files):
        return node
    source = unshuffled(given := node.inputs[0])
    if traits.shuffles:
        return source
    return node if source is given else node.altered(**node.with_inputs({given: source}))
