"""`global_shuffle`: row `i` is the row of the input that a keyed permutation makes of `i`.

Where rows lie in groups, and not all fit in the buffer, the groups are permuted. That sequence is
cut into windows of equal bytes, and the rows of each window are permuted.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns
from headrace._core.errors import ArgumentError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec
from headrace._kernel import rng as kernel
from headrace._ops.bases import Composite
from headrace._ops.indexed import Indexed, RowNumbers, Which, as_array, spaced
from headrace._plan import checks
from headrace._plan.fields import arg, link, state
from headrace._plan.groups import BUFFER_BYTES, RowGroups, Window
from headrace._plan.indices import Share
from headrace._plan.node import INFINITE, Node, operator
from headrace._plan.protocol import ALL
from headrace._plan.random_state import RandomState, key_of
from headrace._plan.recorder import log
from headrace._plan.run import Run
from headrace._plan.seeding import paired
from headrace._plan.selecting import count_rows, select
from headrace._plan.traits import Traits
from headrace._plan.walks import finder, reordering, replaced, walk

# Blocks of numbers are small, so that a reader which stops soon wastes little.
_NUMBERS_SHARE = 4
_PLACEHOLDER_ROWS = 1 << 24


def _permuted(key: int, size: int, which: Which) -> Array:
    numbers = as_array(which) if isinstance(which, range) else np.array(which, np.int64)
    kernel.permute(key, size, numbers)
    return numbers


@operator("permutation", stored=False)
class _Permutation(RowNumbers):
    random_state: RandomState = link()
    part: tuple[int, ...]
    room: int

    mark = ""

    def traits(self) -> Traits:
        return Traits(only_picks=True, reorders=True)

    def row_bytes(self) -> int:
        return 8 * _NUMBERS_SHARE

    def _key(self, run: Run) -> int:
        return run.key(self.random_state, "global_shuffle", *self.part)

    def window(self, run: Run, row: int) -> Window:
        return Window(self.length, self.room)

    def rows(self, run: Run, which: Which) -> Block:
        return Columns(_permuted(self._key(run), self.length, which), len(which))


class _Sequence(NamedTuple):
    """The groups end to end, in the order of one epoch."""

    key: int
    ends: Array
    shifts: Array
    """For each group, what turns a place in this sequence into a row of the input."""
    borders: Array
    """The first place of each window, and the length."""


@cache
def _warn_of_large_groups(origin: str) -> None:
    log(
        "global_shuffle, added at %s, mixes only rows that lie near each other, since buffer_bytes "
        "holds fewer than two of their groups. If they are sorted, raise buffer_bytes",
        origin,
    )


@operator("group_permutation", stored=False)
class _GroupPermutation(_Permutation):
    groups: RowGroups
    _latest: list[_Sequence] = state(list)

    @cached_property
    def windows(self) -> int:
        return -(-self.groups.total_bytes() // self.room)

    @cached_property
    def mark(self) -> str:  # type: ignore[override]
        return f"{zlib.crc32(np.array(self.groups, '<i8').data, self.windows % 2**32):08x}"

    def _sequence(self, run: Run) -> _Sequence:
        key, groups = self._key(run), self.groups
        if found := [each for each in self._latest if each.key == key]:
            return found[0]
        if len(groups.ends) < 2 * self.windows:
            _warn_of_large_groups(self.origin)
        order = _permuted(key, len(groups.ends), range(len(groups.ends)))
        rows, row_bytes = groups.rows()[order], groups.row_bytes[order]
        ends, sums = np.cumsum(rows), np.cumsum(rows * row_bytes)
        count, total = min(self.windows, self.length), int(sums[-1])
        cuts = np.arange(count) * -(-total // count)
        cuts = cuts[cuts < total]
        cut = np.searchsorted(sums, cuts, "right")
        borders = np.unique([*(ends[cut] + (cuts - sums[cut]) // row_bytes[cut]), self.length])
        self._latest[:] = [made := _Sequence(key, ends, groups.ends[order] - ends, borders)]
        return made

    def window(self, run: Run, row: int) -> Window:
        stops = self._sequence(run).borders[1:]
        return Window(int(stops[np.searchsorted(stops[:-1], row, "right")]), self.room, self.mark)

    def rows(self, run: Run, which: Which) -> Block:
        key, ends, shifts, borders = self._sequence(run)
        wanted, places = as_array(which), np.empty(len(which), np.int64)
        low, high = np.searchsorted(borders, [wanted.min(), wanted.max()], "right").tolist()
        for window in range(low - 1, high):
            start, stop = borders[window : window + 2].tolist()
            own = slice(None) if low == high else (start <= wanted) & (wanted < stop)
            places[own] = _permuted(key_of(key, window), stop - start, wanted[own] - start) + start
        return Columns(places + shifts[np.searchsorted(ends, places, "right")], len(which))


@operator("global_shuffle")
class GlobalShuffle(Composite):
    random_state: RandomState = link(kw_only=True)
    part: tuple[int, ...] = ()
    """The count, index and alignment of each share. A share has the same rows in any epoch."""
    buffer_bytes: int = arg(checks.positive, BUFFER_BYTES)

    def __post_init__(self) -> None:
        super().__post_init__()
        count_rows(self.source, read=False)  # This refuses an input with no random access.
        if placeholder_plan(self.source).cardinality() == INFINITE:
            raise ArgumentError("global_shuffle cannot permute a dataset that has no end")

    def _own(self) -> range:
        """The rows of the input that this share has."""
        if (size := count_rows(self.source)) >= ALL:
            raise ArgumentError(f"global_shuffle permutes fewer than {ALL:,} rows")
        start, stop = 0, size
        for at in range(0, len(self.part), 3):
            start, stop = Share(*self.part[at : at + 3]).bounds(start, stop)
        return range(start, stop)

    def _groups(self, own: range) -> RowGroups | None:
        groups = self.source.row_groups()
        return groups and groups.within(own)

    def order(self, own: range | None = None) -> _Permutation:
        groups = self._groups(own := self._own() if own is None else own)
        given = len(own), self.random_state, self.part, min(self.buffer_bytes, ALL >> 2)
        if groups and groups.total_bytes() > self.buffer_bytes:
            return _GroupPermutation(*given, groups, origin=self.origin)
        return _Permutation(*given, origin=self.origin)

    @property
    def lowered(self) -> Node:
        """The same rows, with the permutation below every other stage."""
        return select(self.source, spaced(self.order(own := self._own()), own.start))

    def cardinality(self) -> int:
        return len(self._own())

    def row_count(self, read: bool) -> int:
        return self.cardinality() if read else count_rows(self.source, read)

    def row_groups(self) -> RowGroups | None:
        """One, since only consecutive positions are cheap to read together."""
        groups = self._groups(own := self._own())
        return groups and RowGroups.even(len(own), len(own), groups.mean_row_bytes())

    def traits(self) -> Traits:
        return Traits(reorders=True, keeps_rows=True)

    def note(self) -> str:
        if not (groups := self._groups(own := self._own())):
            return "is a full permutation, and reads each row by itself"
        size = f"about {groups.total_bytes():,} bytes"
        if not isinstance(order := self.order(own), _GroupPermutation):
            return f"is a full permutation, and holds all rows in memory ({size})"
        return (
            f"permutes {len(groups.ends):,} groups ({size}), and then the rows within each of "
            f"{order.windows:,} windows of up to buffer_bytes={self.buffer_bytes:,}"
        )

    def partition(self, share: Share) -> Node | None:
        return None if reordering(self.source) else self.altered(part=(*self.part, *share))


_first_shuffle = finder(lambda node: isinstance(node, GlobalShuffle))


def require_one_order(zip_: Node) -> None:
    """Equally long inputs that are shuffled with one seed are expected to stay in pairs."""
    for stages in paired(zip_) if _first_shuffle(zip_) else ():
        orders = [stage.order() for stage in stages if isinstance(stage, GlobalShuffle)]
        if len({(each.length, each.mark) for each in orders}) > len({o.length for o in orders}):
            raise ArgumentError(
                f"{stages[0].where()}, orders rows by how they are stored, which differs between "
                "the inputs of zip, so pairs would be torn apart. Put one global_shuffle after zip"
            )


@operator("unread", stored=False)
class _Placeholder(Indexed):
    spec_of: Callable[[bool], Spec]

    def spec(self, guess: bool) -> Spec:
        return self.spec_of(guess)

    def cardinality(self) -> int:
        return _PLACEHOLDER_ROWS


def placeholder_plan(last: Node) -> Node:
    """A plan of the same form that cannot be run, and whose known lengths are made up.

    It answers what is asked while a plan is built, when the real lengths would cost an index.
    """
    shuffles = (node for node in walk(last) if isinstance(node, GlobalShuffle))
    return replaced(last, {node: _Placeholder(node.spec) for node in shuffles})


def unshuffled(node: Node) -> Node:
    """Without the shuffles whose order a permutation of the output would only undo."""
    traits = node.traits()
    if not node.inputs or not (traits.shuffles or traits.elementwise or traits.reads_files):
        return node
    source = unshuffled(given := node.inputs[0])
    if traits.shuffles:
        return source
    return node if source is given else node.altered(**node.with_inputs({given: source}))
