"""HDF5 files. h5py tells where the rows lie, and reads those that are stored in another way."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import FormatError, HeadraceError
from headrace._core.packages import needing
from headrace._formats.arrays.access import ArrayFormat, column_names
from headrace._formats.arrays.file import MOST_GROUP_BYTES, ArrayFile, chosen, unreadable
from headrace._formats.arrays.stored import (
    Contiguous,
    Empty,
    Layout,
    Lost,
    StoredArray,
    Tiled,
    Tiling,
)
from headrace._formats.custom.seekable import SeekableFile
from headrace._plan.stored.kinds import record
from headrace._storage.compression import codec_of
from headrace._storage.files import File

_DEFLATE, _SHUFFLE = 1, 2
_GAP_BYTES = 1 << 16
"""Chunks that lie closer than this are read in one request."""
_lock = threading.RLock()


@cache
def _h5py() -> Any:
    with needing("h5py", "Hdf5Dataset", "'headrace[hdf5]'"):
        import h5py

    # A child would inherit h5py's own lock from a thread that it lacks. This comes after the
    # import, so that a fork takes the two locks in the order in which a reader does.
    release = _lock.release
    os.register_at_fork(before=_lock.acquire, after_in_parent=release, after_in_child=release)
    return h5py


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    """No handle outlives this, so there is none to share with a fork or to run out of."""
    h5py, seekable = _h5py(), SeekableFile(file, None)
    with _lock, seekable.binary, seekable.checked(), h5py.File(seekable.binary, "r") as root:
        yield root


_DAMAGE = (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError)


@dataclass(frozen=True, slots=True)
class Hdf5Format(ArrayFormat):
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        names = column_names(self.columns)
        object.__setattr__(self, "columns", names and tuple(n.removeprefix("/") for n in names))

    def open(self, file: File) -> ArrayFile:
        if not file.ranged:
            raise FormatError(
                f"{file.path}: HDF5 is read by seeking, which a pipe or a compressed file does "
                "not allow. Unpack it to a file"
            )
        try:
            with _opened(file) as root:
                arrays = self._arrays(file, root)
        except (HeadraceError, PermissionError):
            raise
        except _DAMAGE as error:
            raise FormatError(
                f"{file.path}: this is not an HDF5 file, or it is damaged or cut short ({error})"
            ) from None
        return ArrayFile(file, arrays)

    def _arrays(self, file: File, root: Any) -> dict[str, StoredArray]:
        h5py, found = _h5py(), dict[str, Any]()
        root.visititems_links(found.__setitem__)
        # The visit passes over groups under a soft link or a second name.
        found |= {name: None for name in self.columns or () if name not in found}
        for name, link in found.items():
            found[name] = link if isinstance(link, h5py.ExternalLink) else root.get(name)
            if found[name] is None and isinstance(link, h5py.HardLink):
                raise OSError(f"{name!r} does not open")
        names = [name for name, item in found.items() if isinstance(item, h5py.ExternalLink)]
        for name, item in found.items():
            if isinstance(item, h5py.Dataset) and (item.shape or self.columns):
                names.append(name)
        arrays = {}
        for name in chosen(file.path, names, self.columns):
            if _is_elsewhere(item := found[name], root):
                raise unreadable(file.path, name, "a link to other files, which is not followed")
            if not item.shape:
                raise unreadable(file.path, name, "a single value, and no rows")
            arrays[name] = _array(file, name, item)
        return arrays


record("hdf5", Hdf5Format)


def _is_elsewhere(item: Any, root: Any) -> bool:
    """A state would not notice other files, and a file could name any that the user can read."""
    if isinstance(item, _h5py().ExternalLink):
        return True
    return bool(item.id.fileno != root.id.fileno or item.is_virtual or item.external)


def _array(file: File, name: str, dataset: Any) -> StoredArray:
    dtype, shape, stored = dataset.dtype, dataset.shape, dataset.id
    if not dataset.size:
        return Empty(file, dtype.base, shape + dtype.shape)
    # HDF5 has more types than NumPy, such as integers of 12 bits, which the library converts.
    native = not (dtype.hasobject or dtype.shape)
    if not (native and stored.get_type() == _h5py().h5t.py_create(dtype, logical=True)):
        return _Converted(file, name, dataset)
    if not dataset.chunks:
        if stored.get_storage_size() != dataset.nbytes or (offset := stored.get_offset()) is None:
            return _Converted(file, name, dataset)
        _check_inside(file, name, offset + dataset.nbytes)
        return Contiguous(file, dtype, shape, offset)
    tiling, rows = Tiling(dtype, shape[1:], dataset.chunks[1:]), dataset.chunks[0]
    plist = stored.get_create_plist()
    filters = [plist.get_filter(at)[0] for at in range(plist.get_nfilters())]
    known = filters in ([], [_DEFLATE], [_SHUFFLE, _DEFLATE])
    if not known or (chunks := _chunks(dataset, tiling)) is None:
        return _Converted(file, name, dataset)
    starts, sizes = chunks
    _check_inside(file, name, int(starts.max()), int(sizes.max()), int((starts + sizes).max()))
    if not filters and not file.remote and (sizes == rows * tiling.part_bytes).all():
        return Tiled(file, shape[0], Layout(tiling, tiling.part_bytes, rows, starts.view(np.int64)))
    if rows * math.prod(tiling.grid) * tiling.part_bytes > MOST_GROUP_BYTES:
        return _Converted(file, name, dataset)
    return _Chunked(file, name, dataset, tiling, filters, starts, sizes)


def _check_inside(file: File, name: str, *ends: int) -> None:
    if max(ends) > (file.size or 0):
        raise FormatError(
            f"{file.path}: {name!r} goes on to byte {max(ends):,}, but the file has only "
            f"{file.size:,}. It was cut short, or is damaged"
        )


def _chunks(dataset: Any, tiling: Tiling) -> Array | None:
    """The offset and the size of each, in C order, if all were written through every filter."""
    grid = -(-len(dataset) // dataset.chunks[0]), *tiling.grid
    # Some versions of HDF5 report wrong places for these two kinds of file.
    if dataset.file.userblock_size or (dataset.maxshape[0] and dataset.maxshape.count(None) == 1):
        return None
    if dataset.id.get_num_chunks() != (count := math.prod(grid)):
        return None
    table, rows = np.zeros((count, 3 + len(grid)), np.uint64), iter(range(count))

    def note(chunk: Any) -> None:
        table[next(rows)] = chunk.byte_offset, chunk.size, chunk.filter_mask, *chunk.chunk_offset

    dataset.id.chunk_iter(note)
    places = table[:, 3:].astype(np.int64) // dataset.chunks
    numbers = np.ravel_multi_index(tuple(places.T), grid)
    if table[:, 2].any() or not np.bincount(numbers, minlength=count).all():
        return None
    return np.ascontiguousarray(table[np.argsort(numbers), :2].T)


class _Converted(StoredArray):
    """Rows that h5py reads, which only one thread can do at a time."""

    def __init__(self, file: File, name: str, dataset: Any) -> None:
        super().__init__(file, dataset.dtype.base, dataset.shape + dataset.dtype.shape)
        self._name, self.chunk_rows = name, (dataset.chunks or [1])[0]
        if self.dtype.hasobject:  # The cells lie elsewhere, and may be all that the file has.
            self.row_bytes += min((file.size or 0) // self.count, MOST_GROUP_BYTES)

    def read(self, start: int, stop: int, lost: Lost) -> Array:
        with _opened(self.file) as root:
            return self._read(root[self._name], start, stop, lost)

    def _read(self, dataset: Any, start: int, stop: int, lost: Lost) -> Array:
        try:
            rows: Array = dataset[start:stop]
            return rows
        except _DAMAGE as error:
            why = f"{self._name!r} is damaged here, or its filter is not installed ({error})"
        first, last = start // self.chunk_rows, (stop - 1) // self.chunk_rows
        if first == last:
            lost.append((range(start, stop), why))
            return np.zeros((stop - start, *self.shape), self.dtype)
        middle = (first + last + 1) // 2 * self.chunk_rows
        halves = self._read(dataset, start, middle, lost), self._read(dataset, middle, stop, lost)
        return np.concatenate(halves)


class _Chunked(_Converted):
    """Chunks that are deflated or remote. Any number of threads decode them, without the GIL."""

    def __init__(
        self,
        file: File,
        name: str,
        dataset: Any,
        tiling: Tiling,
        filters: list[int],
        starts: Array,
        sizes: Array,
    ) -> None:
        super().__init__(file, name, dataset)
        self._tiling, self._filters = tiling, filters
        self._starts, self._sizes = starts.view(np.int64), sizes.view(np.int64)

    def read(self, start: int, stop: int, lost: Lost) -> Array:
        first, end = start // self.chunk_rows, -(-stop // self.chunk_rows)
        parts, size = math.prod(self._tiling.grid), self.chunk_rows * self._tiling.part_bytes
        data = np.empty(((end - first) * parts, size), np.uint8)
        for at, stored in self._stored(slice(first * parts, end * parts)):
            if len(chunk := self._decoded(stored, size)) != size:
                return super().read(start, stop, lost)  # It tells which rows are lost.
            data[at] = np.frombuffer(chunk, np.uint8)
        if _SHUFFLE in self._filters and (width := self.dtype.itemsize) > 1:
            planes, data = data.reshape(len(data), width, -1), np.empty_like(data)
            for byte in range(width):
                data[:, byte::width] = planes[:, byte]
        skipped = first * self.chunk_rows
        return self._tiling.rows(data.ravel(), end - first)[start - skipped : stop - skipped]

    def _stored(self, chunks: slice) -> Iterator[tuple[int, memoryview]]:
        order = np.argsort(starts := self._starts[chunks])
        ends = starts + self._sizes[chunks]
        gaps = np.flatnonzero(starts[order[1:]] - ends[order[:-1]] > _GAP_BYTES)
        for run in np.split(order, gaps + 1):
            low = int(starts[run[0]])
            data = memoryview(self.file.read_exactly(low, int(ends[run].max())))
            for at, start, end in np.stack([run, starts[run] - low, ends[run] - low], 1).tolist():
                yield at, data[start:end]

    def _decoded(self, stored: Any, size: int) -> Any:
        """It is empty if the chunk is damaged."""
        if not self._filters:
            return stored
        codec = codec_of("ZLIB")
        with suppress(codec.damage):
            chunk = (decoder := codec.decompressor()).decompress(stored, size + 1)
            return chunk if decoder.eof else b""
        return b""
