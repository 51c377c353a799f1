"""`scan`, which carries a state of the user's from row to row."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from headrace._core import casts, nests, specs, values
from headrace._core.blocks import Failure, Rows
from headrace._core.errors import ArgumentTypeError, SpecError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec
from headrace._ops.bases import SameLength
from headrace._ops.calls import ROWS_AT_ONCE, Mapper
from headrace._ops.carrying import Carrying, Items
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg
from headrace._plan.infer import inferred
from headrace._plan.node import operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import POSITION_BYTES, Run
from headrace._plan.stored.packed import Unpackable, packed, plain_copy
from headrace._plan.traits import Resume, Traits

_LARGEST_HALF = 65504


def next_state(old: Any, new: Any) -> Any:
    """A state keeps its nest. Its leaves may grow, and a Python number takes the old dtype."""
    if type(new) is type(old) and type(new) in values.SCALARS:
        return new
    if isinstance(old, tuple) and nests.mirrors(new, old):
        new = nests.rebuild(old, new)
    try:
        return nests.combine(_next_leaf, [old, new])
    except SpecError:
        new = values.convert_result(new)  # It may hold a Mapping, which becomes a dict.
    try:
        return nests.combine(_next_leaf, [old, new])
    except SpecError as error:
        raise SpecError(f"the new state does not match the old one: {error}") from None


def _next_leaf(pair: Sequence[Any], path: str) -> Any:
    old, new = pair
    if type(new) in (int, float) and isinstance(old, np.floating):
        if abs(new) <= _LARGEST_HALF or old.itemsize >= 8:
            return type(old)(new)
        new = values.convert_result(float(new))
        if new.dtype == np.float32:
            with suppress(OverflowError):
                return casts.cast(new, old.dtype)[()]
    if type(new) is int and isinstance(old, np.integer):
        with suppress(OverflowError):
            return type(old)(new)
    return values.convert_result(new)


def _copy_of(leaf: Any) -> Any:
    """A copy of the initial state, which may be an object that the function changes in place."""
    if isinstance(leaf, values.DatasetValue):
        return leaf
    fresh = deepcopy(leaf)
    if specs.from_tensorflow(leaf) and hasattr(getattr(leaf, "_implementation", None), "parent"):
        # A TensorArray's `write` returns what this refers to, which would still be the original.
        fresh._implementation.parent = weakref.ref(fresh)
    return fresh


@operator("scan")
class Scan(Carrying, SameLength):
    initial_state: Any
    scan_func: Callable[..., Any] = arg(checks.function)
    output_signature: Spec = arg(checks.optional(specs.check_spec), None)

    def spec(self, guess: bool) -> Spec:
        if self.output_signature is not None:
            return self.output_signature
        if not guess:
            return specs.UNSEEN
        step = _Stepper(self, None).step
        return inferred(self, self.source, lambda element: values.convert_result(step(element)))

    @cached_property
    def _saves(self) -> bool:
        try:
            plain_copy(self.initial_state, POSITION_BYTES)
        except Unpackable:
            return False
        return True

    def traits(self) -> Traits:
        return Traits(saves_values=True) if self._saves else Traits(Resume.REPLAY)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if at and self._saves:
            packed(self.initial_state)  # This makes its namedtuples' classes known by name.
        return super().chunks(run, at, demand)

    def items(
        self, source: Cursor, carried: tuple[Any, ...] | None, run: Run, demand: Demand
    ) -> Items:
        stepper, saves = _Stepper(self, carried), self._saves
        mapper = Mapper(stepper.step, self.output_signature, False, run.settings.block_bytes)
        while chunk := source.pull(demand.want, demand.most, ROWS_AT_ONCE):
            block, after = chunk
            if isinstance(block, Failure):
                yield block, (partial(after, 1), (stepper.state,)) if saves else None
                continue
            # This keeps a tuple from being unpacked into several arguments.
            whole = Rows(list(zip(block.owned().elements())))
            given = stepper.steps = 0
            for item in self.annotate_errors(mapper.items(whole, demand)):
                given += len(item)
                # The rows before a failure come only when the failing step has had the state.
                current = saves and given == stepper.steps
                yield item, (partial(after, given), (stepper.state,)) if current else None


class _Stepper:
    __slots__ = ("_node", "state", "steps")

    def __init__(self, node: Scan, carried: tuple[Any, ...] | None) -> None:
        self._node, self.steps = node, 0
        self.state = carried[0] if carried else nests.map_leaves(_copy_of, node.initial_state)

    def step(self, element: Any) -> Any:
        self.steps += 1
        result = self._node.scan_func(self.state, element)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentTypeError("scan_func must return a pair: the new state and the output")
        self.state = next_state(self.state, result[0])
        # Unlike `map`, tf.data's `scan` makes one array of a list of its tensors.
        listed = type(result[1]) is list and self._node.output_signature is None
        return values.convert_result(result[1]) if listed else result[1]
