"""A Python loop over a crossed dataset, and errors, of which TensorFlow keeps only the text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator
from tensorflow.python.eager import context
from tensorflow.python.ops import gen_dataset_ops

from headrace._core import nests
from headrace._core.properties import cached_property
from headrace.bridges.tensorflow._types import MissingValueError


def with_printable_errors(fn: Callable[..., Any]) -> Callable[..., Any]:
    """TensorFlow drops a whole message that is not UTF-8, as a file's name need not be."""

    def call(*arguments: Any) -> Any:
        try:
            return fn(*arguments)
        except Exception as error:
            if (shown := str(error).encode(errors="backslashreplace").decode()) != str(error):
                error.args = (shown,)
            raise

    return call


class _MissingInPassError(tf.errors.UnknownError, MissingValueError):  # type: ignore[misc]
    pass


class _Iterator(OwnedIterator):  # type: ignore[misc]
    @cached_property
    def _places(self) -> Any:
        """The nest of each leaf's index among the op's outputs, if all are dense."""
        leaves = tf.nest.flatten(self.element_spec)
        dense = all(type(leaf) is tf.TensorSpec for leaf in leaves)
        return tf.nest.pack_sequence_as(self.element_spec, range(len(leaves))) if dense else None

    def _next_internal(self) -> Any:
        """TensorFlow's own works the nest out for each element, which takes longer than the op."""
        if self._places is None or not tf.executing_eagerly() or context.is_async():
            return super()._next_internal()
        tensors = gen_dataset_ops.iterator_get_next(
            self._iterator_resource, self._flat_output_types, self._flat_output_shapes
        )
        return nests.map_leaves(tensors.__getitem__, self._places)

    def __next__(self) -> Any:
        try:
            return super().__next__()
        except tf.errors.UnknownError as error:
            _, found, rest = error.message.partition(f" {MissingValueError.__name__}: ")
            if not found:
                raise
            raise _MissingInPassError(error.node_def, error.op, rest.partition("\n")[0]) from None


class BridgedDataset(tf.data.Dataset):  # type: ignore[misc]
    """The same dataset. A Python loop over it gets a `RuntimeError` for a `None`, however late."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        super().__init__(tf.data.experimental.to_variant(dataset))

    def _inputs(self) -> list[Any]:
        return [self._dataset]

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    @cached_property
    def _untuned(self) -> Any:
        """The dataset without autotuning, which costs time and gains nothing if no stage is
        added."""
        options = tf.data.Options()
        options.autotune.enabled = False
        with tf.init_scope(), tf.device(self._variant_tensor.device):
            return BridgedDataset(self._dataset.with_options(options))

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        with tf.device(self._variant_tensor.device):
            return _Iterator(self._untuned)
