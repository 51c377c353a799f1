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


def _stage(op: Function, dataset: Any, fn: Function, **options: Any) -> Any:
    """`fn` may capture no tensor. tf.data's own wrapper would invite its rewrites, which fail on
    a marked function that gives an int32."""
    takes = gives = dataset.element_spec

    def flat(*tensors: Any) -> Any:
        nonlocal gives
        given = structure.from_compatible_tensor_list(takes, list(tensors))
        result = fn(*given) if type(given) is tuple else fn(given)
        gives = tf.nest.map_structure(tf.type_spec_from_value, result)
        return structure.to_tensor_list(gives, result)

    # This rules out several devices, and with them the optimiser. On a CPU it does no more.
    mark = {"experimental_ints_on_device": True}
    function = tf.function(flat, autograph=False, experimental_attributes=mark)
    traced = function.get_concrete_function(*structure.get_flat_tensor_specs(takes))
    traced.add_to_graph()
    spec = gives.element_spec if op is tf.raw_ops.FlatMapDataset else gives
    variant = op(
        input_dataset=tf.data.experimental.to_variant(dataset),
        other_arguments=[],
        f=traced,
        output_types=structure.get_flat_tensor_types(spec),
        output_shapes=structure.get_flat_tensor_shapes(spec),
        **options,
    )
    return tf.data.experimental.from_variant(variant, spec)


def mapped(dataset: Any, fn: Function, may_end: bool = False) -> Any:
    """TensorFlow never moves it to threads, which would read ahead."""
    in_turn = {"use_inter_op_parallelism": False, "force_synchronous": True}
    return _stage(tf.raw_ops.MapDataset, dataset, fn, preserve_cardinality=not may_end, **in_turn)


def flat_mapped(dataset: Any, fn: Function) -> Any:
    return _stage(tf.raw_ops.FlatMapDataset, dataset, fn)
