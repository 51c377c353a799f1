"""The values in filters and fills as plain data, which a plan can store and a state can compare.

A value that JSON lacks is a tuple of its kind and its content. Times count nanoseconds.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError

NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_KINDS = {"decimal": str, "moment": int, "span": int}


def packed(name: str, value: Any) -> Any:
    """What is packed already stays as it is."""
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
