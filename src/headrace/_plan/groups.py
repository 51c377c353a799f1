"""Rows that are cheap to read only together, as a compressed block or one request gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from headrace._core.arrays import Array
from headrace._plan.protocol import ALL

BUFFER_BYTES = 256 << 20
"""What `global_shuffle` holds of the groups by default. Stored positions depend on it."""

_LEAST_ROW_BYTES = 32
"""A row costs its place in the order too."""
_MOST_CUTS = 4096


class RowGroups(NamedTuple):
    """These decide the order of `global_shuffle`, and so the meaning of stored positions. They must
    follow from the data alone, and never from settings or from how blocks hold their rows."""

    ends: Array
    """For each group, the number of the row after it. None is empty."""
    row_bytes: Array
    """For each group, about how much memory one of its rows takes."""

    @staticmethod
    def of(ends: ArrayLike, sizes: ArrayLike) -> RowGroups:
        """`sizes` are the bytes of whole groups."""
        rows = np.diff(ends := np.asarray(ends, np.int64), prepend=0)
        each = -(-np.asarray(sizes, np.int64)[rows > 0] // rows[rows > 0])
        return RowGroups(ends[rows > 0], np.maximum(each, _LEAST_ROW_BYTES))

    @staticmethod
    def even(rows: int, step: int = 0, row_bytes: int = 0) -> RowGroups:
        """Groups of `step` rows, for rows that can be cut anywhere."""
        step = step or -(-rows // _MOST_CUTS) or 1
        ends = np.array([*range(step, rows, step), rows][:rows], np.int64)
        return RowGroups(ends, np.full(len(ends), max(row_bytes, _LEAST_ROW_BYTES)))

    @staticmethod
    def chained(parts: Sequence[RowGroups]) -> RowGroups:
        ends, first = [np.zeros(0, np.int64)], 0
        for part in parts:
            ends.append(np.minimum(part.ends, ALL - first) + first)
            first = int(ends[-1].max(initial=first))
        row_bytes = np.concatenate([ends[0], *(part.row_bytes for part in parts)])
        return RowGroups(ends[0], row_bytes).ending_at(np.concatenate(ends))

    @staticmethod
    def zipped(parts: Sequence[RowGroups]) -> RowGroups:
        """The coarsest groups of these equally long inputs, with the bytes of all."""
        coarsest, *others = sorted(parts, key=lambda part: len(part.ends))
        extra = sum(part.mean_row_bytes() for part in others)
        return coarsest._replace(row_bytes=coarsest.row_bytes + extra)

    def rows(self) -> Array:
        return np.diff(self.ends, prepend=0)

    def total_bytes(self) -> int:
        return int(self.rows() @ self.row_bytes)

    def mean_row_bytes(self) -> int:
        return self.total_bytes() // int(self.ends.max(initial=1))

    def ending_at(self, ends: Array) -> RowGroups:
        """The same groups, after a stage that has left some rows out."""
        kept = np.diff(ends, prepend=0) > 0
        return RowGroups(ends[kept], self.row_bytes[kept])

    def within(self, kept: range) -> RowGroups:
        stops = np.minimum(self.ends, kept.stop)
        return self.ending_at(np.maximum(-((kept.start - stops) // kept.step), 0))


class Window(NamedTuple):
    """Consecutive positions of an order, whose rows are read together and held in memory."""

    stop: int
    room: int = ALL
    """The bytes that its rows were expected to fit in."""
    mark: str = ""
    """Tells apart the orders that the same plan and seed give for other groups."""
