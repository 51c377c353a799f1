"""Gathering rows from several inputs, and putting them in the order that was asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from headrace._core import casts, nests, specs
from headrace._core.arrays import Array, too_wide
from headrace._core.blocks import Block, Columns, Failure, Item, Rows, joined, with_failures
from headrace._core.composite import Composite
from headrace._core.errors import SpecError
from headrace._core.specs import Spec
from headrace._ops.elementwise import Elementwise
from headrace._ops.memory import Stored, reads_json
from headrace._ops.parallel import placed
from headrace._plan.cursor import Cursor
from headrace._plan.groups import Window
from headrace._plan.node import Node, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.seeding import run_of_input
from headrace._plan.selecting import select
from headrace._plan.traits import Traits
from headrace._plan.walks import walk

_MIXED_ROWS = 1 << 13


class Agreement:
    """Checks that inputs which feed one stream have one nest and the same dtypes. It looks at each
    input's first row, since a spec may not be known when the plan is built."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._checked: set[int] = set()
        self._spec: Spec = specs.UNSEEN

    def check(self, number: int, item: Item) -> None:
        if number in self._checked or not isinstance(item, Block):
            return
        row = item.cut(0, 1).elements()[0]
        spec = nests.map_leaves(_outline, row)
        if type(row) is dict and reads_json(self._node):
            spec = specs.UNSEEN  # One record does not tell the keys and dtypes of the next.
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


@operator("numbers", stored=False)
class _OneWindow(Stored):
    room: int

    def window(self, run: Run, row: int) -> Window:
        return Window(self.size(), self.room)


@operator("mixed", stored=False)
class FromParts(Elementwise):
    """Turns numbers into the rows of a concatenation."""

    whole: Node
    firsts: Array

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def traits(self) -> Traits:
        return super().traits()._replace(draws_per_row=bool(self.whole.random_states))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        agreement = Agreement(self.whole)
        with Cursor(self.source, run, at) as source, run.scope() as run:
            while chunk := source.pull(demand.want, demand.most, _MIXED_ROWS):
                if isinstance(chunk[0], Failure):
                    yield chunk
                    continue
                yield from placed(self.items(run, chunk[0].columns(), demand, agreement), chunk[1])

    def items(
        self, run: Run, numbers: Array, demand: Demand, agreement: Agreement, room: int = ALL
    ) -> Iterator[Item]:
        calls = any(node.functions() for node in walk(self.whole))
        owners = np.searchsorted(self.firsts, numbers, "right") - 1
        parts = self.whole.inputs
        with ExitStack() as stack:
            cursors = {}
            for owner in np.unique(owners).tolist():
                own = _OneWindow(
                    Columns(numbers[owners == owner] - self.firsts[owner], shared=True), room
                )
                part_run = run_of_input(self.whole, owner, run)
                cursors[owner] = stack.enter_context(Cursor(select(parts[owner], own), part_run))
            while len(owners):
                now, owners = np.split(owners, [min(demand.want if calls else ALL, _MIXED_ROWS)])
                items: list[Item] = []
                for owner, count in enumerate(np.bincount(now).tolist()):
                    for item in cursors[owner].next_rows(count) if count else ():
                        agreement.check(owner, item)
                        items.append(item)
                yield from put_back(items, np.argsort(now, kind="stable"))


def put_back(items: Sequence[Item], places: Array) -> Iterator[Item]:
    """The rows and failures of `items`, each moved to the place that `places` has for it."""
    blocks = [item for item in items if not isinstance(item, Failure)]
    failed = np.repeat([isinstance(item, Failure) for item in items], list(map(len, items)))
    failures = (item for item in items if isinstance(item, Failure))
    rows = (joined(blocks) if blocks else Rows([])).take(np.argsort(places[~failed]))
    ordered = enumerate(sorted(zip(places[failed].tolist(), failures, strict=True)))
    return with_failures(rows, ((at - n, at - n, failure) for n, (at, failure) in ordered))
