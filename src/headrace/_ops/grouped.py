"""Reading rows in any order from groups that can only be read whole.

`global_shuffle` draws consecutive positions from few groups. All the rows of such a window are read
in the order in which they lie, held, and given in the order that was asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import cast

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item, Rows, joined
from headrace._core.pool import Executor, Task, in_order
from headrace._core.specs import Spec
from headrace._ops.bases import SameOrder
from headrace._ops.gathering import Agreement, FromParts, put_back
from headrace._ops.indexed import Indexed
from headrace._ops.parallel import placed, threads_for
from headrace._plan import checks
from headrace._plan.cursor import tagged
from headrace._plan.groups import Window
from headrace._plan.indices import Strides
from headrace._plan.node import Node, abstract, operator
from headrace._plan.protocol import ALL, After, Cancelled, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.traits import Traits

ReadRows = Callable[[Run, Array], Iterable[Item]]
"""Gives an item for each of some ascending rows of one group. Many threads call it at once."""

_NUMBERS_AT_ONCE = 1 << 17


@abstract
class _ByWindow(SameOrder):
    """Its input is an `Indexed` source of row numbers, which must stay that. So unlike an
    elementwise stage, it is never moved."""

    whole: Node

    @property
    def _numbers(self) -> Indexed:
        return cast(Indexed, self.source)

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def traits(self) -> Traits:
        return Traits(keeps_rows=True, counts=True, reads_files=True)

    def select(self, indices: Strides | Node) -> Node:
        return self.altered(source=select(self.source, indices))

    def _start(self, run: Run, at: Position, mark: str = "") -> tuple[int, Callable[[int], After]]:
        """The first row, and what gives the positions from a row on."""
        mark += self._numbers.window(run, 0).mark
        first = self._numbers.first_row(at, mark)
        return first, lambda row: tagged(row.__add__, mark) if mark else row.__add__

    def _window(self, run: Run, row: int, most: int) -> Window:
        window = self._numbers.window(run, row)
        return window._replace(stop=min(window.stop, row + most))

    def _numbers_in(self, run: Run, rows: range, threads: int = 1) -> Array:
        def numbers(at: int) -> Array:
            return cast(Array, self._numbers.rows(run, rows[at : at + _NUMBERS_AT_ONCE]).columns())

        firsts = range(0, len(rows), _NUMBERS_AT_ONCE)
        return np.concatenate(list(in_order(numbers, firsts, min(threads, len(firsts)))))


@dataclass(slots=True)
class _Held:
    """The rows and failures of a window as they lie, and for each position the one that is due."""

    items: list[Item]
    picks: Array
    size: int


@operator("read_groups", stored=False)
class ReadGroups(_ByWindow):
    """Turns numbers into the rows of `whole`."""

    read: ReadRows
    ends: Array
    """Those of the groups."""
    threads: int | None = None
    requests: int = 1
    """How many groups are worth reading at once, however few the cores."""
    mark: str = ""
    """What a position belongs to, where the state's list of files does not tell."""

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        (done, positions), size = self._start(run, at, self.mark), self._numbers.size()
        threads = threads_for(run, self.threads or checks.AUTOTUNE)
        ahead: Task[_Held] | None = None
        stop: list[bool] = []
        load, timed = partial(self._loaded, run.stopped_by(stop), threads), run.timer()
        try:
            with Executor(1) as executor:
                while done < size:
                    held = run.wait(ahead.result) if ahead else load(done, demand.most)
                    ahead, rows, most = None, len(held.picks), demand.most
                    with closing(_in_order(held, run.settings.block_bytes, threads)) as items:
                        chunks = placed(items, positions(done))
                        done += rows
                        yield next(chunks)  # One who only looks at a row starts no second window.
                        if threads > 1 and done < size and most > rows:
                            ahead = executor.submit(
                                partial(timed, partial(load, done, most - rows))
                            )
                        yield from chunks
                    del held
        finally:
            stop.append(True)

    def _loaded(self, run: Run, threads: int, first: int, most: int) -> _Held:
        """Rows can be far larger than their files say, as where a dictionary has long strings. Then
        a window is read in parts, which costs time and changes no output."""
        window = self._window(run, first, min(most, self.memo.get("most", ALL)))
        numbers = self._numbers_in(run, range(first, window.stop), threads)
        limit = max(2 * window.room, run.settings.queue_bytes)
        while not (held := self._within(run, threads, numbers, limit if len(numbers) > 1 else ALL)):
            numbers = numbers[: len(numbers) // 2]
            self.memo["most"] = len(numbers)
        return held

    def _within(self, run: Run, threads: int, numbers: Array, limit: int) -> _Held | None:
        ascending, picks = np.unique(numbers, return_inverse=True)
        held, timed = _Held([], picks, 0), run.timer()

        def read(rows: Array) -> Iterator[Item]:
            for item in self.whole.annotate_errors(iter(self.read(run, rows))):
                if any(run.stops):
                    raise Cancelled
                held.size += item.nbytes if isinstance(item, Block) else 0
                if held.size > limit:
                    return
                yield item

        groups = np.split(ascending, np.unique(np.searchsorted(ascending, self.ends))[:-1])
        groups = [rows for rows in groups if len(rows)]
        if self.threads in (None, checks.AUTOTUNE):
            threads = max(threads, self.requests)
        threads = min(threads, len(groups))
        found: Iterator[list[Item]]
        found = in_order(lambda rows: timed(partial(list, read(rows))), groups, threads)
        for items in found:
            if held.size > limit:
                return None
            held.items += items
        return held


def _in_order(held: _Held, block_bytes: int, threads: int) -> Generator[Item, None, None]:
    items, picks = held.items, held.picks
    firsts = np.cumsum([0, *map(len, items)])[:-1]
    failed = firsts[[isinstance(item, Failure) for item in items]]
    errors = [item.error for item in items if isinstance(item, Failure)]
    whole = joined([item for item in items if isinstance(item, Block)] or [Rows([])])
    items.clear()

    def gathered(start: int) -> list[Item]:
        rows = picks[start : start + step]
        if not errors:
            return [whole.take(rows)]
        before = np.searchsorted(failed, rows)
        bad = failed[np.minimum(before, len(failed) - 1)] == rows
        good: list[Item] = [] if bad.all() else [whole.take((rows - before)[~bad])]
        failures = [Failure(errors[at]) for at in before[bad].tolist()]
        return list(put_back(good + failures, np.argsort(bad, kind="stable")))

    # A power of two, so that the usual batch sizes divide a block and no batch is joined.
    step = 1 << (block_bytes * len(picks) // max(held.size, len(picks))).bit_length()
    starts = range(0, len(picks), step)
    with closing(in_order(gathered, starts, min(threads, len(starts)))) as blocks:
        yield from chain.from_iterable(blocks)


@operator("mixed_groups", stored=False)
class FromGroupedParts(_ByWindow):
    """`FromParts`, where a part must be asked for a whole window at once."""

    firsts: Array

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        (done, positions), size = self._start(run, at), self._numbers.size()
        parts, agreement = FromParts(self.source, self.whole, self.firsts), Agreement(self.whole)
        with run.scope() as run:
            while done < size:
                window = self._window(run, done, demand.most)
                numbers = self._numbers_in(run, range(done, window.stop))
                items = parts.items(run, numbers, demand, agreement, window.room)
                yield from placed(items, positions(done))
                done = window.stop
