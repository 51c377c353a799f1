"""Errors on their way through TensorFlow, which keeps only their text."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator

from headrace.bridges.tensorflow._types import MissingValueError


def make_printable(error: Exception) -> None:
    """TensorFlow drops a whole message that is not UTF-8, as a file's name need not be."""
    if (shown := str(error).encode(errors="backslashreplace").decode()) != str(error):
        error.args = (shown,)


class _MissingInPassError(tf.errors.UnknownError, MissingValueError):  # type: ignore[misc]
    pass


class _Iterator(OwnedIterator):  # type: ignore[misc]
    def __next__(self) -> Any:
        try:
            return super().__next__()
        except tf.errors.UnknownError as error:
            _, found, rest = error.message.partition(f" {MissingValueError.__name__}: ")
            if not found:
                raise
            raise _MissingInPassError(error.node_def, error.op, rest.partition("\n")[0]) from None


class Crossed(tf.data.Dataset):  # type: ignore[misc]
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
        """For a reader that adds no stage. There is then nothing to tune, and trying takes time."""
        options = tf.data.Options()
        options.autotune.enabled = False
        with tf.init_scope(), tf.device(self._variant_tensor.device):
            return self._dataset.with_options(options)

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        with tf.device(self._variant_tensor.device):
            return _Iterator(self._untuned)
