"""The position of a stage whose rows wait in groups, and how it reads those rows again.

A position is `[consumed, numbers, whole, starts, learned, given]`, whose first and last parts count
the items read and given. `numbers` names the rows that wait or, where that is too long and `whole`
is false, the first of each group. `starts` has positions of the input by row number: one at the
oldest row that waits, and one after each long gap. Where even the first rows are too many, a
position is `given` alone, and the pass runs again.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise, zip_longest
from operator import itemgetter
from typing import Any, TypeAlias

from headrace._core.blocks import Failure, Item
from headrace._core.errors import StateError
from headrace._ops.calls import ROWS_AT_ONCE
from headrace._plan.cursor import Cursor
from headrace._plan.fields import per_node
from headrace._plan.node import Node
from headrace._plan.protocol import ALL, After, Position
from headrace._plan.run import POSITION_BYTES, Run
from headrace._plan.stored.packed import Unpackable, packed, plain_copy, unpacked
from headrace._plan.traits import Resume
from headrace._plan.walks import walk

_SHORTEST_GAP = 128
_MOST_GAPS = 64
UNKNOWN_REREADS = 1 << 16
"""What we take a resume to read again, where that has a bound that the plan does not show."""

Place: TypeAlias = tuple[int, After, int]
"""A row's number, the positions in its chunk, and how many rows come before it there."""


@dataclass(slots=True)
class Trail:
    """Where the rows of one group came from."""

    places: list[Place] = field(default_factory=list)
    closed: int = ALL
    """How many items had been given once this group was."""


class Trails:
    """Those of one pass. They only grow, so a position can be worked out long afterwards."""

    def __init__(self, source: Node, room: int) -> None:
        self._source, self._room = source, room
        self._trails: list[Trail] = []
        self._open = 0

    def open(self) -> Trail:
        if len(self._trails) > 2 * self._open + 8:
            self._trails = [trail for trail in self._trails if trail.closed == ALL]
        self._trails.append(trail := Trail())
        self._open += 1
        return trail

    def close(self, trail: Trail, given: int) -> None:
        trail.closed = given
        self._open -= 1

    def after(self, given: int, following: Place, learned: Any) -> After:
        """For item number `given`, counted from 1. `following` is the input's next row."""
        trails, count, source, room = self._trails, len(self._trails), self._source, self._room

        def position(_: int) -> Position:
            try:
                known = learned and packed(plain_copy(learned, POSITION_BYTES))
            except Unpackable:
                return given
            groups = [trail.places for trail in trails[:count] if trail.closed > given]
            sizes = [bisect_left(places, following[0], key=itemgetter(0)) for places in groups]
            for whole in (True, False):
                wanted = sizes if whole else [1] * len(groups)
                if sum(wanted) > 2 * room:
                    continue
                places = [p for group, n in zip(groups, wanted, strict=True) for p in group[:n]]
                places.sort(key=itemgetter(0))
                steps = (b - a for a, b in pairwise([0, *map(itemgetter(0), places)]))
                if len(numbers := packed(tuple(steps))) <= room:
                    gap = _shortest_gap(source) if whole else ALL
                    starts = _starts([*places, following], gap, room - len(numbers))
                    return [following[0], numbers, whole, starts, known, given]
            return given

        return position


@per_node
def _shortest_gap(source: Node) -> int:
    """Reading on through fewer rows than this costs less than resuming after them."""
    replaying = (each for node in walk(source) if (each := node.traits()).resume is Resume.REPLAY)
    return _SHORTEST_GAP + sum(
        each.rereads or (UNKNOWN_REREADS if each.reads_files else ALL) for each in replaying
    )


def _starts(places: Sequence[Place], shortest: int, room: int) -> list[list[Any]]:
    gaps = sorted(
        ((b[0] - a[0], b) for a, b in pairwise(places) if b[0] - a[0] > shortest),
        key=itemgetter(0),
        reverse=True,
    )
    starts = [_start(places[0])]
    for _, place in gaps[:_MOST_GAPS]:
        if (room := room - len(json.dumps(start := _start(place)))) < 0:
            break
        starts.append(start)
    return sorted(starts, key=itemgetter(0))


def _start(place: Place) -> list[Any]:
    number, positions, rows = place
    return [number, positions(rows)]


class Input(ExitStack):
    """The stage's input, which numbers its items."""

    def __init__(self, source: Node, run: Run) -> None:
        super().__init__()
        self._open = partial(Cursor, source, run)
        self._cursor: Cursor | None = None
        self.number = 0

    def start(self, number: int, at: Position) -> None:
        self.close()
        self._cursor, self.number = self.enter_context(self._open(at)), number

    def following(self) -> Place:
        assert self._cursor
        return self.number, self._cursor.positions(), 0

    def pull(self, want: int, most: int = ALL, limit: int = ALL) -> tuple[Item, int, After] | None:
        """An item, the number of its first row, and the positions after 0 or more of its rows."""
        assert self._cursor
        if not (count := self._cursor.ready(want, most)):
            return None
        first, positions = self.number, self._cursor.positions()
        item = self._cursor.take(min(count, most, limit, ROWS_AT_ONCE))[0]
        self.number += len(item)
        return item, first, positions

    def again(self, at: Position) -> Iterator[tuple[Any, Place, bool]]:
        """The rows that may have waited at this position, each with whether it surely did."""
        consumed, text, whole, starts, *_ = at
        if not starts:
            raise StateError("the state does not say where the rows that waited in groups begin")
        numbers = list(accumulate(unpacked(text)))
        named = set(numbers)
        jumps = [number for number, _ in starts[1:]]
        for (number, upstream), jump in zip_longest(starts, jumps):
            self.start(number, upstream)
            stop = consumed if jump is None else numbers[bisect_left(numbers, jump) - 1] + 1
            while (left := stop - self.number) > 0:
                if not (pulled := self.pull(left, ALL if jump is None else left, left)):
                    raise changed_input()
                item, first, positions = pulled
                span = range(first, self.number)
                if isinstance(item, Failure):
                    if first in named:
                        raise changed_input() from item.release()
                elif not whole or not named.isdisjoint(span):
                    for number, row in zip(span, item.owned().elements(), strict=True):
                        if not whole or number in named:
                            yield row, (number, positions, number - first), number in named


def changed_input() -> StateError:
    return StateError(
        "the rows that waited in groups are not what they were when the state was saved. "
        "A generator or function must give the same elements each time to be resumed"
    )
