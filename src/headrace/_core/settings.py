"""Sizes that change speed and memory, and never the output."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache

from headrace._core.errors import ArgumentError

# Each holds the microseconds that may be used, and then the period in which they may be.
BLOCK_BYTES = 1 << 20
_FILES = {"cgroup2": ("cpu.max",), "cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


@cache
def cpu_quota(process: str = "/proc/self") -> int | None:
    """The least quota of the process's groups and those above, rounded up to whole cores. In a
    container, the count of visible cores does not show it."""
    quotas = []
    with suppress(OSError, ValueError):
        for folder, names in _groups(process):
            # A group with no quota has no such file, or "max" or -1 in it.
            with suppress(OSError, ValueError):
                text = " ".join(_text(f"{folder}/{name}") for name in names)
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:
                    quotas.append(-(-quota // period))
    return min(quotas, default=None)


def _groups(process: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    own = {}
    for line in _text(f"{process}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = path
    for line in _text(f"{process}/mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        kind, options = system.partition(" ")[0], system.rpartition(" ")[2].split(",")
        if kind in own and (kind == "cgroup2" or "cpu" in options):
            # A container often has only its own group mounted, and is told the host's path.
            root, point = mount.split()[3:5]
            parts = os.path.relpath(own[kind], root).split("/")
            for depth in range(1 if ".." in parts else len(parts) + 1):
                yield os.path.join(point, *parts[:depth]), _FILES[kind]


def _text(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def _default_threads() -> int:
    if asked := os.environ.get("HEADRACE_THREADS"):
        if not asked.isdecimal() or int(asked) < 1:
            raise ArgumentError(f"HEADRACE_THREADS must be 1 or more, not {asked!r}")
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or cores or 1)


@dataclass(frozen=True, slots=True)
class Settings:
    block_bytes: int = BLOCK_BYTES
    """The size of a block. A single row may be larger, and a large file's splits are several."""
    queue_bytes: int = 128 << 20
    """The most that one stage holds ahead of its consumer, beyond one block."""
    threads: int = field(default_factory=_default_threads)
    most_threads: int | None = None
    """A limit on the threads that a stage asks for by number."""


_overridden: ContextVar[Settings | None] = ContextVar("headrace_settings", default=None)


def settings() -> Settings:
    return _overridden.get() or Settings()


@contextmanager
def tuned(**changes: int) -> Iterator[None]:
    """Other settings, for the reads and iterators that this thread starts meanwhile."""
    token = _overridden.set(replace(settings(), **changes))
    try:
        yield
    finally:
        _overridden.reset(token)
