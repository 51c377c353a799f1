"""Writing a file, local or on a store, so that it appears whole or not at all."""

from __future__ import annotations

import fcntl
import io
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, Self

from headrace._core.errors import ArgumentError, ExistingFileError
from headrace._storage import output
from headrace._storage.compression import ZIP, Compressor, check_compression, codec_of
from headrace._storage.files import identity
from headrace._storage.paths import STDIN, compression_of
from headrace._storage.remote.listing import modify
from headrace._storage.remote.registry import call_store
from headrace._storage.remote.store import Store
from headrace._storage.urls import Url, parse_path


class AtomicWrite:
    """Collects the bytes in a temporary file, which `commit` renames or uploads to `path`.

    A `with` block commits only if it ends without an error. A writer that outlasts one calls
    `commit` and `close` itself. `compression=None` goes by the suffix.
    """

    def __init__(self, path: str, compression: str | None = "") -> None:
        named = check_compression(compression)
        self._compressor = _compressor(path, compression_of(path) if named is None else named)
        self._path = path = parse_path(path)
        self._process, self._partial = os.getpid(), ""
        if isinstance(path, Url):
            call_store(path, lambda store: store.require_writable())
            self._raw = output.temporary_raw()
        else:
            # The rename would replace a pipe or device with a file, and not write to it.
            if path == STDIN or (os.path.exists(path) and not os.path.isfile(path)):
                raise ArgumentError(
                    f"{path}: the target must be a file, not a folder, pipe or device"
                )
            self._path = os.path.realpath(path)
            self._partial, self._raw = _create_locked(os.path.dirname(self._path), path)
        self.file: BinaryIO = io.BufferedWriter(self._raw)

    def write(self, data: bytes | memoryview) -> None:
        self.file.write(self._compressor.compress(data) if self._compressor else data)

    def commit(self, replace: bool = True, confirm: Callable[[], None] = lambda: None) -> None:
        """Without `replace`, an existing file is an error. `confirm` may raise to cancel."""
        if not replace and identity(self._path):
            raise ExistingFileError("the file exists")
        if self._compressor:
            self.file.write(self._compressor.flush())
        self.file.flush()
        if isinstance(self._path, Url):
            modify(self._path, self._upload, confirm)
            return
        with suppress(FileNotFoundError):
            os.chmod(self._partial, stat.S_IMODE(os.stat(self._path).st_mode))
        self._raw.sync()
        confirm()
        (os.replace if replace else _link)(self._partial, self._path)
        output.sync_path(os.path.dirname(self._path))

    def _upload(self, store: Store, url: Url) -> None:
        self._raw.seek(0)  # On macOS, /dev/fd shares the descriptor's offset.
        store.put(f"/dev/fd/{self._raw.fileno()}", url)

    def close(self) -> None:
        """Discards the bytes unless they were committed."""
        if self._partial and os.getpid() == self._process:  # A forked child does not own the file.
            with suppress(FileNotFoundError):
                os.unlink(self._partial)
        self._raw.close()  # Closing the buffer would try a failed write again.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        try:
            if failed is None:
                self.commit()
        finally:
            self.close()


def _compressor(path: str, name: str) -> Compressor | None:
    if name == ZIP:
        from headrace._storage.zips import ZipCompressor

        return ZipCompressor(path)
    return codec_of(name).compressor() if name else None


def _link(partial: str, path: str) -> None:
    """Unlike a rename, this fails if another writer has just put a file there."""
    try:
        os.link(partial, path)
    except FileExistsError:
        raise
    except OSError:  # The file system has no links.
        os.replace(partial, path)


def _create_locked(folder: str, name_in_errors: str) -> tuple[str, output.Output]:
    """A hidden file that stays locked while its writer lives, so that it is not taken for stale."""
    os.makedirs(folder, exist_ok=True)
    output.remove_stale(folder, output.PARTIAL, os.unlink)
    while True:
        path = os.path.join(folder, output.temporary_name(output.PARTIAL))
        raw = output.Output(path, "x")
        raw.name = name_in_errors
        with suppress(OSError):  # Without locks, no other writer can remove it as stale either.
            fcntl.flock(raw, fcntl.LOCK_EX)
        if os.path.exists(path):  # Another writer may have removed it before it was locked.
            return path, raw
        raw.close()
