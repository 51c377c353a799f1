"""From Examples to arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from operator import is_
from typing import Any

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.casts import FLOAT32
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.sparse import SparseTensor
from headrace._core.specs import string
from headrace._formats.example.features import Feature, FixedLenFeature, VarLenFeature, as_feature
from headrace._formats.example.kinds import DTYPES, INT64, KINDS, NAMES, as_array, stored_key
from headrace._kernel import records as kernel

_MALFORMED, _ABSENT, _WRONG_KIND, _WRONG_COUNT = range(4)
_KEYS_SHOWN = 12


def parse_example(serialized: Any, features: Mapping[str, Any]) -> dict[str, Any]:
    """A batch of `tf.train.Example`s, as an array or a `SparseTensor` for each feature.

    `serialized` is a list or an object array of `bytes`. Other threads run while it is decoded.

    >>> batch = [hr.encode_example({"x": [0.5, n]}) for n in range(2)]
    >>> hr.parse_example(batch, {"x": hr.FixedLenFeature([2], np.float32)})
    {'x': array([[0.5, 0. ],
           [0.5, 1. ]], dtype=float32)}
    """
    records = _listed(serialized)
    if isinstance(records, list):
        return _parse(records, features, single=False)
    return _parse([records], features, single=True)


def parse_single_example(serialized: Any, features: Mapping[str, Any]) -> dict[str, Any]:
    """One `tf.train.Example`. `parse_example` on batches is many times faster.

    >>> record = hr.encode_example({"word": "one"})
    >>> hr.parse_single_example(record, {"word": hr.FixedLenFeature([], hr.string)})
    {'word': b'one'}
    """
    record = _listed(serialized)
    if isinstance(record, list):
        raise ArgumentTypeError("parse_single_example takes one record, and parse_example a batch")
    return _parse([record], features, single=True)


def decode_example(record: bytes) -> dict[str, Array]:
    """Every feature of one Example, whatever it has, as a 1-D array. One of no kind is float32."""
    listed = kernel.features_in(record)
    if isinstance(listed, int):
        raise FormatError(f"the record {_malformed(record, listed)}")
    features = {_name(key): VarLenFeature(DTYPES.get(kind, FLOAT32)) for key, kind in listed}
    parsed = _parse([record], features, single=True) if features else {}
    return {name: sparse.values for name, sparse in parsed.items()}


def _listed(serialized: Any) -> Any:
    """A new list of the records, or the one record."""
    if isinstance(serialized, bytes) or not hasattr(serialized, "__array__"):
        return list(serialized) if isinstance(serialized, list | tuple) else serialized
    array = as_array(serialized)
    if array.ndim > 1 or (array.dtype != string and array.size):
        raise ArgumentTypeError(
            f"serialized must be a list or a 1-D object array of bytes, not an array of "
            f"{array.dtype} with the shape {array.shape}"
            + (". That dtype drops zeros from the end of bytes" if array.dtype.kind == "S" else "")
        )
    return array.tolist()


class _ParseConfig:
    """A dict of features, checked and in the kernel's terms."""

    __slots__ = ("asked", "given", "wanted")

    def __init__(self, features: Mapping[str, Any]) -> None:
        if not features:
            raise ArgumentError("features must name at least one feature")
        self.given = (*features, *features.values())
        self.wanted = [(name, as_feature(name, given)) for name, given in features.items()]
        self.asked = tuple(_asked(name, feature) for name, feature in self.wanted)
        if len({key for key, *_ in self.asked}) < len(self.asked):
            raise ArgumentError("features names one feature twice, as a str and as bytes")


_last_config: _ParseConfig | None = None


def _config_for(features: Mapping[str, Any]) -> _ParseConfig:
    """Every batch comes with the same features, and checking them would hold the GIL."""
    global _last_config
    if type(features) is not dict and not isinstance(features, Mapping):
        raise ArgumentTypeError(f"features must be a dict, not {type(features).__name__}")
    config, given = _last_config, (*features, *features.values())
    if config is None or len(given) != len(config.given) or not all(map(is_, given, config.given)):
        config = _ParseConfig(features)
        # TensorFlow's features hold lists, which may change.
        if all(features[name] is feature for name, feature in config.wanted):
            _last_config = config
    return config


def _parse(records: list[Any], features: Mapping[str, Any], single: bool) -> dict[str, Any]:
    """No other thread may have `records`."""
    config, rows = _config_for(features), len(records)
    outs = [
        np.empty((rows, *feature.shape), feature.dtype)
        if isinstance(feature, FixedLenFeature)
        else None
        for _, feature in config.wanted
    ]
    if (outcome := kernel.parse(records, config.asked, outs)) is None:
        return _parse(list(map(_as_bytes, records)), features, single)
    columns, fault = outcome
    if fault:
        problem, row, column, found = fault
        which = "the record" if single else f"record {row} of the batch (counting from 0)"
        if column is None:
            raise FormatError(f"{which} {_malformed(records[row], found)}")
        name, feature = config.wanted[column]
        raise FormatError(f"{which} {_describe_error(problem, records[row], name, feature, found)}")

    parsed: dict[str, Any] = {}
    for (name, feature), out, rest in zip(config.wanted, outs, columns, strict=True):
        if out is None:
            assert rest is not None
            parsed[name] = _sparse(*rest, [] if single else [rows])
            continue
        if rest:
            assert isinstance(feature, FixedLenFeature)
            _complete(out, feature, *rest[:2])
        parsed[name] = out[0] if single else out
    return parsed


def _asked(name: object, feature: Feature) -> tuple[bytes, int, int | None, bool]:
    key, kind = stored_key(name), KINDS[feature.dtype]
    if isinstance(feature, VarLenFeature):
        return key, kind, None, False
    return key, kind, math.prod(feature.shape), feature.default_value is not None


def _as_bytes(record: object) -> bytes:
    if not isinstance(record, bytes | bytearray | memoryview):
        raise ArgumentTypeError(f"a serialized Example is bytes, not {type(record).__name__}")
    return bytes(record)


def _complete(out: Array, feature: FixedLenFeature, strings: Any, absent: Array) -> None:
    if strings is not None:
        out.reshape(-1)[:] = objects(strings, len(strings))
    if len(absent):
        out.reshape(len(out), len(feature._default))[absent] = feature._default


def _sparse(values: Any, places: Array, longest: int, batch: list[int]) -> SparseTensor:
    if isinstance(values, list):
        values = objects(values, len(values))
    # The kernel's integers come as `longlong`, whose scalars are not instances of `np.int64`.
    places, values = places.view(INT64), values.view(INT64) if values.dtype == INT64 else values
    indices = places.reshape(-1, 2) if batch else places[1::2, None].copy()
    return SparseTensor._of(indices, values, np.array([*batch, longest], np.int64))


def _name(key: bytes) -> str:
    return key.decode("utf-8", "surrogateescape")


def _malformed(record: bytes, offset: int) -> str:
    return (
        f"is not a tf.train.Example, or is cut or damaged: it stops making sense at byte {offset} "
        f"of its {len(record):,}"
    )


def _describe_error(problem: int, record: bytes, name: str, feature: Feature, found: int) -> str:
    if problem == _MALFORMED:
        return f"{_malformed(record, found)}, in feature {name!r}"
    if problem == _WRONG_KIND:
        return (
            f"has {NAMES[DTYPES[found]]} values in feature {name!r}, where "
            f"{NAMES[feature.dtype]} is asked for. Change the feature's dtype"
        )
    assert isinstance(feature, FixedLenFeature)
    if problem == _WRONG_COUNT:
        return (
            f"has {found} {'value' if found == 1 else 'values'} in feature {name!r}, where the "
            f"shape {list(feature.shape)} needs {math.prod(feature.shape)}. "
            "VarLenFeature takes lists of any length, and empty ones"
        )
    listed = kernel.features_in(record)
    names = (
        [] if isinstance(listed, int) else [_name(k) for k, kind in dict(listed).items() if kind]
    )
    others = ", ".join(map(repr, names[:_KEYS_SHOWN])) + (", ..." * (len(names) > _KEYS_SHOWN))
    return (
        f"lacks feature {name!r}, which has no default_value. "
        f"Its features are: {others or 'none that can be read'}"
    )
