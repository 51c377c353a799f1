"""A reader's items as TensorFlow's tensors."""

from headrace.compat._tensorflow import make_petastorm_dataset as make_petastorm_dataset
from headrace.compat._tensorflow import tf_tensors as tf_tensors
