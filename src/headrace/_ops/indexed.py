"""Sources with random access: ranges, random numbers, and data in memory."""

from __future__ import annotations

import mmap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from headrace._core import casts, nests, specs, values
from headrace._core.arrays import Array, encoded, to_array
from headrace._core.blocks import Block, Columns, Rows, alike_runs, slices_of
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.specs import Spec, TensorSpec
from headrace._core.tensors import is_tensor, on_host
from headrace._plan import checks
from headrace._plan.indices import Strides
from headrace._plan.node import INFINITE, Node, arg, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import RandomState, random_bits, uniform
from headrace._plan.run import Run

Which = range | Array

_INT64 = np.dtype(np.int64)


class _CounterOverflowError(SpecError):
    """Some of the rows asked for lie beyond a counter's dtype."""


@dataclass(frozen=True, eq=False, repr=False)
class Indexed(Node):
    """A source of known length that gives any rows directly. Its position is a row number."""

    def rows(self, run: Run, which: Which) -> Block:
        raise NotImplementedError

    def row_bytes(self) -> int:
        return 8

    def size(self) -> int:
        size = self.cardinality()
        return ALL if size == INFINITE else size

    def step(self, run: Run) -> int:
        """The rows in a block."""
        return max(run.settings.block_bytes // self.row_bytes(), 1)

    def fetch(self, run: Run, which: Which) -> Block:
        """`rows`, for a stage that reaches in directly."""
        if run.recorder is None:
            return self.rows(run, which)
        stage = getattr(self, "stands_for", self)
        run.recorder.count(stage, len(which))
        return run.recorder.timed(stage, partial(self.rows, run, which))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        done: int = at or 0
        size, step = self.size(), self.step(run)
        while done < size:
            stop = done + min(step, size - done, demand.most)
            try:
                block = self.rows(run, range(done, stop))
            except _CounterOverflowError:
                if not (step := (stop - done) // 2):  # The rows that fit come first.
                    raise
                continue
            yield block, done.__add__
            done = stop

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        size = self.cardinality()
        if size == INFINITE:
            return None
        units = -(-size // alignment)
        start, stop = (min(-(-units * at // count) * alignment, size) for at in (index, index + 1))
        return Selection(self, start, stop, 1)

    def select(self, strides: Strides) -> Node:
        strides.tell(self.size())
        return _SelectedRows(self, strides)


def indices(which: Which) -> Array:
    if isinstance(which, range):
        return np.arange(which.start, which.stop, which.step, dtype=np.int64)
    return which


def _length(start: int, stop: int, step: int) -> int:
    return max(-((start - stop) // step), 0)


@operator("selection")
class Selection(Indexed):
    """Evenly spaced rows of another source."""

    source: Node
    start: int
    stop: int
    stride: int

    @property
    def _whole(self) -> Indexed:
        assert isinstance(self.source, Indexed)
        return self.source

    def spec(self, guess: bool) -> Spec:
        return self.source.spec(guess)

    def cardinality(self) -> int:
        return _length(self.start, self.stop, self.stride)

    def row_bytes(self) -> int:
        return self._whole.row_bytes()

    def rows(self, run: Run, which: Which) -> Block:
        if isinstance(which, range) and self.stride == 1:
            moved = range(which.start + self.start, which.stop + self.start, which.step)
            return self._whole.fetch(run, moved)
        return self._whole.fetch(run, self.start + indices(which) * self.stride)


@operator("turns", stored=False)
class _SelectedRows(Indexed):
    whole: Indexed
    strides: Strides

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def cardinality(self) -> int:
        size = min(self.whole.size(), self.strides.end)
        return INFINITE if size == ALL else self.strides.count(size)

    def row_bytes(self) -> int:
        return self.whole.row_bytes()

    def rows(self, run: Run, which: Which) -> Block:
        if isinstance(which, range) and not self.strides.shared:
            first = self.strides.begin
            return self.whole.fetch(run, range(first + which.start, first + which.stop, which.step))
        return self.whole.fetch(run, self.strides.positions(indices(which)))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return Indexed.chunks(self, run, None if self.strides.anew else at, demand)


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
        return INFINITE if self.stop is None else _length(self.start, self.stop, self.stride)

    def rows(self, run: Run, which: Which) -> Block:
        if self.stride == 1 and self.stop is not None and isinstance(which, range):
            numbers = np.arange(
                self.start + which.start, self.start + which.stop, which.step, dtype=_INT64
            )
        else:
            numbers = indices(which) * self.stride + self.start
        if self.stop is None and len(which):
            last = which[-1] if isinstance(which, range) else int(which.max())
            for value in (self.start, self.start + last * self.stride):
                if not (_holds(_INT64, value) and _holds(self.output_type, value)):
                    raise _CounterOverflowError(
                        f"counter, added at {self.origin}, has come to {value}, which is too large "
                        f"for {self.output_type}. Give it a wider dtype, or end it with take"
                    )
        return Columns(numbers.astype(self.output_type, copy=False), len(which))


@operator("random")
class Random(Indexed):
    random_state: RandomState
    floats: bool = False
    part: tuple[int, ...] = ()

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((), np.float64 if self.floats else np.int64)

    def cardinality(self) -> int:
        return INFINITE

    def reorders(self) -> bool:
        return self.random_state.varies

    def rows(self, run: Run, which: Which) -> Block:
        first, stop = int(np.min(wanted := indices(which))), int(np.max(wanted)) + 1
        key = run.key(self.random_state, "random", *self.part)
        if self.floats:
            return Columns(uniform(key, first, stop - first)[wanted - first])
        bits = random_bits(key, first, stop - first)[wanted - first]
        return Columns((bits >> np.uint64(32)).astype(np.int64))


@dataclass(frozen=True, eq=False, repr=False)
class InMemory(Indexed):
    def block(self) -> Block:
        """All the rows, marked as shared."""
        raise NotImplementedError

    def cardinality(self) -> int:
        return len(self.block())

    def held_bytes(self) -> int:
        return self.block().nbytes

    @cached_property
    def _row_bytes(self) -> int:
        block = self.block()
        sample = block.cut(0, min(len(block), 64))
        return max(sample.nbytes // max(len(sample), 1), 1)

    def row_bytes(self) -> int:
        return self._row_bytes

    def rows(self, run: Run, which: Which) -> Block:
        if isinstance(which, range) and which.step == 1:
            return self.block().cut(which.start, which.stop)
        return self.block().take(indices(which))


@operator("from_tensors")
class Tensors(InMemory):
    tensors: Any

    def spec(self, guess: bool) -> Spec:
        return specs.spec_of(self.tensors) if guess else _plain_spec(self.tensors)

    def block(self) -> Block:
        return Rows([self.tensors], shared=True)


def _plain_spec(element: Any) -> Spec:
    """Without asking a dataset among the leaves, which might have to run."""
    return nests.map_leaves(
        lambda leaf: specs.UNSEEN if isinstance(leaf, values.DatasetValue) else specs.spec_of(leaf),
        element,
    )


def sliceable(tensors: Any) -> Any:
    """A user's argument as a nest of arrays that the user's later writes do not reach."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Mapping):
            return sliceable(dict(leaf))
        if isinstance(leaf, range):
            leaf = to_array(list(leaf))
        elif isinstance(leaf, np.ma.MaskedArray):
            raise ArgumentError("tensors holds a masked array. Give its filled() and its mask")
        elif hasattr(leaf, "__array__"):  # Also pandas, and the frameworks' tensors.
            array = np.asarray(on_host(leaf))
            if array.dtype.kind in "OSUT":
                return values.copy(encoded(array))
            if isinstance(leaf, np.ndarray) and _needs_no_copy(leaf):
                return array
            leaf = array
        return values.convert(leaf)

    return nests.map_leaves(convert, tensors)


def _needs_no_copy(array: Array) -> bool:
    """A memory map may not fit in memory. Any other array must be read-only down to its owner,
    unlike the read-only view that pandas gives of a frame's own memory."""
    owner: Any = array
    frozen = True
    while isinstance(owner, np.ndarray | memoryview):
        if isinstance(owner, np.ndarray):
            frozen, owner = frozen and not owner.flags.writeable, owner.base
        else:
            owner = owner.obj
    if isinstance(owner, mmap.mmap):
        return frozen or isinstance(array, np.memmap)
    return frozen and (owner is None or type(owner) is bytes)


def _unnested(leaf: Any) -> Any:
    """An object array of equally long lists or arrays, as pandas gives, as one array."""
    if not (isinstance(leaf, np.ndarray) and leaf.dtype == specs.string and leaf.size):
        return leaf
    if all(isinstance(cell, list | np.ndarray) or is_tensor(cell) for cell in leaf.flat):
        with suppress(SpecError):
            return values.convert(leaf.tolist())
    return leaf


@operator("from_tensor_slices")
class Slices(InMemory):
    tensors: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self.__dict__["_block"] = slices_of(self._arrays, shared=True)
        except SpecError as error:
            raise SpecError(f"tensors cannot be sliced: {error}") from None

    @cached_property
    def _arrays(self) -> Any:
        """Apart from `tensors`, by which stored states know this stage."""
        return nests.map_leaves(_unnested, self.tensors)

    def block(self) -> Block:
        block: Block = self.__dict__["_block"]
        return block

    def spec(self, guess: bool) -> Spec:
        if self.block().regular:
            return _spec_of_rows(self.block(), guess)
        return specs.unbatched(specs.spec_of(self._arrays))[1]


@operator("rows")
class Stored(InMemory):
    """Rows that another stage cut out, as a window is."""

    content: Block

    def block(self) -> Block:
        return self.content

    def spec(self, guess: bool) -> Spec:
        return _spec_of_rows(self.content, guess)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if at or not len(self.content):
            yield from Indexed.chunks(self, run, at, demand)
        else:
            yield self.content, int


def _spec_of_rows(block: Block, guess: bool) -> Spec:
    describe = specs.spec_of if guess else _plain_spec
    if not block.regular:
        firsts = (run.cut(0, 1).elements()[0] for run in alike_runs(block))
        return reduce(specs.covering, map(describe, firsts)) if len(block) else specs.UNSEEN

    def of_column(array: Array) -> Spec:
        if array.ndim == 1 and len(array) and isinstance(array[0], specs.Described):
            return reduce(specs.widened, map(describe, array))
        return TensorSpec(array.shape[1:], array.dtype)

    return nests.map_leaves(of_column, block.columns())


@operator("from_sparse_tensor_slices")
class SparseSlices(Slices):
    @cached_property
    def _triples(self) -> Block:
        rows = super().block().elements()
        return Rows([(row.indices, row.values, row.dense_shape) for row in rows], shared=True)

    def block(self) -> Block:
        return self._triples

    def spec(self, guess: bool) -> Spec:
        rank, dtype = len(self.tensors.shape) - 1, self.tensors.dtype
        return (
            TensorSpec((None, rank), np.int64),
            TensorSpec((None,), dtype),
            TensorSpec((rank,), np.int64),
        )
