"""From a dict to an Example."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.specs import string
from headrace._formats.example.kinds import INT64, KINDS, as_list, stored_key
from headrace._kernel import records as kernel


def encode_example(features: Mapping[str, Any]) -> bytes:
    r"""A serialized `tf.train.Example` of `features`, a dict of numbers, strings, lists or arrays.

    Values are flattened in C order. Integers and booleans are stored as int64, floats as float32,
    and `str` as UTF-8. An empty array keeps its kind, and `[]` reads as absent. Overflow is an
    error, as are None, dates, decimals, masked cells and ragged lists.

    >>> hr.encode_example({"a": [1, 300]})
    b'\n\x0e\n\x0c\n\x01a\x12\x07\x1a\x05\n\x03\x01\xac\x02'
    """
    if not isinstance(features, Mapping):
        raise ArgumentTypeError(f"an Example is made from a dict, not {type(features).__name__}")
    entries = {}
    for name, value in features.items():
        key = stored_key(name)
        try:
            key.decode()
        except UnicodeDecodeError:
            raise ArgumentError(f"the name of a feature must be UTF-8, unlike {name!r}") from None
        if key in entries:
            raise ArgumentError(f"feature {name!r} is given twice, as a str and as bytes")
        feature = _feature(as_list(f"feature {name!r}", value))
        entries[key] = _field(1, _field(1, key) + _field(2, feature))
    return _field(1, b"".join(entries.values()))


def _feature(values: Array | None) -> bytes:
    if values is None:
        return b""
    if values.dtype == string:
        body = b"".join([_field(1, value) for value in values.tolist()])
    elif not len(values):
        body = b""
    elif values.dtype == INT64:
        body = _field(1, kernel.pack_varints(values if values.flags.aligned else values.copy()))
    else:
        body = _field(1, values.tobytes())
    return _field(KINDS[values.dtype], body)


def _field(number: int, body: bytes) -> bytes:
    head, size = [number << 3 | 2], len(body)
    while size >= 128:
        head.append(size & 127 | 128)
        size >>= 7
    head.append(size)
    return bytes(head) + body
