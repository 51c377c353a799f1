"""Writing TFRecord files."""

from __future__ import annotations

import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Self

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._formats.reader import MAX_RECORD_BYTES
from headrace._kernel import records as kernel
from headrace._storage.atomic import AtomicWrite
from headrace._storage.paths import PathLike, as_path
from headrace._storage.urls import StorageOptions

_HELD_BYTES = 1 << 18


def _last_error() -> object:
    """The exception that ended the program, if any. At a prompt, none ends it."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


@dataclass
class _Draft:
    """What a writer leaves behind if it is dropped."""

    path: str
    out: AtomicWrite
    held: bytearray = field(default_factory=bytearray)
    lock: threading.Lock = field(default_factory=threading.Lock)
    flushed: bool = False
    process: int = field(default_factory=os.getpid)
    last_error: object = field(default_factory=_last_error)

    def pass_on(self) -> None:
        held, self.held = self.held, bytearray()
        self.out.write(memoryview(held))

    def abandon(self) -> None:
        if self.process != os.getpid():  # After a fork, the records are still the parent's.
            self.out.close()
            return
        with self.lock, closing(self.out):
            why = ""
            if self.flushed and _last_error() is self.last_error:
                try:
                    self.pass_on()
                    self.out.commit(replace=False)
                    return
                except Exception as error:
                    why = f" ({error})"
        warnings.warn(
            f"{self.path} was not written, because its TFRecordWriter was never closed{why}. "
            "Call close(), or use it in a with block",
            RuntimeWarning,
            stacklevel=1,
        )


class TFRecordWriter:
    """Writes records to the file `path`, which appears, whole, when the writer is closed.

    An exception in its `with` block, a failed write or a killed process leaves an earlier file as
    it was. A writer that is never closed writes nothing and warns, apart from the case under
    `flush`. In a forked child it writes nothing, since the records are the parent's.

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
        self._draft = _Draft(self._path, AtomicWrite(self._path, compression_type))
        self._out, self._lock = self._draft.out, self._draft.lock
        self._failed = False
        self._open = weakref.finalize(self, self._draft.abandon)

    def write(self, record: bytes | bytearray | memoryview | str) -> None:
        """Adds one `record`. A `str` is written as UTF-8. Threads may share a writer."""
        framed = kernel.frame(_checked(record))
        with self._lock:
            self._require_open()
            (draft := self._draft).held += framed
            if len(draft.held) >= _HELD_BYTES:
                self._attempt(self._draft.pass_on)

    def flush(self) -> None:
        """Readers see nothing yet. But if the writer is now dropped, or the program ends normally,
        with no `close`, its records appear, unless `path` exists."""
        with self._lock:
            self._require_open()
            self._attempt(self._draft.pass_on)
            self._draft.flushed = True

    def close(self) -> None:
        """Puts the file in its place."""
        with self._lock:
            if self._open.alive or self._failed:
                self._require_open()
                self._attempt(self._draft.pass_on)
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
