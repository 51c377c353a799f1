"""One call of a generator function that could not be made again, with the rows that it gave."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any
from weakref import WeakSet

from headrace._core.blocks import Failure
from headrace._core.errors import SpecError, StateError
from headrace._core.pool import pool
from headrace._plan.checksums import add_to_checksum
from headrace._plan.lifetime import left_to_parent

REOPEN = "Open the cursor or file inside the function, so that each call starts from the first row"


class ReplayBuffer:
    """Keeps a generator's rows, which readers get by number. A dry run leaves all its rows for the
    next pass. A pass keeps its latest, since it needs them again after Ctrl-C."""

    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self._start = start
        self.source: Iterator[Any] | None = None
        self._rows: dict[int, tuple[Any, ...]] = {}
        """`(value,)` as it came, and then `(element, error, bytes)`."""
        self._lock = threading.RLock()
        self._life = pool.life
        self.first = self.count = self._bytes = 0
        self.ended = self.closed = self._broken = False
        self.readers: WeakSet[Any] = WeakSet()
        self.attempt: int | None = None
        """The number of the `Attempt` that reads it, or None if only dry runs have."""
        self.sole = True
        """Whether this is its iterator's only pass, so that any position refers to it."""
        self.counters: list[int] | None = None
        left_to_parent(self)

    @property
    def inherited(self) -> bool:
        return self._life is not pool.life

    def adopt(self) -> None:
        self._life, self._lock = pool.life, threading.RLock()

    def read(
        self, row: int, convert: Callable[[Any], Any], room: int, looking: bool
    ) -> Generator[Any, None, None]:
        """Elements and failures from `row` on. About `room` bytes of them are kept."""
        rows, begun = self._rows, self._bytes
        while True:
            with self._lock:
                while row >= self.count:
                    if looking and self._bytes - begun > room:
                        raise SpecError(
                            "the generator can be read only once, so the rows that are looked at "
                            "are kept, and these are too many. Give profile a lower count="
                        )
                    if not self._add(convert):
                        return
                if row < self.first:
                    raise StateError(
                        f"the generator can be read only once, and its row {row} is needed again "
                        f"but is no longer in memory. {REOPEN}"
                    )
                element, error, _ = rows[row]
                while not looking and self._bytes > room and self.first < row:
                    self.first += 1
                    self._bytes -= rows.pop(self.first - 1)[2]
            yield element if error is None else Failure(error)
            row += 1

    def _add(self, convert: Callable[[Any], Any]) -> bool:
        """Ctrl-C may come between any two of these lines, and loses no row."""
        rows, row = self._rows, self.count
        if row not in rows and not self.ended:
            self._fetch(row)
        if (entry := rows.get(row)) is None:
            return False
        if len(entry) == 1:
            try:
                element = convert(entry[0])
                entry = element, None, add_to_checksum(element, 0)[1] + 160
            except Exception as error:
                entry = None, error, 1024
            rows[row] = entry
        self._bytes += entry[2]
        self.count = row + 1
        return True

    def _fetch(self, row: int) -> None:
        try:
            if self.source is None:
                self.source = self._start()
            # In one call, so that no signal handler runs between taking the value and storing it.
            self._rows.update(zip((row,), zip(map(next, (self.source,))), strict=False))
        except Exception as error:
            self._rows[row], self.ended = (None, error, 1024), True
        except BaseException as error:
            trace = error.__traceback__
            self._broken = self._broken or bool(trace and trace.tb_next)
            raise
        if row in self._rows:
            self._broken = False
        elif self._broken:
            raise StateError(
                f"the generator was ended by an interrupt after {row} rows, and can be read only "
                f"once. A new iterator reads what it had not yet taken. Or else: {REOPEN}"
            )
        else:
            self.ended = True

    def close(self) -> None:
        """A thread that is still inside the generator drops the last reference to it later."""
        self.closed = True
        if not self.inherited and self._lock.acquire(blocking=False):
            try:
                source, self.source, self.ended = self.source, None, True
                self._rows.clear()
                self.first = self.count
                if isinstance(source, Generator):
                    source.close()
            finally:
                self._lock.release()
