"""One file, read by byte range or as a stream."""

from __future__ import annotations

import os
import stat
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from copy import copy
from functools import cache
from typing import Any, Literal

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.settings import Settings, settings
from headrace._kernel import offsets as kernel
from headrace._storage.compression import (
    MAGIC_BYTES,
    SUPPORTED,
    ZIP,
    check_compression,
    decompress,
    detect_signature,
    peeked,
    refuse_undecoded,
)
from headrace._storage.errors import missing, read_error
from headrace._storage.paths import STDIN, compression_of
from headrace._storage.remote import listing
from headrace._storage.remote.objects import TOP_BYTES, RemoteFile, RemoteObject, first_bytes
from headrace._storage.urls import Url, parse_path

_READ_BYTES = 1 << 20
_TRIAL_BYTES = 1 << 16

Stamp = tuple[int, int | str]
"""The size, and the time of the last change in nanoseconds or else the store's version."""


class _SmallFileCache(threading.local):
    at: tuple[File, bytes] | None = None
    """The last small file whose `top` this thread read, with all its bytes, which saves opening it
    again. Keeping them on each `File` would take too much memory when there are many files."""


_small_file = _SmallFileCache()


class File:
    """A file as it was when this was made. It holds no descriptor, so there is nothing to close.

    `compression=None` goes by the suffix, and under a plain name by the content. Making one for a
    URL takes a request, which brings all of a small file unless `whole` is false.
    """

    __slots__ = ("_compression", "_named", "_remote", "_top", "inode", "path", "size", "stamp")

    def __init__(
        self,
        path: str,
        compression: str | None = None,
        whole: bool = True,
        sizes: Settings | None = None,
    ) -> None:
        _keep_freed_blocks()
        self.path = path = parse_path(path)
        self._named = named = check_compression(compression)
        self._compression = compression_of(path) or None if named is None else named
        """None until it has been detected from the content."""
        self._top: bytes | None = None
        self.size: int | None = None
        """The bytes as stored. None for a pipe, or anything else that can only be streamed."""
        self.stamp: Stamp | None = None
        self.inode = 0
        self._remote: RemoteFile | None = None
        if type(path) is Url:
            sizes = sizes or settings()
            source = RemoteObject(path, first_bytes(path, sizes) if whole else TOP_BYTES)
            self._remote = RemoteFile(source, sizes)
            self.size = self._remote.metadata.size
            self.stamp = self.size, self._remote.metadata.version
            return
        if path == STDIN:
            return
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            raise missing(path) from None
        if stat.S_ISREG(status.st_mode):
            if status.st_blocks or _ends_at(path, status.st_size):
                self.size = status.st_size
                self.stamp = (status.st_size, status.st_mtime_ns)
                self.inode = status.st_ino
        elif stat.S_ISDIR(status.st_mode):
            raise ArgumentError(f"{path}: this is a folder, and one file is needed")

    def __repr__(self) -> str:
        return f"File({self.path!r}, {self._compression!r})"

    @property
    def top(self) -> bytes:
        """The first stored bytes, which are read once."""
        if self._top is None:
            small = not self._remote and (self.size or 0) <= _TRIAL_BYTES
            data = self.read(0, _TRIAL_BYTES if small else MAGIC_BYTES)
            self._top, _small_file.at = data[:MAGIC_BYTES], (self, data) if small else None
        return self._top

    @property
    def compression(self) -> str:
        """It is "" for none. For a pipe with no telling suffix, only `stream` can detect it."""
        if self._compression is None and self.size is not None:
            found = detect_signature(self.top)
            self._compression = found if found in SUPPORTED and self._unpacks(found) else ""
        return self._compression or ""

    @property
    def known_compressed(self) -> bool:
        """Whether it is known to be compressed, without reading any of it now."""
        return bool(self._compression)

    def _unpacks(self, name: str) -> bool:
        """Binary records may begin with any bytes, so a signature alone does not decide."""
        if name == ZIP:
            from headrace._storage.zips import is_zip

            return is_zip(self.read, self.size or 0)
        with closing(self._stored(_TRIAL_BYTES)) as stored:
            try:
                next(decompress(self.path, name, stored), None)
            except FormatError:
                return False
        return True

    @property
    def ranged(self) -> bool:
        """Whether a range of the stored bytes is a range of the content."""
        return self.size is not None and not self.compression

    @property
    def spooled(self) -> bool:
        """Whether it had to be downloaded whole, to a temporary file."""
        return self._remote is not None and self._remote.spooled

    @property
    def remote(self) -> bool:
        return self._remote is not None

    @property
    def reads_ahead(self) -> bool:
        """Whether it is remote, and a range of it was announced by `expect`."""
        return self._remote is not None and self._remote.expected is not None

    def clone(self) -> File:
        """The same version of the file, for a reader with another range to `expect`."""
        other = copy(self)
        other._remote = self._remote and self._remote.clone()
        return other

    def byte_range(self, offset: int, length: int) -> tuple[int, int]:
        """A user's range as `(start, stop)`, within the file.

        A file that is not `ranged` allows only the whole, which is `(0, sys.maxsize)`.
        """
        offset, length = _at_least("offset", offset, 0), _at_least("length", length, -1)
        if self.size is not None and self.ranged:
            stop = self.size if length == -1 else min(offset + length, self.size)
            return min(offset, self.size), stop
        if (offset, length) != (0, -1):
            kind = "a compressed file" if self.compression else "a pipe"
            raise ArgumentError(
                f"{self.path}: {kind} cannot be read by byte range. Leave out offset and length"
            )
        return 0, sys.maxsize

    def expect(self, start: int, stop: int, now: bool = False) -> None:
        """Announces that this range will be read roughly in order, so that a remote file is read
        ahead. That starts with the first read, or at once if `now`."""
        if self._remote:
            self._remote.expect(start, stop, now)

    def read(self, start: int, stop: int) -> bytes:
        """The stored bytes in a range, clipped to the size. Many threads may call this at once."""
        if (cached := _small_file.at) and cached[0] is self:
            _small_file.at = None
            return cached[1][start:stop]
        count = self._clip(start, stop - start)
        if self._remote:
            return self._remote.read(start, start + count)
        # The kernel opens, reads and checks in one call,
        # since a thread may wait long for the GIL after each.
        data = kernel.read(self.version(), start, count)
        if isinstance(data, int):
            raise read_error(self.path, data)
        return data

    def read_exactly(self, start: int, stop: int) -> bytes:
        """As `read`, but it asks a store for only these bytes, and keeps none of them."""
        return (self.clone() if self._remote else self).read(start, stop)

    def read_into(self, buffer: bytearray | memoryview | np.ndarray[Any, Any], start: int) -> int:
        """As `read`, filling `buffer`. Returns the number of bytes."""
        view = memoryview(buffer.data if isinstance(buffer, np.ndarray) else buffer).cast("B")
        count = self._clip(start, len(view))
        if self._remote:
            view[:count] = self._remote.read(start, start + count)
        elif (error := kernel.read_into(self.version(), start, view[:count])) is not None:
            raise read_error(self.path, error)
        return count

    def version(self) -> tuple[bytes, int, int, int]:
        """A local file's path, size, time and inode. The kernel checks them after each read."""
        assert self.stamp
        return os.fsencode(self.path), self.stamp[0], int(self.stamp[1]), self.inode

    def stream(
        self, piece_bytes: int, binary: bool = False, archive: bool = False
    ) -> Generator[bytes, None, None]:
        """The content, decompressed, in pieces of 1 to `piece_bytes` bytes.

        A pipe gives what has arrived. Damage is raised after the content before it. Content that
        is `binary` may begin with any bytes, and an `archive` may be named as one too.
        """
        name = self.compression
        with closing(self._stored(_READ_BYTES if name else max(piece_bytes, MAGIC_BYTES))) as raw:
            pieces: Iterator[bytes] = raw
            if self._compression is None:
                top, pieces = peeked(raw)
                name = found if (found := detect_signature(top)) in SUPPORTED else ""
            if name == ZIP:
                from headrace._storage.zips import only_file

                self.expect(0, self.size or 0)
                pieces = only_file(self.path, self.read, self.size)
            elif name:
                pieces = decompress(self.path, name, pieces)
            if self._named != "" and not archive:
                top, pieces = peeked(pieces)
                refuse_undecoded(self.path, top, name, binary)
            for piece in pieces:
                for at in range(0, len(piece), piece_bytes):
                    yield piece[at : at + piece_bytes]

    def refuse_compressed(self, top: bytes, binary: bool = False) -> None:
        """Raises if the file was taken for plain, but its first bytes `top` are compressed."""
        if self._named is None and not self._compression:
            refuse_undecoded(self.path, top, "", binary)

    def _stored(self, step: int) -> Generator[bytes, None, None]:
        if self._remote:
            yield from self._remote.pieces(step)
        elif self.size is not None:
            for start in range(0, self.size, step):
                yield self.read(start, start + step)
        elif self.path == STDIN:
            # After what Python has buffered, this reads the descriptor. A thread that waits
            # inside sys.stdin holds its lock, and that makes Python abort when it exits.
            piece = sys.stdin.buffer.read1(_READ_BYTES)  # type: ignore[union-attr]
            while piece:
                yield piece
                piece = os.read(sys.stdin.fileno(), step)
        else:
            with open(self.path, "rb", buffering=0) as pipe:
                while piece := os.read(pipe.fileno(), step):
                    yield piece

    def _clip(self, start: int, count: int) -> int:
        if self.size is None:
            raise ArgumentError(f"{self.path}: a pipe cannot be read by byte range")
        return max(min(count, self.size - start), 0)


def stamps_of(paths: Sequence[str]) -> list[Stamp | Literal["pipe"] | None]:
    """The files' current stamps, with None for a missing file. Raises if a store is down."""
    paths = list(map(parse_path, paths))
    remote = iter(listing.refresh_metadata([path for path in paths if isinstance(path, Url)]))
    stamps: list[Stamp | Literal["pipe"] | None] = []
    for path in paths:
        if isinstance(path, Url):
            metadata = next(remote)
            stamps.append((metadata.size, metadata.version) if metadata else None)
            continue
        try:
            stamps.append(File(path).stamp or "pipe")
        except (OSError, ValueError):
            stamps.append(None)
    return stamps


def identity(path: str) -> object:
    """A value that changes when the file does, or None if it is missing. It is cheap to call."""
    if isinstance(path, Url):
        return listing.cached_metadata(path)
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _ends_at(path: str, size: int) -> bool:
    """Whether `size` is true. Files under /proc and /sys take no blocks and report any size."""
    with open(path, "rb", buffering=0) as file:
        return file.seekable() and len(os.pread(file.fileno(), 2, max(size - 1, 0))) == min(size, 1)


def _at_least(name: str, value: int, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ArgumentTypeError(f"{name} is a whole number of bytes, not {value!r}")
    if value < least:
        raise ArgumentError(f"{name} must be {least} or more, not {value}")
    return int(value)


@cache
def _keep_freed_blocks() -> None:
    """glibc returns free memory to the system beyond twice the largest piece that it has seen
    freed; see mallopt(3). With nothing larger than a block, a stream would fault in its pages
    again and again. This piece is never touched, so it takes no memory."""
    bytes(8 << 20)
