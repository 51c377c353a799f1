"""Readers as TensorFlow ops, which run in this process wherever the rest of the graph does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._formats import lines
from headrace._formats.table import whole
from headrace._formats.table.reader import TableFormat
from headrace._storage.paths import as_path
from headrace._storage.urls import StorageOptions
from headrace.bridges.tensorflow._errors import with_printable_errors

_MAY_BE_TENSORS = ("columns", "skip_rows", "max_rows")


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def read_table(
    path: Any,
    *,
    offset: Any = 0,
    length: Any = -1,
    storage_options: StorageOptions = None,
    **options: Any,
) -> Any:
    """`hr.read_table` with its `options` as an op: a tensor of rank 2, read on the local host.

    `path`, `offset`, `length`, `columns`, `skip_rows` and `max_rows` may be tensors. The width is
    static where `columns` or `widths` fixes it. The dtype is exactly `dtype`, which may be a
    `tf.DType`, and never widens to float64.
    """
    if isinstance(options.get("dtype"), tf.DType):
        options["dtype"] = options["dtype"].as_numpy_dtype
    late = {name: options.pop(name) for name in list(options) if _has_tensor(options[name])}
    for name in late:
        if name not in _MAY_BE_TENSORS:
            raise ArgumentTypeError(
                f"{name} cannot be a tensor. Only path, offset, length, "
                f"{', '.join(_MAY_BE_TENSORS)} can"
            )
    format = TableFormat.of(**options)
    width = format.known_width
    if "columns" in late:
        late["columns"] = tf.convert_to_tensor(late["columns"])
        width = late["columns"].shape.num_elements()

    def read(path: str, offset: int, length: int, **given: Any) -> Array:
        # An op's dtype is fixed before it runs.
        return whole.read_range(path, offset, length, replace(format, **given), widens=False)

    arguments = {"path": path, "offset": offset, "length": length, **late}
    spec = tf.TensorSpec((None, width), format.dtype, "read_table")
    return _on_host(read, arguments, storage_options, spec)


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def read_text(
    path: Any, offset: Any = 0, length: Any = -1, *, storage_options: StorageOptions = None
) -> Any:
    """`hr.read_text` as an op: a vector of lines, read on the local host.

    `path`, `offset` and `length` may be tensors.
    """
    arguments = {"path": path, "offset": offset, "length": length}
    spec = tf.TensorSpec((None,), tf.string, "read_text")
    return _on_host(lines.read_text, arguments, storage_options, spec)


def local_cpu() -> str:
    """In full, since the enclosing scope would fill in whatever part was left out."""
    return f"{context.context().host_address_space()}/device:CPU:0"


def _has_tensor(value: Any) -> bool:
    return any(map(tf.is_tensor, value if isinstance(value, list | tuple) else [value]))


def _on_host(
    read: Callable[..., Array],
    arguments: dict[str, Any],
    storage_options: StorageOptions,
    spec: Any,
) -> Any:
    tensors = {name: value for name, value in arguments.items() if tf.is_tensor(value)}
    fixed = {name: value for name, value in arguments.items() if name not in tensors}
    if "path" in fixed:
        fixed["path"] = as_path(fixed["path"], storage_options)
    for name, tensor in tensors.items():
        _check_rank(name, tensor.shape.rank)
        _check_dtype(name, tensor.dtype)

    def call(*values: Any) -> Array:
        given = {name: _plain(name, value) for name, value in zip(tensors, values, strict=True)}
        if "path" in given:
            given["path"] = as_path(given["path"], storage_options, trusted=False)
        return read(**fixed, **given)

    with tf.device(local_cpu()):
        if tf.executing_eagerly():
            return tf.constant(call(*(tensor.numpy() for tensor in tensors.values())), spec.dtype)
        op = with_printable_errors(call)
        result = tf.numpy_function(op, [*tensors.values()], spec.dtype, name=spec.name)
    # On the caller's device. A function that runs on a worker cannot return a tensor on the host.
    return tf.ensure_shape(result, spec.shape)


def _check_rank(name: str, rank: int | None) -> None:
    if rank and name != "columns":
        raise ArgumentError(f"{name} must be a scalar, not a tensor of rank {rank}")


def _check_dtype(name: str, dtype: Any) -> None:
    text = name == "path" or (name == "columns" and dtype == tf.string)
    if not (dtype == tf.string if text else dtype.is_integer):
        kind = "a string" if text else "an integer"
        raise ArgumentTypeError(f"{name} must be {kind}, not a tensor of {dtype.name}")


def _plain(name: str, value: Any) -> Any:
    array = np.asarray(value, object)
    _check_rank(name, array.ndim)
    if name == "columns":
        return [cell.decode() if isinstance(cell, bytes) else cell for cell in array.flat]
    return array.item()
