"""Checks of arguments. Each takes the argument's name, and returns the value to keep."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError

T = TypeVar("T")
Check: TypeAlias = Callable[[str, Any], T]

AUTOTUNE = -1


def _number(value: Any) -> Any:
    """The scalar in an array, a tensor or a variable."""
    scalar = hasattr(value, "__array__") and getattr(value, "shape", None) == ()
    return np.asarray(value)[()] if scalar else value


def whole(name: str, value: Any) -> int:
    if type(value) is int:
        return value
    try:
        if not isinstance(number := _number(value), bool | np.bool_):
            return operator.index(number)
    except TypeError:
        pass
    raise ArgumentTypeError(f"{name} must be an integer, not {value!r}")


def at_least(least: int, **also: int) -> Check[int]:
    """`also` names the special values that are allowed besides."""

    def check(name: str, value: Any) -> int:
        number = whole(name, value)
        if number < least and number not in also.values():
            others = "".join(f", or hr.{constant}" for constant in also)
            raise ArgumentError(f"{name} must be {least} or more{others}, not {number}")
        return number

    return check


def optional(check: Check[T]) -> Check[T | None]:
    return lambda name, value: None if value is None else check(name, value)


def each(check: Check[T]) -> Check[tuple[T, ...]]:
    def check_all(name: str, values: Any) -> tuple[T, ...]:
        if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
            raise ArgumentTypeError(f"{name} must be a list, not {values!r}")
        return tuple(check(f"{name}[{at}]", value) for at, value in enumerate(values))

    return check_all


def flag(name: str, value: Any) -> bool:
    if type(value) is not bool and not isinstance(_number(value), np.bool_):
        raise ArgumentTypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ArgumentTypeError(f"{name} must be a str, not {value!r}")
    return value


def one_of(*choices: str) -> Check[str]:
    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ArgumentError(f"{name} must be one of {list(choices)}, not {value!r}")
        return value

    return check


def function(name: str, value: Any) -> Callable[..., Any]:
    if not callable(value):
        raise ArgumentTypeError(f"{name} must be a function, not {type(value).__name__}")
    checked: Callable[..., Any] = value
    return checked


def weight(name: str, value: Any) -> float:
    value = _number(value)
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise ArgumentTypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= value < np.inf:
        raise ArgumentError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def shares(name: str, value: Any) -> tuple[float, ...]:
    """Parts of a whole."""
    parts = each(weight)(name, value)
    if abs(sum(parts) - 1) > 1e-3:
        raise ArgumentError(f"{name} must add up to 1, not to {sum(parts):g}")
    return parts


def index_below(name: str, index: int, count: int) -> None:
    if not 0 <= index < count:
        raise ArgumentError(f"{name} must be from 0 to {count - 1}, not {index}")


positive = at_least(1)
parallelism = optional(at_least(1, AUTOTUNE=AUTOTUNE))
