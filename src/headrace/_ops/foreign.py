"""The frameworks' tensors. A pipeline takes them for objects, and batches them as such."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.arrays import Array, objects
from headrace._core.errors import SpecError


def is_tensor(value: Any) -> bool:
    kind = type(value)
    shaped = hasattr(kind, "__dlpack__") and hasattr(value, "shape")
    return shaped and not issubclass(kind, np.ndarray | np.generic)


def are_tensors(value: Any, own: type) -> bool:
    """Whether this is a batch of them."""
    full = isinstance(value, np.ndarray) and value.dtype == object and value.size > 0
    return full and all(is_tensor(item) or isinstance(item, own) for item in value.flat)


def on_host(tensor: Any, path: str) -> Array:
    try:
        return np.array(tensor.numpy(force=True) if hasattr(tensor, "detach") else tensor)
    except TypeError as error:
        raise SpecError(
            f"{nests.field_name(path)} is a {tensor.dtype} tensor that NumPy cannot hold: {error}"
        ) from None


def stacked(batch: Array, own: type, stack: Callable[[Sequence[Any]], Any], path: str) -> Any:
    """One tensor by `stack` if all are of the type `own`, and else one NumPy array."""
    tensors = list(batch.flat)
    if not all(isinstance(tensor, own) for tensor in tensors):
        tensors, stack = [on_host(tensor, path) for tensor in tensors], np.stack
    kinds = list(dict.fromkeys((tensor.dtype, tuple(tensor.shape)) for tensor in tensors))
    if len(kinds) > 1:
        found = " and ".join(f"{dtype} {shape}" for dtype, shape in kinds[:2])
        raise SpecError(
            f"{nests.field_name(path)} has the tensors {found} in one batch. "
            "Give it one dtype; padded_batch takes elements of several shapes"
        )
    whole = stack(tensors)
    return whole if batch.ndim == 1 else whole.reshape((*batch.shape, *whole.shape[1:]))


def in_rows(batch: Any) -> Any:
    """With each tensor as an object array of its rows, which can be sliced."""
    return nests.map_leaves(
        lambda leaf: objects(leaf) if is_tensor(leaf) and len(leaf.shape) else leaf, batch
    )
