"""`group_by_reducer`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._core import specs, values
from headrace._core.blocks import Failure, Item, Rows
from headrace._core.specs import Spec
from headrace._ops.calls import ROWS_AT_ONCE, Mapper, call
from headrace._ops.scan import next_state
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg
from headrace._plan.infer import inferred
from headrace._plan.node import Stage, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits


@operator("group_by_reducer")
class GroupByReducer(Stage):
    """An element for each key, in the keys' order. Its position is a count of what it has given."""

    key_func: Callable[..., Any] = arg(checks.function)
    init_func: Callable[..., Any] = arg(checks.function)
    reduce_func: Callable[..., Any] = arg(checks.function)
    finalize_func: Callable[..., Any] = arg(checks.function)

    def spec(self, guess: bool) -> Spec:
        return inferred(self, self) if guess else specs.UNSEEN

    def traits(self) -> Traits:
        return Traits(Resume.REPLAY, compares=True)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        for done, item in enumerate(self.annotate_errors(self._items(run))):
            if done >= (at or 0):
                yield item, done.__add__

    def _items(self, run: Run) -> Iterator[Item]:
        states: dict[Any, Any] = {}
        with Cursor(self.source, run) as source:
            while chunk := source.pull(ROWS_AT_ONCE, ALL, ROWS_AT_ONCE):
                if isinstance(block := chunk[0], Failure):
                    yield block
                    continue
                for element in block.owned().elements():
                    try:
                        self._add(states, element)
                    except Exception as error:
                        yield Failure(error)
        finalize = Mapper(self.finalize_func, None, False, run.settings.block_bytes)
        for key in sorted(states):
            yield from finalize.items(Rows([states.pop(key)]), Demand())

    def _add(self, states: dict[Any, Any], element: Any) -> None:
        key = np.int64(checks.whole("the result of key_func", call(self.key_func, element)))
        state = states[key] if key in states else values.convert(self.init_func(key))
        states[key] = next_state(state, self.reduce_func(state, element))
