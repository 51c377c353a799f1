"""For the readers of `compat`, whose tensors are declared and whose position is their own."""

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
from headrace.bridges.tensorflow._errors import BridgedDataset, with_printable_errors
from headrace.bridges.tensorflow._ops import local_cpu
from headrace.bridges.tensorflow._passes import generated, watched
from headrace.bridges.tensorflow._stages import mapped, plain
from headrace.bridges.tensorflow._types import as_array, missing, sanitized


def fitted(value: Any, spec: TensorSpec, path: str, axes: int = 0) -> Array:
    """`value` as TensorFlow gets it. Past its leading `axes`, it must fit `spec`.

    A number is cast to the declared dtype, unless that would change an integer or overflow."""
    numeric = isinstance(value, int | float | list) or hasattr(value, "__array__")
    array = np.asarray(value) if numeric and not isinstance(value, str | bytes) else as_array(value)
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


@plain
def counted(dataset: Any, settler: Callable[[], Callable[[int], None]]) -> Any:
    """The same elements. `settler` is called after a pass's first element. What it gives is told at
    the end how many TensorFlow took, whatever was read ahead. An error counts as one.

    A call into Python for each element would cost thirty times as much as the element. So an op
    adds to a number in NumPy's memory, which is read when the pass is closed."""

    def start() -> Any:
        settle = settler()
        return watched(0, lambda count: count and settle(count))

    def add_one(count: Any) -> Any:
        return tf.raw_ops.InplaceAdd(x=count, i=np.zeros(1, np.int32), v=np.ones(1, np.int64))

    with tf.device(local_cpu()):
        steps = generated(start, add_one)
        elements = mapped(tf.data.Dataset.zip(dataset, steps), lambda element, _: element)
        # A `batch` straight after a map would be fused with it, and read ahead on threads.
        return BridgedDataset(tf.data.Dataset.zip(elements))
