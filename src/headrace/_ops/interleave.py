"""`interleave`."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, in_order_of, joined
from headrace._core.errors import StateError
from headrace._core.properties import cached_property
from headrace._ops.nested import InnerDataset, Nesting, NotOpened, inner_datasets, inner_run
from headrace._ops.parallel import MOST_THREADS, threads_for
from headrace._ops.prefetch import Prefetcher
from headrace._plan import checks
from headrace._plan.cursor import Cursor, shifted, unrepeatable
from headrace._plan.fields import arg
from headrace._plan.node import operator
from headrace._plan.protocol import After, Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits
from headrace._plan.walks import walk

DEFAULT_CYCLE = 8
"""tf.data takes the number of cores, which would make the order depend on the machine."""
_MOST_PICKS = 1 << 14
_LONGEST_GAP = 1 << 16
_SHORT_GAP = 1 << 10
_READ_ON = "read on"
"""Stands for a position in the input that is a short gap past the one before it."""
_NO_PICKS = np.empty(0, np.int32)


@operator("interleave")
class Interleave(Nesting):
    cycle_length: int = arg(checks.positive, DEFAULT_CYCLE)
    block_length: int = arg(checks.positive, 1)
    num_parallel_calls: int | None = arg(checks.parallelism, None, tuning=True)
    deterministic: bool | None = arg(checks.optional(checks.flag), None, tuning=True)

    @cached_property
    def chained(self) -> bool:
        return any(isinstance(stage, Interleave) for stage in walk(self.source))

    def traits(self) -> Traits:
        if self.num_parallel_calls is not None and self.deterministic is False:
            return super().traits()._replace(resume=Resume.NEVER, reorders=True)
        return super().traits()

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, number, turn, taken, saved = at or _Position()
        places = turn, *(slot[0] for slot in saved)
        if min(*places, taken) < 0 or max(places) >= self.cycle_length or taken > self.block_length:
            raise StateError("the state is damaged: it names a turn that interleave does not have")
        run = run.divided(2 * self.cycle_length + 1)
        with (
            inner_run(run) as inside,
            closing(_Outer(self, run)) as outer,
            closing(_Cycle(self, run, inside, demand)) as cycle,
        ):
            for place, before, made, within in sorted(saved, key=itemgetter(2)):
                cycle.reopen(place, outer.one(before, made), within)
            inputs = outer.rest(upstream, number)
            next_input = outer.reached if upstream == _READ_ON else lambda: upstream
            yield from cycle.chunks(inputs, (next_input, number), turn, taken)


class _Position(NamedTuple):
    upstream: Position = None
    number: int = 0
    """Of the input element at `upstream`, which is the next to be opened."""
    turn: int = 0
    taken: int = 0
    """The rows that the slot at `turn` has given in this turn."""
    slots: Sequence[Sequence[Any]] = ()
    """For each: its place, its element's position and number, and the position in its dataset."""


class _Outer:
    """The input, from the rising positions that a state names. Where seeking means a replay, it
    reads on instead, so that one replay serves all the open slots."""

    def __init__(self, node: Interleave, run: Run) -> None:
        self._node, self._run = node, run
        self._cursor: Cursor | None = None
        self._inputs: Iterator[InnerDataset] = iter(())
        self._number = 0
        self.reached: LazyPosition = lambda: None

    def rest(self, at: Position, number: int) -> Iterator[InnerDataset]:
        gap = number - self._number
        if self._cursor and (
            not gap or at == _READ_ON or (gap <= _LONGEST_GAP and self._replays())
        ):
            for opening in islice(self._inputs, gap):
                self.reached = opening.after
        else:
            self.close()
            self._cursor = Cursor(self._node.source, self._run, at)
            self._inputs = inner_datasets(self._node, self._cursor, number)
        return self._inputs

    def one(self, at: Position, number: int) -> InnerDataset:
        opening = next(self.rest(at, number), None)
        if opening is None:
            raise StateError("the input of interleave is shorter than when the state was saved")
        self._number, self.reached = number + 1, opening.after
        return opening

    def _replays(self) -> bool:
        return any(stage.traits().resume is Resume.REPLAY for stage in walk(self._node.source))

    def close(self) -> None:
        if self._cursor:
            self._cursor.close()


class _Slot:
    __slots__ = ("cursor", "feed", "left", "opening", "piece")

    def __init__(self, opening: InnerDataset, cursor: Cursor, feed: Prefetcher | None) -> None:
        self.opening, self.cursor, self.feed = opening, cursor, feed
        self.piece = self.left = 0
        """The log entry of the rows that it holds, and how many of them are not yet picked."""

    def would_wait(self) -> bool:
        return self.feed is not None and not self.cursor.held and not self.feed.has_ready()

    def close(self) -> None:
        self.cursor.close()
        if self.feed:
            self.feed.close()


@dataclass(slots=True)
class _LogEntry:
    """A slot got a new piece of rows, or with no `marks`, was vacated."""

    picked: int
    place: int
    before: LazyPosition
    number: int
    marks: After | None
    next_input: tuple[LazyPosition, int]


def _position(
    log: list[_LogEntry], history: list[Array], start: Position, node: Interleave, rows: int
) -> Position:
    """After `rows` of the picks in `history`, which are indices into `log`. Both may still be
    growing. `start` is as the log began."""
    (next_input, turn, taken), length = start, node.block_length
    log, picks = log.copy(), np.concatenate(history.copy())
    used = np.bincount(picks[:rows], minlength=len(log)).tolist()
    slots = {}
    for entry, count in zip(log, used, strict=True):
        if entry.picked < rows:
            slots[entry.place], next_input = (entry, count), entry.next_input
    if rows:
        last = log[picks[rows - 1]]
        others = np.flatnonzero(np.array([e.number for e in log])[picks[:rows]] != last.number)
        run = rows - int(others[-1]) - 1 if len(others) else rows
        goes_on = run == rows and any(e.number == last.number for e in log if e.picked < 0)
        turn, taken = last.place, (run + taken * (goes_on and turn == last.place) - 1) % length + 1
    numbers = sorted([next_input[1], *(entry.number for entry, _ in slots.values() if entry.marks)])
    # Each position in an earlier interleave holds many of its own, so sizes would multiply.
    near = {b for a, b in pairwise(numbers) if b - a <= _SHORT_GAP} if node.chained else ()

    def stored(mark: LazyPosition, number: int) -> Position:
        return _READ_ON if number in near else mark()

    saved = [
        [place, stored(entry.before, entry.number), entry.number, entry.marks(count)]
        for place, (entry, count) in sorted(slots.items())
        if entry.marks
    ]
    return _Position(stored(*next_input), next_input[1], turn, taken, saved)


class _Cycle:
    """Takes turns on counts alone, and gathers the rows of many turns at once."""

    def __init__(self, node: Interleave, run: Run, inside: Run, demand: Demand) -> None:
        self._node, self._run, self._inside, self._demand = node, run, inside, demand
        self._inputs: Iterator[InnerDataset]
        self._next_input: tuple[LazyPosition, int]
        self._slots: dict[int, _Slot] = {}
        self._upcoming: deque[_Slot] = deque()
        self._exhausted = False
        self._reach = 0
        """No place from this one on has held a slot."""
        parallel = node.num_parallel_calls is not None
        self._threads = threads_for(run, node.num_parallel_calls) if parallel else 0
        self._feeds = 0
        """Each has a thread. Inputs past the most are read by the consumer's."""
        self._gate, self._wake = threading.Semaphore(self._threads), threading.Event()
        self._refusal = unrepeatable(node) if node.traits().resume is Resume.NEVER else None

    def _open(self, opening: InnerDataset, at: Position = None) -> _Slot:
        feed = None
        if self._threads and self._feeds < MOST_THREADS:
            self._feeds += 1
            feed = Prefetcher(opening, self._inside, at, checks.AUTOTUNE, self._gate, self._wake)
        return _Slot(opening, Cursor(feed or opening, self._inside, at), feed)

    def _vacate(self, place: int) -> None:
        slot = self._slots.pop(place)
        self._feeds -= slot.feed is not None
        slot.close()

    def reopen(self, place: int, opening: InnerDataset, within: Position) -> None:
        self._slots[place] = self._open(opening, within)
        self._reach = max(self._reach, place + 1)

    def _fill(self, place: int) -> _Slot | None:
        """In parallel, inputs are started before their turn, which changes nothing in the order."""
        cycle = self._node.cycle_length
        count = cycle - len(self._slots) + min(self._threads, cycle) if self._threads else 1
        for opening in islice(self._inputs, max(count - len(self._upcoming), 0)):
            self._upcoming.append(self._open(opening))
        if not self._upcoming:
            self._exhausted = True
            return None
        slot = self._slots[place] = self._upcoming.popleft()
        self._reach = max(self._reach, place + 1)
        self._next_input = (slot.opening.after, slot.opening.number + 1)
        return slot

    def chunks(
        self,
        inputs: Iterator[InnerDataset],
        next_input: tuple[LazyPosition, int],
        turn: int,
        taken: int,
    ) -> Chunks:
        """`next_input` is the position and number of the first of `inputs`."""
        self._inputs, self._next_input = inputs, next_input
        self._turn, self._taken = turn, taken
        self._begin_log()
        while self._slots or not self._exhausted:
            # A new log has an entry for each slot, so it must serve enough rows to pay for them.
            if self._logged + len(self._log) > 8 * len(self._slots):
                self._begin_log()
            self._picks: list[int] = []
            self._pieces: dict[int, Block] = {}
            self._size = 0
            failed = self._take_turns()
            if self._picks:
                self._history.append(picks := np.array(self._picks, np.int32))
                yield self._gathered(picks), shifted(self._after, self._logged)
                self._logged += len(picks)
            if failed:
                failure, _ = failed.cursor.take(1)
                if isinstance(failure, NotOpened):
                    self._vacate(self._turn)
                self._begin_log()
                yield failure, shifted(self._after, -1)

    def _begin_log(self) -> None:
        self._log: list[_LogEntry] = []
        self._history = [_NO_PICKS]
        self._logged = 0
        """The picks in the history."""
        for place, slot in self._slots.items():
            self._note(place, slot, picked=-1)
        start, node = (self._next_input, self._turn, self._taken), self._node
        self._after = self._refusal or partial(_position, self._log, self._history, start, node)

    def _note(self, place: int, slot: _Slot, picked: int, open_: bool = True) -> None:
        cursor, opening = slot.cursor, slot.opening
        slot.piece, slot.left = len(self._log), 0 if cursor.failed else cursor.held
        marks = cursor.positions() if open_ else None
        self._log.append(
            _LogEntry(picked, place, opening.before, opening.number, marks, self._next_input)
        )

    def _take_turns(self) -> _Slot | None:
        """Until enough is picked, or up to a slot whose next item is a failure."""
        cycle, length = self._node.cycle_length, self._node.block_length
        slots, picks, most = self._slots, self._picks, min(self._demand.most, _MOST_PICKS)
        turn, taken, failed, changed = self._turn, self._taken, None, True
        while len(picks) < most:
            if taken == length:
                turn, taken = (turn + 1) % cycle, 0
            slot = slots.get(turn)
            if slot and slot.left:
                full = len(slots) == cycle or self._exhausted
                if changed and not taken and full and slot.left >= 2 * length:
                    changed = False
                    if self._whole_rounds(turn, most):
                        continue
                count = min(slot.left, length - taken)
                picks += [slot.piece] * count
                slot.left, taken = slot.left - count, taken + count
                continue
            if slot is None and self._exhausted:
                if not slots:
                    break
                turn, taken = cycle - 1 if turn >= self._reach else turn, length
                continue
            if slot:
                self._collect(slot)
            if len(picks) >= self._demand.want or self._size > self._run.settings.block_bytes:
                break
            if slot is None and (slot := self._fill(turn)) is None:
                continue
            if self._refusal and slot.would_wait():
                if picks:
                    break
                self._wait_for_any()
                taken = length
                continue
            # Whole rounds are asked for only as far as they are sure to be used.
            want = self._demand.want - len(picks)
            want = max(min(want, length - taken), want // (cycle * length) * length)
            open_ = slot.cursor.ready(want, self._demand.most) > 0
            self._note(turn, slot, self._logged + len(picks), open_)
            changed = True
            if not open_:
                self._vacate(turn)
                taken = length
            elif not slot.left:
                failed = slot
                break
        self._turn, self._taken = turn, taken
        return failed

    def _whole_rounds(self, turn: int, most: int) -> bool:
        cycle, length, slots = self._node.cycle_length, self._node.block_length, self._slots
        rounds = min([slot.left for slot in slots.values()]) // length
        if rounds < 2:
            return False
        order = [slots[place] for place in sorted(slots, key=lambda at: (at - turn) % cycle)]
        rounds = min(rounds, (most - len(self._picks)) // (len(order) * length))
        self._picks += [slot.piece for slot in order for _ in range(length)] * rounds
        for slot in order:
            slot.left -= rounds * length
        return True

    def _wait_for_any(self) -> None:
        self._wake.clear()
        full = self._exhausted or len(self._slots) == self._node.cycle_length
        if full and all(slot.would_wait() for slot in self._slots.values()):
            self._run.wait(self._wake.wait)

    def _collect(self, slot: _Slot) -> None:
        """Takes the rows that have been picked."""
        if not slot.cursor.failed and (count := slot.cursor.held - slot.left):
            block = self._pieces[slot.piece] = cast(Block, slot.cursor.take(count)[0])
            self._size += block.nbytes

    def _gathered(self, picks: Array) -> Block:
        few = len(picks) < len(self._slots)
        for place in [self._log[piece].place for piece in self._picks] if few else self._slots:
            if slot := self._slots.get(place):
                self._collect(slot)
        block = joined([self._pieces[piece] for piece in sorted(self._pieces)])
        return in_order_of(picks, block) if len(self._pieces) > 1 else block

    def close(self) -> None:
        slots = [*self._slots.values(), *self._upcoming]
        for slot in slots:
            if slot.feed:
                slot.feed.stop()
        for slot in slots:
            slot.close()
