"""The `ngram` operator, which turns a stream of rows into windows."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns, Failure, Rows, joined
from headrace._core.errors import ArgumentError, HeadraceError, SpecError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec
from headrace._plan.cursor import Cursor, replays
from headrace._plan.node import UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import ALL, After, Chunk, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._schema.ngram.steps import (
    TimeSteps,
    column_of,
    invalid_error,
    invalid_rows,
    is_simple_step,
    unsorted_error,
)
from headrace._schema.ngram.window import NGram, matching, name_of, not_one_timestamp
from headrace._schema.unischema import row_type

_InputChunks = Sequence[tuple[int, After]]
"""Chunks of the input: the number of each one's first row, and its positions."""


@operator("ngram")
class NGrams(Stage):
    """Resumes from the start of the last window given, which is made again and dropped.

    It does not partition its input, which would lose the windows that span two partitions.
    """

    fields: tuple[tuple[int, tuple[str, ...]], ...]
    delta_threshold: Any
    """A `Decimal` is held as its text, which plans can store."""
    timestamp_field: str
    timestamp_overlap: bool = True

    @staticmethod
    def of(source: Node, ngram: NGram, name: str | None) -> NGrams:
        fields = tuple((at, tuple(ngram.get_field_names_at_timestep(at))) for at in ngram.fields)
        limit = ngram.delta_threshold
        limit_or_text = str(limit) if isinstance(limit, Decimal) else limit
        timestamp = name_of(ngram.timestamp_field)
        return NGrams(source, fields, limit_or_text, timestamp, ngram.timestamp_overlap, name=name)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.ngram  # noqa: B018  It checks the arguments.
        self.spec(guess=False)

    @cached_property
    def ngram(self) -> NGram:
        limit = self.delta_threshold
        limit = Decimal(limit) if isinstance(limit, str) else limit
        return NGram(dict(self.fields), limit, self.timestamp_field, self.timestamp_overlap)

    def spec(self, guess: bool) -> Spec:
        row = self.source.spec(guess)
        if specs.is_unseen(row):
            return specs.UNSEEN
        selector = _FieldSelector(self.ngram, row)
        return {offset: selector.part(row, at) for at, offset in enumerate(self.ngram._offsets)}

    def cardinality(self) -> int:
        return UNKNOWN if self.source.cardinality() else 0

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, read = at or (None, 0)
        series = _Series(self, read, run.settings.block_bytes)
        with Cursor(self.source, run, upstream) as source:
            while count := source.ready(min(series.rows_needed() + demand.want - 1, ALL)):
                positions = source.positions()
                item, _ = source.take(count)
                series.inputs.append((read, positions))
                read += count
                if isinstance(item, Failure):
                    yield series.restart(item, read)
                elif count == 1 and (chunk := series.slide(item)):
                    yield chunk
                else:
                    yield from series.feed(item, read - count)


def _keys(row: Any) -> tuple[Any, ...] | None:
    return tuple(row) if isinstance(row, dict) else getattr(row, "_fields", None)


class _FieldSelector:
    """Selects an NGram's fields from rows, or from columns, that have the fields of `like`."""

    def __init__(self, ngram: NGram, like: Any) -> None:
        keys = _keys(like)
        if keys is None:
            is_spec = any(isinstance(leaf, specs.LeafSpec) for leaf in nests.leaves(like))
            raise SpecError(
                "ngram takes rows with named fields, as dicts or namedtuples, not "
                f"{specs.show(like if is_spec else specs.spec_of(like))}. Name them with map"
            )
        pattern = name_of(ngram.timestamp_field)
        if len(times := matching(pattern, keys)) != 1:
            raise not_one_timestamp(pattern, times, keys)
        self.timestamp = times[0]
        place = {key: key if isinstance(like, dict) else at for at, key in enumerate(keys)}
        self.time = place[self.timestamp]
        self._parts: list[tuple[list[Any], Any]] = []
        for offset in ngram._offsets:
            wanted: set[str] = set()
            for pattern in ngram.get_field_names_at_timestep(offset):
                if not (found := matching(pattern, keys)):
                    raise ArgumentError(f"fields[{offset}]: {pattern!r} matches none of {[*keys]}")
                wanted.update(found)
            names = [key for key in keys if key in wanted]
            make = None if isinstance(like, dict) else row_type(type(like).__name__, names)._make
            self._parts.append(([place[name] for name in names], make))
        self.uses = Counter(key for keys, _ in self._parts for key in keys)

    def part(self, row: Any, at: int) -> Any:
        """The fields to keep of the row that is number `at` in a window."""
        keys, make = self._parts[at]
        return make([row[key] for key in keys]) if make else {key: row[key] for key in keys}


class _Series:
    """The rows that a later window may still need. After any failure it starts afresh."""

    def __init__(self, stage: NGrams, first: int, block_bytes: int) -> None:
        self.inputs: list[tuple[int, After]] = []
        self._stage, self._ngram, self._block_bytes = stage, stage.ngram, block_bytes
        self._offsets = stage.ngram._offsets
        self._selectors: dict[Any, _FieldSelector] = {}
        self._held: list[Block] = []
        self._first = first
        """The number of the first row held."""
        self._level = -1
        """The `TimeSteps` level at which the last window ended. The first row held has level 0."""

    def rows_needed(self) -> int:
        return max(len(self._offsets) - sum(map(len, self._held)), 1)

    def restart(self, failure: Failure, first: int) -> Chunk:
        """The failure's chunk, after which the series begins anew at row `first`."""
        self._held, self._first, self._level = [], first, -1
        del self.inputs[:-1]
        return failure, partial(_position, tuple(self.inputs), [first], 0)

    def _fail(self, error: Exception, first: int) -> Chunk:
        return self.restart(Failure(self._stage.annotate_error(error)), first)

    def slide(self, block: Block) -> Chunk | None:
        """A fast path for one row that completes a window. A `map` gives its rows singly, and
        arrays then cost far more than they save."""
        if block.regular or not self._ngram.timestamp_overlap or not self._held:
            return None
        rows = [*self._held[0].elements(), *block.owned().elements()]
        if len(rows) != len(self._offsets):
            return None
        try:
            before, after = (row[self._selector(row).time] for row in rows[-2:])
        except HeadraceError:
            return None
        if not is_simple_step(before, after, self._ngram.delta_threshold):
            return None
        positions = partial(_position, tuple(self.inputs), [self._first], 1)
        self._held, self._first = [Rows(rows[1:], self._held[0].shared)], self._first + 1
        del self.inputs[: _chunk_of(self.inputs, self._first)]
        return Rows([self._window(rows, 0)], shared=True), positions

    def feed(self, block: Block, first: int) -> Iterator[Chunk]:
        """`first` is the number of the block's first row."""
        done = 0
        for row, error in self._invalid_rows(block, first):
            if row > done:
                yield from self._extend(block.cut(done, row))
            done = row + 1
            yield self._fail(error, first + done)
        if done < len(block):
            yield from self._extend(block.cut(done, len(block)) if done else block)

    def _selector(self, like: Any) -> _FieldSelector:
        key = type(like), _keys(like)
        if key not in self._selectors:
            self._selectors[key] = _FieldSelector(self._ngram, like)
        return self._selectors[key]

    def _times(self, block: Block) -> Array:
        if block.regular:
            columns = block.columns()
            if isinstance(times := columns[self._selector(columns).time], np.ndarray):
                return times
        return column_of([row[self._selector(row).time] for row in block.elements()])

    def _invalid_rows(self, block: Block, first: int) -> Iterator[tuple[int, Exception]]:
        """The rows that can be in no window, and why."""
        suspects: Any = range(len(block))
        with suppress(HeadraceError):
            suspects = invalid_rows(self._times(block)).tolist()
        for at in suspects:
            (row,) = block.cut(at, at + 1).elements()
            try:
                selector = self._selector(row)
            except HeadraceError as error:
                yield at, SpecError(f"row {first + at}: {error}")
                continue
            if len(invalid_rows(column_of([row[selector.time]]))):
                yield at, invalid_error(selector.timestamp, first + at, row[selector.time])

    def _extend(self, block: Block) -> Iterator[Chunk]:
        held, length = sum(map(len, self._held)), len(self._offsets)
        rows, first = joined([*self._held, block]), self._first
        times = self._times(rows)
        try:
            steps = TimeSteps.of(times, self._ngram.delta_threshold)
        except SpecError as error:
            if len(block) == 1:
                yield self._fail(SpecError(f"row {first + held}: {error}"), first + held + 1)
            else:
                for at in range(len(block)):
                    yield from self._extend(block.cut(at, at + 1))
            return
        for start, stop in pairwise([0, *np.flatnonzero(steps.falls).tolist(), len(rows)]):
            if start:
                name = self._selector(rows.cut(start, start + 1).elements()[0]).timestamp
                fall = unsorted_error(name, first + start, times[start - 1], times[start])
                yield self._fail(fall, first + start)
            # The last row is always held to compare the next one with, so its window may be done.
            starts = steps.starts(max(start, held - length + 1), stop, length)
            if not self._ngram.timestamp_overlap:
                starts = steps.apart(starts, length, self._level)
                if len(starts):
                    self._level = int(steps.levels[starts[-1] + length - 1])
            if len(starts):
                yield from self._chunks(rows, first, starts)
        keep = min(max(start, steps.first_open(length, self._level)), len(rows) - 1)
        self._held, self._first = [rows.cut(keep, len(rows))], first + keep
        self._level -= int(steps.levels[keep])
        del self.inputs[: _chunk_of(self.inputs, self._first)]

    def _chunks(self, rows: Block, first: int, starts: Array) -> Iterator[Chunk]:
        """A window holds a copy of each of its rows, so many may not fit in one block."""
        span = rows.cut(int(starts[0]), int(starts[-1]) + len(self._offsets))
        if span.regular:
            uses = self._selector(columns := span.columns()).uses.items()
            each = sum(values.size_of(columns[key]) * times for key, times in uses) / len(span)
        else:
            each = span.nbytes * len(self._offsets) / len(span)
        count, inputs = max(int(self._block_bytes / max(each, 1)), 1), tuple(self.inputs)
        for some in range(0, len(starts), count):
            group = starts[some : some + count]
            yield self._windows(rows, group), partial(_position, inputs, group + first, 1)

    def _window(self, rows: list[Any], start: int) -> dict[int, Any]:
        offsets = enumerate(self._offsets)
        return {key: self._selector(row := rows[start + at]).part(row, at) for at, key in offsets}

    def _windows(self, rows: Block, starts: Array) -> Block:
        """Objects are in several windows at once, so a block that has any is marked as shared."""
        if not rows.regular:
            given = rows.elements()
            return Rows([self._window(given, start) for start in starts.tolist()], shared=True)
        columns = rows.columns()
        part = self._selector(columns).part
        taken = {
            key: Columns(part(columns, at), len(rows), shared=True).take(starts + at)
            for at, key in enumerate(self._offsets)
        }
        shared = any(block.shared for block in taken.values())
        return Columns({key: block.data for key, block in taken.items()}, len(starts), shared)


def _chunk_of(inputs: _InputChunks, row: int) -> int:
    return bisect_right(inputs, row, key=itemgetter(0)) - 1


def _position(
    inputs: _InputChunks, starts: Sequence[int] | Array, drops: int, count: int
) -> Position:
    start = int(starts[count - 1])
    first, positions = inputs[_chunk_of(inputs, start)]
    return [[positions(start - first), start], drops]
