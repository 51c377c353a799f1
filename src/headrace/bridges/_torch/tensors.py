"""Elements as tensors that share their memory."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from headrace.core import nests
from headrace.core.arrays import Array
from headrace.core.errors import SpecError
from headrace.core.sparse import SparseTensor
from headrace.core.values import DatasetValue, Optional


def tensors_of(element: Any) -> Any:
    try:
        return nests.map_leaves(_leaf, element)
    except SpecError:
        pass
    # Only now, since keeping track of the fields' names takes time.
    return nests.combine(lambda leaves, path: _named(leaves[0], path), [element])


def _named(leaf: Any, path: str) -> Any:
    try:
        return _leaf(leaf)
    except SpecError as error:
        raise SpecError(f"{nests.field_name(path)} cannot become a tensor: {error}") from None


def _leaf(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray | np.generic):
        array = np.asarray(leaf)
        if array.dtype.kind in "OSUT":
            return _objects(array.tolist())
        return _tensor(array)
    if isinstance(leaf, SparseTensor):
        parts = _tensor(leaf.indices.T), _tensor(leaf.values)
        return torch.sparse_coo_tensor(*parts, leaf.shape, check_invariants=False)
    if isinstance(leaf, DatasetValue):
        raise SpecError("it is a dataset. Make arrays of windows with flat_map and batch")
    if isinstance(leaf, Optional):
        return nests.map_leaves(_leaf, leaf.get_value()) if leaf.has_value() else None
    return leaf


def _objects(value: Any) -> Any:
    if type(value) is bytes or type(value) is str:
        return value
    return list(map(_objects, value)) if type(value) is list else nests.map_leaves(_leaf, value)


def _tensor(array: Array) -> Any:
    dtype, flags = array.dtype, array.flags
    usable = flags.c_contiguous or all(
        step >= 0 and step % dtype.itemsize == 0 for step in array.strides
    )
    # An axis of length 1 counts as contiguous even where it was reversed.
    if not (usable and flags.behaved and dtype.isnative) or min(array.strides, default=0) < 0:
        array = array.astype(dtype if dtype.isnative else dtype.newbyteorder("="), order="C")
    if dtype.kind in "mM":
        return torch.from_numpy(_nanoseconds(array))
    if (
        dtype.type.__module__ == "ml_dtypes"
        and "float" in dtype.name
        and hasattr(torch, dtype.name)
    ):
        return torch.from_numpy(array.view(f"u{dtype.itemsize}")).view(getattr(torch, dtype.name))
    try:
        return torch.from_numpy(array)
    except TypeError:
        raise SpecError(f"PyTorch has no dtype for {dtype}. Convert it with map") from None


def _nanoseconds(times: Array) -> Array:
    try:
        fine = times.astype(f"{times.dtype.kind}8[ns]", copy=False)
        exact = np.array_equal(fine.astype(times.dtype), times, equal_nan=True)
    except OverflowError:
        exact = False
    if not exact:
        raise SpecError(f"int64 nanoseconds cannot hold this {times.dtype}. Convert it with map")
    return fine.view(np.int64)
