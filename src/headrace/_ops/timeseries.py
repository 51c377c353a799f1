"""Windows over an array, as strided views of it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from headrace._core import nests
from headrace._core.blocks import Block, Columns
from headrace._core.errors import ArgumentError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec, TensorSpec
from headrace._ops.indexed import Indexed, Which, as_array
from headrace._plan import checks
from headrace._plan.fields import arg
from headrace._plan.node import operator
from headrace._plan.run import Run


@operator("timeseries")
class Timeseries(Indexed):
    data: Any
    targets: Any
    """One for the window that starts at each row of `data`, or None."""
    sequence_length: int = arg(checks.positive)
    sequence_stride: int = arg(checks.positive)
    sampling_rate: int = arg(checks.positive)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [self.data] if self.targets is None else [self.data, self.targets]
        if not all(isinstance(array, np.ndarray) and array.ndim for array in given):
            raise ArgumentError("data and targets must be arrays whose first axis is time")

    @cached_property
    def _views(self) -> Columns:
        span = (self.sequence_length - 1) * self.sampling_rate + 1
        if span <= len(self.data):
            windows = np.moveaxis(sliding_window_view(self.data, span, 0), -1, 1)
            windows = windows[:, :: self.sampling_rate]
        else:
            windows = np.empty((0, self.sequence_length, *self.data.shape[1:]), self.data.dtype)
        views = windows if self.targets is None else (windows, self.targets)
        count = min(map(len, nests.leaves(views)))
        views = nests.map_leaves(lambda view: view[: count : self.sequence_stride], views)
        return Columns(views, len(range(0, count, self.sequence_stride)), shared=True)

    def spec(self, guess: bool) -> Spec:
        return nests.map_leaves(lambda v: TensorSpec(v.shape[1:], v.dtype), self._views.data)

    def cardinality(self) -> int:
        return len(self._views)

    def row_bytes(self) -> int:
        return max(self._views.cut(0, min(len(self._views), 1)).nbytes, 1)

    def blocks_at_once(self) -> int:
        """A batch of windows is often several blocks, and joining those would copy it again."""
        return 32

    def rows(self, run: Run, which: Which) -> Block:
        return self._views.take(as_array(which))
