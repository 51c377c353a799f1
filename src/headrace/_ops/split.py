"""`split`: random parts of a dataset, by position or by a key."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from datetime import date
from itertools import accumulate
from numbers import Number
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.arrays import Array, encode
from headrace._core.blocks import Block, Columns
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.properties import cached_property
from headrace._kernel import rng as kernel
from headrace._ops.bases import Picking
from headrace._ops.calls import call
from headrace._ops.filter import Filter
from headrace._ops.indexed import Picked, RowNumbers, Which, as_array
from headrace._ops.shard import by_number, partitioned, require_seeded
from headrace._ops.take import Repeat
from headrace._plan import checks
from headrace._plan.fields import arg, state
from headrace._plan.groups import RowGroups
from headrace._plan.indices import Share, Strides
from headrace._plan.node import UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import hashed, key_of, uniform
from headrace._plan.run import Run
from headrace._plan.selecting import count_rows, no_access, select
from headrace._plan.traits import Traits
from headrace._plan.walks import reordering, walk
from headrace._storage.offsets import Offsets, packed

_FEWEST_KEYS = 16
_KEYS_CHECKED = 4096
_ROWS_AT_ONCE = 1 << 16
_UNLIKELY = 1e-15


def _key_bytes(key: Any) -> bytes:
    """The same for equal keys in any process, whatever their dtype."""
    key = encode(key.tolist() if isinstance(key, np.ndarray | np.generic) else key)
    if isinstance(key, bytes):
        return b"s%d:%b" % (len(key), key)
    if isinstance(key, int) or (isinstance(key, float) and key.is_integer()):
        return b"%d," % key
    if isinstance(key, list | tuple | dict):
        parts = nests.sorted_leaves(key) if isinstance(key, dict) else key
        return b"(%b)" % b"".join(map(_key_bytes, parts))
    if not isinstance(key, float | date | Number | os.PathLike):
        raise ArgumentTypeError(f"key must return numbers, strings or tuples of them, not {key!r}")
    return _key_bytes(str(key))


def _between(numbers: Array, low: float, high: float) -> Array:
    return (low <= numbers) & (numbers < high)


@operator("split")
class Split(Picking):
    fractions: tuple[float, ...] = arg(checks.shares)
    index: int = arg(checks.whole)
    seed: int = arg(checks.whole)
    key: Callable[..., Any] | None = arg(checks.optional(checks.function), None)
    _members_by_size: dict[int, _Members] = state(dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.index_below("index", self.index, len(self.fractions))
        if self.key is not None:
            return
        repeats = (n for n in walk(self.source) if isinstance(n, Repeat) and n.count not in (0, 1))
        self._refuse(reordering(self.source) or next(repeats, None))

    def _refuse(self, moving: Node | None) -> None:
        if moving:
            raise ArgumentError(
                f"split goes by position, and after {moving.where()}, a "
                "row has more than one, so the parts would overlap. "
                f"Split before {moving.kind}, or pass key="
            )

    def _bounds(self) -> tuple[float, float]:
        sums = [0.0, *accumulate(self.fractions)]
        return sums[self.index] / sums[-1], sums[self.index + 1] / sums[-1]

    def _ranks(self, size: int) -> tuple[int, int]:
        low, high = self._bounds()
        return round(low * size), round(high * size)

    def cardinality(self) -> int:
        size = self.source.cardinality()
        if self.key is not None or size < 0:
            return UNKNOWN
        low, high = self._ranks(size)
        return high - low

    def traits(self) -> Traits:
        return Traits(only_picks=not self.key, row_local=bool(self.key))

    def partition(self, share: Share) -> Node | None:
        return self.key and partitioned(self, share._replace(alignment=1))

    def row_count(self, read: bool) -> int | None:
        if self.key:
            return None
        if (size := count_rows(self.source, read)) >= ALL:
            raise no_access("a split of a dataset that has no end")
        return self._members(size).size() if read else size

    def row_groups(self) -> RowGroups | None:
        if not (groups := self.source.row_groups()):
            return None
        return groups.ending_at(self._members(count_rows(self.source)).before(groups.ends))

    def select(self, indices: Strides | Node) -> Node | None:
        if isinstance(indices, Strides):
            return None
        return select(self.source, Picked(self._members(count_rows(self.source)), indices))

    def _members(self, size: int) -> _Members:
        if size not in self._members_by_size:
            firsts = range(0, size, _ROWS_AT_ONCE)
            runs = (at + self.choose(at, min(size - at, _ROWS_AT_ONCE)) for at in firsts)
            offsets = packed(0, runs, size, None)
            self._members_by_size[size] = _Members(offsets.count, offsets)
        return self._members_by_size[size]

    def hoisted(self) -> Stage | None:
        last = None if self.key else super().hoisted()
        # Rows are chosen otherwise where the length is known, as it may be only now.
        return last if last and last.cardinality() == self.cardinality() else None

    @cached_property
    def _salt(self) -> bytes:
        """The keys that an earlier split has left all hash into its part, so this one needs another
        hash. A first split has none."""
        before = [n for n in walk(self.source) if isinstance(n, Split) and n.seed == self.seed]
        earlier = max((len(split._salt) + 1 for split in before if split.key), default=0)
        return b"+" * earlier

    def _by_key(self, run: Run, at: Position, demand: Demand) -> Chunks:
        assert self.key is not None
        key, (low, high), seed = self.key, self._bounds(), b"%d%b:" % (self.seed, self._salt)
        seen: set[float] = set()

        def has(*element: Any) -> bool:
            draw = (hashed(seed + _key_bytes(call(key, element))) >> 11) * 2.0**-53
            if len(seen) < _KEYS_CHECKED:
                seen.add(draw)
            return low <= draw < high

        checked = _FEWEST_KEYS
        with closing(self.stand_in(Filter(self.source, has)).chunks(run, at, demand)) as chunks:
            for chunk in chunks:
                if len(seen) >= checked:
                    checked *= 2
                    self._require_spread(seen)
                yield chunk
        self._require_spread(seen)

    def _require_spread(self, draws: set[float]) -> None:
        """Hashes that keep to one range are from a part of a split that this plan does not show."""
        count = len(draws)
        if count >= _FEWEST_KEYS and count * (max(draws) - min(draws)) ** (count - 1) < _UNLIKELY:
            raise self.annotate_error(
                ArgumentError(
                    f"these keys are a part of an earlier split with seed={self.seed}, so the "
                    "parts would not have their fractions. Pass another seed= to split"
                )
            )

    def choose(self, first: int, count: int) -> Array:
        key, size = key_of(self.seed, "split"), self.source.cardinality()
        # Ranks in a permutation make the parts' sizes exact. There can be more items than the
        # length, where failures come between batches, and those are drawn as if it were unknown.
        ranked = min(max(size - first, 0), count)
        ranks = np.arange(first, first + ranked, dtype=np.int64)
        if ranked:
            kernel.permute(key, size, ranks)
        inside = _between(ranks, *self._ranks(size))
        if ranked < count:
            draws = uniform(key, first + ranked, count - ranked)
            inside = np.concatenate([inside, _between(draws, *self._bounds())])
        return np.flatnonzero(inside)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if self.key is not None:
            return self._by_key(run, at, demand)
        return by_number(
            self.source, run.validated_by(self._validate), at, self.choose, lambda _: demand.want
        )

    def _validate(self, inner: Node) -> None:
        self._refuse(reordering(inner))
        require_seeded(inner, "split")


@operator("members", stored=False)
class _Members(RowNumbers):
    """The row numbers of a part, which are packed as offsets are."""

    offsets: Offsets

    def _at(self, places: Array) -> Array:
        found = self.offsets.locate(np.ascontiguousarray(places))
        assert found
        return found[0]

    def rows(self, run: Run, which: Which) -> Block:
        return Columns(self._at(as_array(which)), len(which))

    def before(self, numbers: Array) -> Array:
        """How many members lie before each of these rows, by a binary search."""
        counts = np.zeros_like(numbers)
        for bit in reversed(range(self.length.bit_length())):
            more = np.minimum(counts + (1 << bit), self.length)
            counts = np.where(self._at(more - 1) < numbers, more, counts)
        return counts
