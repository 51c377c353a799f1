"""Values whose tensors were declared beforehand, and a graph's op that asks Python for them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from headrace._core import casts, nests, specs
from headrace._core.arrays import Array, encoded
from headrace._core.errors import SpecError
from headrace._core.specs import Spec, TensorSpec
from headrace.bridges.tensorflow._errors import with_printable_errors
from headrace.bridges.tensorflow._types import as_array, missing, sanitized


def fitted(value: Any, spec: TensorSpec, path: str, axes: int = 0) -> Array:
    """`value` as TensorFlow gets it. Past its leading `axes`, it must fit `spec`.

    A number is cast to the declared dtype, unless that would change an integer or overflow."""
    plain = isinstance(value, int | float | list) or hasattr(value, "__array__")
    array = np.asarray(value) if plain and not isinstance(value, str | bytes) else as_array(value)
    if array.dtype == specs.string != spec.dtype:
        if any(cell is None for cell in array.flat):
            raise missing(path)
        if all(isinstance(cell, int | float | np.number | np.bool_) for cell in array.flat):
            array = np.array(array.tolist())
    array = cast = sanitized(array, path)
    if array.dtype == specs.string == spec.dtype:
        cast = encoded(array)
    elif not array.size:
        cast = array.astype(spec.dtype)
    elif array.dtype != spec.dtype and {array.dtype.kind, spec.dtype.kind} <= set("biuf"):
        with suppress(OverflowError):
            cast = casts.cast(array, spec.dtype)
        if spec.dtype.kind != "f" and not np.array_equal(cast, array):
            cast = array
    if cast.dtype != spec.dtype or not specs.shapes_agree(spec.shape, cast.shape[axes:]):
        found = TensorSpec(array.shape[axes:], array.dtype)
        raise SpecError(f"{nests.field_name(path)} is declared as {spec}, but holds {found}")
    return cast


def is_eager() -> bool:
    return bool(tf.executing_eagerly())


def pulled(pull: Callable[[], Any], spec: Spec) -> Any:
    """Tensors from one op, so that they are of one element. Each run of it calls `pull` for a nest
    of fitted arrays, and TensorFlow makes an `OutOfRangeError` of a `StopIteration`."""
    leaves, lock = nests.leaves(spec), threading.Lock()

    @with_printable_errors
    def arrays() -> list[Array]:
        with lock:
            return nests.leaves(pull())

    tensors = tf.numpy_function(arrays, [], [tf.as_dtype(leaf.dtype) for leaf in leaves])
    tensors = tf.nest.flatten(tensors)
    for tensor, leaf in zip(tensors, leaves, strict=True):
        tensor.set_shape(leaf.shape)
    return nests.with_leaves(spec, tensors)
