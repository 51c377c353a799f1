"""`to_tensorflow` and `from_tensorflow`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.from_generator_op import _GeneratorDataset

from headrace.bridges.tensorflow import _passes
from headrace.bridges.tensorflow._layout import Layout
from headrace.plan.handle import Handle
from headrace.plan.node import UNKNOWN


def to_tensorflow(dataset: Handle) -> Any:
    node = dataset._node
    layout = Layout(node)
    wires = layout.wires()

    def read(number: Any) -> Any:
        tensors = _passes.call(_passes.read_pass, number, [wire.dtype for wire in wires])
        for tensor, wire in zip(tensors, wires, strict=True):
            tensor.set_shape(wire.shape)
        return tuple(tensors)

    def packs(key: Any) -> Any:
        return _GeneratorDataset(
            key,
            lambda key: _passes.call(_passes.open_pass, key, [tf.int64])[0],
            read,
            lambda number: _passes.call(_passes.close_pass, number, [tf.int64])[0],
            tuple(wires),
        )

    with tf.device("/device:CPU:0"):
        keys = tf.data.Dataset.from_tensors(_passes.register(node, layout))
        elements = layout.unpacked(keys.flat_map(packs))
        if (size := node.cardinality()) == UNKNOWN:
            return elements
        # A pass that errors have left short fails the assertion at every later call, so that
        # TensorFlow's `ignore_errors` would never end. `zip` ends after the first.
        return tf.data.Dataset.zip(elements.apply(tf.data.experimental.assert_cardinality(size)))
