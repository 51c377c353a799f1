"""From Examples and SequenceExamples to arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.casts import FLOAT32
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.ragged import RaggedTensor, splits_of
from headrace._core.spans import Spans
from headrace._core.sparse import SparseTensor
from headrace._core.specs import string
from headrace._formats.example.columns import (
    malformed,
    name_of,
    records_in,
    request_for,
    which_record,
)
from headrace._formats.example.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
)
from headrace._formats.example.kinds import DTYPES, INT64
from headrace._formats.example.partitions import MisfitError, UniformRowLength, record_of, require
from headrace._kernel import records as kernel

Features = Mapping[str, Any]
Parsed = dict[str, Any]


def parse_example(serialized: Any, features: Features) -> Parsed:
    """Parses a batch of `tf.train.Example`s into a dict of arrays and sparse or ragged tensors.

    `serialized` is a list or object array of `bytes`, and is decoded without the GIL. `features` is
    a dict of feature specs, which may be TensorFlow's. Other features are skipped, and the last of
    a repeated key wins. An error names the feature and the record, and fails the whole batch.

    >>> batch = [hr.encode_example({"x": [0.5, n]}) for n in range(2)]
    >>> hr.parse_example(batch, {"x": hr.FixedLenFeature([2], np.float32)})
    {'x': array([[0.5, 0. ],
           [0.5, 1. ]], dtype=float32)}
    """
    return _parse(*records_in(serialized), features)[0]


def parse_single_example(serialized: Any, features: Features) -> Parsed:
    """Parses one `serialized` Example by `features`. `parse_example` on batches is much faster.

    >>> record = hr.encode_example({"word": "one"})
    >>> hr.parse_single_example(record, {"word": hr.FixedLenFeature([], hr.string)})
    {'word': b'one'}
    """
    return _parse(_one(serialized, "example"), True, features)[0]


def parse_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
) -> tuple[Parsed, Parsed, Parsed]:
    r"""Parses a batch of `serialized` `tf.train.SequenceExample`s into three dicts.

    The first has the `context_features`, parsed like an Example, and the second has the
    `sequence_features`. The third has each record's number of steps before padding, for each
    `FixedLenSequenceFeature` among those.

    >>> record = b"\x12\x14\n\x12\n\x01x\x12\r\n\x05\x1a\x03\n\x01\x07\n\x04\x1a\x02\x08\t"
    >>> steps = {"x": hr.FixedLenSequenceFeature([], np.int64)}
    >>> hr.parse_sequence_example([record], sequence_features=steps)
    ({}, {'x': array([[7, 9]])}, {'x': array([2])})
    """
    if not (context_features or sequence_features):
        raise ArgumentError("give context_features, sequence_features or both")
    records, single = records_in(serialized)
    context = _parse(records, single, context_features)[0] if context_features else {}
    if not sequence_features:
        return context, {}, {}
    return context, *_parse(records, single, sequence_features, lists=True)


def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
) -> tuple[Parsed, Parsed]:
    """The `context_features` and `sequence_features` of one `serialized` SequenceExample."""
    (record,) = _one(serialized, "sequence_example")
    return parse_sequence_example(record, context_features, sequence_features)[:2]


def parse_spans(records: Spans, features: Features) -> Parsed:
    return _parse(records, False, features)[0]


def decode_example(record: bytes) -> dict[str, Array]:
    """Every feature of one Example, whatever it has, as a 1-D array. One of no kind is float32."""
    listed = kernel.features_in(record)
    if isinstance(listed, int):
        raise FormatError(f"the record {malformed(record, listed)}")
    features = {name_of(key): RaggedFeature(DTYPES.get(kind, FLOAT32)) for key, kind in listed}
    return _parse([record], True, features)[0] if features else {}


def _one(serialized: Any, message: str) -> list[Any]:
    records, single = records_in(serialized)
    if not single:
        raise ArgumentTypeError(
            f"parse_single_{message} takes one record, and parse_{message} a batch"
        )
    return records


def _parse(
    records: list[Any] | Spans, single: bool, features: Features, lists: bool = False
) -> tuple[Parsed, Parsed]:
    request = request_for(features, lists)
    outs, columns = request.parse(records, single)
    parsed, lengths = {}, {}
    for name, feature, places in request.wanted:
        out, column = outs[places[0]], columns[places[0]]
        if isinstance(feature, FixedLenFeature):
            if column:
                _complete(out, feature, *column[:2])
            parsed[name] = out[0] if single else out
            continue
        steps = _typed(column[2]) if lists else None
        try:
            for at in places[1:] if lists else ():
                require(columns[at][2] == steps, "has a partition with another number of steps")
            parts = [(_typed(columns[at][0]), _typed(columns[at][1])) for at in places]
            made = _assembled(feature, parts, steps)
        except MisfitError as misfit:
            raise FormatError(
                f"in {which_record(misfit.record, single)}, feature {name!r} {misfit.reason}"
            ) from None
        parsed[name] = _only_row(made) if single else made
        if steps is not None and isinstance(feature, FixedLenSequenceFeature):
            lengths[name] = steps[0] if single else steps
    return parsed, lengths


def _typed(values: Any) -> Any:
    if isinstance(values, list):
        return objects(values, len(values))
    # The kernel's integers come as `longlong`, whose scalars are not instances of `np.int64`.
    return values.view(INT64) if values.dtype == INT64 else values


def _only_row(batch: Any) -> Any:
    if isinstance(batch, SparseTensor):
        return SparseTensor._of(batch.indices[:, 1:].copy(), batch.values, batch.dense_shape[1:])
    return batch[0]


def _complete(out: Array, feature: FixedLenFeature, values: Any, absent: Array) -> None:
    if feature.dtype == string:
        out.reshape(-1)[:] = objects(values, len(values))
    if len(absent):
        out.reshape(len(out), len(feature._default))[absent] = feature._default


def _assembled(feature: Feature, columns: list[Any], steps: Array | None) -> Any:
    """A column is values, and how many of them each record has, or with `steps`, each step."""
    values, lengths = columns[0]
    if isinstance(feature, VarLenFeature):
        return _sparse(values, lengths, steps)
    if isinstance(feature, RaggedFeature):
        return _ragged(feature, columns, steps)
    assert isinstance(feature, FixedLenSequenceFeature)
    if steps is not None:
        return values.reshape(len(steps), steps.max(initial=0), *feature.shape)
    steps, left = np.divmod(lengths, math.prod(feature.shape))
    require(left == 0, f"has values that do not fill steps of the shape {list(feature.shape)}")
    rows = RaggedTensor._of(values.reshape(-1, *feature.shape), splits_of(steps))
    return rows.to_tensor(0 if feature.default_value is None else feature.default_value)


def _sparse(values: Array, lengths: Array, steps: Array | None) -> SparseTensor:
    indices = _typed(kernel.places(lengths)).reshape(-1, 2)
    shape = [len(lengths), lengths.max(initial=0)]
    if steps is not None:
        outer = _typed(kernel.places(steps)).reshape(-1, 2)
        indices = np.column_stack([outer[indices[:, 0]], indices[:, 1]])
        shape = [len(steps), steps.max(initial=0), shape[1]]
    return SparseTensor._of(indices, values, np.array(shape, INT64))


def _ragged(feature: RaggedFeature, columns: list[Any], steps: Array | None) -> RaggedTensor:
    (values, items), *cuts = columns
    try:
        for partition in reversed(feature.partitions):
            if not isinstance(partition, UniformRowLength):
                given, counts = cuts.pop()
                lengths, items = partition.cut(given, counts, items)
                values = RaggedTensor._of(values, splits_of(lengths))
                continue
            items, left = np.divmod(items, length := partition.length)
            require(left == 0, "does not divide the values")
            if isinstance(values, RaggedTensor):
                values = RaggedTensor._of(values, np.arange(0, len(values) + 1, length))
            else:
                values = values.reshape(len(values) // length, length, *values.shape[1:])
    except MisfitError as misfit:
        record = record_of(misfit.record, steps)
        raise MisfitError(record, f"has the partition {partition}, which {misfit.reason}") from None
    whole = RaggedTensor._of(values, splits_of(items))
    return whole if steps is None else RaggedTensor._of(whole, splits_of(steps))
