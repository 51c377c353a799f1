"""`tf.train.Example` messages, to and from arrays."""

from headrace._formats.example.encoding import encode_example
from headrace._formats.example.features import FixedLenFeature, VarLenFeature
from headrace._formats.example.parsing import decode_example, parse_example, parse_single_example

__all__ = [
    "FixedLenFeature",
    "VarLenFeature",
    "decode_example",
    "encode_example",
    "parse_example",
    "parse_single_example",
]
