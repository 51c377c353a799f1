"""`scan`, which carries a state of the user's and so resumes by replay."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from headrace._core import casts, nests, specs, values
from headrace._core.blocks import Failure, Item, Rows
from headrace._core.errors import ArgumentTypeError, SpecError
from headrace._core.specs import Spec
from headrace._ops.bases import Replaying, SameLength
from headrace._ops.calls import ROWS_AT_ONCE, Mapper
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg
from headrace._plan.infer import inferred
from headrace._plan.node import operator
from headrace._plan.protocol import Demand
from headrace._plan.run import Run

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
class Scan(Replaying, SameLength):
    initial_state: Any
    scan_func: Callable[..., Any] = arg(checks.function)
    output_signature: Spec = arg(checks.optional(specs.check_spec), None)

    def spec(self, guess: bool) -> Spec:
        if self.output_signature is not None:
            return self.output_signature
        if not guess:
            return specs.UNSEEN
        step = self._stepper()
        return inferred(self, self.source, lambda element: values.convert_result(step(element)))

    def _stepper(self) -> Callable[[Any], Any]:
        state = nests.map_leaves(_copy_of, self.initial_state)

        def step(element: Any) -> Any:
            nonlocal state
            result = self.scan_func(state, element)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise ArgumentTypeError(
                    "scan_func must return a pair: the new state and the output"
                )
            state = next_state(state, result[0])
            # Unlike `map`, tf.data's `scan` makes one array of a list of its tensors.
            listed = type(result[1]) is list and self.output_signature is None
            return values.convert_result(result[1]) if listed else result[1]

        return step

    def items(self, run: Run, demand: Demand) -> Generator[Item, None, None]:
        mapper = Mapper(self._stepper(), self.output_signature, False, run.settings.block_bytes)
        with Cursor(self.source, run) as source:
            while chunk := source.pull(demand.want, demand.most, ROWS_AT_ONCE):
                if isinstance(chunk[0], Failure):
                    yield chunk[0]
                    continue
                # This keeps a tuple from being unpacked into several arguments.
                whole = Rows(list(zip(chunk[0].owned().elements())))
                yield from self.annotate_errors(mapper.items(whole, demand))
