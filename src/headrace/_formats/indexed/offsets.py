"""The offset index: where each record starts, in 1.2 to 5 bytes, and how that is stored.

A file has a header, then compressed JSON notes, then the groups of native/offsets/index.h. It is
mapped and not read, so that ranks share one copy and none pays for records that it never asks for.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from headrace._core.arrays import Array
from headrace._kernel import offsets as kernel

_MAGIC = b"headrace offsets"
# A change in what any format takes for a record needs a new one too.
_VERSION = 1
_HEADER = struct.Struct("<16sIIQQQ")
"""Magic, version, the width of a length, the key, the count of records, the bytes of the notes."""
_GROUP_BYTES, _LENGTHS_BYTES, _CHECKSUM_BYTES = 64, 52, 4


@dataclass(frozen=True, slots=True)
class Offsets:
    key: int
    """A hash of all that decides the offsets."""
    count: int
    width: int
    groups: Array
    notes: Any
    mapped: mmap.mmap | None = None

    def locate(self, numbers: Array) -> tuple[Array, Array] | None:
        """Where these records start, and where those after them do. None if it is damaged."""
        # To touch a page that has been cut off the file would end the process.
        if self.mapped and self.mapped.size() != len(self.mapped):
            return None
        starts, ends = np.empty((2, len(numbers)), np.int64)
        intact = kernel.locate(self.groups, self.width, self.key, numbers, starts, ends)
        return (starts, ends) if intact else None

    def write(self, file: BinaryIO) -> None:
        notes = zlib.compress(json.dumps(self.notes).encode())
        top = _HEADER.pack(_MAGIC, _VERSION, self.width, self.key, self.count, len(notes)) + notes
        top = top.ljust(_top_bytes(len(notes)) - _CHECKSUM_BYTES, b"\0")
        file.write(top + zlib.crc32(top).to_bytes(_CHECKSUM_BYTES, "little"))
        file.write(self.groups.data)


def _top_bytes(notes: int) -> int:
    return -(-(_HEADER.size + notes + _CHECKSUM_BYTES) // _GROUP_BYTES) * _GROUP_BYTES


def _group_count(count: int, width: int) -> int:
    return -(-count // (_LENGTHS_BYTES // width))


def packed(key: int, runs: Iterable[Array], end: int, notes: Any) -> Offsets:
    """From runs of ascending starts. `notes` may be filled while they come."""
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
    return Offsets(key, count, width, groups.reshape(-1), notes)


def mapped(path: str, key: int) -> Offsets | None:
    """None if the file is missing, stale, cut or of another version, or its top is damaged."""
    try:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size < _HEADER.size:
                return None
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None
    magic, version, width, found, count, notes = _HEADER.unpack_from(data)
    if (magic, version, found) != (_MAGIC, _VERSION, key) or width not in (1, 2, 4, 8):
        return None
    top = _top_bytes(notes)
    if len(data) != top + _group_count(count, width) * _GROUP_BYTES:
        return None
    checksum = int.from_bytes(data[top - _CHECKSUM_BYTES : top], "little")
    if zlib.crc32(data[: top - _CHECKSUM_BYTES]) != checksum:
        return None
    text = zlib.decompress(data[_HEADER.size : _HEADER.size + notes])
    groups = np.frombuffer(data, np.uint8)[top:]
    return Offsets(key, count, width, groups, json.loads(text), data)
