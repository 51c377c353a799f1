"""`from_generator`, which resumes by replay."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from operator import is_not
from typing import Any
from weakref import ref

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.arrays import encode, encoded
from headrace._core.blocks import Failure, Rows
from headrace._core.errors import SpecError, StateError
from headrace._core.pool import pool
from headrace._core.specs import Spec
from headrace._ops.calls import ROWS_AT_ONCE
from headrace._ops.replay_buffer import REOPEN, ReplayBuffer
from headrace._ops.streams import Reachable, places_of, reach
from headrace._plan import checks, functions
from headrace._plan.checksums import add_to_checksum, latest_pass
from headrace._plan.cursor import dropping, fixed
from headrace._plan.fields import arg, state
from headrace._plan.infer import inferred
from headrace._plan.lifetime import Attempt, Seen, keep_for_ever
from headrace._plan.node import Node, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.random_state import nesting
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits

Elements = Generator[Any, None, None]
"""Each is an element or a `Failure`."""


def _as_bytes(leaf: Any) -> Any:
    return encoded(leaf) if isinstance(leaf, np.ndarray) and leaf.dtype.hasobject else encode(leaf)


def _started(generator: Callable[..., Any], args: tuple[Any, ...]) -> Iterator[Any]:
    source: Iterator[Any] = iter(generator(*values.copy(args)))
    return source


def _position(done: int, sums: list[int], rows: int) -> Position:
    return [done + rows, sums[rows]]


def _count(at: Position) -> int:
    return int(at[0] if isinstance(at, list) else at or 0)


def _attempt(run: Run) -> Attempt:
    for stop in run.stops:
        if isinstance(stop, Attempt):
            return stop
    return Attempt()


@dataclass
class _History:
    """What the earlier passes over a generator have left."""

    per_element: bool = field(default_factory=lambda: nesting.call is not None)
    """Whether it was made in the function of a `flat_map` or the like."""
    spent: bool = False
    looked: ReplayBuffer | None = None
    """The rows that a dry run has read, which the next pass gives first."""
    places: Sequence[Any] = ()
    """The streams' positions after that dry run."""
    reading: Callable[[], ReplayBuffer | None] = lambda: None


@operator("from_generator")
class FromGenerator(Node):
    """A position is a count of items and their checksum, or a bare count that is taken on trust.

    A function that reads from a cursor, a queue or an open file is read through a `ReplayBuffer`.
    """

    generator: Callable[..., Any] = arg(checks.function)
    output_signature: Spec = arg(checks.optional(specs.check_spec), None)
    args: tuple[Any, ...] = ()
    _history: _History = state(_History)

    def traits(self) -> Traits:
        return Traits(Resume.REPLAY, checksummed=True)

    def spec(self, guess: bool) -> Spec:
        if self.output_signature is not None:
            return self.output_signature
        return inferred(self, self) if guess else specs.UNSEEN

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        found = reach(functions.stored(self.generator), self.args)
        buffer = self._to_look_at(found) if run.dry else self._to_read(run, found)
        goal, start = _count(at), 0
        if buffer is None:
            elements = self._look(run, found) if run.dry else self._elements()
        else:
            # A buffer that has dropped its first rows belongs to this iterator, so needs no replay.
            start = goal if buffer.first and isinstance(at, list) else 0
            room = run.settings.queue_bytes // (1 if run.dry else 4)
            elements = buffer.read(buffer.first if run.dry else start, self._element, room, run.dry)
            if run.dry:
                elements = self._noting_places(elements, found)
        chunks = self._chunks(elements, run, demand, at, start, buffer)
        if goal != start:
            chunks = dropping(chunks, goal, demand)
        if buffer and not run.dry:
            buffer.readers.add(chunks)
        return chunks

    def _noting_places(self, elements: Elements, found: Reachable) -> Elements:
        try:
            yield from elements
        finally:
            self._history.places = places_of(found.streams)

    def _element(self, value: Any) -> Any:
        if self.output_signature is None:
            return values.convert(value)
        try:
            element = values.conform(self.output_signature, value, exact=False)
        except SpecError as error:
            raise SpecError(f"a yielded value does not fit output_signature: {error}") from None
        return element if type(element) in values.SCALARS else nests.map_leaves(_as_bytes, element)

    def _elements(self) -> Elements:
        """A value that does not fit leaves the generator alive, unlike its own error."""
        source, life = None, pool.life
        try:
            source = _started(self.generator, self.args)
            while True:
                try:
                    value = next(source)
                except StopIteration:
                    return
                try:
                    value = self._element(value)
                except Exception as error:
                    value = Failure(error)
                yield value
        except Exception as error:
            yield Failure(error)
        finally:
            if life is not pool.life:
                keep_for_ever(source)
            elif isinstance(source, Generator):
                source.close()

    def _chunks(
        self,
        elements: Elements,
        run: Run,
        demand: Demand,
        at: Position,
        done: int,
        buffer: ReplayBuffer | None,
    ) -> Chunks:
        last, seen, attempt = at[1] if done else 0, Seen(), 0
        due = [(at[0], at[1])] if isinstance(at, list) and at[0] > done and run.check_files else []
        if not (run.dry or self._history.per_element):
            current = _attempt(run)
            attempt = current.number
            seen = current.seen.setdefault(self, seen)
            latest_pass(self)[:] = [seen]
            if seen.attempt != attempt and seen.rows[0] > done:
                due = sorted([*due, seen.rows])
        limit, shared, alive = run.settings.block_bytes, buffer is not None, True
        with closing(elements):
            while alive:
                rows: list[Any] = []
                sums, size, failure = [last], 0, None
                want = min(demand.want, ROWS_AT_ONCE)
                for element in elements:
                    if type(element) is Failure:
                        failure = Failure(self.annotate_error(element.release()))
                        break
                    last, added = add_to_checksum(element, last)
                    rows.append(element)
                    sums.append(last)
                    if len(rows) >= want or (size := size + added) > limit:
                        break
                else:
                    alive = False
                # An end before the position itself is for `dropping` to report.
                while due and (
                    due[0][0] <= (given := done + len(rows) + bool(failure))
                    or (not alive and given >= _count(at))
                ):
                    count, expected = due.pop(0)
                    # The last item may have been a failure then, and be a good row now.
                    if expected not in sums[count - done - 1 : count - done + 1]:
                        raise self._other_rows(count)
                if rows:
                    after = partial(_position, done, sums)
                    done += len(rows)
                    if not due:
                        seen.rows, seen.attempt = (done, last), attempt
                    yield Rows(rows, shared), after
                if failure:
                    done += 1
                    yield failure, fixed([done, last])
        if buffer and buffer.count and not run.dry:
            self._history.spent = True
        elif buffer and not buffer.count and self._history.spent:
            raise self._refusal("an earlier pass has used it up", ", or add cache() after it")

    def _other_rows(self, count: int) -> StateError:
        return StateError(
            f"{self.where()}, cannot go on: its first {count} elements are "
            "not those that it gave before, so some would be lost or repeated. Its function must "
            f"not read on from the same iterator at each call. {REOPEN}, and leave what is random "
            "to shuffle and random_map. If only values differ, pass check_files=False to "
            "load_state_dict"
        )

    def _refusal(self, why: str, other: str = "") -> StateError:
        return StateError(
            f"the source of {self.where()}, can be read only once, and {why}. {REOPEN}{other}"
        )

    def _new_buffer(self) -> ReplayBuffer:
        return ReplayBuffer(partial(_started, self.generator, self.args))

    def _looked_at(self, found: Reachable) -> ReplayBuffer | None:
        """The buffer that a dry run has left for the next pass, if it is still valid."""
        buffer, then = self._history.looked, self._history.places
        if buffer and (
            any(map(is_not, then, places_of(found.streams)))
            or (
                buffer.counters is not None
                and (buffer.inherited or buffer.counters != found.counters)
            )
        ):
            self._history.looked = None
            buffer.close()  # The function has been told to start elsewhere.
            return None
        if buffer and buffer.inherited:
            if isinstance(buffer.source, Generator):
                raise self._refusal(
                    "the parent process has begun it to learn a spec",
                    ", or declare the spec with output_signature=",
                )
            buffer.adopt()
        return buffer

    def _to_look_at(self, found: Reachable) -> ReplayBuffer | None:
        if not found.streams:
            return self._looked_at(found)
        if self._history.per_element:
            raise SpecError(
                "a generator that is made for each element can be read only once, so its elements "
                "cannot be looked at. Declare each stage's spec with output_signature="
            )
        buffer = self._history.reading()
        if buffer and not (buffer.closed or buffer.inherited):
            return buffer  # Another call would take rows from the pass that is under way.
        return self._looked_at(found) or self._keep(self._new_buffer())

    def _keep(self, buffer: ReplayBuffer) -> ReplayBuffer:
        self._history.looked = kept = self._history.looked or buffer
        return kept

    def _look(self, run: Run, before: Reachable) -> Elements:
        """A dry run of a function in which no stream was found. If it changes a counter of its own,
        the next call may start from there, so this call is kept for the next pass."""
        buffer, keep = self._new_buffer(), False
        try:
            for element in buffer.read(0, self._element, run.settings.queue_bytes, False):
                yield element if type(element) is Failure else values.copy(element)
        finally:
            buffer.counters = reach(functions.stored(self.generator), self.args).counters
            if (
                buffer.counters != before.counters
                and not buffer.first
                and not _bound_to_thread(buffer)
            ):
                keep = self._keep(buffer) is buffer
            if not keep:
                buffer.close()

    def _to_read(self, run: Run, found: Reachable) -> ReplayBuffer | None:
        looked = self._looked_at(found)
        self._history.looked = None
        if not (looked or found.streams):
            return None
        attempt = _attempt(run)
        last: ReplayBuffer | None = attempt.held.get(self)
        if last and last.sole and not last.inherited and not looked:
            # Lanes, and the branches of a `zip`, each need all the rows.
            beside = run.kept is not None and any(chunks.gi_frame for chunks in last.readers)
            if beside or last.attempt != attempt.number:
                last.attempt = attempt.number
                return last
        if last and last.attempt != attempt.number:
            raise self._refusal("its pass was broken off by an interrupt or a fork")
        for stream in found.streams:
            with suppress(TypeError):  # Not every iterator can be referred to weakly.
                if attempt.read.setdefault(stream, attempt.number) != attempt.number:
                    raise self._refusal("its pass was broken off by an interrupt or a fork")
        buffer: ReplayBuffer = looked or self._new_buffer()
        buffer.attempt, buffer.sole = attempt.number, last is None
        attempt.held[self], self._history.reading = buffer, ref(buffer)
        return buffer


def _bound_to_thread(buffer: ReplayBuffer) -> bool:
    """Whether it has opened an SQLite connection, and so starts anew at each call anyway."""
    own = getattr(getattr(buffer.source, "gi_frame", None), "f_locals", {})
    return any(type(value).__module__ == "sqlite3" for value in own.values())
