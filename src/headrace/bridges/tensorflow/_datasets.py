"""`to_tensorflow` and `from_tensorflow`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._dataset import Dataset
from headrace._dataset.base import dataset_of
from headrace._plan.handle import Handle
from headrace._plan.node import UNKNOWN
from headrace._plan.walks import shown_length
from headrace.bridges.tensorflow import _passes
from headrace.bridges.tensorflow._errors import BridgedDataset
from headrace.bridges.tensorflow._layout import Layout
from headrace.bridges.tensorflow._ops import local_cpu
from headrace.bridges.tensorflow._source import FromTensorFlow, TensorFlowDataset
from headrace.bridges.tensorflow._stages import plain


@plain
def to_tensorflow(dataset: Handle) -> Any:
    node = dataset._node
    with tf.init_scope():  # Learning the spec may run the user's functions, which are eager.
        layout = Layout(node)
    wires = layout.wires()

    def read(number: Any) -> Any:
        token, dtypes = _passes.read_pass.token, [wire.dtype for wire in wires]
        tensors = tf.raw_ops.PyFunc(input=[number], token=token, Tout=dtypes)
        for tensor, wire in zip(tensors, wires, strict=True):
            tensor.set_shape(wire.shape)
        return tuple(tensors)

    with tf.device(local_cpu()):
        key = _passes.register(node, layout)
        elements = layout.unpacked(_passes.generated(key, _passes.open_pass, read))
        if (size := shown_length(node)) != UNKNOWN:
            # A pass that errors have left short fails the assertion at every later call, so that
            # TensorFlow's `ignore_errors` would never end. `zip` ends after the first.
            counted = elements.apply(tf.data.experimental.assert_cardinality(size))
            elements = tf.data.Dataset.zip(counted)
        return BridgedDataset(elements)


class ArgumentSpec(tf.data.DatasetSpec):  # type: ignore[misc]
    """Has a `tf.function` take a dataset as what `to_tensorflow` gives. It would otherwise loop
    over the dataset while it is traced, and keep that one pass."""

    def _to_components(self, value: Any) -> Any:
        return super()._to_components(to_tensorflow(value) if isinstance(value, Handle) else value)


def from_tensorflow(tf_dataset: Any) -> Dataset:
    if not isinstance(tf_dataset, tf.data.Dataset):
        raise ArgumentTypeError(
            f"tf_dataset must be a tf.data.Dataset, not {type(tf_dataset).__name__}"
        )
    if not tf.executing_eagerly():
        raise ArgumentError(
            "from_tensorflow needs eager execution. Call it outside tf.function and graph mode"
        )
    return dataset_of(FromTensorFlow(TensorFlowDataset(tf_dataset)))
