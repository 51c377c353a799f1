"""Sparse tensors, and how they are stacked and sliced."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from headrace._core import casts, nests
from headrace._core.arrays import Array
from headrace._core.composite import Composite, as_integers, as_values
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.specs import SparseTensorSpec


class SparseTensor(Composite):
    """The stored cells of an array of `dense_shape`: `values[i]` is at `indices[i]`.

    >>> hr.SparseTensor([[0, 1]], [7], [2, 2]).to_dense()
    array([[0, 7],
           [0, 0]], dtype=int32)
    """

    __slots__ = _names = ("indices", "values", "dense_shape")
    _form = "sparse"

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.dense_shape = as_integers("dense_shape", dense_shape)
        self.indices = as_integers("indices", indices)
        self.values: Array = as_values(values)
        if self.dense_shape.ndim != 1 or (self.dense_shape < 0).any():
            raise ArgumentError(f"dense_shape must be a list of sizes, not {dense_shape!r}")
        if self.values.ndim != 1:
            raise ArgumentError(f"values must be 1-D, not of shape {self.values.shape}")
        needed = (len(self.values), len(self.dense_shape))
        if self.indices.size == 0 == len(self.values):
            self.indices = self.indices.reshape(needed)
        if self.indices.shape != needed:
            raise ArgumentError(
                f"indices must have the shape {needed}, a row for each value and a column for "
                f"each axis, not {self.indices.shape}"
            )
        outside = ((self.indices < 0) | (self.indices >= self.dense_shape)).any(axis=1)
        if outside.any():
            raise ArgumentError(
                f"indices holds {self.indices[outside][0].tolist()}, which lies outside "
                f"dense_shape {self.dense_shape.tolist()}"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dense_shape.tolist())

    def to_dense(self, default_value: Any = None) -> Array:
        """An array with `default_value` (0, or `b""` for strings) in each cell not stored."""
        dense = self._filled(self.shape, default_value)
        if len(self.values):
            dense[tuple(self.indices.T)] = self.values if self.shape else self.values[-1]
        return dense

    def __repr__(self) -> str:
        return f"SparseTensor({self.indices.tolist()}, {self.values!r}, {list(self.shape)})"

    def _spec(self) -> SparseTensorSpec:
        return SparseTensorSpec(self.shape, self.dtype)

    @classmethod
    def _stack(cls, tensors: Sequence[SparseTensor], path: str) -> SparseTensor:
        cells = [tensor.values for tensor in tensors]
        dtype = casts.shared_dtype(cells)
        if dtype is None or len({len(tensor.dense_shape) for tensor in tensors}) > 1:
            found = sorted({str(tensor._spec()) for tensor in tensors})
            raise SpecError(
                f"{nests.field_name(path)} needs one rank and dtype in a batch, "
                f"but is {' and '.join(found[:4])}"
            )
        rows = np.repeat(np.arange(len(tensors)), [len(tensor.values) for tensor in tensors])
        largest = np.max([tensor.dense_shape for tensor in tensors], axis=0)
        return cls._of(
            np.column_stack([rows, np.concatenate([tensor.indices for tensor in tensors])]),
            casts.concatenated(cells, dtype),
            np.array([len(tensors), *largest], np.int64),
        )

    def _slice(self, start: int, stop: int) -> SparseTensor:
        kept = (self.indices[:, 0] >= start) & (self.indices[:, 0] < stop)
        indices, shape = self.indices[kept], np.array([stop - start, *self.shape[1:]], np.int64)
        indices[:, 0] -= start
        return self._of(indices, self.values[kept], shape)

    def _rows(self) -> list[SparseTensor]:
        order = np.argsort(self.indices[:, 0], kind="stable")
        indices, values = self.indices[order], self.values[order]
        bounds = np.searchsorted(indices[:, 0], np.arange(self.shape[0] + 1)).tolist()
        indices = np.ascontiguousarray(indices[:, 1:])
        return [
            self._of(indices[start:stop], values[start:stop], self.dense_shape[1:].copy())
            for start, stop in pairwise(bounds)
        ]
