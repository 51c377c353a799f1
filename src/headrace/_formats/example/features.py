"""What `parse_example` is told about each feature."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.casts import FLOAT32
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.properties import cached_property
from headrace._core.specs import as_dtype, as_shape, string
from headrace._formats.example.kinds import INT64, KINDS, NAMES, as_list, rounded
from headrace._plan.stored.kinds import record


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
    """A feature whose values fill `shape` in every record. `dtype` is int64, float32 or string.

    A record that lacks it takes `default_value`, which must fill the shape too.

    >>> hr.parse_single_example(b"", {"box": hr.FixedLenFeature([2], np.int64, [0, -1])})
    {'box': array([ 0, -1])}
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    default_value: Any
    """None, the value of a scalar, or a tuple of the values in C order."""

    def __init__(self, shape: Any, dtype: Any, default_value: Any = None) -> None:
        sizes = as_shape(shape)
        if sizes is None or None in sizes:
            raise ArgumentError(
                f"shape must give every size, or be [] for one value, unlike {shape!r}. "
                "VarLenFeature takes lists of any length"
            )
        object.__setattr__(self, "shape", sizes)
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
    """A feature with any number of values, which is parsed into a `SparseTensor`.

    >>> record = hr.encode_example({"ids": [4, 2]})
    >>> hr.parse_single_example(record, {"ids": hr.VarLenFeature(np.int64)})["ids"].values
    array([4, 2])
    """

    dtype: np.dtype[Any]

    def __init__(self, dtype: Any) -> None:
        object.__setattr__(self, "dtype", _stored_dtype(dtype))


record("fixed_len_feature", FixedLenFeature)
record("var_len_feature", VarLenFeature)

Feature = FixedLenFeature | VarLenFeature


def as_feature(name: object, given: Any) -> Feature:
    """Also takes TensorFlow's two, which are namedtuples."""
    for kind in (FixedLenFeature, VarLenFeature):
        if isinstance(given, kind):
            return given
        if isinstance(given, tuple) and type(given).__name__ == kind.__name__:
            return kind(*given)
    raise ArgumentTypeError(
        f"features[{name!r}] must be a FixedLenFeature or a VarLenFeature, not {given!r}"
    )
