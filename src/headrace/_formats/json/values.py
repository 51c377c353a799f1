"""What a JSON record becomes. This is the definition, which the kernel must agree with."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from headrace._core import casts, specs
from headrace._core.arrays import Array
from headrace._core.errors import SpecError
from headrace._core.specs import Spec, TensorSpec, string
from headrace._kernel import json as kernel

_NAMES = {list: "a list", str: "text", dict: "an object", bool: "a boolean", type(None): "null"}


def loaded(record: bytes) -> dict[str, Any]:
    """Raises a `ValueError` that says what is wrong."""
    if kernel.depth_of(record) > kernel.MOST_DEPTH:
        raise ValueError(f"this record nests deeper than the limit of {kernel.MOST_DEPTH}")
    try:
        found = json.loads(record.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise ValueError(
            f"this is not UTF-8, near {near!r}. Convert the file, as with iconv -t UTF-8"
        ) from None
    except json.JSONDecodeError as error:
        near_text = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        raise ValueError(
            f"this is not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1} of "
            f"the record, near {near_text!r}"
        ) from None
    if type(found) is not dict:
        raise ValueError(f"a record must be an object in braces, but this is {_name_of(found)}")
    return found


def _name_of(value: Any) -> str:
    return _NAMES.get(type(value), "a number")


def picked(record: dict[str, Any], column: str) -> Any:
    """A key that has dots in it comes before a path."""
    if (value := record.get(column)) is not None:
        return value
    value = record
    for key in column.split("."):
        value = value.get(key) if type(value) is dict else None
    return value


def converted(value: Any) -> Any:
    """A number that NumPy would change stays Python's, as does a list that has one."""
    kind = type(value)
    if kind is dict:
        return {key: converted(part) for key, part in value.items()}
    if kind is list:
        kinds = set(map(type, value))
        if kinds == {int, float}:
            exact = all(type(item) is float or abs(item) <= casts.WHOLE_DOUBLES for item in value)
            return np.array(value, np.float64) if exact else value
        if kinds in ({int}, {float}):
            with suppress(OverflowError):
                return np.array(value, np.int64 if int in kinds else np.float64)
    elif kind is int:
        return np.int64(value) if -(2**63) <= value < 2**63 else value
    elif kind is float:
        return np.float64(value)
    return np.bool_(value) if kind is bool else value


def cast_numbers(numbers: Array, dtype: np.dtype[Any]) -> Array:
    """Only a float may be rounded."""
    if dtype.kind not in "biu":
        return casts.cast(numbers.astype(np.float64, copy=False), dtype)
    made = casts.cast(numbers, dtype)
    if (wrong := made != numbers).any():
        raise ValueError(f"it has the value {numbers[wrong][0]}")
    return made


def as_dtype(key: str, value: Any, dtype: np.dtype[Any]) -> Any:
    """A `converted` value in the dtype that was asked for. Raises `ValueError`."""
    if value is None or (dtype == string and type(value) in (str, list)):
        return value
    try:
        if isinstance(value, np.ndarray | np.generic) and dtype != string:
            return cast_numbers(np.asarray(value), dtype)[()]
        cells = np.array(value, object)
        for cell in cells.flat:
            if dtype == string or type(cell) not in (int, float, bool):
                ragged = type(cell) is list
                raise ValueError(
                    "its lists differ in length" if ragged else f"it has {_name_of(cell)}"
                )
        return cast_numbers(cells, dtype)[()]
    except (ValueError, OverflowError) as error:
        name = "text" if dtype == string else dtype
        raise ValueError(f"{key!r} cannot be {name}, as dtypes asks: {error}") from None


def spec_covering(values: Sequence[Any]) -> Spec:
    """Nulls are passed over, and any list may have another length in a later row."""
    present = [value for value in values if value is not None]
    if present and all(type(value) is dict for value in present):
        keys = dict.fromkeys(key for value in present for key in value)
        return {k: spec_covering([v.get(k) for v in present]) for k in keys}
    found = {_spec_of(v) for v in present if type(v) is not list or v}
    with suppress(SpecError):
        return reduce(specs.covering, found) if found else TensorSpec((), string)
    return TensorSpec((), string)


def _spec_of(value: Any) -> Spec:
    if isinstance(value, np.ndarray | np.generic):
        return TensorSpec([None] * value.ndim, value.dtype)
    return TensorSpec((), string)
