"""A reader's items as TensorFlow's tensors. TensorFlow is imported by the first call."""

from typing import Any

from headrace._schema.unischema import Unischema
from headrace.compat._tensorflow import tf_tensors

__all__ = ["make_pycarbon_dataset", "schema_to_tf_dtypes", "tf_tensors"]


def make_pycarbon_dataset(reader: Any) -> Any:
    """A `tf.data.Dataset` of the reader's items, for one pass."""
    from headrace.compat.pycarbon._one_pass import OnePass

    return OnePass(reader)


def schema_to_tf_dtypes(schema: Unischema) -> list[Any]:
    """The `tf.DType` of each field, in the order of their names."""
    from headrace.bridges.tensorflow import tf_dtype

    return [tf_dtype(schema.fields[name].numpy_dtype) for name in sorted(schema.fields)]
