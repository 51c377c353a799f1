"""From a column of timestamps to the rows at which windows start."""

from __future__ import annotations

import decimal
import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.errors import SpecError

# A step that is rounded up compares with a threshold as the exact step would.
_UPWARDS = decimal.Context(
    1000, decimal.ROUND_CEILING, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[]
)
_NUMBERS = (int, float, decimal.Decimal, np.integer, np.floating, np.datetime64)
_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1}
_TICKS = {unit: (Fraction(seconds), "s") for unit, seconds in _SECONDS.items()}
_TICKS |= {f"{prefix}s": (Fraction(1, 1000**at), "s") for at, prefix in enumerate("munpfa", 1)}
_TICKS |= {"Y": (Fraction(12), "M"), "M": (Fraction(1), "M")}


class UnsortedError(SpecError, NotImplementedError):
    """A timestamp falls. The second base is what code written for petastorm catches."""


def unsorted_error(name: str, row: int, before: Any, after: Any) -> UnsortedError:
    return UnsortedError(
        f"the timestamp {name!r} falls from {before} to {after} at row {row}. An NGram sorts "
        "nothing: it needs rows in the order of time, so shuffle after it and not before"
    )


def invalid_error(name: str, row: int, value: Any) -> SpecError:
    if value is None or (isinstance(value, _NUMBERS) and _is_missing(value)):
        return SpecError(
            f"the timestamp {name!r} is {value} at row {row}. Fill it in, or filter such rows out"
        )
    return SpecError(
        f"the timestamp {name!r} must be one number, Decimal or datetime64, but at row {row} it "
        f"is of type {type(value).__name__}"
    )


def _is_missing(value: Any) -> bool:
    return value.is_nan() if isinstance(value, decimal.Decimal) else bool(value != value)


def invalid_rows(times: Array) -> Array:
    if times.ndim > 1 or times.dtype.kind not in "iufmMO":
        return np.arange(len(times))
    if times.dtype.kind != "O":
        return np.flatnonzero(times != times)
    return np.flatnonzero([not isinstance(time, _NUMBERS) or _is_missing(time) for time in times])


def column_of(times: list[Any]) -> Array:
    """An array of the values' own dtype if they share one, and otherwise an array of objects."""
    if all(isinstance(time, np.number | np.datetime64) for time in times):
        dtypes = {time.dtype for time in times}
        if len(dtypes) == 1:
            return np.array(times, dtypes.pop())
    return objects(times, len(times))


@dataclass(frozen=True, slots=True)
class TimeSteps:
    """How valid timestamps change from row to row. Each array has an entry for each row."""

    falls: Array
    """Whether it is less than the one before."""
    levels: Array
    """How often the timestamp has risen so far."""
    gaps: Array
    """How many steps so far were above the threshold."""

    @staticmethod
    def of(times: Array, threshold: Any) -> TimeSteps:
        rises, falls, far = np.zeros((3, len(times)), bool)
        rises[1:], falls[1:], far[1:] = _compared(times, threshold)
        return TimeSteps(falls, np.cumsum(rises), np.cumsum(far))

    def starts(self, first: int, stop: int, length: int) -> Array:
        """The first row of each window among these rows that spans no gap."""
        count = max(stop - first - length + 1, 0)
        whole = self.gaps[first : first + count] == self.gaps[stop - count : stop]
        return np.flatnonzero(whole) + first

    def first_open(self, length: int, level: int) -> int:
        """The first row above `level` at which more rows could still complete a window."""
        after_gap = np.searchsorted(self.gaps, self.gaps[-1])
        above = np.searchsorted(self.levels, level, "right")
        return max(len(self.gaps) - length + 1, int(after_gap), int(above))

    def apart(self, starts: Array, length: int, level: int = -1) -> Array:
        """The starts above `level` whose windows begin after the previous kept one has ended."""
        begins = self.levels[starts]
        following = np.searchsorted(begins, self.levels[starts + (length - 1)], "right").tolist()
        at, count, kept = int(np.searchsorted(begins, level, "right")), len(starts), []
        while at < count:
            kept.append(at)
            at = following[at]
        return starts[kept]


def is_simple_step(before: Any, after: Any, threshold: Any) -> bool:
    """Whether one step is within the threshold. It is False for types that need an array."""
    if type(before) is not type(after) or type(threshold) not in (int, float):
        return False
    if isinstance(after, float):
        return bool(0 <= float(after) - float(before) <= threshold)
    whole = isinstance(after, int | np.integer) and not isinstance(after, np.timedelta64)
    return whole and bool(0 <= int(after) - int(before) <= threshold)


def _compared(times: Array, threshold: Any) -> Any:
    """For each step: whether it rises, whether it falls, and whether it is above `threshold`."""
    if len(times) < 2:
        return False, False, False
    if times.dtype.kind == "O":
        return _compared_objects(times, threshold)
    before, after = times[:-1], times[1:]
    limit = _in_units(threshold, times.dtype)
    if times.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.where(after == before, 0, after - before)
        far = steps > np.float64(limit)
    elif 0 <= limit < 2**64:
        # A step that does not fall is exact modulo 2**64.
        far = np.diff(times.astype(np.int64).view(np.uint64)) > np.uint64(math.floor(limit))
    else:
        far = np.full(len(after), limit < 0)
    return after > before, after < before, far


def _compared_objects(times: Array, threshold: Any) -> Any:
    if set(map(type, times)) == {decimal.Decimal}:
        limit = _in_units(threshold, times.dtype)
        with decimal.localcontext(_UPWARDS):
            before, after = times[:-1], times[1:]
            rises = after > before
            return rises, after < before, np.where(rises, after - before, 0) > limit
    alike = column_of(times.tolist())
    if alike.dtype.kind != "O":
        return _compared(alike, threshold)
    # Pairs are compared separately, so that no step depends on what else is in the block.
    steps = [_compared(_pair(*pair), threshold) for pair in pairwise(times)]
    return np.concatenate(steps, axis=1)


def _pair(before: Any, after: Any) -> Array:
    pair = column_of([before, after])
    if pair.dtype.kind != "O":
        return pair
    if any(isinstance(time, np.datetime64 | np.timedelta64) for time in pair):
        raise SpecError(f"the timestamps {before!r} and {after!r} do not have the same unit")
    return objects(decimal.Decimal(np.asarray(time).item()) for time in pair)


def _in_units(threshold: Any, dtype: np.dtype[Any]) -> Any:
    """The threshold as a Python number, since NumPy's casts between units wrap around."""
    if not isinstance(threshold, np.timedelta64):
        return threshold.item() if isinstance(threshold, np.generic) else threshold
    count, (unit, step) = int(threshold.astype(np.int64)), np.datetime_data(threshold.dtype)
    if unit == "generic":
        return count
    if dtype.kind in "mM":
        own, own_step = np.datetime_data(dtype)
        if own in _TICKS and _TICKS[own][1] == _TICKS[unit][1]:
            return count * step * _TICKS[unit][0] / (own_step * _TICKS[own][0])
    raise SpecError(
        f"delta_threshold is {threshold}, which cannot measure timestamps of type {dtype}. "
        "Give it as a plain number, in their own unit"
    )
