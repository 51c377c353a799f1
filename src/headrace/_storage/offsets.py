"""The offset index: where each record starts, in 1.2 to 5 bytes, and how that is stored.

A file has a header, compressed JSON metadata and their checksum, then the groups of
native/offsets/index.h. A large one is read a group at a time, to save each rank the memory. It
is never memory-mapped, because touching a page of a truncated file would kill the process.
"""

from __future__ import annotations

import json
import os
import struct
import weakref
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import FormatError
from headrace._kernel import offsets as kernel

_MAGIC = b"headrace offsets"
# Raise this too if any format changes what counts as a record. Each version must keep the header
# and its checksum, by which an older headrace tells a newer file from a damaged one.
_VERSION = 1
_HEADER = struct.Struct("<16sIIQQQ")
"""Magic, version, the width of a length, the key, the count of records, the metadata's size."""
_GROUP_BYTES, _LENGTHS_BYTES, _CHECKSUM_BYTES = 64, 52, 4
_HELD_BYTES = 32 << 20


class _IndexFile:
    def __init__(self, file: BinaryIO, start: int, groups: int) -> None:
        self.place = os.dup(file.fileno()), start, groups
        weakref.finalize(self, os.close, self.place[0]).atexit = False


@dataclass(frozen=True, slots=True)
class Offsets:
    key: int
    """A hash of all that decides the offsets."""
    count: int
    width: int
    groups: Array | _IndexFile
    metadata: Any
    stored: bool = False

    def locate(self, numbers: Array) -> tuple[Array, Array] | None:
        """Where each of these records starts and ends, or None if the index is damaged."""
        starts, ends = np.empty((2, len(numbers)), np.int64)
        groups = self.groups.place if isinstance(self.groups, _IndexFile) else self.groups
        intact = kernel.locate(groups, self.width, self.key, numbers, starts, ends)
        return (starts, ends) if intact else None

    def write(self, file: BinaryIO) -> None:
        assert not isinstance(self.groups, _IndexFile)
        metadata = zlib.compress(json.dumps(self.metadata).encode())
        header = _HEADER.pack(_MAGIC, _VERSION, self.width, self.key, self.count, len(metadata))
        top = (header + metadata).ljust(_top_bytes(len(metadata)) - _CHECKSUM_BYTES, b"\0")
        file.write(top + zlib.crc32(top).to_bytes(_CHECKSUM_BYTES, "little"))
        file.write(self.groups.data)


def _top_bytes(metadata: int) -> int:
    return -(-(_HEADER.size + metadata + _CHECKSUM_BYTES) // _GROUP_BYTES) * _GROUP_BYTES


def _group_count(count: int, width: int) -> int:
    return -(-count // (_LENGTHS_BYTES // width))


def packed(key: int, runs: Iterable[Array], end: int, metadata: Any) -> Offsets:
    """Builds an index from runs of ascending starts. `runs` may fill `metadata` as it goes."""
    parts: list[Array] = []
    first, last = end, end
    for starts in runs:
        if not len(starts):
            continue
        if parts:
            lengths = np.diff(starts, prepend=last)
        else:
            first, lengths = int(starts[0]), np.diff(starts)
        parts.append(lengths.astype(np.min_scalar_type(lengths.max(initial=0))))
        last = int(starts[-1])
    if parts:
        parts.append(np.array([end - last], np.min_scalar_type(end - last)))
    count, width = sum(map(len, parts)), max((part.itemsize for part in parts), default=1)
    size, each = _group_count(count, width), _LENGTHS_BYTES // width
    lengths = np.concatenate([*parts, np.zeros(size * each - count, f"<u{width}")])
    parts.clear()
    lengths = lengths.reshape(size, each)
    sums = lengths.sum(axis=1, dtype=np.uint64)
    groups = np.zeros((size, _GROUP_BYTES), np.uint8)
    groups.view("<u8")[:, 0] = np.cumsum(sums) - sums + np.uint64(first)
    groups[:, 8 : 8 + each * width] = lengths.view(np.uint8)
    kernel.seal(groups.reshape(-1), key)
    return Offsets(key, count, width, groups.reshape(-1), metadata)


def opened(path: str, key: int) -> Offsets | None:
    """None if the file is missing, stale, truncated or too old, or if its header is damaged."""
    try:
        with open(path, "rb") as file:
            return _read(file, key)
    except OSError:
        return None


def _read(file: BinaryIO, key: int) -> Offsets | None:
    if len(header := file.read(_HEADER.size)) < _HEADER.size:
        return None
    magic, version, width, found, count, metadata = _HEADER.unpack(header)
    start, stored = _top_bytes(metadata), os.fstat(file.fileno()).st_size
    if magic != _MAGIC or start > stored:
        return None
    top = header + file.read(start - _HEADER.size)
    if zlib.crc32(top[:-_CHECKSUM_BYTES]) != int.from_bytes(top[-_CHECKSUM_BYTES:], "little"):
        return None
    if version > _VERSION:
        raise FormatError(
            f"{file.name}: this offset index has version {version}, and this headrace reads "
            f"version {_VERSION}. Upgrade headrace, or set HEADRACE_CACHE to another folder"
        )
    if (version, found) != (_VERSION, key) or width not in (1, 2, 4, 8):
        return None
    if stored != start + (size := _group_count(count, width)) * _GROUP_BYTES:
        return None
    text = zlib.decompress(top[_HEADER.size : _HEADER.size + metadata])
    held = size * _GROUP_BYTES <= _HELD_BYTES
    groups = np.fromfile(file, np.uint8) if held else _IndexFile(file, start, size)
    return Offsets(key, count, width, groups, json.loads(text), stored=True)
