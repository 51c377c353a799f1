"""The frameworks' tensors. They pass from function to function, and are batched as arrays."""

from __future__ import annotations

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
