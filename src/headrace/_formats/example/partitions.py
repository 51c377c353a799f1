"""The ways in which a `RaggedFeature` says where its rows end.

Each works on many records at once. It gets its own integers with their count in each record, and
the count of items that each record has to cut. It gives the rows' lengths, and each record's rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from headrace._core.arrays import Array
from headrace._core.ragged import splits_of
from headrace._plan import checks
from headrace._plan.stored.kinds import record

MOST_ROWS = 1 << 20
"""In one record by `ValueRowIds`, where a few bytes can claim any number of empty rows."""


class MisfitError(Exception):
    def __init__(self, record: int, reason: str) -> None:
        self.record, self.reason = record, reason


def require(fits: Array, reason: str, counts: Array | None = None) -> None:
    """`fits` has a truth value for each record, or with `counts`, for each integer."""
    if not fits.all():
        raise MisfitError(record_of(int(fits.argmin()), counts), reason)


def record_of(at: int, counts: Array | None) -> int:
    """The record that holds item `at`, where each holds so many, or else one."""
    return at if counts is None else int(np.searchsorted(np.cumsum(counts), at, "right"))


def _firsts(counts: Array) -> Array:
    """Whether each integer is its record's first."""
    firsts = np.zeros(counts.sum(), bool)
    firsts[splits_of(counts)[:-1][counts > 0]] = True
    return firsts


def _steps(given: Array, counts: Array) -> Array:
    """By how much each integer exceeds the one before it in its record, or 0."""
    require(given >= 0, "has a negative number", counts)
    steps = np.where(_firsts(counts), given, np.diff(given, prepend=0))
    require(steps >= 0, "does not rise", counts)
    return steps


@dataclass(frozen=True)
class RowLengths:
    key: str

    def __post_init__(self) -> None:
        checks.text("key", self.key)

    def cut(self, given: Array, counts: Array, items: Array) -> tuple[Array, Array]:
        reason = "does not cover the values exactly"
        require((given >= 0) & (given <= np.repeat(items, counts)), reason, counts)
        require(np.diff(splits_of(given)[splits_of(counts)]) == items, reason)
        return given, counts


class RowLimits(RowLengths):
    def cut(self, given: Array, counts: Array, items: Array) -> tuple[Array, Array]:
        return super().cut(_steps(given, counts), counts, items)


class RowSplits(RowLimits):
    def cut(self, given: Array, counts: Array, items: Array) -> tuple[Array, Array]:
        later = ~_firsts(counts)
        require(later | (given == 0), "does not start at 0", counts)
        return super().cut(given[later], np.maximum(counts - 1, 0), items)


class RowStarts(RowSplits):
    def cut(self, given: Array, counts: Array, items: Array) -> tuple[Array, Array]:
        return super().cut(np.insert(given, np.cumsum(counts), items), counts + 1, items)


class ValueRowIds(RowLengths):
    def cut(self, given: Array, counts: Array, items: Array) -> tuple[Array, Array]:
        require(counts == items, "does not have a number for each value")
        _steps(given, counts)
        require(given < MOST_ROWS, f"has a row past the limit of {MOST_ROWS:,}", counts)
        rows = np.zeros_like(counts)
        rows[counts > 0] = given[np.cumsum(counts)[counts > 0] - 1] + 1
        splits = splits_of(rows)
        return np.bincount(given + np.repeat(splits[:-1], counts), minlength=splits[-1]), rows


@dataclass(frozen=True)
class UniformRowLength:
    length: int

    def __post_init__(self) -> None:
        checks.positive("length", self.length)


Partition = RowLengths | UniformRowLength
KINDS = (RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds, UniformRowLength)

record("row_splits", RowSplits)
record("row_lengths", RowLengths)
record("row_starts", RowStarts)
record("row_limits", RowLimits)
record("value_row_ids", ValueRowIds)
record("uniform_row_length", UniformRowLength)
