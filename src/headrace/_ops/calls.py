"""Calling a user's function on the rows of a block."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from headrace._core import blocks, nests, specs, values
from headrace._core.arrays import to_array, too_wide
from headrace._core.blocks import Block, Columns, Failure, Item, Rows, alike_runs, slices_of
from headrace._core.errors import ArgumentTypeError, SpecError
from headrace._core.specs import Spec
from headrace._core.tensors import is_tensor, on_host_if_possible
from headrace._plan.functions import ready
from headrace._plan.functions.captures import Capture
from headrace._plan.protocol import Demand

ROWS_AT_ONCE = 1024
"""How many rows are made into Python objects before anyone has asked for them."""

_IMMUTABLE = values.SCALARS | {float, bool}
_WIDE = frozenset(map(np.dtype, (np.int64, np.uint64, np.float64)))


def call(fn: Callable[..., Any], element: Any) -> Any:
    return fn(*element) if type(element) is tuple else fn(element)


def _unlisted(result: Any) -> Any:
    """tf.data takes a whole result that is a list of its tensors for a tuple."""
    if type(result) is not list or "tensorflow" not in sys.modules:
        return result
    if values.PYTHON_NUMBERS.issuperset(map(type, result)):
        return result
    leaves = (leaf[0] if type(leaf) is list and leaf else leaf for leaf in nests.leaves((*result,)))
    return tuple(result) if any(map(specs.from_tensorflow, leaves)) else result


def _lists_in(row: Any) -> list[Any]:
    return [leaf for leaf in nests.leaves(row) if type(leaf) is list]


def measured(result: Any, whole: bool = True, kept: Sequence[Any] = ()) -> tuple[Any, int]:
    """`convert_result` and `size_of` in one, with short cuts for what functions mostly return.
    A field that is one of the lists in `kept` stays a list."""
    kind = type(result)
    if kind is np.ndarray and result.ndim and result.dtype.kind in "fiub":
        return result.copy(), result.nbytes
    if kind in values.SCALARS:
        return result, 40
    if kind is bytes or kind is str:
        return result, len(result) + 48
    if kind is tuple or kind is dict:
        parts, size = [], 64
        for part in result if kind is tuple else result.values():
            part, added = measured(part, False, kept)
            parts.append(part)
            size += added
        return tuple(parts) if kind is tuple else dict(zip(result, parts, strict=True)), size
    if kind is list and not whole and any(result is each for each in kept):
        return result, values.size_of(result)
    result = values.convert_result(_unlisted(result) if whole else result)
    return result, values.size_of(result)


def block_of(results: list[Any]) -> Block:
    """From results that are converted already, unless they are Python numbers."""
    kinds = set(map(type, results))
    if kinds.isdisjoint(values.PYTHON_NUMBERS):
        return Rows(results)
    if len(kinds) == 1:
        column = to_array(results)
        if column.dtype != np.float64 or (wide := too_wide(column)).all():
            return Columns(column, len(results))
        # Each takes the dtype that it would alone, or the ends of blocks would show.
        return Rows(
            [x if keep else np.float32(x) for x, keep in zip(column, wide.tolist(), strict=True)]
        )
    numbers = values.PYTHON_NUMBERS
    return Rows([values.convert_result(r) if type(r) in numbers else r for r in results])


def verdict(result: Any) -> bool:
    """A predicate's result as a bool."""
    if result is None:
        raise ArgumentTypeError(
            "a predicate must return one truth value, not None. Return False for an element that "
            "fails it, or bool(...) of a value that may be None, such as a match"
        )
    if isinstance(result, list | tuple | Mapping) or getattr(result, "ndim", 0) > 0:
        found = specs.show(specs.spec_of(result))
        raise ArgumentTypeError(f"a predicate must return one truth value, not {found}")
    return bool(result)


@dataclass(frozen=True, slots=True)
class Mapper:
    """Turns each row of a block into a row or a failure. It is sent to worker processes too."""

    fn: Callable[..., Any]
    signature: Spec
    """What the results are cast to, or None."""
    vectorized: bool
    block_bytes: int
    keeps_lists: bool = False
    """Whether a list that the function only passes on stays one, as those of JSON must."""

    def items(self, block: Block, demand: Demand) -> Iterator[Item]:
        if not self.vectorized:
            return self._one_by_one(block, demand)
        if not block.regular and any(map(is_tensor, nests.leaves(block.elements()[0]))):
            block = Rows([nests.map_leaves(on_host_if_possible, row) for row in block.elements()])
        return (item for run in alike_runs(block) for item in self._stacked(run))

    def conformed(self, result: Any, signature: Spec) -> Any:
        try:
            return values.conform(signature, result, exact=True)
        except SpecError as error:
            raise SpecError(f"the result does not fit output_signature: {error}") from None

    def _ready(self, row: Any) -> Callable[..., Any]:
        return ready(self.fn, row)

    def _one_by_one(self, block: Block, demand: Demand) -> Iterator[Item]:
        signature, limit = self.signature, self.block_bytes
        plain, small = (_IMMUTABLE, 2**31) if signature is None else (frozenset(), 0)
        elements, keeps = block.owned().elements(), self.keeps_lists
        rows, left, changes = iter(elements), len(block), -1
        while left:
            if changes != Capture.changes:
                changes, fn = Capture.changes, self._ready(elements[0])
            results: list[Any] = []
            size, failure = 0, None
            try:
                for row in islice(rows, min(demand.want, left)):
                    kept = _lists_in(row) if keeps else ()
                    result = fn(*row) if type(row) is tuple else fn(row)
                    kind = type(result)
                    if kind in plain or (kind is int and -small <= result < small):
                        results.append(result)
                        continue
                    if signature is None:
                        result, added = measured(result, True, kept)
                    else:
                        added = values.size_of(result := self.conformed(result, signature))
                    results.append(result)
                    if (size := size + added) > limit:
                        break
            except Exception as error:
                failure = Failure(error)
            if results:
                left -= len(results)
                yield block_of(results)
            if failure:
                left -= 1
                yield failure

    def _stacked(self, block: Block) -> Iterator[Item]:
        signature = None if self.signature is None else specs.batched(self.signature, None)

        def work(part: Block) -> Any:
            # A copy, since the function may write to it and then fail.
            given = call(self.fn, values.copy(part.columns()))
            return _by_row(given) if signature is None else self.conformed(given, signature)

        for rows, result in blocks.halving(work, block):
            yield result if isinstance(result, Failure) else _sliced(result, rows)


def _by_row(result: Any) -> Any:
    """A vectorized function's result, converted. Where a list's large numbers would widen the
    other rows of the block too, it stays a list, of rows that were converted one by one."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Mapping):
            return nests.map_leaves(convert, dict(leaf))
        whole = values.convert_result(leaf)
        if not isinstance(leaf, list) or whole.dtype not in _WIDE:
            return whole
        typed = all(getattr(row, "dtype", None) is whole.dtype for row in leaf)
        return whole if typed else [values.convert_result([row])[0] for row in leaf]

    return nests.map_leaves(convert, _unlisted(result))


def _sliced(result: Any, rows: int) -> Block:
    leaves = nests.leaves(result)
    sizes = {(len(x),) if type(x) is list else tuple(getattr(x, "shape", ()))[:1] for x in leaves}
    if sizes != {(rows,)}:
        raise SpecError(
            f"a vectorized function must return one row for each that it gets, but it got {rows} "
            f"and returned {specs.show(specs.spec_of(result))}"
        )
    # The spec is inferred from single rows, which do not show that they were ragged.
    block = slices_of(result)
    return block if block.regular else Rows(block.elements())
