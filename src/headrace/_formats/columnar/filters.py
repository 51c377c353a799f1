"""Filters and fill values as plain data, which a plan can store and a state can compare.

A value that JSON lacks is packed as a tuple of its kind and its content. Times count nanoseconds.
`matching.py` applies the filters.
"""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._plan.stored.kinds import record

Condition = tuple[str, str, Any]

NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_KINDS = {"decimal": str, "moment": int, "span": int}

_OPERATORS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in")
_FORM = 'a list of conditions such as ("year", ">=", 2020), a list of such lists, or an Expression'


@dataclass(frozen=True, slots=True)
class Filters:
    any_of: tuple[tuple[Condition, ...], ...] = ()
    """A row is kept if it meets all the conditions of one of these."""
    expression: bytes | None = None
    """A serialised `pyarrow.compute.Expression`, which is given in place of `any_of`."""

    def __post_init__(self) -> None:
        any_of = tuple(tuple(map(_condition, _listed(all_of))) for all_of in self.any_of)
        if not all(any_of) or bool(any_of) == isinstance(self.expression, bytes):
            raise ArgumentError(f"filters must be {_FORM}, and no list may be empty")
        object.__setattr__(self, "any_of", any_of)

    @staticmethod
    def of(given: Any) -> Filters | None:
        """Takes filters as `pyarrow.parquet` does, and returns None if there are none."""
        if given is None or isinstance(given, Filters):
            return given
        if type(given).__name__ == "Expression":
            return Filters(expression=_serialised(given))
        if not (given := _listed(given)):
            return None
        if _is_condition(given):
            given = [given]
        return Filters((given,) if _is_condition(given[0]) else given)


record("filters", Filters)


def _serialised(expression: Any) -> bytes:
    try:
        return bytes(expression.__reduce__()[1][0].to_pybytes())
    except NotImplementedError as error:
        raise ArgumentError(
            f"Arrow cannot store the filter {expression}: {error}. Give each column and member by "
            'its name, as in pc.field("point", "x"), and an item of a list with pc.list_element'
        ) from None


def _listed(given: Any) -> Any:
    if not isinstance(given, list | tuple):
        raise ArgumentTypeError(f"filters must be {_FORM}. It has {given!r}")
    return given


def _is_condition(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], str)


def _condition(given: Any) -> Condition:
    if not _is_condition(given) or len(given) != 3:
        raise ArgumentTypeError(f"filters must be {_FORM}. It has {given!r}")
    column, operator, value = given
    operator, name = "==" if operator == "=" else operator, f"the filter on {column!r}"
    if operator not in _OPERATORS:
        raise ArgumentError(f"{name} must use one of {', '.join(_OPERATORS)}, not {operator!r}")
    if not operator.endswith("in"):
        if value is None:
            raise ArgumentError(
                f'{name} compares with None, which no row passes. Use ({column!r}, "in", [None]) '
                'for the nulls, or "not in" for the rest'
            )
        return column, operator, packed(f"the value of {name}", value)
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise ArgumentTypeError(f"{name} needs a list or a set for {operator!r}, not {value!r}")
    values = [packed(f"each value of {name}", each) for each in value]
    # A set is sorted, since its order differs from one process to the next.
    return column, operator, tuple(sorted(values, key=repr) if isinstance(value, Set) else values)


def packed(name: str, value: Any) -> Any:
    """A value that is already packed is returned as it is."""
    if type(value) is tuple and len(value) == 2 and _KINDS.get(value[0]) is type(value[1]):
        return value
    if hasattr(value, "as_py"):
        value = value.as_py()
    value = getattr(value, "asm8", value)  # The times of pandas, with their nanoseconds.
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _numpy_time(name, value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    if isinstance(value, Decimal):
        return "decimal", str(value)
    if isinstance(value, UUID):
        return value.bytes
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date):
        return _numpy_time(name, np.datetime64(value))
    if isinstance(value, time):
        value = datetime.combine(date.min, value, None) - datetime.min
    if isinstance(value, timedelta):
        return "span", value // timedelta(microseconds=1) * 1000
    raise ArgumentTypeError(
        f"{name} must be a number, a string, a Decimal, a date or a time, not {value!r}"
    )


def _numpy_time(name: str, value: Any) -> tuple[str, int] | float:
    if np.isnat(value):
        return float("nan")
    kind, unit = value.dtype.kind, np.datetime_data(value.dtype)[0]
    if unit not in NANOSECONDS:
        try:
            value, unit = value.astype(f"{kind}8[s]", casting="safe"), "s"
        except TypeError:
            raise ArgumentError(f"{name}: {value!r} is no whole number of nanoseconds") from None
    return "moment" if kind == "M" else "span", int(value.astype(np.int64)) * NANOSECONDS[unit]


def shown(value: Any) -> str:
    if not isinstance(value, tuple):
        return repr(value)
    return {"decimal": f"Decimal({value[1]!r})", "moment": "a date"}.get(value[0], "a duration")
