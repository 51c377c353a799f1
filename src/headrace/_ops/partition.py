"""Disjoint parts of a dataset: `shard`, `partition` and `split`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date
from functools import cached_property, partial
from itertools import accumulate
from numbers import Number
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.arrays import Array, encode
from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._kernel import rng as kernel
from headrace._ops.calls import call
from headrace._ops.filter import Filter
from headrace._ops.indexed import Indexed, Selection
from headrace._ops.map import RandomMap
from headrace._ops.take import Repeat
from headrace._plan import checks
from headrace._plan.cursor import Cursor, counting, picking, tagged
from headrace._plan.indices import Strides
from headrace._plan.node import (
    INFINITE,
    UNKNOWN,
    Elementwise,
    Node,
    Stage,
    arg,
    operator,
    reordering,
    unpinned,
    unseeded,
    walk,
)
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import hashed, key_of, uniform
from headrace._plan.run import Run

_FEWEST_KEYS = 16
_KEYS_CHECKED = 4096
_UNLIKELY = 1e-15
_KEEP = frozenset({"shuffle", "global_shuffle", "enumerate"})
"""Besides those that make a row of each row, the stages that keep each row as one element."""


def _wrapped(chunks: Chunks) -> Chunks:
    with closing(chunks):
        for item, after in chunks:
            yield item, tagged(after)


def _by_number(
    source: Node,
    run: Run,
    at: Position,
    choose: Callable[[int, int], Array],
    want: Callable[[int], int],
) -> Chunks:
    """The rows that `choose(first, count)` picks. A failure is numbered too."""
    upstream, done = at or (None, 0)
    with Cursor(source, run, upstream) as cursor:
        while chunk := cursor.pull(min(want(done), ALL)):
            item, after = chunk
            if len(rows := choose(done, len(item))):
                kept = item if isinstance(item, Failure) else item.take(rows)
                yield kept, picking(counting(after, done), rows)
            done += len(item)


def require_seeded(rows: Node, cutter: str) -> None:
    """For a plan that is cut into parts by position."""
    if stage := unseeded(rows):
        raise ArgumentError(
            f"{stage.label()}, added at {stage.origin}, has no seed, so each process has another "
            f"order, and the parts that {cutter} gives in one would overlap those in another. "
            f"Pass seed= there, or put {cutter} before it"
        )


@operator("shard")
class Shard(Stage):
    num_shards: int = arg(checks.positive)
    index: int = arg(checks.whole)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.index_below("index", self.index, self.num_shards)

    def cardinality(self) -> int:
        rows = self.source.cardinality()
        return rows if rows < 0 else max(-((self.index - rows) // self.num_shards), 0)

    def place(self) -> tuple[int, int] | None:
        return (self.num_shards, self.index) if self.num_shards > 1 else None

    def agreed_on(self) -> Sequence[Node]:
        return [] if self.early else [n for n in unpinned(self.source) if n.kind != "random_map"]

    @cached_property
    def early(self) -> Node | None:
        """Processes cannot agree on an order that has no seed. So where each row is still one
        element, the shard is cut before the shuffle."""
        stages, rows = list[Stage](), self.source
        while self.num_shards > 1 and unseeded(rows):
            if not isinstance(rows, Stage) or not (
                isinstance(rows, Elementwise) or rows.kind in _KEEP
            ):
                return None
            stages.append(rows)
            rows = rows.source
        if not stages:
            return None
        shard = Shard(rows, self.num_shards, self.index, origin=self.origin)
        rows = shard._direct() or shard
        for stage in reversed(stages):
            rows = stage.altered(source=rows)
            if isinstance(rows, RandomMap):
                rows = rows.altered(part=(*rows.part, self.num_shards, self.index))
        return rows

    def require_disjoint(self) -> None:
        numbered = self.early and any(
            node.kind == "enumerate" and unseeded(node) for node in walk(self.source)
        )
        if self.num_shards > 1 and (numbered or not self.early):
            require_seeded(self.source, "shard")

    def _direct(self) -> Node | None:
        if isinstance(self.source, Indexed) and self.source.cardinality() != INFINITE:
            return Selection(self.source, self.index, self.source.size(), self.num_shards)
        return None

    def select(self, strides: Strides) -> Node:
        direct = self._direct()
        return direct.select(strides) if direct else super().select(strides)

    def hoisted(self) -> Elementwise | None:
        return self.under_hoisted()

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if direct := self._direct():
            return direct.chunks(run, at, demand)
        # A position with two parts is of a pass that began by counting the shuffled rows.
        if self.early and len(at or ()) < 2:
            return _wrapped(self.early.chunks(run, at and at[0], demand))
        count, index = self.num_shards, self.index
        return _by_number(
            self.source,
            run.validated_by(partial(require_seeded, cutter="shard")) if count > 1 else run,
            at,
            lambda first, rows: np.arange((index - first) % count, rows, count),
            lambda first: (index - first) % count + 1 + (demand.want - 1) * count,
        )


@operator("partition")
class Partition(Stage):
    count: int = arg(checks.positive)
    index: int = arg(checks.whole)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.index_below("index", self.index, self.count)
        _ = self.lowered  # This refuses a plan that cannot be shared out.

    @cached_property
    def lowered(self) -> Node:
        if self.count == 1:
            return self.source
        if share := self.source.partition(self.count, self.index, 1):
            return share
        if moving := reordering(self.source):
            blocker = next(n for n in reversed(walk(self.source)) if _blocks(n, self.count))
            raise ArgumentError(
                f"partition cannot pass {blocker.label()}, so it would deal out rows by their "
                f"order, which {moving.label()} changes in each epoch. The shares would overlap: "
                f"put partition before {blocker.label()}"
            )
        return Shard(self.source, self.count, self.index, origin=self.origin)

    def cardinality(self) -> int:
        return self.lowered.cardinality()

    def place(self) -> tuple[int, int] | None:
        return (self.count, self.index) if self.count > 1 else None

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        return self.lowered.partition(count, index, alignment)

    def select(self, strides: Strides) -> Node:
        return self.lowered.select(strides)

    def hoisted(self) -> Elementwise | None:
        return self.lowered.hoisted()

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with Cursor(self.lowered, run, at) as source:
            while chunk := source.pull(demand.want, demand.most):
                yield chunk


def shares_files(last: Node, run: Run) -> bool:
    """Whether the lane that runs this plan gets other rows than the same partition does alone."""
    nodes = walk(last) if run.lane else []
    nodes += [
        stage for node in nodes if isinstance(node, Partition) for stage in walk(node.lowered)
    ]
    readers: list[Any] = [node for node in nodes if hasattr(node, "lanes_for_a_file")]
    return any(reader.lanes_for_a_file(run) > 1 for reader in readers)


def _blocks(node: Node, count: int) -> bool:
    """Whether this is the stage that a share cannot get past."""
    return not node.partition(count, 0, 1) and all(
        part.partition(count, 0, 1) for part in node.inputs
    )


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
    inside: Array = (low <= numbers) & (numbers < high)
    return inside


@operator("split")
class Split(Stage):
    fractions: tuple[float, ...] = arg(checks.shares)
    index: int = arg(checks.whole)
    seed: int = arg(checks.whole)
    key: Callable[..., Any] | None = arg(checks.optional(checks.function), None)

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
                f"split goes by position, and after {moving.label()}, added at {moving.origin}, a "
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

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        return self.key and self.on_partition(count, index, 1)

    def hoisted(self) -> Elementwise | None:
        last = None if self.key else self.under_hoisted()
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
        return _by_number(
            self.source, run.validated_by(self._validate), at, self.choose, lambda _: demand.want
        )

    def _validate(self, inner: Node) -> None:
        self._refuse(reordering(inner))
        require_seeded(inner, "split")
