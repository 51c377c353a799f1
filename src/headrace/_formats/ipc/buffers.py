"""Byte ranges of an index's buffers: straight from local files, or fetched and decompressed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._formats.ipc.flatbuffers import Damage
from headrace._formats.ipc.index import MOST_GROWTH, Index
from headrace._formats.ipc.messages import CODECS
from headrace._kernel import offsets as kernel
from headrace._kernel.lines import copy_spans
from headrace._storage.errors import read_error
from headrace._storage.files import File
from headrace._storage.ranges import Read

_DICTIONARY_BYTES = 256 << 20


class Buffers(Protocol):
    def sizes(self, buffers: Array) -> Array:
        """The bytes of each, when it is decompressed."""

    def copy(self, buffers: Array, starts: Array, stops: Array, out: Array, places: Array) -> None:
        """The ranges lie within their buffers."""


def bases_of(files: Sequence[File]) -> list[int]:
    return [0, *accumulate((file.size or 0) + 1 for file in files)]


class LocalBuffers:
    """Of files that are not compressed."""

    def __init__(self, files: Sequence[File], index: Index) -> None:
        self._files, self._index, self._reader = files, index, kernel.Files()
        for file, base in zip(files, bases_of(files), strict=False):
            self._reader.add(file.version(), base)

    def sizes(self, buffers: Array) -> Array:
        return self._index.stored.take(buffers)

    def copy(self, buffers: Array, starts: Array, stops: Array, out: Array, places: Array) -> None:
        firsts = self._index.starts[buffers]
        if trouble := self._reader.gather(firsts + starts, firsts + stops, places, out):
            raise read_error(self._files[trouble[0]].path, trouble[1])


class DictionaryCache:
    """Many groups share a dictionary, which should not be fetched or decompressed for each."""

    def __init__(self) -> None:
        self.held: dict[tuple[str, int], Array] = {}
        self._size = 0

    def add(self, key: tuple[str, int], data: Array) -> None:
        if self._size > _DICTIONARY_BYTES:
            self.held, self._size = {}, 0
        self.held[key] = data
        self._size += len(data) + 256


class FetchedBuffers:
    """Of one file, for one thread. It holds each buffer that it has decompressed."""

    def __init__(self, path: str, read: Read, index: Index, cache: DictionaryCache) -> None:
        self._path, self._read, self._index, self._cache = path, read, index, cache
        self._held: dict[int, Array] = {}

    def sizes(self, buffers: Array) -> Array:
        sizes: Array = self._index.stored[buffers]
        for buffer, own in _by_buffer(buffers):
            if self._index.codecs[buffer]:
                sizes[own] = len(self._whole(buffer))
        return sizes

    def copy(self, buffers: Array, starts: Array, stops: Array, out: Array, places: Array) -> None:
        index = self._index
        for buffer, own in _by_buffer(buffers):
            if index.codecs[buffer] or index.in_dictionary[buffer]:
                low, data = 0, self._whole(buffer)
            else:
                first, low = int(index.starts[buffer]), int(starts[own].min())
                data = np.frombuffer(self._read(first + low, first + int(stops[own].max())), "u1")
            copy_spans(data, starts[own] - low, stops[own] - low, out, places[own], 1)

    def _whole(self, buffer: int) -> Array:
        index, key = self._index, (self._path, buffer)
        if (data := self._held.get(buffer, self._cache.held.get(key))) is None:
            start = int(index.starts[buffer])
            stored = memoryview(self._read(start, start + int(index.stored[buffer])))
            data = np.frombuffer(_decompressed(stored, index.codecs[buffer]), np.uint8)
            if index.in_dictionary[buffer]:
                self._cache.add(key, data)
        self._held[buffer] = data
        return data


def _by_buffer(buffers: Array) -> list[tuple[int, Array]]:
    order = np.argsort(buffers, kind="stable")
    cuts = [*np.flatnonzero(np.diff(buffers[order], prepend=-1)).tolist(), len(order)]
    return [(int(buffers[order[start]]), order[start:stop]) for start, stop in pairwise(cuts)]


def _decompressed(stored: memoryview, codec: int) -> Any:
    if not codec or not stored:
        return stored
    size, rest = int.from_bytes(stored[:8], "little", signed=True), stored[8:]
    if size == -1 or not (size or rest):  # The writer has left this one as it was.
        return rest
    if not 0 <= size <= len(rest) * int(MOST_GROWTH[codec]):
        raise Damage(f"a compressed buffer of {len(rest):,} bytes promises {size:,}")
    try:
        # Unlike `pa.decompress`, a stream tells how many bytes there were.
        with pa.CompressedInputStream(pa.BufferReader(rest), CODECS[codec]) as stream:
            data = stream.read_buffer(size + 1)
    except (pa.ArrowException, OSError) as error:
        raise Damage(f"a buffer cannot be decompressed: {error}") from None
    if len(data) != size:
        raise Damage(f"a compressed buffer does not hold the {size:,} bytes that it promises")
    return data
