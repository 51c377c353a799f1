"""`cache` in memory."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, pairwise, starmap
from typing import Protocol

from headrace._core import nests
from headrace._core.blocks import (
    Block,
    Columns,
    Failure,
    Item,
    Rows,
    alike_runs,
    has_ragged_rows,
    joined,
)
from headrace._core.composite import Composite
from headrace._core.specs import Spec
from headrace._ops.bases import SameLength
from headrace._ops.calls import ROWS_AT_ONCE
from headrace._ops.global_shuffle import placeholder_plan
from headrace._ops.indexed import Which, as_array
from headrace._ops.memory import Stored
from headrace._ops.partition import shares_files
from headrace._ops.shard import partitioned
from headrace._plan.cursor import Cursor, numbered
from headrace._plan.epochs import named_run
from headrace._plan.fields import state
from headrace._plan.indices import Share, Strides
from headrace._plan.node import Node, Stage, abstract, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import no_access
from headrace._plan.traits import Resume, Traits
from headrace._plan.walks import is_endless


class CacheWriter(Protocol):
    """Takes in one pass."""

    def add(self, block: Block) -> None:
        """`block` is marked as shared, so it may be kept."""

    def commit(self) -> None:
        """The pass is whole."""

    def close(self) -> None:
        """Always called last. Without `commit`, nothing is to remain."""


@abstract
class Caching(SameLength):
    """Serves a whole pass if it has one, and otherwise keeps the pass that it hands on.

    A position is a count of items in both cases. A pass with a failure in it is not kept.
    """

    def served(self, run: Run, start: int) -> Generator[Block, None, None] | None:
        """The kept rows from `start` on, if there is a whole pass."""
        raise NotImplementedError

    def cache_writer(self, run: Run) -> CacheWriter | None:
        raise NotImplementedError

    def traits(self) -> Traits:
        return Traits(Resume.REPLAY, pins_epoch=True, exact_partitions=True)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        done: int = at or 0
        blocks = self.served(run, done)
        if blocks is None:
            yield from numbered(self, self._first_pass(run, demand), at, demand)
            return
        with closing(blocks):
            for block in blocks:
                yield block, done.__add__
                done += len(block)

    def _first_pass(self, run: Run, demand: Demand) -> Generator[Item, None, None]:
        cache_writer, left = self.cache_writer(run), self.source.cardinality()
        try:
            with Cursor(self.source, run.pinned()) as source:
                while chunk := source.pull(demand.want, demand.most):
                    item = chunk[0]
                    if cache_writer and isinstance(item, Block):
                        item = item.lent()
                        cache_writer.add(item)
                        left -= len(item)
                        if left == 0:  # A consumer that knows the length may never ask again.
                            cache_writer.commit()
                    if cache_writer and (left == 0 or isinstance(item, Failure)):
                        cache_writer.close()
                        cache_writer = None
                    yield item
            if cache_writer:
                cache_writer.commit()
        finally:
            if cache_writer:
                cache_writer.close()


def require_finite(cache: Stage) -> None:
    if is_endless(placeholder_plan(cache.source)):
        raise no_access("a cache of a dataset that has no end", "Put take before it")


def fill(cache: Node, run: Run) -> None:
    """Runs a whole pass, since random access needs all rows."""
    with run.scope() as scoped, Cursor(cache, scoped) as rows:
        while chunk := rows.pull(ROWS_AT_ONCE):
            if isinstance(chunk[0], Failure):
                error = chunk[0].release()
                error.add_note(f"To pass over it, put ignore_errors before {cache.where()}.")
                raise error


class BlockMerger:
    """Joins small blocks, and stacks rows that are alike, so that reading them back is cheap."""

    def __init__(self, block_bytes: int) -> None:
        self._block_bytes = block_bytes
        self._waiting: list[Block] = []
        self._size = 0

    def add(self, block: Block) -> list[Block]:
        size = block.nbytes
        full = self.flush() if self._size + size > self._block_bytes else []
        self._waiting.append(block)
        self._size += size
        return full

    def flush(self) -> list[Block]:
        if not self._waiting:
            return []
        block = joined(self._waiting)
        self._waiting, self._size = [], 0
        if not block.regular and len(block) > 1 and len(next(alike_runs(block))) == len(block):
            first = nests.leaves(block.cut(0, 1).elements()[0])
            if not (has_ragged_rows(block) or any(isinstance(leaf, Composite) for leaf in first)):
                block = Columns(block.columns(), len(block))
        return [block.lent()]


class _InMemory:
    def __init__(
        self, store: dict[tuple[int, ...], list[Block]], seeds: tuple[int, ...], run: Run
    ) -> None:
        self._store, self._seeds = store, seeds
        self._merger = BlockMerger(run.settings.block_bytes)
        self._blocks: list[Block] = []

    def add(self, block: Block) -> None:
        self._blocks += self._merger.add(block)

    def commit(self) -> None:
        if self._seeds not in self._store:
            self._store.clear()
            self._store[self._seeds] = self._blocks + self._merger.flush()

    def close(self) -> None:
        self._blocks = []


@operator("cache")
class Cache(Caching):
    _store: dict[tuple[int, ...], list[Block]] = state(dict)
    """One pass, under the seeds that made it: loading a state may bring others."""
    _joined: dict[tuple[int, ...], Block] = state(dict)

    def _seeds(self, run: Run) -> tuple[int, ...]:
        return shares_files(self.source, run), *(
            run.seeds[random_state][0] for random_state in self.random_states
        )

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share)

    def whole(self, run: Run) -> Block:
        """All rows as one block, whose parts replace the blocks that were kept."""
        if (seeds := self._seeds(run := replace(run, lane=None))) not in self._joined:
            if seeds not in self._store:
                fill(self, run)
            blocks = self._store[seeds]
            whole = joined(blocks or [Rows([])]).lent()
            bounds = pairwise(accumulate(map(len, blocks), initial=0))
            self._store[seeds] = list(starmap(whole.cut, bounds))
            self._joined.clear()
            self._joined[seeds] = whole
        return self._joined[seeds]

    def row_count(self, read: bool) -> int:
        require_finite(self)
        return len(self.whole(named_run(self, 0))) if read else 1

    def select(self, indices: Strides | Node) -> Node | None:
        if not isinstance(indices, Node):
            return None
        return _Cached(self.whole(named_run(self, 0)), self).select(indices)

    def cache_writer(self, run: Run) -> CacheWriter:
        return _InMemory(self._store, self._seeds(run), run)

    def served(self, run: Run, start: int) -> Generator[Block, None, None] | None:
        blocks = self._store.get(self._seeds(run))
        return None if blocks is None else _from_row(blocks, start)


@operator("cached", stored=False)
class _Cached(Stored):
    cache: Cache

    def spec(self, guess: bool) -> Spec:
        return self.cache.spec(guess)

    def rows(self, run: Run, which: Which) -> Block:
        """A dataset that a function made has its seeds from the run, and not its own."""
        if len(whole := self.cache.whole(run)) != len(self.content):
            raise no_access("a cache of random length, made in a function,", "Give it a seed")
        return whole.take(as_array(which))


def _from_row(blocks: list[Block], start: int) -> Generator[Block, None, None]:
    for block in blocks:
        if start < len(block):
            yield block.cut(start, len(block)) if start else block
        start = max(start - len(block), 0)
