"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import fcntl
import io
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from headrace._core.errors import ArgumentError, ExistingFileError
from headrace._storage import tempfiles
from headrace._storage.files import identity
from headrace._storage.output import Output
from headrace._storage.paths import STDIN
from headrace._storage.remote.writing import Upload
from headrace._storage.urls import Url, parse_path

_PARTIAL = "partial"


class AtomicWrite:
    """`with AtomicWrite(path) as file` replaces `path` only if the block ends without an error.

    A writer that outlasts a block calls `commit` and `close` itself.
    """

    def __init__(self, path: str) -> None:
        self._path = path = parse_path(path)
        self._target = Upload(path) if isinstance(path, Url) else _Beside(path)
        self.file = self._target.file

    def commit(self, replace: bool = True) -> None:
        """Without `replace`, a file that is there is an error."""
        if not replace and identity(self._path):
            raise ExistingFileError("the file exists")
        if replace or isinstance(self._target, Upload):
            self._target.commit()
        else:
            self._target.commit(_link)

    def close(self) -> None:
        """Without `commit`, nothing remains."""
        self._target.close()

    def __enter__(self) -> BinaryIO:
        return self.file

    def __exit__(self, failed: object, *_: object) -> None:
        try:
            if failed is None:
                self.commit()
        finally:
            self.close()


class _Beside:
    """The bytes go to a hidden file beside `path`, which stays locked while its writer lives. So
    the next writer in that folder can tell what a killed one left, and removes it."""

    def __init__(self, path: str) -> None:
        # The rename would put a file in the place of a pipe or device, not write to it.
        if path == STDIN or (os.path.exists(path) and not os.path.isfile(path)):
            raise ArgumentError(f"{path}: the target must be a file, not a folder, pipe or device")
        self._path = os.path.realpath(path)
        self._folder = os.path.dirname(self._path)
        self._process = os.getpid()
        os.makedirs(self._folder, exist_ok=True)
        tempfiles.remove_stale(self._folder, _PARTIAL, os.unlink)
        self._partial, self._raw = _create_locked(self._folder)
        self._raw.name = path
        self.file: BinaryIO = io.BufferedWriter(self._raw)

    def commit(self, place: Callable[[str, str], None] | None = None) -> None:
        self.file.flush()
        with suppress(FileNotFoundError):
            os.chmod(self._partial, stat.S_IMODE(os.stat(self._path).st_mode))
        self._raw.sync()
        (place or os.replace)(self._partial, self._path)
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def close(self) -> None:
        if os.getpid() == self._process:  # After a fork, the file is still the parent's.
            with suppress(FileNotFoundError):
                os.unlink(self._partial)
        self._raw.close()  # Not the buffer, which would try to write again.


def _link(partial: str, path: str) -> None:
    """Unlike a rename, this fails if another writer has just put a file there."""
    try:
        os.link(partial, path)
    except FileExistsError:
        raise
    except OSError:  # The file system has no links.
        os.replace(partial, path)


def _create_locked(folder: str) -> tuple[str, Output]:
    while True:
        path = os.path.join(folder, tempfiles.new_name(_PARTIAL))
        raw = Output(path, "x")
        with suppress(OSError):  # Where there are no locks, nobody can take it for litter either.
            fcntl.flock(raw, fcntl.LOCK_EX)
        if os.path.exists(path):  # Another writer may have cleared it before it was locked.
            return path, raw
        raw.close()
