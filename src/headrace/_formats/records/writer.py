"""Writing TFRecord files."""

from __future__ import annotations

import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Self

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._formats.records.places import MAX_RECORD_BYTES
from headrace._kernel import records as kernel
from headrace._storage.compressing import CompressingWrite
from headrace._storage.paths import PathLike, as_path
from headrace._storage.urls import StorageOptions

_HELD_BYTES = 1 << 18


class TFRecordWriter:
    """Writes records to a file that appears, whole, when the writer is closed.

    An exception in its `with` block leaves `path` as it was. `compression_type=None` goes by the
    suffix.

    >>> with hr.TFRecordWriter("words.tfrecord") as writer:
    ...     writer.write(b"one")
    >>> list(hr.TFRecordDataset("words.tfrecord"))
    [b'one']
    """

    def __init__(
        self,
        path: PathLike,
        compression_type: str | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        self._path = as_path(path, storage_options)
        self._out = CompressingWrite(self._path, compression_type)
        self._held = bytearray()
        self._lock = threading.Lock()
        self._failed = False
        self._open = weakref.finalize(self, _abandon, self._out, self._path)

    def write(self, record: bytes | bytearray | memoryview | str) -> None:
        """Adds one record. A `str` is written as UTF-8. Threads may share a writer."""
        framed = kernel.frame(_checked(record))
        with self._lock:
            self._require_open()
            self._held += framed
            if len(self._held) >= _HELD_BYTES:
                self._attempt(self._pass_on)

    def flush(self) -> None:
        """Passes on the records that are held. Readers see none of them before `close`."""
        with self._lock:
            self._require_open()
            self._attempt(self._pass_on)

    def close(self) -> None:
        """Puts the file in its place."""
        with self._lock:
            if self._open.alive or self._failed:
                self._require_open()
                self._attempt(self._pass_on)
                self._attempt(self._out.commit)
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        if failed is None:
            self.close()
        else:
            with self._lock:
                self._release()

    def _pass_on(self) -> None:
        held, self._held = self._held, bytearray()
        self._out.write(memoryview(held))

    def _attempt(self, step: Callable[[], None]) -> None:
        """A file that a write has failed on has a hole, and must never take the old one's place."""
        try:
            step()
        except BaseException:
            self._failed = True
            self._release()
            raise

    def _release(self) -> None:
        if self._open.detach():
            self._out.close()

    def _require_open(self) -> None:
        if self._failed:
            raise ArgumentError(f"{self._path}: a write has failed, so this file was given up")
        if not self._open.alive:
            raise ArgumentError(f"{self._path}: this TFRecordWriter is closed")


def _abandon(out: CompressingWrite, path: str) -> None:
    out.close()
    warnings.warn(
        f"{path} was not written, because its TFRecordWriter was never closed. "
        "Call close(), or use it in a with block",
        RuntimeWarning,
        stacklevel=1,
    )


def _checked(record: object) -> bytes:
    if isinstance(record, str):
        record = record.encode()
    elif isinstance(record, bytearray | memoryview):
        record = bytes(record)
    if not isinstance(record, bytes):
        raise ArgumentTypeError(
            f"a record is bytes, not {type(record).__name__}. "
            "encode_example makes them from a dict, and tobytes() from an array"
        )
    if len(record) > MAX_RECORD_BYTES:
        raise ArgumentError(
            f"this record has {len(record):,} bytes, and the limit is {MAX_RECORD_BYTES:,}"
        )
    return record
