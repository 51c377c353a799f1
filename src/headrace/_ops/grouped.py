"""Reading rows in any order from groups that can only be read whole.

`global_shuffle` draws consecutive positions from few groups. All the rows of such a window are read
in the order in which they lie, held, and given in the order that was asked for.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Item
from headrace._core.pool import Executor, Task, in_order
from headrace._core.specs import Spec
from headrace._ops.bases import SameOrder
from headrace._ops.gathering import Agreement, FromParts
from headrace._ops.held_rows import HeldRows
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
        return Traits(keeps_rows=True, counts=True, reads_files=True, reads_groups=True)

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
        threads, stop = threads_for(run, self.threads or checks.AUTOTUNE), list[bool]()
        load, timed = _Loader(self, run.stopped_by(stop), threads).load, run.timer()
        ahead: Task[HeldRows] | None = None
        try:
            with Executor(1) as executor:
                while done < size:
                    held = run.wait(ahead.result) if ahead else load(done, demand.most)
                    ahead, rows, most = None, len(held.picks), demand.most
                    with closing(held.items(run.settings.block_bytes, threads)) as items:
                        chunks = placed(items, positions(done))
                        done += rows
                        yield next(chunks)  # One who only looks at a row starts no second window.
                        if threads > 1 and done < size and most > rows:
                            following = partial(load, done, most - rows)
                            ahead = executor.submit(partial(timed, following))
                        yield from chunks
                    del held
        finally:
            stop.append(True)


class _Loader:
    """Reads the windows of one pass, one at a time."""

    def __init__(self, node: ReadGroups, run: Run, threads: int) -> None:
        self._node, self._run, self._threads, self._timed = node, run, threads, run.timer()
        self._spare: list[Array] = []
        self._place_bits = 63 - int(node.ends.max(initial=0)).bit_length()
        self._most_rows = 1 << self._place_bits

    def load(self, first: int, most: int) -> HeldRows:
        """Rows can be far larger than their files say, as where a dictionary has long strings. Then
        windows are read in parts, which costs time and changes no output."""
        node, run = self._node, self._run
        window = node._window(run, first, min(most, self._most_rows))
        numbers = node._numbers_in(run, range(first, window.stop), self._threads)
        limit = max(2 * window.room, run.settings.queue_bytes)
        while (held := self._read(numbers, limit if len(numbers) > 1 else ALL)).overflows():
            self._most_rows = len(numbers := numbers[: len(numbers) // 2])
            del held
        return held

    def _read(self, numbers: Array, limit: int) -> HeldRows:
        node, run, bits = self._node, self._run, self._place_bits
        # Sorting each number with its place in the low bits is many times faster than `argsort`.
        (ascending := numbers << bits | (places := np.arange(len(numbers)))).sort()
        picks = np.empty_like(places)
        picks[ascending & (1 << bits) - 1] = places
        ascending >>= bits
        held = HeldRows(picks, limit, self._spare)

        def read(first: int, stop: int) -> None:
            if held.overflows():
                return
            for item in node.whole.annotate_errors(iter(node.read(run, ascending[first:stop]))):
                if any(run.stops):
                    raise Cancelled
                held.add(first, item)
                first += len(item)
                if held.overflows():
                    return

        groups = list(pairwise(np.union1d(0, np.searchsorted(ascending, node.ends)).tolist()))
        automatic = node.threads in (None, checks.AUTOTUNE)
        threads = min(max(self._threads, node.requests if automatic else 1), len(groups))
        deque(in_order(lambda group: self._timed(partial(read, *group)), groups, threads), 0)
        return held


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
