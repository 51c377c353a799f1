"""A file of checksummed frames, with their index at its end. Numbers are little-endian.

    "HEADRACE", u32 version | frames | index | u64 size of the index, u32 its CRC-32, "HREN"

The index is a frame too, and is never compressed. The caller decides what frames hold.
"""

from __future__ import annotations

import os
import struct
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, FormatError
from headrace._storage.atomic import AtomicWrite
from headrace._storage.errors import missing
from headrace._storage.remote.objects import TOP_BYTES, RemoteObject
from headrace._storage.urls import Url

_MAGIC, _END = b"HEADRACE", b"HREN"
_VERSION = 1
_HEAD = struct.Struct("<8sI")
_TAIL = struct.Struct("<QI4s")


class Frame(NamedTuple):
    offset: int
    size: int
    inflated: int
    """The size after decompression, or 0 if it is stored as it is."""
    checksum: int


class FrameWriter:
    """Nothing appears at `path` before `commit`. The caller must always call `close`."""

    def __init__(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if not _MAGIC.startswith(_top_of(path)):
                raise ArgumentError(
                    f"{path}: headrace did not write this file, so it will not replace it. "
                    "Move it away, or choose another path"
                )
        self._write = AtomicWrite(path)
        self._offset = self._write.file.write(_HEAD.pack(_MAGIC, _VERSION))

    def add(self, pieces: Sequence[bytes | memoryview], compress: bool) -> Frame:
        from isal import isal_zlib

        size, inflated, checksum = sum(map(len, pieces)), 0, 0
        if compress and len(packed := isal_zlib.compress(b"".join(pieces), 1)) < size:
            pieces, size, inflated = [packed], len(packed), size
        for piece in pieces:
            checksum = isal_zlib.crc32(piece, checksum)
            self._write.file.write(piece)
        self._write.file.flush()  # A forked process must not inherit unwritten bytes.
        self._offset += size
        return Frame(self._offset - size, size, inflated, checksum)

    def commit(self, index: Sequence[bytes | memoryview]) -> None:
        frame = self.add(index, compress=False)
        self._write.file.write(_TAIL.pack(frame.size, frame.checksum, _END))
        self._write.commit()

    def close(self) -> None:
        self._write.close()


def _top_of(path: str) -> bytes:
    if isinstance(path, Url):
        return RemoteObject(path, len(_MAGIC)).fetch(0, len(_MAGIC))
    with open(path, "rb") as file:
        return file.read(len(_MAGIC))


class FrameReader:
    """Keeps a local file open until it is dropped, so it can still read one that was replaced."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._remote = RemoteObject(path, TOP_BYTES) if isinstance(path, Url) else None
        if self._remote:
            size, head = self._remote.metadata.size, self._remote.fetch(0, _HEAD.size)
        else:
            try:
                self._descriptor = os.open(path, os.O_RDONLY)
            except (FileNotFoundError, NotADirectoryError):
                raise missing(path) from None
            weakref.finalize(self, os.close, self._descriptor)
            size = os.fstat(self._descriptor).st_size
            head = os.pread(self._descriptor, _HEAD.size, 0)
        self._size = size
        if not _MAGIC.startswith(head[: len(_MAGIC)]):
            raise FormatError(f"{path}: byte 0: this is not a file that headrace stored")
        if size < _HEAD.size + _TAIL.size:
            raise self.damaged(size, "it is cut short")
        if (version := _HEAD.unpack(head)[1]) != _VERSION:
            raise FormatError(
                f"{path}: it has version {version}, and this headrace reads version {_VERSION}. "
                "Upgrade headrace"
            )
        tail = size - _TAIL.size
        length, checksum, end = _TAIL.unpack(self._stored(tail, _TAIL.size).data)
        if end != _END:
            raise self.damaged(size, "it is cut short, or its end was overwritten")
        self.index = Frame(tail - length, length, 0, checksum)

    def read(self, frame: Frame) -> Array:
        """The frame's content, in a new array that the caller may change."""
        from isal import isal_zlib

        data = self._stored(frame.offset, frame.size)
        if isal_zlib.crc32(data.data) != frame.checksum:
            raise self.damaged(frame.offset, "a checksum does not match")
        if not frame.inflated:
            return data
        inflated = isal_zlib.decompressobj().decompress(data.data, frame.inflated)
        return np.frombuffer(inflated, np.uint8).copy()

    def _stored(self, offset: int, size: int) -> Array:
        if not _HEAD.size <= offset <= offset + size <= self._size:
            raise self.damaged(self._size, "its index points outside it")
        if self._remote:
            return np.frombuffer(self._remote.fetch(offset, offset + size), np.uint8).copy()
        data, done = np.empty(size, np.uint8), 0
        while done < size:
            if not (got := os.preadv(self._descriptor, [data.data[done:]], offset + done)):
                raise self.damaged(offset + done, "it was cut short while being read")
            done += got
        return data

    def damaged(self, offset: int, why: str) -> FormatError:
        return FormatError(
            f"{self.path}: byte {offset}: the file is damaged: {why}. "
            "Delete it and write it again, or restore a copy"
        )
