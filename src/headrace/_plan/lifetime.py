"""What outlives one start of an iterator's stages: after Ctrl-C, and in a forked child."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

T = TypeVar("T")
Table = WeakKeyDictionary[Any, Any]


@dataclass(slots=True)
class Seen:
    """What a generator has given in its latest pass."""

    rows: tuple[int, int] = (0, 0)
    """Their count and checksum."""
    attempt: int = -1


class Attempt(list[bool]):
    """One start of an iterator's stages. It is their stop flag, and holds what earlier starts
    left."""

    moved = False
    """Whether it was stopped only to go on from elsewhere."""

    def __init__(self, before: Attempt | None = None) -> None:
        self.number: int = 0 if before is None else before.number + 1
        self.seen: dict[Any, Seen] = {} if before is None else before.seen
        self.held: Table = WeakKeyDictionary() if before is None else before.held
        """What is open and could not be opened again, by the stage that reads it."""
        self.read: Table = WeakKeyDictionary() if before is None else before.read
        """For each source that can be read only once, the `number` of the start that read it."""

    def release(self) -> None:
        if self.held or self.read:
            held, self.held, self.read = (
                list(self.held.values()),
                WeakKeyDictionary(),
                WeakKeyDictionary(),
            )
            for resource in held:
                resource.close()


_open: WeakSet[Any] = WeakSet()


def left_to_parent(holder: T) -> T:
    """A forked child never frees `holder`, even as it exits. That would run the `finally` blocks
    of generators whose files, locks and connections the parent is still using."""
    _open.add(holder)
    return holder


def keep_for_ever(holder: object) -> None:
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


def _keep_all() -> None:
    for holder in list(_open):
        keep_for_ever(holder)


os.register_at_fork(after_in_child=_keep_all)
