"""Sources with random access, among them ranges and random numbers."""

from __future__ import annotations

from functools import partial
from operator import index
from typing import Any, cast

import numpy as np

from headrace._core import casts, specs
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns
from headrace._core.errors import ArgumentError, SpecError, StateError
from headrace._core.specs import Spec, TensorSpec
from headrace._plan import checks
from headrace._plan.fields import arg, link
from headrace._plan.groups import Window
from headrace._plan.indices import Share, Strides
from headrace._plan.node import INFINITE, Node, abstract, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import RandomState, random_bits, uniform
from headrace._plan.run import Run
from headrace._plan.traits import Traits

Which = range | Array

GATHERED = 4
"""A gathered block is read again at once, so it is this many times smaller for the cache."""
_INT64 = np.dtype(np.int64)


class _CounterOverflowError(SpecError):
    """Some of the rows asked for lie beyond a counter's dtype."""


@abstract
class Indexed(Node):
    """A source of known length that gives any rows directly. Its position is a row number."""

    def rows(self, run: Run, which: Which) -> Block:
        raise NotImplementedError

    def row_bytes(self) -> int:
        return 8

    def traits(self) -> Traits:
        return Traits(only_picks=True)

    def size(self) -> int:
        size = self.cardinality()
        return ALL if size == INFINITE else size

    def row_count(self, read: bool) -> int | None:
        return self.size()

    def partition(self, share: Share) -> Node | None:
        size = self.cardinality()
        return None if size == INFINITE else Picked(self, Strides(1, 0, 1, *share.bounds(0, size)))

    def select(self, indices: Strides | Node) -> Node:
        if isinstance(indices, Strides):
            indices.tell(self.size())
        return Picked(self, indices)

    def step(self, run: Run) -> int:
        """The rows in a block."""
        return max(run.settings.block_bytes // self.row_bytes(), 1)

    def blocks_at_once(self) -> int:
        """Rows that are asked for at once come in one block, if they are at most so many blocks."""
        return 1

    def first_row(self, at: Position, mark: str = "") -> int:
        """A position has a `mark` too, where an order depends on more than the length."""
        row, saved = at if isinstance(at, list) and isinstance(at[-1], str) else (at or 0, "")
        if at and saved != mark:
            raise StateError(
                "global_shuffle had another order when this state was saved, since the rows lay in "
                "other groups, as after a move between a disk and a store or when a cache is "
                "written anew. Read the data from where it was, or start the epoch anew"
            )
        return index(row)

    def window(self, run: Run, row: int) -> Window:
        """For a source of row numbers: the window that this row of it lies in."""
        return Window(self.size())

    def fetch(self, run: Run, which: Which) -> Block:
        """`rows`, for a stage that reaches in directly."""
        if run.recorder is None:
            return self.rows(run, which)
        run.recorder.count(self.original, len(which))
        return run.recorder.timed(self.original, partial(self.rows, run, which))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        done, size, step = self.first_row(at), self.size(), self.step(run)
        largest = step * self.blocks_at_once()
        while done < size:
            wanted = demand.want if step < demand.want <= largest else step
            stop = done + min(wanted, size - done, demand.most)
            try:
                block = self.rows(run, range(done, stop))
            except _CounterOverflowError:
                if not (step := (stop - done) // 2):  # The rows that fit come first.
                    raise
                continue
            yield block, done.__add__
            done = stop


def as_array(which: Which) -> Array:
    if isinstance(which, range):
        return np.arange(which.start, which.stop, which.step, dtype=np.int64)
    return which


def range_length(start: int, stop: int, step: int) -> int:
    return max(-((start - stop) // step), 0)


@abstract
class RowNumbers(Indexed):
    """Says which rows of another plan to take."""

    length: int

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((), np.int64)

    def cardinality(self) -> int:
        return self.length


@operator("picked", stored=False)
class Picked(Indexed):
    """The rows of `whole` at these indices."""

    whole: Indexed = link()
    indices: Any = link()
    """`Strides`, or an `Indexed` source of numbers."""

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def cardinality(self) -> int:
        if not isinstance(strides := self.indices, Strides):
            return int(self.indices.cardinality())
        size = min(self.whole.size(), strides.end)
        endless = size == ALL and self.whole.cardinality() == INFINITE
        return INFINITE if endless else strides.count(size)

    def row_bytes(self) -> int:
        size = self.whole.row_bytes()
        # A power of two, so that the usual batch sizes divide a block and no batch is joined.
        return size if isinstance(self.indices, Strides) else GATHERED << (size.bit_length() - 1)

    def blocks_at_once(self) -> int:
        return self.whole.blocks_at_once()

    def rows(self, run: Run, which: Which) -> Block:
        if not isinstance(strides := self.indices, Strides):
            which = self.indices.rows(run, which).columns()
        elif isinstance(which, range) and not strides.shared:
            which = range(strides.begin + which.start, strides.begin + which.stop, which.step)
        elif strides.width == 1:  # This needs no division.
            which = strides.position(0) + as_array(which) * strides.period
        else:
            which = strides.positions(as_array(which))
        return self.whole.fetch(run, which)

    def first_row(self, at: Position, mark: str = "") -> int:
        row = Indexed.first_row(self, at, mark)
        return 0 if isinstance(self.indices, Strides) and self.indices.anew else row

    def window(self, run: Run, row: int) -> Window:
        if not isinstance(strides := self.indices, Strides):
            return cast(Indexed, self.indices).window(run, row)
        window = self.whole.window(run, strides.position(row))
        return window._replace(stop=strides.count(window.stop))


def spaced(numbers: Node, start: int, stride: int = 1) -> Node:
    return numbers if (start, stride) == (0, 1) else Picked(Range(start, None, stride), numbers)


def int64(name: str, value: Any) -> int:
    number = value if type(value) is int else checks.whole(name, value)
    if not -(2**63) <= number < 2**63:
        raise ArgumentError(f"{name} must fit in int64, which {number} does not")
    return number


def numeric(name: str, value: Any) -> np.dtype[Any]:
    dtype = _INT64 if value is np.int64 else specs.as_dtype(value, name)
    if dtype.kind in "OmM":
        raise ArgumentError(f"{name} must be a dtype of numbers, not {dtype}")
    return dtype


def _holds(dtype: np.dtype[Any], value: int) -> bool:
    try:
        casts.cast(value, dtype)
    except OverflowError:
        return False
    return True


@operator("range")
class Range(Indexed):
    start: int = arg(int64)
    stop: int | None = arg(checks.optional(int64))
    """None for a counter, which has no end."""
    stride: int = arg(int64, 1)
    output_type: np.dtype[Any] = arg(numeric, _INT64)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop is None:
            return
        if self.stride == 0:
            raise ArgumentError("step must not be 0")
        if self.output_type is not _INT64 and (size := self.cardinality()):
            for value in (self.start, self.start + (size - 1) * self.stride):
                if not _holds(self.output_type, value):
                    raise ArgumentError(f"output_type {self.output_type} cannot hold {value}")

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((), self.output_type)

    def cardinality(self) -> int:
        return INFINITE if self.stop is None else range_length(self.start, self.stop, self.stride)

    def rows(self, run: Run, which: Which) -> Block:
        if self.stride == 1 and self.stop is not None and isinstance(which, range):
            numbers = np.arange(
                self.start + which.start, self.start + which.stop, which.step, dtype=_INT64
            )
        else:
            numbers = as_array(which) * self.stride + self.start
        if self.stop is None and len(which):
            last = which[-1] if isinstance(which, range) else int(which.max())
            for value in (self.start, self.start + last * self.stride):
                if not (_holds(_INT64, value) and _holds(self.output_type, value)):
                    raise _CounterOverflowError(
                        f"counter, added at {self.origin}, has come to {value}, which is too large "
                        f"for {self.output_type}. Give it a wider dtype, or end it with take"
                    )
        return Columns(numbers.astype(self.output_type, copy=False), len(which))

    def traits(self) -> Traits:
        return Traits(only_picks=True, counts=True)


@operator("random")
class Random(Indexed):
    random_state: RandomState = link()
    floats: bool = False
    part: tuple[int, ...] = ()

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((), np.float64 if self.floats else np.int64)

    def cardinality(self) -> int:
        return INFINITE

    def traits(self) -> Traits:
        return Traits(only_picks=True, reorders=self.random_state.varies)

    def rows(self, run: Run, which: Which) -> Block:
        first, stop = int(np.min(wanted := as_array(which))), int(np.max(wanted)) + 1
        key = run.key(self.random_state, "random", *self.part)
        if self.floats:
            return Columns(uniform(key, first, stop - first)[wanted - first])
        bits = random_bits(key, first, stop - first)[wanted - first]
        return Columns((bits >> np.uint64(32)).astype(np.int64))

    def row_count(self, read: bool) -> None:
        """It draws all the numbers between the first and the last that are asked for."""
