"""Filters over one schema: which rows pass, and whether any can within some bounds.

Both compare the keys of `key_of`, so statistics never rule out a row that would pass.
"""

from __future__ import annotations

import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._core.arrays import Array, encode, objects
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._formats import arrow
from headrace._formats.columnar.filters import NANOSECONDS, Condition, Filters, packed, shown
from headrace._schema import arrow_types

_COMPARISONS: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
    "==": (operator.eq, "equal"),
    "!=": (operator.ne, "not_equal"),
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}


@dataclass(frozen=True, slots=True)
class Bounds:
    """What statistics guarantee of some cells: no key but NaN lies outside `low` and `high`."""

    low: Any = None
    high: Any = None
    nulls: bool = True
    """Whether there may be a null."""
    values: bool = True
    """Whether there may be anything else."""


def keys_of(array: Any) -> Array:
    """The keys of a plain array that does not hold strings. A null has an arbitrary key."""
    dtype, kind = arrow_types.dtype_of(array.type), array.type
    if dtype.kind == "b":
        return arrow.flags_of(array).view(np.uint8)
    if dtype.kind == "f":
        return arrow.values_of(array, dtype).astype(np.float64, copy=False)
    if dtype.kind != "O":
        return arrow.values_of(array, dtype if dtype.kind in "iu" else f"i{kind.byte_width}")
    cells = arrow.values_of(array, f"V{kind.byte_width}").tolist()
    return objects((int.from_bytes(cell, "little", signed=True) for cell in cells), len(cells))


class _Predicate:
    """One condition. As in pyarrow, a null passes only `not in`, or `in` a list that has None."""

    def __init__(self, condition: Condition, kind: Any) -> None:
        self.column, self._operator, given = condition
        self._kind = arrow_types.plain_type(kind)
        self._floats = pa.types.is_floating(self._kind)
        self._negated = self._operator == "not in"
        self._listed = self._operator.endswith("in")
        self._null = self._listed and (None in given) != self._negated
        if pa.types.is_null(self._kind):
            return
        values = given if self._listed else [given]
        keys = [self._key_of(value) for value in values if value is not None]
        self._nan = any(key != key for key in keys)
        if self._listed:
            self._keys = sorted(self._members(keys))
        else:
            self._key = self._rounded(keys[0])

    def _key_of(self, value: Any) -> Any:
        if (key := key_of(value, self._kind)) is None:
            raise ArgumentTypeError(
                f"the filter on {self.column!r} cannot compare its {self._kind} with {shown(value)}"
            )
        return key

    def _members(self, keys: list[Any]) -> set[Any]:
        if self._floats:
            with np.errstate(over="ignore"):  # As in pyarrow, the list takes the column's type.
                dtype = arrow_types.dtype_of(self._kind)
                return set(np.array([k for k in keys if k == k], dtype).tolist())
        if arrow_types.is_bytes(self._kind):
            return set(keys)
        return {int(key) for key in keys if isinstance(key, Fraction) and key.denominator == 1}

    def _rounded(self, key: Any) -> Any:
        """An integer that gives the same result as `key` when integers are compared with it."""
        if not isinstance(key, Fraction):
            return key
        if self._operator in ("==", "!=") and key.denominator != 1:
            return math.inf
        return math.ceil(key) if self._operator in ("<", ">=") else math.floor(key)

    def rows(self, array: Any) -> Array:
        if array.null_count == len(array):
            return np.full(len(array), self._null)
        array = arrow_types.plain(array)
        passed = self._strings(array) if arrow_types.is_bytes(array.type) else self._numbers(array)
        passed = ~passed if self._negated else passed
        if array.null_count:
            return np.where(arrow.flags_of(array.is_valid()), passed, self._null)
        return passed

    def _strings(self, array: Any) -> Array:
        array = array.cast(pa.large_binary())
        given = arrow.binary_array(self._keys if self._listed else [self._key]).cast(array.type)
        if self._listed:
            return arrow.flags_of(pc.is_in(array, given))
        return arrow.flags_of(pc.call_function(_COMPARISONS[self._operator][1], [array, given[0]]))

    def _numbers(self, array: Any) -> Array:
        keys = keys_of(array)
        if not self._listed:
            with np.errstate(invalid="ignore"):
                return np.asarray(_COMPARISONS[self._operator][0](keys, self._key), bool)
        if keys.dtype.hasobject:
            return np.fromiter(map(set(self._keys).__contains__, keys), bool, len(keys))
        if self._floats:
            return np.where(keys != keys, self._nan, np.isin(keys, self._keys))
        limits = np.iinfo(keys.dtype)
        held = [key for key in self._keys if limits.min <= key <= limits.max]
        return np.isin(keys, np.array(held, keys.dtype))

    def may_pass(self, bounds: Bounds) -> bool:
        if bounds.nulls and self._null:
            return True
        if not bounds.values or pa.types.is_null(self._kind):
            return False
        low, high = bounds.low, bounds.high
        if low is None or high is None or not low <= high:
            return True
        if self._floats and (self._nan or self._operator in ("!=", "not in")):
            return True
        if self._listed:
            at = bisect_left(self._keys, low)
            inside = at < len(self._keys) and self._keys[at] <= high
            return not (inside and low == high) if self._negated else inside
        if self._operator == "==":
            return bool(low <= self._key <= high)
        compare = _COMPARISONS[self._operator][0]
        return bool(compare(low, self._key) or compare(high, self._key))


class Conditions:
    def __init__(self, filters: Filters, schema: Any) -> None:
        self._any_of = [
            [_Predicate(condition, schema.field(condition[0]).type) for condition in all_of]
            for all_of in filters.any_of
        ]
        self.columns = list(dict.fromkeys(t.column for tests in self._any_of for t in tests))

    def rows(self, cells: Mapping[str, Any], count: int) -> Array:
        passed = (
            reduce(operator.and_, (test.rows(cells[test.column]) for test in tests))
            for tests in self._any_of
        )
        return reduce(operator.or_, passed)

    def may_pass(self, folders: Mapping[str, Any], bounds: Callable[[str], Bounds]) -> bool:
        """`folders` has one cell for each column that is the same in all rows."""

        def may(test: _Predicate) -> bool:
            if test.column in folders:
                return bool(test.rows(folders[test.column])[0])
            return test.may_pass(bounds(test.column))

        return any(all(map(may, tests)) for tests in self._any_of)


class Expression:
    """Arrow evaluates it, and simplifies it by what bounds guarantee."""

    def __init__(self, serialised: bytes, schema: Any) -> None:
        self._expression = pc.Expression._deserialize(pa.py_buffer(serialised))
        self._schema = schema
        if problem := self._problem(schema.names):
            raise ArgumentError(f"the filter {self._expression} does not fit the data: {problem}")
        # Arrow does not tell which columns an expression names.
        named = [name for name in schema.names if name.encode() in serialised]
        self.columns = [name for name in named if self._problem([n for n in named if n != name])]

    def _problem(self, names: list[str]) -> str | None:
        try:
            self.rows({name: pa.nulls(0, self._schema.field(name).type) for name in names}, 0)
        except (pa.ArrowException, TypeError) as error:
            return str(error).partition("\n")[0]
        return None

    def rows(self, cells: Mapping[str, Any], count: int) -> Array:
        table = pa.table({**cells, "\0": arrow.number_array(np.arange(count))})
        passed = np.zeros(count, bool)
        for chunk in table.filter(self._expression)["\0"].chunks:
            passed[arrow.values_of(chunk, np.int64)] = True
        return passed

    def may_pass(self, folders: Mapping[str, Any], bounds: Callable[[str], Bounds]) -> bool:
        import pyarrow.dataset as ds

        if all(name in folders for name in self.columns):
            return bool(self.rows({name: folders[name] for name in self.columns}, 1)[0])
        known = pc.scalar(True)
        for name in self.columns:
            field = pc.field(name)
            if name in folders:
                cell = folders[name][0]
                known &= field == cell if cell.is_valid else field.is_null()
            elif ends := _ends(bounds(name), self._schema.field(name).type):
                known &= (field >= ends[0]) & (field <= ends[1])
        format = ds.IpcFileFormat()
        placeholder = format.make_fragment(pa.py_buffer(b""), partition_expression=known)
        whole = ds.FileSystemDataset([placeholder], self._schema, format)
        return bool(list(whole.get_fragments(self._expression)))


def _ends(bounds: Bounds, kind: Any) -> list[Any]:
    """The bounds as Arrow scalars. There are none if a null or NaN may lie outside of them."""
    if bounds.nulls or bounds.low is None or bounds.high is None:
        return []
    if arrow_types.dtype_of(kind).kind in "iuMm":
        return [pa.scalar(end, kind) for end in (bounds.low, bounds.high)]
    if kind in (pa.string(), pa.large_string(), pa.binary()):
        return list(arrow.binary_array([bounds.low, bounds.high]).cast(kind, safe=False))
    return []


def key_of(value: Any, kind: Any) -> Any:
    """A packed value in the form in which it compares exactly with a column of this type: `bytes`,
    a float, or a fraction of the column's unit. None if the two cannot be compared."""
    if arrow_types.is_bytes(kind):
        return encode(value) if isinstance(value, str | bytes) else None
    dtype = arrow_types.dtype_of(kind)
    if dtype.kind in "Mm":
        return _time_key(value, dtype)
    if dtype.kind == "O" and not pa.types.is_decimal(kind):
        return None
    if isinstance(value, str) or (isinstance(value, tuple) and value[0] == "decimal"):
        try:
            value = Decimal(value if isinstance(value, str) else value[1])
        except InvalidOperation:
            return None
        if not value.is_finite() or abs(value.adjusted()) > 400:
            value = float(value)
    if not isinstance(value, int | float | Decimal):
        return None
    if dtype.kind == "f" or (isinstance(value, float) and not math.isfinite(value)):
        return float(Decimal(value))
    if pa.types.is_decimal(kind):
        written = repr(value) if isinstance(value, float) else value
        return Fraction(written) * Fraction(10) ** kind.scale
    return Fraction(value)


def _time_key(value: Any, dtype: np.dtype[Any]) -> Fraction | None:
    if isinstance(value, str) and dtype.kind == "M":
        try:
            value = packed("a date", np.datetime64(value))
        except ValueError:
            return None
    if isinstance(value, tuple) and value[0] == ("moment" if dtype.kind == "M" else "span"):
        return Fraction(value[1], NANOSECONDS[np.datetime_data(dtype)[0]])
    return None


Matcher = Conditions | Expression
