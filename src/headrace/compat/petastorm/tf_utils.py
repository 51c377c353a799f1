"""A reader's items as TensorFlow's tensors."""

from headrace.compat._tensorflow import make_petastorm_dataset, tf_tensors

__all__ = ["make_petastorm_dataset", "tf_tensors"]
