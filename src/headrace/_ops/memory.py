"""Sources whose rows are in memory."""

from __future__ import annotations

import mmap
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.arrays import Array, encoded, to_array
from headrace._core.blocks import Block, Columns, Rows, alike_runs, from_columns, slices_of
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.packages import is_a
from headrace._core.properties import cached_property
from headrace._core.ragged import splits_of
from headrace._core.spans import Spans, StringArray
from headrace._core.specs import Spec, TensorSpec
from headrace._core.tensors import is_tensor, on_host
from headrace._ops.indexed import Indexed, Which, as_array
from headrace._plan.fields import per_node
from headrace._plan.node import Node, abstract, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._plan.walks import finder

_MANY_STRINGS = 4096
_SHORT_STRING = 16 << 10


@abstract
class InMemory(Indexed):
    def block(self) -> Block:
        """All the rows, marked as shared."""
        raise NotImplementedError

    def cardinality(self) -> int:
        return len(self.block())

    def traits(self) -> Traits:
        return Traits(only_picks=True, held=self.block())

    @per_node
    def row_bytes(self) -> int:
        block = self.block()
        sample = block.cut(0, min(len(block), 64))
        return max(sample.nbytes // max(len(sample), 1), 1)

    def rows(self, run: Run, which: Which) -> Block:
        if isinstance(which, range) and which.step == 1:
            return self.block().cut(which.start, which.stop)
        return self.block().take(as_array(which))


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
        elif is_a(leaf, "numpy.ma", "MaskedArray"):
            raise ArgumentError("tensors holds a masked array. Give its filled() and its mask")
        elif hasattr(leaf, "__array__") and not hasattr(leaf, "row_splits"):
            # Also pandas, and the frameworks' tensors.
            array = np.asarray(on_host(leaf))
            if array.dtype.kind in "OSUT":
                return values.copy(encoded(array))
            if isinstance(leaf, np.ndarray) and _needs_no_copy(leaf):
                array = array.view()
                array.flags.writeable = False
                return array
            if is_a(leaf, "h5py", "Dataset") and array.ndim:  # That was a copy already.
                return array
            leaf = array
        return values.convert(leaf)

    return values.map_given(convert, tensors)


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


def _packed(leaf: Any) -> Any:
    """Short strings in one buffer. As objects, each would be copied into a forked worker that
    reads it, since that changes its reference count."""
    if not (isinstance(leaf, np.ndarray) and leaf.dtype == specs.string and leaf.ndim == 1):
        return leaf
    if set(map(type, strings := leaf.tolist())) != {bytes}:
        return leaf
    splits = splits_of(np.fromiter(map(len, strings), np.int64, len(strings)))
    if splits[-1] > _SHORT_STRING * len(strings):
        return leaf
    buffer = np.empty(splits[-1], np.uint8)
    for at in range(0, len(strings), _MANY_STRINGS):
        part = np.frombuffer(b"".join(strings[at : at + _MANY_STRINGS]), np.uint8)
        buffer[splits[at] : splits[at] + len(part)] = part
    return StringArray(buffer, splits[:-1], splits[1:])


def _column(leaf: Array | StringArray) -> Block:
    if isinstance(leaf, StringArray):
        return Spans(leaf.buffer, leaf.starts, leaf.ends)
    return Columns(leaf, shared=True)


@operator("from_tensor_slices")
class Slices(InMemory):
    tensors: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self.block()
        except SpecError as error:
            raise SpecError(f"tensors cannot be sliced: {error}") from None
        block = self.block()
        if len(block) >= _MANY_STRINGS and type(block) is Columns:
            object.__setattr__(self, "tensors", nests.map_leaves(_packed, self.tensors))
            del vars(self)["_arrays"]
            self.memo.clear()

    @cached_property
    def _arrays(self) -> Any:
        """Apart from `tensors`, by which stored states know this stage."""
        return nests.map_leaves(_unnested, self.tensors)

    @per_node
    def block(self) -> Block:
        leaves = nests.leaves(self._arrays)
        if not any(isinstance(leaf, StringArray) for leaf in leaves):
            return slices_of(self._arrays, shared=True)
        return from_columns(nests.map_leaves(_column, self._arrays), len(leaves[0]))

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

    def of_column(column: Block) -> Spec:
        if isinstance(column, Spans):
            return TensorSpec((), specs.string)
        array = column.columns()
        if array.ndim == 1 and len(array) and isinstance(array[0], specs.HasSpec):
            return reduce(specs.widened, map(describe, array))
        return TensorSpec(array.shape[1:], array.dtype)

    return nests.map_leaves(of_column, block.by_leaf())


@operator("from_sparse_tensor_slices")
class SparseSlices(Slices):
    @per_node
    def block(self) -> Block:
        rows = slices_of(self._arrays, shared=True).elements()
        return Rows([row._components() for row in rows], shared=True)

    def spec(self, guess: bool) -> Spec:
        return specs.unbatched(specs.spec_of(self.tensors))[1]._components()


_json_source = finder(lambda node: node.traits().json_values)


def reads_json(last: Node) -> bool:
    # There is a `Stored` for each window, so asking for its traits would be slow.
    return type(last) is not Stored and _json_source(last) is not None
