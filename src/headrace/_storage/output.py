"""Local files to write to, and temporary ones.

A running writer locks its temporary files and folders, so an unlocked one is stale.
"""

from __future__ import annotations

import fcntl
import io
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, TypeVar

R = TypeVar("R")

PARTIAL, STAGED = "partial", "staged"
"""The kinds of temporary name: a file that is being written, and a folder of such files."""

_NAMES_PER_WRITE = 64

_skipped_scans: dict[tuple[str, str], int] = {}
"""How many more writes skip listing a large folder, so that filling it is not quadratic."""


class Output(io.FileIO):
    """Its errors, as for a full disk, carry its `name`, which may be set to a more telling one."""

    def write(self, data: Any, /) -> int:
        return self._naming(super().write, data)

    def sync(self) -> None:
        self._naming(os.fsync, self.fileno())

    def _naming(self, call: Callable[[Any], R], argument: Any) -> R:
        try:
            return call(argument)
        except OSError as error:
            if error.errno:
                error.filename = self.name
            raise


def appending(path: str) -> BinaryIO:
    return io.BufferedWriter(Output(path, "a"))


def sync_path(path: str) -> None:
    """Waits until this file or folder is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def temporary() -> io.BufferedRandom:
    return io.BufferedRandom(temporary_raw())


def temporary_raw() -> Output:
    """A file with no name on the disk, so even a process that is killed leaves nothing behind."""
    import tempfile

    with tempfile.TemporaryFile(buffering=0) as file:
        raw = Output(os.dup(file.fileno()), "r+")
    raw.name = tempfile.gettempdir()
    return raw


def temporary_name(kind: str) -> str:
    return f".headrace-{os.urandom(8).hex()}.{kind}"


def is_temporary(name: str, kind: str) -> bool:
    return bool(re.fullmatch(rf"\.headrace-[0-9a-f]{{16}}\.{kind}", name))


def remove_stale(folder: str, kind: str, remove: Callable[[str], None]) -> None:
    if left := _skipped_scans.pop((folder, kind), 0):
        if left > 1:
            _skipped_scans[folder, kind] = left - 1
        return
    with suppress(OSError):
        names = os.listdir(folder)
        if len(names) >= _NAMES_PER_WRITE:
            _skipped_scans[folder, kind] = len(names) // _NAMES_PER_WRITE
        for name in names:
            if name.endswith(kind) and is_temporary(name, kind):
                _remove_unless_locked(os.path.join(folder, name), remove)


def _remove_unless_locked(path: str, remove: Callable[[str], None]) -> None:
    with suppress(OSError), ExitStack() as stack:
        # NFS locks a file only if it is open for writing.
        descriptor = os.open(path, os.O_RDONLY if os.path.isdir(path) else os.O_RDWR)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove(path)
