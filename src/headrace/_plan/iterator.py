"""The consumer's end of a plan."""

from __future__ import annotations

import operator
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self

from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentTypeError, StateError, StoreError
from headrace._core.pool import pool, this_thread
from headrace._core.values import Optional
from headrace._plan import state as states
from headrace._plan.adapting import adapted
from headrace._plan.checksums import checksums_in, with_checksums
from headrace._plan.cursor import Cursor, fixed
from headrace._plan.epochs import resumed_run
from headrace._plan.lifetime import Attempt, left_to_parent
from headrace._plan.node import Node
from headrace._plan.protocol import ALL, After, Cancelled, Chunk, Position
from headrace._plan.run import Run
from headrace._plan.stamps import Files, files_so_far
from headrace._storage.reads import Reads, current

# Elements are Python objects, so only this many are made at a time.
_ELEMENTS = 2048

States = Mapping[str, Any] | Sequence[Mapping[str, Any]]
HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()
"""Without it, a list's iterator may give one element to two threads, and a deque's does not."""


class DatasetIterator:
    """One pass over a dataset. It is an iterator and a context manager.

    After an element's error, `next` continues with the following element. After a `StoreError`, it
    tries the same element again. `next()` and `get_next()` are the same as `next(iterator)`.
    Threads that share an iterator get each element once.

    >>> with iter(hr.Dataset.range(5)) as first:
    ...     next(first), (state := first.state_dict())["position"]
    (np.int64(0), 1)
    >>> second = iter(hr.Dataset.range(5))
    >>> second.load_state_dict(state)
    >>> next(second)
    np.int64(1)
    """

    def __init__(self, node: Node, run: Run, want: int = 1, at: Position = None) -> None:
        self._node, self._want = node, want
        self._begin(run, {})
        self._lock = threading.RLock()
        self._life = pool.life
        self._open: ExitStack | None = None
        self._stop = Attempt()
        self._ended = self._closing = self._reading = False
        self._loads: list[threading.Condition] = []
        """One for each `load_state_dict` that waits for the lock."""
        self._begun_at = time.monotonic()
        self._files: Files | None = None
        self._place(fixed(at), [], 0)

    def _begin(self, run: Run, reads: dict[str, str]) -> None:
        self._reads = Reads(limit=states.LISTED_READS)
        self._reads.digests.update(reads)
        self._run = replace(run, reads=self._reads)
        self._to_give: int | None = None
        """The elements still to give, as far as that is known. See `_pull`."""
        if run.counted:
            run.counted.broken_off = True

    def _place(self, after: After, elements: list[Any], size: int) -> None:
        ready = iter(elements if HAS_GIL else deque(elements))
        self._hold(after, size, ready)
        self._ready = ready

    def _hold(self, after: After, size: int, left: Iterator[Any]) -> None:
        # One value, so that a signal handler or another thread can take a state with no lock.
        self._chunk = after, size, left, self._now() if size else None

    def _now(self) -> tuple[After, int]:
        after, size, left, before = self._chunk
        taken = size - operator.length_hint(left)
        return (after, taken) if taken or not before else before

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        for element in self._ready:
            return element
        self._leave_parent()
        try:
            with self._lock:
                while not self._closing:
                    for element in self._ready:
                        return element
                    if self._ended:
                        break
                    self._refuse_own_function()
                    if failure := self._refill():
                        raise failure.release()
        finally:
            if self._closing:
                self.close()
        raise StopIteration

    def _refuse_own_function(self) -> None:
        if self._reading:
            raise StateError("an iterator cannot be read or moved from inside its own next()")

    def _leave_parent(self) -> None:
        """After a fork the threads are gone, so the stages are started again from the position."""
        if self._life is not pool.life:
            self._life, self._lock = pool.life, threading.RLock()
            # The stages that were open are the parent's to close.
            self._reading, self._open, self._loads = False, None, []
            self._stop.append(True)

    def _refill(self) -> Failure | None:
        if self._loads:
            self._loads[0].wait()
            return None
        outer, current.reads = current.reads, self._reads  # As `during` does, at less cost.
        stop, this_thread.stop = this_thread.stop, self._stop
        try:
            self._reading = True
            if self._open is None:
                self._start()
            counted = self._run.counted
            chunk = self._pull() if counted else self._cursor.pull(self._want, ALL, _ELEMENTS)
            if chunk is None:
                self._end()
            elif isinstance(chunk[0], Failure):
                self._place(chunk[1], [], 1)
                return chunk[0]
            else:
                self._place(chunk[1], chunk[0].owned().elements(), len(chunk[0]))
        except BaseException as error:
            cancelled = isinstance(error, (Cancelled, StoreError) if self._stop else Cancelled)
            self._shut()
            if not cancelled:
                # Such as Ctrl-C. The generators are dead, but another `next` starts them again.
                raise
            self._ended = self._closing or not self._stop.moved
        finally:
            self._reading, current.reads, this_thread.stop = False, outer, stop
        return None

    def _pull(self) -> Chunk | None:
        """A consumer that knows the length may never ask for the end. So a counted pass is whole
        with its last element, which therefore comes alone."""
        counted, cursor, left = self._run.counted, self._cursor, self._to_give
        assert counted
        if not (count := cursor.ready(self._want)):
            counted.broken_off = False
            return None
        if left is None:
            left = self._node.cardinality()
        if count > 1:
            count = min(count, _ELEMENTS, max(left - 1, 1) if left > 0 else ALL)
        self._to_give, counted.broken_off = left - count, left != count
        return cursor.take(count)

    def _start(self) -> None:
        after, taken = self._now()
        at, run = after(taken), self._run
        self._open, self._stop = left_to_parent(ExitStack()), Attempt(self._stop)
        this_thread.stop = self._stop
        if at is None:
            self._stop.seen = {}
        if self._closing or self._loads:
            self._stop.moved = True
            raise Cancelled
        run = self._open.enter_context(run.stopped_by(self._stop).scope())
        self._cursor = self._open.enter_context(Cursor(self._running(), run, at))

    def _running(self) -> Node:
        return self._node

    def _shut(self) -> None:
        self._stop.append(True)
        stack, self._open = self._open, None
        if stack is not None:
            stack.close()

    def _end(self) -> None:
        self._ended = True
        self._shut()
        self._stop.release()

    def get_next(self) -> Any:
        return next(self)

    def next(self) -> Any:
        return next(self)

    def get_next_as_optional(self) -> Optional:
        """The next element, or an empty `Optional` at the end."""
        for element in self:
            return Optional((element,))
        return Optional((), partial(self._node.spec, guess=True))

    @property
    def element_spec(self) -> Any:
        return self._node.spec(guess=True)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last element received, as plain JSON values. See
        docs/resuming.md.

        It holds positions, seeds, epochs and a fingerprint, but no elements. It grows with the
        number of inputs that are open at once. The fingerprint covers the files that a reader or an
        in-memory source names, and the first 16 paths or globs that your functions read through
        headrace.

        It needs no store: it gives one two seconds to report the versions of files not yet seen,
        and otherwise records only their names, so that a change to those goes unnoticed.

        `scan`, `rejection_resample`, `group_by_window` and `bucket_by_sequence_length` share about
        24 kB for their own state, which lanes and the open inputs of `interleave` divide, down to
        256 bytes each. Within that, resuming costs the same at any step. A waiting element or an
        open group takes about a byte, and a class 11 bytes. A stage that needs more replays more,
        at worst the whole pass.

        The two grouping stages call your key function again only for the elements that were
        waiting. Earlier stages also remake the elements in between, but skip up to 64 gaps of over
        128 elements (or ten shuffle buffers). No gap is skipped after a generator, `unique` or
        `cache`.
        """
        return self._mark()()

    def _mark(self) -> Callable[[], dict[str, Any]]:
        """Gives the present state later, when the iterator may have gone on."""
        return partial(self._state, *self._now())

    def _state(self, after: After, taken: int) -> dict[str, Any]:
        if self._files is None:
            states.require_resumable(self._node)
        if self._files is None or self._files.is_due():
            self._files = files_so_far(self._node, self._begun_at)
        state = states.dump(self._node, self._run, self._files, after(taken))
        return with_checksums(state, self._node, self._stop)

    def load_state_dict(
        self, state: States, *, check_files: bool = True, strict: bool = True
    ) -> None:
        """Continues from `state`. The dataset's later iterators give the epochs after that one.

        After `for_rank`, `state` may be a list of the ranks' states.

        `check_files=False` accepts files whose path, size or time differs, such as a copy. It also
        accepts a generator that gives other values, and other values in a function's defaults or
        `partial`.

        `strict=False` accepts other weights, sources or `stop` in `mix`, another length in `pack`,
        and other sizes in a `take` or `batch` after those. `take` still counts from the start of
        the job. The lane count and each source's stages and files must stay the same. In each lane,
        a change costs what the stages after the mixture were holding:

        - `tokenize`, `map`, `filter`, `batch`, `take` and `prefetch` lose and repeat nothing.
        - `pack` with `"concat"` repeats the start of one document after a change to the mixture.
        - `pack` with a fitting strategy repeats up to 128 rows, and the rest of a split document.
        - `shuffle(n)` and buckets may lose or repeat the rows since the oldest one that they held,
          which is about `10 * n` for `shuffle`.
        """
        if not strict:
            several = isinstance(state, list | tuple)
            changed = adapted(self._node, list(state) if several else [state], check_files)
            state = changed if several else changed[0]
        seeds, position, reads = states.load(self._node, state, check_files)
        seen = checksums_in(state, self._node) if check_files else {}
        self._leave_parent()
        # A `next` that is under way in another thread gives way, and then reads from `state`.
        with self._turn():
            self._refuse_own_function()
            self._end()
            options = {"settings": self._run.settings, "check_files": check_files}
            self._begin(resumed_run(self._node, seeds, **options), reads)
            self._ended, self._closing, self._stop.seen = False, False, seen
            self._place(fixed(position), [], 0)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self._loads.append(loaded := threading.Condition(self._lock))
        try:
            stop = self._stop
            stop.moved = True
            stop.append(True)
            with self._lock:
                yield
        finally:
            with self._lock:
                self._loads.remove(loaded)
                loaded.notify_all()

    def close(self) -> None:
        """Frees the threads, processes and files. The state can still be taken.

        A `next` that is under way, in any thread, ends the pass and frees them as it returns.
        """
        self._leave_parent()
        self._closing = True
        self._stop.append(True)
        # That `next` may be waiting for the very function that calls this.
        if not self._lock.acquire(blocking=False):
            return
        try:
            if not self._reading:
                self._closing = False
                self._end()
                if self._chunk[1]:
                    after, taken = self._now()
                    self._place(lambda _: after(taken), [], 0)
        finally:
            self._lock.release()

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError(
            "an iterator cannot be pickled or copied. Keep its dataset and its state_dict(), "
            "and give that to load_state_dict of a new iterator"
        )

    def __tf_tracing_type__(self, context: Any) -> NoReturn:
        raise ArgumentTypeError(
            "a tf.function would keep the elements that this iterator gave while it was traced. "
            "Pass next(iterator), or iter(ds.to_tensorflow())"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # A framework can keep a script's globals alive until the standard library is torn down.
        if hasattr(self, "_stop") and not finalizing() and self._life is pool.life:
            self._end()
