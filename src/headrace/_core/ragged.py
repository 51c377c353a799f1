"""Ragged tensors, and how they are stacked and sliced."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from headrace._core import casts, nests
from headrace._core.arrays import Array, encode
from headrace._core.composite import Composite, as_integers, as_values
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.specs import RaggedTensorSpec, spec_of, string


class RaggedTensor(Composite):
    """Rows of different lengths: row `i` is `values[row_splits[i] : row_splits[i + 1]]`.

    `values` is an array, whose later axes stay dense, or another `RaggedTensor`. A ragged tensor
    has a length, and takes an index or a slice.

    >>> hr.RaggedTensor([1, 2, 3], [0, 2, 2, 3]).to_list()
    [[1, 2], [], [3]]
    """

    __slots__ = _names = ("values", "row_splits")
    _form = "ragged_tensor"

    def __init__(self, values: Any, row_splits: Any) -> None:
        self.values = values if isinstance(values, RaggedTensor) else as_values(values)
        self.row_splits = splits = as_integers("row_splits", row_splits)
        if not self.values.shape:
            raise ArgumentError("values must have a leading axis, unlike a scalar")
        ends = splits[[0, -1]].tolist() if splits.ndim == 1 and len(splits) else None
        if ends != [0, len(self.values)] or (splits[1:] < splits[:-1]).any():
            raise ArgumentError(
                f"row_splits must be a list that rises from 0 to {len(self.values)}, the number "
                f"of values, unlike {splits}"
            )

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The shape, with None for each ragged axis."""
        return (len(self), None, *self.values.shape[1:])

    @property
    def ragged_rank(self) -> int:
        return self.shape.count(None)

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __getitem__(self, index: int | slice) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self.values[self.row_splits[rows] : self.row_splits[rows + 1]]
        if rows.step != 1:
            raise ArgumentError("a RaggedTensor is sliced with no step. Use to_list() first")
        return self._slice(rows.start, rows.start + len(rows))

    def row_lengths(self) -> Array:
        return np.diff(self.row_splits)

    def to_list(self) -> list[Any]:
        items = self.values.to_list() if self.ragged_rank > 1 else self.values.tolist()
        return [items[start:stop] for start, stop in pairwise(self.row_splits.tolist())]

    def to_tensor(self, default_value: Any = 0) -> Array:
        """An array in which `default_value` fills up the short rows. For strings, 0 is empty."""
        items = self.values.to_tensor(default_value) if self.ragged_rank > 1 else self.values
        if self.dtype == string:  # The padding is `str` or `bytes`, as the values are.
            text = isinstance(next(items.flat, None), str)
            default_value = (default_value or "") if text else encode(default_value or b"")
        lengths = self.row_lengths()
        dense = self._filled((len(self), lengths.max(initial=0), *items.shape[1:]), default_value)
        dense[np.arange(dense.shape[1]) < lengths[:, None]] = items
        return dense

    def __repr__(self) -> str:
        return f"RaggedTensor({self.values!r}, {self.row_splits!r})"

    def _spec(self) -> RaggedTensorSpec:
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank)

    def _slice(self, start: int, stop: int) -> RaggedTensor:
        splits = self.row_splits[start : stop + 1]
        return self._of(self.values[splits[0] : splits[-1]], splits - splits[0])

    def _rows(self) -> list[Any]:
        return [self.values[start:stop] for start, stop in pairwise(self.row_splits.tolist())]

    @classmethod
    def _stack(cls, rows: Sequence[Any], path: str) -> RaggedTensor:
        return cls._of(_concat(rows, path), splits_of(list(map(len, rows))))


def splits_of(lengths: Any) -> Array:
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=splits[1:], dtype=np.int64)
    return splits


def as_ragged(array: Array, ragged_rank: int) -> Any:
    """`array`, with this many axes after the first marked as ragged."""
    if not ragged_rank:
        return array
    rows, length, *inner = array.shape
    values = as_ragged(array.reshape(rows * length, *inner), ragged_rank - 1)
    return RaggedTensor._of(values, np.arange(rows + 1) * length)


def _concat(parts: Sequence[Any], path: str) -> Any:
    """Arrays or ragged tensors, joined along their leading axis."""
    if len(kinds := {part.shape[1:]: part for part in parts}) > 1:
        found = " and ".join(str(spec_of(part)) for part in list(kinds.values())[:2])
        raise SpecError(
            f"{nests.field_name(path)} has the values {found} in one ragged batch. Declare it "
            "with output_signature=, with None for each size that varies"
        )
    if not isinstance(parts[0], RaggedTensor):
        return np.concatenate(parts, dtype=casts.common_dtype(parts, path), casting="unsafe")
    lengths = np.concatenate([part.row_lengths() for part in parts])
    return RaggedTensor._of(_concat([part.values for part in parts], path), splits_of(lengths))
