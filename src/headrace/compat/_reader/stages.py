"""A reader's plan: the rows of its groups in an epoch's order, and the windows among them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item, with_failures
from headrace._core.specs import UNSEEN, Spec
from headrace._ops.parallel import TaskSizer, parallel_map, run_in_parallel
from headrace._plan.cursor import Cursor, replaying, replays
from headrace._plan.fields import link
from headrace._plan.node import Node, Stage, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits
from headrace._schema.ngram import NGram, name_of
from headrace._schema.ngram.steps import column_of
from headrace._schema.unischema import Unischema
from headrace._storage.urls import Url
from headrace.compat._reader.blocks import Decoded, Windows
from headrace.compat._reader.cache import GroupCache
from headrace.compat._reader.groups import GroupLoader, permutation
from headrace.compat._reader.work import ProcessRows, RowProcessor

# A task is long enough to hide the hand-over to a thread, or to a process.
_TASK_SECONDS = 0.02
_FIRST_ROWS = 16
_TUNING = {"tuning": True}


@operator("row_groups", stored=False)
class RowGroups(Node):
    """A position is the index of a slice in the epoch's order, and the rows given of that slice."""

    numbers: tuple[int, ...]
    """The numbers of the groups to read."""
    outline: tuple[str, ...]
    """What else decides the rows, for a saved state."""
    func: Callable[[Any], Any] | None
    shuffle_groups: bool
    shuffle_rows: bool
    random_state: RandomState = link()
    groups: GroupLoader = field(metadata=_TUNING)
    processor: RowProcessor = field(metadata=_TUNING)
    cache: GroupCache | None = field(metadata=_TUNING)
    pool: str = field(metadata=_TUNING)
    workers: int = field(metadata=_TUNING)
    deferred_error: Exception | None = field(metadata=_TUNING)
    """An error in the arguments that petastorm raises only when the rows are read."""

    def spec(self, guess: bool) -> Spec:
        return UNSEEN

    def files(self, in_state: bool = False) -> Sequence[str]:
        return list(dict.fromkeys(self.groups.catalog.groups[n].path for n in self.numbers))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if self.deferred_error:
            raise self.deferred_error
        processor, cores = self.processor, min(self.workers, run.settings.threads)
        with ExitStack() as stack:
            worker: ProcessRows = processor.items
            # A user's function, like a store, may spend its time waiting.
            threads = self.workers if self.func else cores
            if self.pool == "process" and processor.costly:
                from headrace._ops.workers import Workers, packed

                processes = stack.enter_context(run.keep(self, Workers))
                worker, threads = partial(processes.items, packed(processor)), cores  # type: ignore[arg-type]
            if self.pool == "dummy" or self.cache or processor.batched or not processor.costly:
                loaders = 0 if self.pool == "dummy" else self._loaders(threads)
                yield from _SliceSource(self, worker, loaders).chunks(run, at, demand)
                return
            # The rows of one group are shared among the threads, a few at a time.
            sizer = TaskSizer(run.settings.block_bytes, _TASK_SECONDS)
            rows = stack.enter_context(Cursor(_SliceSource(self, None, self._loaders(2)), run, at))
            yield from parallel_map(run, rows, demand, worker, threads, sizer, first=_FIRST_ROWS)

    def order(self, run: Run) -> Any:
        """The order of this epoch's slices, which are numbered across all the groups to read."""
        count = len(self.numbers) * self.groups.slices
        if self.shuffle_groups:
            return permutation(run.key(self.random_state, "groups"), count)
        return range(count)

    def describe(self, run: Run, place: int) -> str:
        index, part = divmod(int(self.order(run)[place]), self.groups.slices)
        group = self.groups.catalog.groups[self.numbers[index]]
        whole = f"row group {group.number} of {group.path}"
        return whole if self.groups.slices == 1 else f"slice {part} of {whole}"

    def _loaders(self, local: int) -> int:
        remote = self.numbers and isinstance(self.groups.catalog.groups[self.numbers[0]].path, Url)
        return self.workers if remote else local


@dataclass(frozen=True)
class _SliceSource:
    """The slices of an epoch, loaded on this many threads. Without `worker` none is decoded."""

    node: RowGroups
    worker: ProcessRows | None
    threads: int

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        node, (first, skipped) = self.node, at or (0, 0)
        order = node.order(run)
        jobs = (
            self._job(run, int(order[place]), place, skipped if place == first else 0)
            for place in range(first, len(order))
        )
        if self.threads:
            yield from run_in_parallel(run, lambda _: next(jobs, None), self.threads)
        else:
            for job in jobs:
                yield from job

    def _job(self, run: Run, slot: int, place: int, done: int) -> Chunks:
        for item in self._items(run, slot, done):
            yield item, partial(_position, place, done)
            done += len(item)

    def _items(self, run: Run, slot: int, skipped: int) -> Iterator[Item]:
        node, (index, part) = self.node, divmod(slot, self.node.groups.slices)
        group = node.groups.catalog.groups[number := node.numbers[index]]
        if not node.groups.wanted(group) or (skipped and node.processor.batched):
            return
        shuffle = run.key(node.random_state, "rows", number) if node.shuffle_rows else None
        if node.cache:
            kept = node.cache.rows(group, lambda: self._made(node.groups.stored(group)))
            if kept is not None:
                yield from _skip_rows(skipped, _shuffled(kept, shuffle, node.processor.batched))
                return
        yield from self._made(_skip_rows(skipped, node.groups.stored(group, part, shuffle)))

    def _made(self, blocks: Iterator[Any]) -> Iterator[Item]:
        worker, processor = self.worker, self.node.processor
        for stored in blocks:
            yield from processor.in_blocks(worker, stored) if worker else (stored,)


def _position(place: int, done: int, rows: int) -> Position:
    return [place, done + rows]


def _skip_rows(count: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        if count < len(block):
            yield block.cut(count, len(block)) if count else block
        count = max(count - len(block), 0)


def _shuffled(blocks: Iterator[Decoded], key: int | None, batched: bool) -> Iterator[Decoded]:
    """Cached rows in the order that they would have had without a cache."""
    if key is None:
        yield from blocks
    elif held := list(blocks):
        rows = Decoded.joined(held)
        if batched:
            for column in rows.data.values():
                column[0] = column[0][permutation(key, len(column[0]))]
        yield rows.gathered(rows.data, permutation(key, len(rows)))


@operator("row_group_windows", stored=False)
class GroupWindows(Stage):
    """Windows that cross no slice, no row that failed, and no fall of the timestamp."""

    outline: str
    ngram: NGram = field(metadata=_TUNING)
    steps: Mapping[int, Unischema] = field(metadata=_TUNING)

    def traits(self) -> Traits:
        return Traits(Resume.REPLAY)

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        place, done, seen, read = None, 0, 0, 0
        held: list[Decoded] = []
        with Cursor(self.source, run, at) as source:
            while chunk := source.pull(ALL):
                item: Any = chunk[0]
                if place != (now := chunk[1](1)[0]):
                    place, done, held, seen, read = now, 0, [], 0, 0
                read += len(item)
                parts: Iterable[Any] = (item,)
                if not isinstance(item, Failure):
                    held = [rows := Decoded.joined([*held, item])]
                    if read < self.ngram.length:  # As in petastorm, too few rows are not checked.
                        continue
                    parts = with_failures(rows, self._failures(rows, read - len(rows), run, now))
                for part in parts:
                    items: Iterable[Item] = (part,)
                    if isinstance(part, Failure):
                        held, seen = [], 0
                    else:
                        starts = self.ngram._starts(times := self._times(part))
                        items = self._windows(part, starts[seen:], run.settings.block_bytes)
                        keep, seen = self._needed(times, starts)
                        held = [part.cut(keep, len(part))] * (keep < len(part))
                    for item in items:
                        yield item, replaying(partial(_position, now, 0, 0), done)
                        done += len(item)

    def _failures(
        self, rows: Decoded, first: int, run: Run, place: int
    ) -> Iterator[tuple[int, int, Failure]]:
        for start, stop, error in self.ngram._breaks(self._times(rows), first):
            group = cast(RowGroups, self.source).describe(run, place)
            error.add_note(f"Among the rows that the reader takes from {group}.")
            yield start, stop, Failure(error)

    def _windows(self, rows: Decoded, starts: Array, block_bytes: int) -> Iterator[Windows]:
        """Gives a few windows at a time, since each gets its own copy of its rows' arrays."""
        step = max(4 * block_bytes * len(rows) // max(rows.nbytes * self.ngram.length, 1), 1)
        for first in range(0, len(starts), step):
            yield Windows(rows, starts[first : first + step], self.steps)

    def _times(self, rows: Decoded) -> Array:
        times = rows.data[name_of(self.ngram.timestamp_field)]
        return column_of(times.tolist()) if rows.verbatim else times

    def _needed(self, times: Array, starts: Array) -> tuple[int, int]:
        """The first row that later windows depend on, and how many windows from it are given."""
        length = self.ngram.length
        following = max(len(times) - length + 1, 0)
        if not self.ngram.timestamp_overlap and len(starts):
            last = int(starts[-1])
            if times[min(following, len(times) - 1)] <= times[last + length - 1]:
                return last, 1
        return following, 0
