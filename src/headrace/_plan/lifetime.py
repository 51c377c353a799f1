"""What outlives one start of an iterator's stages: after Ctrl-C, and in a forked child."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

T = TypeVar("T")
Tables = defaultdict[str, WeakKeyDictionary[Any, Any]]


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
        self._weak: Tables = defaultdict(WeakKeyDictionary) if before is None else before._weak

    @property
    def held(self) -> WeakKeyDictionary[Any, Any]:
        """What is open and could not be opened again, by the stage that reads it."""
        return self._weak["held"]

    @property
    def read(self) -> WeakKeyDictionary[Any, int]:
        """For each source that can be read only once, the `number` of the start that read it."""
        return self._weak["read"]

    def release(self) -> None:
        if self._weak:
            held, self._weak = list(self.held.values()), defaultdict(WeakKeyDictionary)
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
