"""How rows are packed into a few arrays, and how TensorFlow takes them apart again."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf

from headrace._core import nests, specs
from headrace._core.arrays import Array, encoded, objects
from headrace._core.blocks import Block, Failure
from headrace._core.composite import Composite
from headrace._core.errors import SpecError
from headrace._core.specs import Shape, TensorSpec
from headrace._core.tensors import is_tensor
from headrace._ops.memory import InMemory
from headrace._plan.node import Node
from headrace._plan.sampling import SAMPLES, first_elements
from headrace._plan.walks import walk
from headrace.bridges._fit import Column, Fit, map_with_paths
from headrace.bridges.tensorflow._stages import flat_mapped, mapped
from headrace.bridges.tensorflow._types import (
    TIMES,
    as_array,
    crossing_dtype,
    missing,
    sanitize,
    sanitized,
    tf_composite,
)

LARGE_BYTES = 128 << 10
"""From this size on, a call into Python costs less than the copy into a block."""
_USUAL_SIZE = 32
_INT64 = np.dtype(np.int64)


@dataclass(frozen=True, slots=True)
class _Part:
    """A dense tensor of each element. A composite leaf has one for each component."""

    path: str
    shape: Shape
    dtype: np.dtype[Any]

    @property
    def static(self) -> bool:
        return self.shape is not None and None not in self.shape

    def usual_bytes(self) -> int:
        sizes = (_USUAL_SIZE if size is None else size for size in self.shape or ())
        return math.prod(sizes) * self.dtype.itemsize

    def wires(self) -> list[Any]:
        """The specs of what `pack` gives."""
        if self.static:
            return [tf.TensorSpec((None, *(self.shape or ())), self.dtype)]
        counts = tf.TensorSpec([None], tf.int64)
        return [tf.TensorSpec([None], self.dtype), counts, counts, counts]

    def pack(self, column: Column) -> list[Array]:
        """Stacked rows; or all cells and all sizes in a line, and each row's start in them."""
        if self.static:
            return [self.converted(_stacked(column))]
        if isinstance(column, np.ndarray):
            count, shape = len(column), column.shape[1:]
            cells, sizes = column.reshape(-1), np.tile(np.array(shape, _INT64), count)
            steps = np.arange(count + 1)
            return [self.converted(cells), sizes, steps * math.prod(shape), steps * len(shape)]
        rows = [as_array(leaf) for leaf in column]
        return [
            self.converted(_concatenated([row.reshape(-1) for row in rows])),
            np.array([size for row in rows for size in row.shape], _INT64),
            np.cumsum([0, *(row.size for row in rows)]),
            np.cumsum([0, *(row.ndim for row in rows)]),
        ]

    def converted(self, array: Array) -> Array:
        if array.dtype == self.dtype != specs.string:
            return array
        array = sanitized(array, self.path)
        if array.size and (array.dtype == specs.string) != (self.dtype == specs.string):
            raise SpecError(
                f"{nests.field_name(self.path)} holds dates or times where TensorFlow was told of "
                "strings, or the reverse. Give it one kind, and declare dates as datetime64 with "
                "output_signature="
            )
        if array.dtype == self.dtype == specs.string:
            return array if {bytes}.issuperset(map(type, array.flat)) else encoded(array)
        return array.astype(self.dtype, copy=False)


def _concatenated(arrays: list[Array]) -> Array:
    # The float32 of an empty list would make floats of the others.
    arrays = [array for array in arrays if array.size] or arrays
    if len(arrays) == 1:
        return arrays[0]
    if arrays[0].dtype.kind in "mM" and len({array.dtype for array in arrays}) > 1:
        # A common unit could overflow. The rows then cross in smaller blocks.
        raise SpecError("the units differ")
    return np.concatenate(arrays)


def _stacked(column: Column) -> Array:
    if isinstance(column, np.ndarray):
        return column
    first = as_array(column[0])
    if len(column) == 1 or first.dtype.kind in "mM" or is_tensor(column[0]):
        return _concatenated([as_array(leaf)[None] for leaf in column])
    if first.dtype.kind in "OSUT":
        if not first.ndim:
            return objects(leaf.item() if type(leaf) is np.ndarray else leaf for leaf in column)
        return np.array(column, object)
    return np.array(column)


class Layout:
    """Large elements cross one at a time and as they are. Others cross in blocks."""

    def __init__(self, node: Node) -> None:
        try:
            self._fit = Fit(node)
        except SpecError:
            _refuse_missing(partial(_samples, node))
            raise
        self._parts = _parts("", self._fit.spec, _paths_of_times(node, self._fit))
        if not self._parts:
            raise SpecError("the elements hold no value, so they make no tensor")
        self.single = sum(part.usual_bytes() for part in self._parts) >= LARGE_BYTES
        kept = [part.dtype for part in self._parts if part.dtype != specs.string]
        self._unchanged = self.single and kept == [s.dtype for s in nests.leaves(self._fit.spec)]

    def wires(self) -> list[Any]:
        """The specs of what `pack` gives."""
        if self.single:
            return [tf.TensorSpec(part.shape, part.dtype) for part in self._parts]
        return [wire for part in self._parts for wire in part.wires()]

    def pack(self, block: Block) -> list[Array]:
        if self._unchanged and (arrays := self._fit.arrays(block.elements()[0])):
            return arrays
        try:
            columns = self._fit.columns(block)
        except SpecError:
            if len(block) == 1:
                _refuse_missing(block.elements)
            raise
        if len(self._parts) > len(columns):
            columns = [part for column in columns for part in _split(column)]
        pairs = zip(self._parts, columns, strict=True)
        if self.single:
            return [part.converted(_stacked(column))[0, ...] for part, column in pairs]
        return [array for part, column in pairs for array in part.pack(column)]

    def unpacked(self, packs: Any) -> Any:
        """The dataset of elements, from that of what `pack` gave."""
        if self.single:
            rows = packs
        elif all(part.static for part in self._parts):
            # Unlike `unbatch`, this copies no row that is aligned.
            rows = flat_mapped(packs, lambda *wires: tf.data.Dataset.from_tensor_slices(wires))
        else:
            return mapped(flat_mapped(packs, self._rows), self._cut)
        return mapped(rows, self._element)

    def _rows(self, *wires: Any) -> Any:
        """For each row, its static parts and the bounds of the others, beside their whole lines."""
        given = iter(wires)
        own, lines = [], []
        for part in self._parts:
            if part.static:
                own.append(next(given))
            else:
                cells, sizes, *starts = islice(given, 4)
                lines += [cells, sizes]
                for at in starts:
                    own += [at[:-1, None], (at[1:] - at[:-1])[:, None]]
        return tf.data.Dataset.zip(
            tf.data.Dataset.from_tensor_slices(tuple(own)),
            tf.data.Dataset.from_tensors(tuple(lines)).repeat(),
        )

    def _cut(self, row: Sequence[Any], wholes: Sequence[Any]) -> Any:
        own, lines = iter(row), iter(wholes)
        tensors = []
        for part in self._parts:
            if part.static:
                tensors.append(next(own))
            else:
                cells, sizes = (tf.slice(line, next(own), next(own)) for line in islice(lines, 2))
                tensors.append(tf.reshape(cells, sizes))
                tensors[-1].set_shape(part.shape)
        return self._element(*tensors)

    def _element(self, *tensors: Any) -> Any:
        given = iter(tensors)

        def leaf(spec: Any) -> Any:
            if isinstance(spec, TensorSpec):
                return next(given)
            return tf_composite(spec, list(map(leaf, spec._components())))

        return nests.map_leaves(leaf, self._fit.spec)


def _split(column: Column) -> list[Column]:
    if isinstance(column, np.ndarray) or not isinstance(column[0], Composite):
        return [column]
    components = zip(*(leaf._components() for leaf in column), strict=True)
    return [part for component in components for part in _split(component)]


def _refuse_missing(elements: Callable[[], list[Any]]) -> None:
    """A None is the likelier cause of a `SpecError`, and has an error of its own."""
    with suppress(SpecError):
        for element in elements():
            sanitize(element)


def _parts(path: str, spec: Any, times: set[str]) -> list[_Part]:
    if spec is None:
        raise missing(path)
    if nests.is_nest(spec):
        fields = nests.paths_of(spec, path)
        return [part for key, at in fields for part in _parts(at, spec[key], times)]
    if isinstance(spec, TensorSpec):
        dtype = _INT64 if path in times else crossing_dtype(spec.dtype, path)
        return [_Part(path, spec.shape, dtype)]
    if not hasattr(spec, "_components"):
        raise SpecError(
            f"{nests.field_name(path)} is {spec}, but only arrays, strings, and sparse and ragged "
            "tensors cross into TensorFlow. Turn a dataset into arrays with flat_map and batch, "
            "and an Optional with map"
        )
    return [part for component in spec._components() for part in _parts(path, component, times)]


def _samples(node: Node, count: int = SAMPLES) -> list[Any]:
    with closing(first_elements(node)) as elements:
        return list(islice((e for e in elements if not isinstance(e, Failure)), count))


def _times_in(node: Node, count: int) -> set[str]:
    found: set[str] = set()

    def check(leaf: Any, path: str) -> None:
        while isinstance(leaf, Composite):
            leaf = leaf.values
        array = as_array(leaf)
        if array.dtype == specs.string and array.size and isinstance(array.flat[0], TIMES):
            found.add(path)

    for element in _samples(node, count):
        map_with_paths(check, element)
    return found


def _paths_of_times(node: Node, fit: Fit) -> set[str]:
    """A spec calls every Python object a string, so only a look tells dates from text. A plan
    that declares its spec is not run for that, unless it starts from dates in memory."""
    if all(getattr(leaf, "dtype", None) != specs.string for leaf in nests.leaves(fit.spec)):
        return set()
    held = (source for source in walk(node) if isinstance(source, InMemory))
    looks = fit.inferred or any(_times_in(source, 1) for source in held)
    return _times_in(node, SAMPLES) if looks else set()
