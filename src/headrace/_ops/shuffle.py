"""`shuffle`: a sliding buffer whose content follows from a key and a count of inputs.

The buffer has one slot fewer than `buffer_size`: the incoming row is the last candidate. So a
row leaves as soon as enough have come, and nothing is read before it is needed.
"""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple, cast

import numpy as np

from headrace._core import nests, values
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns, Failure, Fields, Rows, as_columns, fields_in
from headrace._core.errors import ArgumentError, StateError
from headrace._core.ragged import splits_of
from headrace._core.spans import Lists, Packed
from headrace._core.specs import Spec
from headrace._kernel import rng as kernel
from headrace._ops.bases import Picking, SameLength
from headrace._ops.indexed import GATHERED, Indexed, Range
from headrace._ops.shard import partitioned
from headrace._plan import checks
from headrace._plan.cursor import Cursor, passed_on
from headrace._plan.fields import arg, link
from headrace._plan.indices import Share, Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import ALL, After, Chunk, Chunks, Demand, LazyPosition, Position
from headrace._plan.random_state import RandomState, key_of
from headrace._plan.run import Run
from headrace._plan.selecting import KeepRows
from headrace._plan.traits import Resume, Traits
from headrace._plan.walks import is_endless

_TRAITS = Traits(shuffles=True, keeps_rows=True, only_picks=True, exact_partitions=True)


@operator("shuffle")
class Shuffle(Picking, SameLength):
    buffer_size: int = arg(checks.at_least(1, UNKNOWN_CARDINALITY=UNKNOWN))
    random_state: RandomState = link(kw_only=True)
    part: tuple[int, ...] = ()
    """Which share this runs on, so that the shares' orders differ."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size == UNKNOWN and is_endless(self.source):
            raise ArgumentError("buffer_size asks for the whole of a dataset that has no end")

    def traits(self) -> Traits:
        resume = Resume.SEEK if isinstance(self.source, Indexed) else Resume.REPLAY
        rereads = 10 * max(self.buffer_size, 0)
        return _TRAITS._replace(resume=resume, rereads=rereads, reorders=self.random_state.varies)

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share, part=(*self.part, share.total, share.number))

    def select(self, indices: Strides | Node) -> Node | None:
        if not (isinstance(self.source, Indexed) and isinstance(indices, Strides)):
            return None
        size = self.source.cardinality()
        order = self.altered(source=Range(0, None if size == INFINITE else size))
        return _Gathered(KeepRows(order, indices), self.source)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        slots = ALL if self.buffer_size == UNKNOWN else self.buffer_size - 1
        if not slots:
            return self.source.chunks(run, at, demand)
        if self.source.traits().expands and (hoisted := self.hoisted()):
            return passed_on(hoisted, run, at, demand)
        key = run.key(self.random_state, "shuffle", *self.part)
        if isinstance(self.source, Indexed):
            return _by_index(self.source, run, key, slots, at or 0, demand)
        return _Stream(self.source, run, key, slots, at, demand).chunks()


@operator("gathered", stored=False)
class _Gathered(Stage):
    """The rows of `whole` whose numbers the input gives."""

    whole: Indexed

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        step = max(self.whole.step(run) // GATHERED, 1)
        with Cursor(self.source, run, at) as numbers:
            while chunk := numbers.pull(demand.want, demand.most, step):
                assert isinstance(chunk[0], Block)
                yield self.whole.fetch(run, chunk[0].columns()), chunk[1]


def _held(key: int, slots: int, consumed: int) -> Array:
    """Which input each slot holds."""
    if consumed <= slots:
        return np.arange(consumed, dtype=np.int64)
    held = np.empty(slots, np.int64)
    kernel.held_after(key, consumed, held)
    return held


def _drain(key: int, held: Array) -> Array:
    kernel.scramble(key_of(key, "drain"), held)
    return held


def _by_index(source: Indexed, run: Run, key: int, slots: int, done: int, demand: Demand) -> Chunks:
    """The same order as a stream's, with row numbers in the buffer. A position is a count."""
    size, step = source.size(), max(source.step(run) // GATHERED, 1)
    sliding = max(size - slots, 0)
    held = _held(key, slots, min(done + slots, size))
    while done < sliding:
        first = done + slots
        rows = np.arange(first, first + min(step, sliding - done, demand.most), dtype=np.int64)
        kernel.exchange(key, first, held, rows)
        yield source.fetch(run, rows), done.__add__
        done += len(rows)
    held = _drain(key, held)
    while done < size:
        rows = held[done - sliding :][: min(step, demand.most)]
        yield source.fetch(run, rows), done.__add__
        done += len(rows)


class _RowBuffer:
    """Rows at numbered places. They are kept as the first block has them, until one differs."""

    def __init__(self, like: Block, places: int) -> None:
        self._places, self._layout = places, like.layout()
        self._kind = type(like)
        self._data: Any
        if isinstance(like, Fields):
            self._data = nests.map_leaves(lambda field: _RowBuffer(field, places), like.fields)
        elif isinstance(like, Packed):
            self._data = _PackedBuffer(like, places)
        elif isinstance(like, Columns):
            self._data = nests.map_leaves(
                lambda array: np.empty((places, *array.shape[1:]), array.dtype), like.data
            )
        else:
            self._data = np.empty(places, object)
            if not isinstance(like, Rows):
                self._kind = self._layout = Rows

    def put(self, places: Array, block: Block) -> None:
        if issubclass(self._kind, Packed) and self._kind.regular and type(block) is Columns:
            strings = as_columns(self.take(np.arange(self._places)))
            self._kind, self._layout, self._data = Columns, strings.layout(), strings.data
        if self._kind is Columns and block.regular:
            block = as_columns(block)
        elif self._kind is Fields and type(block) is Columns:
            block = Fields(block.data, len(block))
        if self._layout is not Rows and block.layout() != self._layout:
            self._data = _as_objects(self.take(np.arange(self._places)))
            self._kind = self._layout = Rows
        if issubclass(self._kind, Rows):
            self._data[places] = _as_objects(block)
        elif isinstance(block, Fields):
            for buffer, field in zip(*map(nests.leaves, (self._data, block.fields)), strict=True):
                buffer.put(places, field)
        elif isinstance(block, Packed):
            self._data.put(places, block)
        else:
            for held, array in zip(*map(nests.leaves, (self._data, block.columns())), strict=True):
                held[places] = array

    def take(self, places: Array) -> Block:
        if self._kind is Columns:
            return Columns(self._data, self._places).take(places)
        if self._kind is Fields:
            return Fields(nests.map_leaves(lambda one: one.take(places), self._data), len(places))
        if issubclass(self._kind, Packed):
            return cast(Block, self._data.take(places))
        rows, self._data[places] = self._data[places].tolist(), None
        return cast(type[Rows], self._kind)(rows)


class _PackedBuffer:
    """Rows are appended to one array. When it is full, those still held move to a new one."""

    def __init__(self, like: Packed, places: int) -> None:
        starts, ends = np.zeros((2, places), np.int64)
        self._held, self._used = type(like)(like.items()[:0].copy(), starts, ends), 0

    def put(self, places: Array, block: Packed) -> None:
        splits = splits_of(block.lengths())
        if self._used + splits[-1] > len(self._held.buffer):
            self._used = count = int(self._held.lengths().sum())
            self._held = self._held.copied(room=count // 2 + 2 * splits[-1])
        held = self._held
        splits += self._used
        block.copy_to(held.buffer, splits[:-1])
        held.starts[places], held.ends[places], self._used = splits[:-1], splits[1:], splits[-1]

    def take(self, places: Array) -> Block:
        held = self._held
        starts, ends = held.starts[places], held.ends[places]
        held.ends[places] = starts
        return type(held)(held.buffer, starts, ends)


def _as_objects(block: Block) -> Array:
    return objects(values.all_detached(block.elements()), len(block))


class _Position(NamedTuple):
    upstream: Position = None
    first: int = 0
    """The number of the row at `upstream`, which is no later than any in the buffer."""
    consumed: int = 0
    failures: int = 0
    """Those since the last row, which a replay drops."""
    drained: int = 0
    """The rows given since the input ended."""


class _Stream:
    """Resumes by reading again from the oldest row held, and keeping the rows that were held.
    Failures pass at once."""

    def __init__(
        self, source: Node, run: Run, key: int, slots: int, at: Position, demand: Demand
    ) -> None:
        upstream, *counts = at or _Position()
        self._first, self._consumed, self._failures, self._drained = map(int, counts)
        self._source = Cursor(source, run, upstream)
        self._key, self._slots, self._demand = key, slots, demand
        self._chained = isinstance(source, Shuffle) and source.buffer_size != 1
        self._block_bytes = run.settings.block_bytes
        self._checkpoints: deque[tuple[int, LazyPosition]] = deque(
            [(self._first, self._source.position())]
        )
        """Positions of the input, by row number. The first is before every row that is held."""
        self._stride = max(slots // 8, 16)

    def chunks(self) -> Chunks:
        with self._source:
            inputs = _held(self._key, self._slots, self._consumed)
            blocks = self._replay(np.sort(inputs))
            # Each row goes to the place of its rank, and the filling adds to the end.
            places = np.argsort(np.argsort(inputs))
            yield from self._fill(blocks)
            if not blocks:
                return
            added = np.arange(len(inputs), min(self._consumed, self._slots))
            self._held = np.concatenate([places, added])
            self._store(blocks, np.concatenate([np.sort(inputs), added]))
            yield from self._slide()
        order, done = _drain(self._key, self._held), self._drained
        self._demand.draining = True
        while done < len(order):
            places = order[done : done + min(len(self._free), self._demand.most)]
            yield self._buffer.take(places), self._after(drained=done)
            done += len(places)

    def _after(self, sliding: bool = False, drained: int | None = None) -> After:
        first, checkpoint = self._checkpoints[0]
        consumed, failures = self._consumed, self._failures
        if sliding:
            return lambda rows: _Position(checkpoint(), first, consumed + rows)
        if drained is None:
            return lambda _: _Position(checkpoint(), first, consumed, failures)
        return lambda rows: _Position(checkpoint(), first, consumed, failures, drained + rows)

    def _add_checkpoint(self, row: int) -> bool:
        due = row - self._checkpoints[-1][0] >= self._stride
        if due:
            self._checkpoints.append((row, self._source.position()))
        return due

    def _drop_old_checkpoints(self) -> None:
        oldest = self._inputs[self._held].min()
        while len(self._checkpoints) > 1 and self._checkpoints[1][0] <= oldest:
            self._checkpoints.popleft()

    def _replay(self, wanted: Array) -> deque[Block]:
        blocks: deque[Block] = deque()
        row, failures = self._first, self._failures
        while row < self._consumed or failures:
            self._add_checkpoint(row)
            missing = self._consumed - row
            chunk = self._source.pull(missing or 1, ALL, min(missing or 1, self._stride))
            if chunk is None or not (missing or isinstance(chunk[0], Failure)):
                raise StateError(
                    "the input of shuffle is not what it was when the state was saved. "
                    "A generator or function must give the same elements each time to be resumed"
                )
            if isinstance(chunk[0], Failure):
                failures -= not missing
                continue
            start, stop = np.searchsorted(wanted, [row, row + len(chunk[0])])
            if start < stop:
                blocks.append(chunk[0].take(wanted[start:stop] - row).owned().compact())
            row += len(chunk[0])
        return blocks

    def _fill(self, blocks: deque[Block]) -> Chunks:
        while (missing := self._slots - self._consumed) > 0:
            self._add_checkpoint(self._consumed)
            chunk = self._source.pull(missing, min(missing + self._demand.most, ALL), missing)
            if chunk is None:
                return
            if isinstance(chunk[0], Failure):
                self._failures += 1
                yield chunk[0], self._after()
            else:
                blocks.append(chunk[0].owned().compact())
                self._consumed, self._failures = self._consumed + len(chunk[0]), 0

    def _store(self, blocks: deque[Block], inputs: Array) -> None:
        count = len(inputs)
        row_bytes = max(blocks[0].nbytes // len(blocks[0]), 1)
        # Lists are not gathered as they leave, so their blocks need not fit in the cache.
        lists = any(isinstance(field, Lists) for field in fields_in(blocks[0]))
        step = self._block_bytes // (1 if lists else GATHERED)
        # Nor are strings, and a few long ones would not be worth a turn of the loop.
        first = blocks[0].cut(0, 1).elements()[0]
        texts = sum(len(leaf) for leaf in nests.leaves(first) if type(leaf) in (bytes, str))
        fewest = min(count // 16, 64) if 2 * texts > row_bytes else 0
        spare = min(max(step // row_bytes, fewest, 1), 1 << 14)
        self._buffer = _RowBuffer(blocks[0], count + spare)
        self._free = np.arange(count, count + spare, dtype=np.int64)
        self._inputs = np.concatenate([inputs, self._free])
        """The input number of the row at each place."""
        done = 0
        while blocks:
            block = blocks.popleft()
            self._buffer.put(np.arange(done, done + len(block)), block)
            done += len(block)

    def _next_rows(self) -> Chunk | None:
        """Each shuffle ends with a block of its own, so a chain must join those of the earlier."""
        source, demand = self._source, self._demand
        if self._chained and source.ready(demand.want, demand.most) and source.draining:
            demand.draining = True
            return source.gather(min(len(self._free), demand.most), demand.most)
        return source.pull(demand.want, demand.most, len(self._free))

    def _slide(self) -> Chunks:
        self._drop_old_checkpoints()
        while True:
            if self._add_checkpoint(self._consumed):
                self._drop_old_checkpoints()
            if not (chunk := self._next_rows()):
                return
            if isinstance(chunk[0], Failure):
                self._failures += 1
                yield chunk[0], self._after()
                continue
            first, after = self._consumed, self._after(sliding=True)
            places = self._free[: len(chunk[0])]
            self._buffer.put(places, chunk[0].owned())
            self._inputs[places] = np.arange(first, first + len(places))
            kernel.exchange(self._key, first, self._held, places)
            self._consumed, self._failures = first + len(places), 0
            yield self._buffer.take(places), after
