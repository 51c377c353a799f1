"""Any file as a binary file object that can seek, for a user's code."""

from __future__ import annotations

import io
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from headrace._storage.compression import ZIP
from headrace._storage.errors import changed
from headrace._storage.files import File, stamps_of
from headrace._storage.paths import compression_of
from headrace._storage.ranges import RangeFile
from headrace._storage.urls import Url

_PIECE_BYTES = 1 << 20
_REMOTE_BUFFER_BYTES = 1 << 16


def is_plain(file: File, compression: str | None) -> bool:
    """Many formats, such as .npz, are zip files. So one is unpacked only if it is named as one."""
    named = compression or compression_of(file.path)
    return file.ranged or (file.compression == ZIP and not named)


def content_of(file: File, compression: str | None) -> bytes:
    if is_plain(file, compression):
        return file.read(0, file.size or 0)
    return b"".join(file.stream(_PIECE_BYTES, binary=True))


class SeekableFile:
    """`binary` is closed once nothing holds this, so a cache can drop one that is still in use."""

    def __init__(self, file: File, compression: str | None) -> None:
        self._file, self._remote, self._local = file, None, False
        raw: Any
        if not is_plain(file, compression):
            raw = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        elif isinstance(file.path, Url):
            raw = self._remote = _RemoteBinary(file.clone())
        else:
            raw, self._local = io.FileIO(file.path), True
        weakref.finalize(self, raw.close)
        if not (self._local or self._remote):
            with open(raw.fileno(), "wb", closefd=False) as out:
                out.writelines(file.stream(_PIECE_BYTES, binary=True))
            raw.seek(0)
        size = _REMOTE_BUFFER_BYTES if self._remote else io.DEFAULT_BUFFER_SIZE
        self.binary = io.BufferedReader(raw, size)

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Raises afterwards if what was read cannot be trusted. The user's library may have taken
        a changed file or an outage for bad data."""
        try:
            yield
        finally:
            if self._remote and self._remote.failure:
                raise self._remote.failure
            if self._local and stamps_of([self._file.path]) != [self._file.stamp]:
                raise changed(self._file.path)


class _RemoteBinary(RangeFile):
    def __init__(self, file: File) -> None:
        super().__init__(file.read, file.size or 0)
        self._file, self.name = file, str(file.path)

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._file.read_into(buffer, self._at)
        except OSError as error:
            self.failure = error
            raise
        self._at += count
        return count

    def readall(self) -> bytes:
        """In one request, where the base class would make one for every few kilobytes."""
        return bytes(self.read())
