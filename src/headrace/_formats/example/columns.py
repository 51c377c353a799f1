"""Asking the kernel for a dict of features, and wording its faults."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from operator import is_
from typing import Any

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.spans import Spans
from headrace._core.specs import string
from headrace._formats.example.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    as_feature,
)
from headrace._formats.example.kinds import DTYPES, INT64, KINDS, NAMES, as_array, stored_key
from headrace._formats.example.partitions import RowLengths
from headrace._kernel import records as kernel

_MALFORMED, _ABSENT, _WRONG_KIND, _WRONG_COUNT = range(4)
_KEYS_SHOWN = 12

Asked = tuple[bytes, int, int | None, bool]


def records_in(serialized: Any) -> tuple[list[Any], bool]:
    """A new list of the records, and whether one was given in place of a batch."""
    if isinstance(serialized, bytes) or not hasattr(serialized, "__array__"):
        many = isinstance(serialized, list | tuple)
        return list(serialized) if many else [serialized], not many
    array = as_array(serialized)
    if array.ndim > 1 or (array.dtype != string and array.size):
        raise ArgumentTypeError(
            f"serialized must be a list or a 1-D object array of bytes, not an array of "
            f"{array.dtype} with the shape {array.shape}"
            + (". That dtype drops zeros from the end of bytes" if array.dtype.kind == "S" else "")
        )
    return array.ravel().tolist(), not array.ndim


def as_bytes(record: object) -> bytes:
    if not isinstance(record, bytes | bytearray | memoryview):
        raise ArgumentTypeError(f"a serialized record is bytes, not {type(record).__name__}")
    return bytes(record)


class Request:
    """A dict of features, checked and in the kernel's terms. With `lists`, of feature lists."""

    def __init__(self, features: Mapping[str, Any], lists: bool) -> None:
        if not features:
            raise ArgumentError("features must name at least one feature")
        self.given, self.lists = (*features, *features.values()), lists
        self.wanted: list[tuple[str, Feature, list[int]]] = []
        """With the columns that each is made of."""
        self._askers: dict[Asked, Feature] = {}
        places: dict[Asked, int] = {}
        for name, given in features.items():
            feature = as_feature(f"features[{name!r}]", given)
            columns = list(self._columns_of(name, feature))
            self._askers |= dict.fromkeys(columns, feature)
            self.wanted.append(
                (name, feature, [places.setdefault(c, len(places)) for c in columns])
            )
        if len(set(map(stored_key, features))) < len(features):
            raise ArgumentError("features names one feature twice, as a str and as bytes")
        self.asked = tuple(places)
        keys = [key for key, *_ in self.asked]
        if len(set(keys)) < len(keys):
            twice = name_of(max(keys, key=keys.count))
            raise ArgumentError(f"features asks for {twice!r} with two dtypes, or fixed and ragged")

    def _columns_of(self, name: str, feature: Feature) -> Iterator[Asked]:
        key, kind = stored_key(name), KINDS[feature.dtype]
        match feature:
            case FixedLenFeature() if self.lists:
                raise ArgumentError(f"the feature list {name!r} needs a FixedLenSequenceFeature")
            case FixedLenFeature():
                yield key, kind, math.prod(feature.shape), feature.default_value is not None
            case FixedLenSequenceFeature() if self.lists:
                if feature.default_value is not None:
                    raise ArgumentError(f"the feature list {name!r} cannot have a default_value")
                yield key, kind, math.prod(feature.shape), feature.allow_missing
            case FixedLenSequenceFeature() if not (feature.allow_missing and all(feature.shape)):
                raise ArgumentError(
                    f"outside of a feature list, the FixedLenSequenceFeature {name!r} needs "
                    "allow_missing=True, and a shape without 0"
                )
            case RaggedFeature():
                yield stored_key(feature.value_key or name), kind, None, False
                for partition in feature.partitions:
                    if isinstance(partition, RowLengths):
                        yield stored_key(partition.key), KINDS[INT64], None, False
            case _:
                yield key, kind, None, False

    def parse(self, records: list[Any] | Spans, single: bool) -> tuple[list[Any], list[Any]]:
        """The kernel's outs and columns. No other thread may have `records`."""
        outs = [
            np.empty((len(records), *feature.shape), feature.dtype)
            if isinstance(feature, FixedLenFeature)
            else None
            for feature in self._askers.values()
        ]
        if isinstance(records, Spans):
            outcome = kernel.parse_spans(
                records.buffer, records.starts, records.ends, self.asked, outs
            )
        elif listed := kernel.parse(records, self.asked, None if self.lists else outs):
            outcome = listed
        else:
            return self.parse(list(map(as_bytes, records)), single)
        columns, fault = outcome
        if fault:
            problem, row, *details = fault
            at = (
                records.cut(row, row + 1).elements()[0]
                if isinstance(records, Spans)
                else records[row]
            )
            described = self._described(problem, at, *details)
            raise FormatError(f"{which_record(row, single)} {described}")
        return outs, columns

    def _described(self, problem: int, record: bytes, *details: Any) -> str:
        column, found, step = details
        message = "SequenceExample" if self.lists else "Example"
        if column is None:
            return malformed(record, found, message)
        key, kind, count, _ = asked = self.asked[column]
        feature = f"feature{' list' * self.lists} {name_of(key)!r}"
        place = f"step {step} of " * self.lists + feature
        if problem == _MALFORMED:
            return f"{malformed(record, found, message)}, in {feature}"
        if problem == _WRONG_KIND:
            return (
                f"has {NAMES[DTYPES[found]]} values in {place}, where "
                f"{NAMES[DTYPES[kind]]} is asked for. Change the feature's dtype"
            )
        if problem == _WRONG_COUNT:
            return (
                f"has {found} {'value' if found == 1 else 'values'} in {place}, where the "
                f"shape {list(vars(self._askers[asked])['shape'])} needs {count}. "
                "VarLenFeature takes lists of any length, and empty ones"
            )
        if self.lists:
            return f"lacks {feature}. allow_missing=True reads that as no steps"
        listed = kernel.features_in(record)
        kinds = {} if isinstance(listed, int) else dict(listed)
        names = [repr(name_of(key)) for key, kind in kinds.items() if kind]
        others = ", ".join(names[:_KEYS_SHOWN]) + (", ..." * (len(names) > _KEYS_SHOWN))
        return (
            f"lacks {feature}, which has no default_value. "
            f"Its features are: {others or 'none that can be read'}"
        )


_last: dict[bool, Request] = {}


def request_for(features: Mapping[str, Any], lists: bool = False) -> Request:
    """Every batch comes with the same features, and checking them would hold the GIL."""
    if type(features) is not dict and not isinstance(features, Mapping):
        raise ArgumentTypeError(f"features must be a dict, not {type(features).__name__}")
    last, given = _last.get(lists), (*features, *features.values())
    if last and len(given) == len(last.given) and all(map(is_, given, last.given)):
        return last
    request = Request(features, lists)
    # TensorFlow's features hold lists, which may change.
    if all(features[name] is feature for name, feature, _ in request.wanted):
        _last[lists] = request
    return request


def which_record(row: int, single: bool) -> str:
    return "the record" if single else f"record {row} of the batch (counting from 0)"


def name_of(key: bytes) -> str:
    return key.decode("utf-8", "surrogateescape")


def malformed(record: bytes, offset: int, message: str = "Example") -> str:
    return (
        f"is not a tf.train.{message}, or is cut or damaged: it stops making sense at byte "
        f"{offset} of its {len(record):,}"
    )
