"""Local files to write to. Unlike Python's own, their errors name the file when a disk is full."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

R = TypeVar("R")


class Output(io.FileIO):
    """Its errors carry its `name`, which may be set to one that means more to the user."""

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
