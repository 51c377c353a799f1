"""`rejection_resample`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from headrace._core import specs, values
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item, Rows
from headrace._core.errors import ArgumentError
from headrace._core.specs import Spec
from headrace._ops.calls import ROWS_AT_ONCE, call
from headrace._ops.carrying import Carrying, Items
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg, link
from headrace._plan.infer import inferred
from headrace._plan.node import operator
from headrace._plan.protocol import Demand
from headrace._plan.random_state import RandomState, uniform
from headrace._plan.run import Run
from headrace._plan.traits import Traits

# Each class starts with this count, so that the first elements do not swing the estimate.
_PRIOR_COUNT = 10.0


@operator("rejection_resample")
class Resample(Carrying):
    class_func: Callable[..., Any] = arg(checks.function)
    target_dist: tuple[float, ...] = arg(checks.shares)
    initial_dist: tuple[float, ...] | None = arg(checks.optional(checks.shares), None)
    random_state: RandomState = link(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.initial_dist is not None and len(self.initial_dist) != len(self.target_dist):
            raise ArgumentError("initial_dist and target_dist must be equally long")

    def spec(self, guess: bool) -> Spec:
        label = inferred(self, self.source, self._class_of) if guess else specs.UNSEEN
        return label, self.source.spec(guess)

    def traits(self) -> Traits:
        return Traits(saves_values=True, reorders=self.random_state.varies)

    def _class_of(self, element: Any) -> Any:
        label = values.convert_result(call(self.class_func, element))
        name = "the result of class_func"
        checks.index_below(name, checks.whole(name, label), len(self.target_dist))
        return label

    def items(
        self, source: Cursor, carried: tuple[Any, ...] | None, run: Run, demand: Demand
    ) -> Items:
        done, counts = carried or (0, None)
        key, odds = run.key(self.random_state, "resample"), _AcceptanceRates(self, counts)
        while chunk := source.pull(demand.want, limit=min(demand.want, ROWS_AT_ONCE)):
            block, after = chunk
            if isinstance(block, Failure):
                yield block, (partial(after, 1), (done + 1, odds.counts()))
            else:
                for item, rows in self._sifted(block, uniform(key, done, len(block)), odds):
                    yield item, (partial(after, rows), (done + rows, odds.counts()))
            done += len(block)

    def _sifted(
        self, block: Block, draws: Array, odds: _AcceptanceRates
    ) -> Iterator[tuple[Item, int]]:
        """Each item, with the rows of `block` that have been decided."""
        kept: list[tuple[Any, Any]] = []
        for at, (element, draw) in enumerate(zip(block.owned().elements(), draws, strict=True)):
            try:
                label = self._class_of(element)
            except Exception as error:
                if kept:
                    yield Rows(kept), at
                yield Failure(self.annotate_error(error)), at + 1
                kept = []
            else:
                if odds.accept(label, draw):
                    kept.append((label, values.detached(element)))
        if kept:
            yield Rows(kept), len(block)


class _AcceptanceRates:
    """How much more of each class is wanted than there is. The most wanted is always accepted."""

    def __init__(self, node: Resample, counts: Array | None) -> None:
        self._target, self._estimating = np.array(node.target_dist), node.initial_dist is None
        first = node.initial_dist or [_PRIOR_COUNT] * len(self._target)
        self._found = found = np.array(first if counts is None else counts, np.float64)
        self._lack = np.divide(self._target, found, out=np.zeros_like(found), where=found > 0)

    def counts(self) -> Array | None:
        """What the estimate rests on."""
        return self._found if self._estimating else None

    def accept(self, label: int, draw: float) -> bool:
        if self._estimating:
            self._found[label] += 1
            self._lack[label] = self._target[label] / self._found[label]
        return bool(draw * self._lack.max() < self._lack[label])
