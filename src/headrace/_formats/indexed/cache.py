"""Keeping an offset index in the cache folder, where any number of processes share it."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from headrace._core.arrays import Array
from headrace._storage.atomic import AtomicWrite
from headrace._storage.offsets import Offsets, opened

_UNUSED_SECONDS = 30 * 24 * 3600


def _folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("HEADRACE_CACHE") or os.path.join(home, "headrace")
    return os.path.abspath(os.path.join(root, "offsets"))


class CachedOffsets:
    """`name` stays the same when the files change, so that a new index replaces a stale one."""

    def __init__(self, name: int, key: int, build: Callable[[], Offsets]) -> None:
        self._path = os.path.join(_folder(), f"{name:016x}.offsets")
        self._key, self._build = key, build
        self.offsets = opened(self._path, key) or self._renewed(lambda _: True)
        self.count, self.notes = self.offsets.count, self.offsets.metadata
        with suppress(OSError):  # Many file systems do not record reads.
            os.utime(self._path)

    def locate(self, numbers: Array) -> tuple[Array, Array]:
        while not (found := self.offsets.locate(numbers)):
            if not self.offsets.stored:
                raise IndexError("the offset index has no such record")
            self.offsets = self._renewed(lambda stored: stored.locate(numbers) is not None)
        return found

    def _renewed(self, serves: Callable[[Offsets], bool]) -> Offsets:
        with _locked(self._path + ".lock"):
            # Another may have built it while this one waited.
            if (stored := opened(self._path, self._key)) and serves(stored):
                return stored
            _remove_unused(os.path.dirname(self._path))
            built = self._build()
            with suppress(OSError), AtomicWrite(self._path) as out:
                built.write(out.file)
            stored = opened(self._path, self._key)
        return stored if stored and serves(stored) else built


@cache
def _remove_unused(folder: str) -> None:
    """Runs once in a process. One that has such an index open can continue to use it."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                unused = time.time() - entry.stat().st_mtime > _UNUSED_SECONDS
                if unused and entry.name.endswith((".offsets", ".offsets.lock")):
                    os.unlink(entry.path)


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """The lock only saves work: without it, each builds the same index and replaces it whole."""
    with ExitStack() as stack:
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            lock = stack.enter_context(open(path, "ab"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Closing would not be enough, if a child that was forked meanwhile has it open.
            stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)
        yield
        with suppress(OSError):
            os.unlink(path)
