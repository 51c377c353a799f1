"""What `parse_example` is told about each feature."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.casts import FLOAT32
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.properties import cached_property
from headrace._core.specs import as_dtype, as_shape, string
from headrace._formats.example import partitions as _partitions
from headrace._formats.example.kinds import INT64, KINDS, NAMES, as_list, rounded
from headrace._plan import checks
from headrace._plan.stored.kinds import record


def _fixed_shape(shape: Any) -> tuple[Any, ...]:
    sizes = as_shape(shape)
    if sizes is None or None in sizes:
        raise ArgumentError(
            f"shape must give every size, or be [] for one value, unlike {shape!r}. "
            "VarLenFeature takes lists of any length"
        )
    return sizes


def _stored_dtype(dtype: Any) -> np.dtype[Any]:
    # A Python float is a float32, here as everywhere in a dataset.
    if dtype is float:
        return FLOAT32
    known = string if isinstance(dtype, str) and dtype == "string" else as_dtype(dtype)
    if known not in KINDS:
        raise ArgumentError(
            f"dtype must be int64, float32 or hr.string, which are all that an Example holds, not "
            f"{known}. Convert the parsed array with astype"
        )
    return known


@dataclass(frozen=True, init=False)
class FixedLenFeature:
    """A feature whose values fill `shape` in every record.

    `dtype` is int64, float32 or `hr.string`, spelt as in NumPy, Python or TensorFlow. A record that
    lacks the feature gets `default_value`, or is an error without one. A list of another length,
    even an empty one, is always an error.

    >>> hr.parse_single_example(b"", {"box": hr.FixedLenFeature([2], np.int64, [0, -1])})
    {'box': array([ 0, -1])}
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    default_value: Any
    """None, the value of a scalar, or a tuple of the values in C order."""

    def __init__(self, shape: Any, dtype: Any, default_value: Any = None) -> None:
        object.__setattr__(self, "shape", _fixed_shape(shape))
        object.__setattr__(self, "dtype", _stored_dtype(dtype))
        object.__setattr__(self, "default_value", self._checked(default_value))

    def _checked(self, default: Any) -> Any:
        if default is None:
            return None
        values = as_list("default_value", default)
        if values is None:
            values = np.empty(0, self.dtype)
        elif (values.dtype, self.dtype) == (INT64, FLOAT32):
            values = rounded("default_value", values)
        if values.dtype != self.dtype:
            raise ArgumentTypeError(
                f"default_value is {NAMES[values.dtype]}, and dtype is {NAMES[self.dtype]}"
            )
        if len(values) != math.prod(self.shape):
            raise ArgumentError(
                f"default_value must fill the shape {list(self.shape)} with "
                f"{math.prod(self.shape)} values, and has {len(values)}"
            )
        return tuple(values.tolist()) if self.shape else values.item()

    @cached_property
    def _default(self) -> Array:
        values = self.default_value if self.shape else [self.default_value]
        return objects(values) if self.dtype == string else np.array(values, self.dtype)


@dataclass(frozen=True, init=False)
class VarLenFeature:
    """A feature with any number of values of `dtype`. A batch is a `SparseTensor`.

    Its shape is `[batch, longest]`, or `[batch, steps, longest]` for a feature list.

    >>> record = hr.encode_example({"ids": [4, 2]})
    >>> hr.parse_single_example(record, {"ids": hr.VarLenFeature(np.int64)})["ids"].values
    array([4, 2])
    """

    dtype: np.dtype[Any]

    def __init__(self, dtype: Any) -> None:
        object.__setattr__(self, "dtype", _stored_dtype(dtype))


@dataclass(frozen=True, init=False)
class FixedLenSequenceFeature:
    """Any number of steps, each of which fills `shape` with `dtype`. A batch is padded.

    In a feature list, `allow_missing` lets a record lack it, and the padding is 0 or `b""`. In an
    Example, the steps lie in one list, `allow_missing` must be true, and `default_value` pads.

    >>> batch = [hr.encode_example({"ids": ids}) for ids in ([1, 2], [3])]
    >>> hr.parse_example(batch, {"ids": hr.FixedLenSequenceFeature([], np.int64, True, -1)})
    {'ids': array([[ 1,  2],
           [ 3, -1]])}
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    allow_missing: bool
    default_value: Any

    def __init__(
        self, shape: Any, dtype: Any, allow_missing: bool = False, default_value: Any = None
    ) -> None:
        padding = FixedLenFeature([], dtype, default_value)
        vars(self).update(
            shape=_fixed_shape(shape),
            dtype=padding.dtype,
            allow_missing=checks.flag("allow_missing", allow_missing),
            default_value=padding.default_value,
        )


@dataclass(frozen=True, init=False)
class RaggedFeature:
    """A feature with any number of values of `dtype`. A batch is a `RaggedTensor`.

    The values are under `value_key`, by default the feature's own name. Each of `partitions`,
    outermost first, cuts them into rows. `RaggedFeature.RowLengths(key)`, `RowSplits`, `RowStarts`,
    `RowLimits` and `ValueRowIds` go by the integers under a key, and `UniformRowLength(length)` by
    one length. `validate` and `row_splits_dtype` have no effect: partitions are always validated,
    and row splits are int64.

    >>> record = hr.encode_example({"ids": [4, 2, 7], "sizes": [1, 2]})
    >>> words = hr.RaggedFeature(np.int64, "ids", [hr.RaggedFeature.RowLengths("sizes")])
    >>> hr.parse_single_example(record, {"words": words})["words"].to_list()
    [[4], [2, 7]]
    """

    RowLengths: ClassVar = _partitions.RowLengths
    RowSplits: ClassVar = _partitions.RowSplits
    RowStarts: ClassVar = _partitions.RowStarts
    RowLimits: ClassVar = _partitions.RowLimits
    ValueRowIds: ClassVar = _partitions.ValueRowIds
    UniformRowLength: ClassVar = _partitions.UniformRowLength

    dtype: np.dtype[Any]
    value_key: str | None
    partitions: tuple[_partitions.Partition, ...]

    def __init__(
        self,
        dtype: Any,
        value_key: str | None = None,
        partitions: Sequence[Any] = (),
        row_splits_dtype: Any = np.int32,
        validate: bool = False,
    ) -> None:
        if as_dtype(row_splits_dtype, "row_splits_dtype") not in (np.int32, INT64):
            raise ArgumentError(f"row_splits_dtype must be int32 or int64, not {row_splits_dtype}")
        vars(self).update(
            dtype=_stored_dtype(dtype),
            value_key=checks.optional(checks.text)("value_key", value_key),
            partitions=checks.each(_one_of(_partitions.KINDS))("partitions", partitions),
        )


record("fixed_len_feature", FixedLenFeature)
record("var_len_feature", VarLenFeature)
record("fixed_len_sequence_feature", FixedLenSequenceFeature)
record("ragged_feature", RaggedFeature)

Feature = FixedLenFeature | VarLenFeature | FixedLenSequenceFeature | RaggedFeature


def _one_of(kinds: Sequence[type]) -> checks.Check[Any]:
    """It also takes TensorFlow's namedtuples of the same names."""

    def check(name: str, given: Any) -> Any:
        for kind in kinds:
            if isinstance(given, kind):
                return given
            if isinstance(given, tuple) and type(given).__name__ == kind.__name__:
                return kind(*given)
        *others, last = (kind.__name__ for kind in kinds)
        raise ArgumentTypeError(f"{name} must be a {', '.join(others)} or {last}, not {given!r}")

    return check


as_feature: checks.Check[Feature] = _one_of(get_args(Feature))
