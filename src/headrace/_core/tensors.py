"""The frameworks' tensors. They pass from function to function, and are batched as arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.errors import SpecError


def is_tensor(value: Any) -> bool:
    kind = type(value)
    shaped = hasattr(kind, "__dlpack__") and hasattr(value, "shape")
    return shaped and not issubclass(kind, np.ndarray | np.generic)


def on_host(leaf: Any, path: str = "") -> Any:
    """A tensor as an array, which may share its memory. Any other leaf stays as it is."""
    if not is_tensor(leaf):
        return leaf
    try:
        return _of_torch(leaf) if hasattr(leaf, "detach") else np.asarray(leaf)
    except ModuleNotFoundError:
        cause = "pip install ml_dtypes"
    except (TypeError, RuntimeError) as error:
        cause = str(error)
    raise SpecError(
        f"{nests.field_name(path)} is a {leaf.dtype} tensor that NumPy cannot hold: {cause}"
    )


def _of_torch(tensor: Any) -> Any:
    name = str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat16", "float8")):
        return tensor.numpy(force=True)
    import ml_dtypes

    # Each of these floats is a float32 too, so nothing is rounded.
    return tensor.float().numpy(force=True).astype(getattr(ml_dtypes, name))


def on_host_if_possible(leaf: Any) -> Any:
    """As `on_host`, but a tensor that NumPy cannot hold, such as a random key, stays one."""
    try:
        return on_host(leaf)
    except SpecError:
        return leaf


def are_tensors(value: Any, own: type) -> bool:
    """Whether it is an object array of them, as where NumPy cannot hold them or shapes differ."""
    full = isinstance(value, np.ndarray) and value.dtype == object and value.size > 0
    return full and all(is_tensor(item) or isinstance(item, own) for item in value.flat)


def stacked(batch: Any, own: type, stack: Callable[[Sequence[Any]], Any], path: str) -> Any:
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
