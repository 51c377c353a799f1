"""tf.data stages whose functions start quickly.

Each new iterator optimises every ordinary function of its dataset anew, which for ours would cost
as much as a short epoch. A function that is marked as below is run as it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.data.util import structure

Function = Callable[..., Any]

plain: Callable[[Function], Function] = tf.autograph.experimental.do_not_convert
"""Keeps AutoGraph from rewriting a function, and all that it calls."""


class _Traced:
    """`fn` may capture no tensor. tf.data's own wrapper would invite its rewrites, which fail on
    a marked function that gives an int32."""

    def __init__(self, fn: Function, takes: Any) -> None:
        def flat(*tensors: Any) -> Any:
            given = structure.from_compatible_tensor_list(takes, list(tensors))
            result = fn(*given) if type(given) is tuple else fn(given)
            self.gives = tf.nest.map_structure(tf.type_spec_from_value, result)
            return structure.to_tensor_list(self.gives, result)

        # This rules out several devices, and with them the optimiser. On a CPU it does no more.
        mark = {"experimental_ints_on_device": True}
        function = tf.function(flat, autograph=False, experimental_attributes=mark)
        self.function = function.get_concrete_function(*structure.get_flat_tensor_specs(takes))
        self.function.add_to_graph()


def _dataset(op: Function, spec: Any, **arguments: Any) -> Any:
    types, shapes = structure.get_flat_tensor_types(spec), structure.get_flat_tensor_shapes(spec)
    variant = op(**arguments, output_types=types, output_shapes=shapes)
    return tf.data.experimental.from_variant(variant, spec)


def mapped(dataset: Any, fn: Function, may_end: bool = False) -> Any:
    """TensorFlow never moves it to threads, which would read ahead."""
    traced = _Traced(fn, dataset.element_spec)
    return _dataset(
        tf.raw_ops.MapDataset,
        traced.gives,
        input_dataset=tf.data.experimental.to_variant(dataset),
        other_arguments=[],
        f=traced.function,
        use_inter_op_parallelism=False,
        preserve_cardinality=not may_end,
        force_synchronous=True,
    )


def flat_mapped(dataset: Any, fn: Function) -> Any:
    traced = _Traced(fn, dataset.element_spec)
    return _dataset(
        tf.raw_ops.FlatMapDataset,
        traced.gives.element_spec,
        input_dataset=tf.data.experimental.to_variant(dataset),
        other_arguments=[],
        f=traced.function,
    )
