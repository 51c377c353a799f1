"""Which rows one of several processes is to give. See `Node.partition` and `Node.select`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from headrace._core.arrays import Array
from headrace._plan.protocol import ALL


class Share(NamedTuple):
    """One of `total` disjoint shares, in multiples of `alignment` rows where a source can."""

    total: int
    number: int
    alignment: int = 1

    def bounds(self, start: int, stop: int) -> tuple[int, int]:
        """The first and the end of this share of those rows. Stored positions depend on the
        rounding."""
        units, (total, number, alignment) = -((start - stop) // self.alignment), self
        first, end = (start - (-units * at // total) * alignment for at in (number, number + 1))
        return min(first, stop), min(end, stop)


@dataclass(frozen=True, slots=True)
class Strides:
    """The `width` positions from `start` in every `period`, between `begin` and `end`."""

    period: int
    start: int
    width: int
    begin: int = 0
    end: int = ALL
    tally: Callable[[int], None] | None = None
    """Called with the length of the whole stream, up to `end`, before the selected rows are over. A
    stage that continues with another stream needs it to number that one's rows."""
    anew: bool = False
    """Whether the position to resume from may have been saved under other strides. It lies no later
    than `begin`, which says where to continue, so its count of kept rows is ignored."""

    @property
    def shared(self) -> bool:
        """Whether some rows are left to other processes."""
        return self.width < self.period

    def _rank(self, position: int) -> int:
        periods, rest = divmod(position - self.start, self.period)
        return periods * self.width + min(rest, self.width)

    def count(self, length: int) -> int:
        """How many of the first `length` positions are kept."""
        return max(self._rank(min(length, self.end)) - self._rank(self.begin), 0)

    def position(self, number: int) -> int:
        """The position of the kept row with this number."""
        periods, rest = divmod(number + self._rank(self.begin), self.width)
        return self.start + periods * self.period + rest

    def positions(self, numbers: Array) -> Array:
        periods, rest = np.divmod(numbers + self._rank(self.begin), self.width)
        positions: Array = self.start + periods * self.period + rest
        return positions

    def tell(self, length: int) -> None:
        if self.tally:
            self.tally(min(length, self.end))

    def until(self, end: int) -> Strides:
        return replace(self, end=min(self.end, end))

    def moved(self, by: int) -> Strides:
        """The same rows, in a stream where each stands `by` places later."""
        return Strides(
            self.period,
            (self.start + by) % self.period,
            self.width,
            max(self.begin + by, 0),
            ALL if self.end == ALL else min(max(self.end + by, 0), ALL),
            self.tally and (lambda length: self.tell(max(length - by, 0))),
            self.anew,
        )

    def of_rows(self, size: int, drops: bool) -> Strides:
        """The rows of the selected groups, in the stream from which groups of `size` are cut."""
        return Strides(
            self.period * size,
            self.start * size,
            self.width * size,
            min(self.begin * size, ALL),
            min(self.end * size, ALL),
            self.tally and (lambda rows: self.tell(rows // size if drops else -(-rows // size))),
            self.anew,
        )

    def since(self, begin: int) -> Strides:
        """The rest of these strides, for a run that resumes where any process stopped."""
        return replace(self, begin=max(self.begin, begin), anew=True) if begin else self


EVERY = Strides(1, 0, 1)
"""All positions. As under any strides, a failure takes up one."""
