"""Elements as tensors that share their memory."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from headrace._core import nests
from headrace._core.arrays import Array
from headrace._core.errors import SpecError
from headrace._core.ragged import RaggedTensor
from headrace._core.sparse import SparseTensor
from headrace._core.tensors import are_tensors, is_tensor, on_host, stacked
from headrace._core.values import DatasetValue, Optional
from headrace.bridges._fit import converted, map_with_paths


def tensors_of(element: Any) -> Any:
    return converted(_leaf, element)


def _leaf(leaf: Any, path: str = "") -> Any:
    if isinstance(leaf, np.ndarray | np.generic):
        array = np.asarray(leaf)
        if array.dtype.kind not in "OSUT":
            return _tensor(array, path)
        if not are_tensors(array, torch.Tensor):
            return _objects(array.tolist(), path)
        whole = stacked(array, torch.Tensor, torch.stack, path)
        return _tensor(whole, path) if isinstance(whole, np.ndarray) else whole
    if isinstance(leaf, torch.Tensor):
        return leaf.long() if leaf.dtype is torch.int32 else leaf
    if is_tensor(leaf):
        return _leaf(on_host(leaf, path), path)
    if isinstance(leaf, SparseTensor):
        parts = _tensor(leaf.indices.T, path), _tensor(leaf.values, path)
        return torch.sparse_coo_tensor(*parts, leaf.shape, check_invariants=False)
    if isinstance(leaf, RaggedTensor):
        if leaf.dtype.hasobject:
            return _objects(leaf.to_list(), path)
        if leaf.ragged_rank > 1:
            raise _refusal(path, "a jagged tensor has one ragged axis. Map it with to_tensor()")
        parts = _tensor(leaf.values, path), _tensor(leaf.row_splits, path)
        return torch.nested.nested_tensor_from_jagged(*parts)
    if isinstance(leaf, DatasetValue):
        raise _refusal(path, "it is a dataset. Make arrays of windows with flat_map and batch")
    if isinstance(leaf, Optional):
        return map_with_paths(_leaf, leaf.get_value(), path) if leaf.has_value() else None
    return leaf


def _refusal(path: str, cause: str) -> SpecError:
    return SpecError(f"{nests.field_name(path)} cannot become a tensor: {cause}")


def _objects(value: Any, path: str) -> Any:
    if type(value) is bytes or type(value) is str:
        return value
    if type(value) is list:
        return [_objects(part, path) for part in value]
    return map_with_paths(_leaf, value, path)


def _tensor(array: Array, path: str) -> Any:
    """Losses such as `cross_entropy` take only int64, which is PyTorch's own integer."""
    widens = array.dtype.kind == "i" and array.itemsize == 4
    return same_dtype(array.astype(np.int64) if widens else array, path)


def same_dtype(array: Array, path: str) -> Any:
    dtype, flags = array.dtype, array.flags
    usable = flags.c_contiguous or all(
        step >= 0 and step % dtype.itemsize == 0 for step in array.strides
    )
    # An axis of length 1 counts as contiguous even where it was reversed.
    if not (usable and flags.behaved and dtype.isnative) or min(array.strides, default=0) < 0:
        array = array.astype(dtype if dtype.isnative else dtype.newbyteorder("="), order="C")
    if dtype.kind in "mM":
        return torch.from_numpy(_nanoseconds(array, path))
    is_small_float = dtype.type.__module__ == "ml_dtypes" and "float" in dtype.name
    if is_small_float and hasattr(torch, dtype.name):
        return torch.from_numpy(array.view(f"u{dtype.itemsize}")).view(getattr(torch, dtype.name))
    try:
        return torch.from_numpy(array)
    except TypeError:
        raise _refusal(path, f"PyTorch has no dtype for {dtype}. Convert it with map") from None


def _nanoseconds(times: Array, path: str) -> Array:
    try:
        fine = times.astype(f"{times.dtype.kind}8[ns]", copy=False)
        exact = np.array_equal(fine.astype(times.dtype), times, equal_nan=True)
    except OverflowError:
        exact = False
    if not exact:
        cause = f"int64 nanoseconds cannot hold this {times.dtype}. Convert it with map"
        raise _refusal(path, cause)
    return fine.view(np.int64)
