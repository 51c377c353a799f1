"""The ways in which the rows of one array lie in a file. Values keep their stored dtype here."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from headrace._core.arrays import Array, aligned
from headrace._core.properties import cached_property
from headrace._kernel import offsets as kernel
from headrace._storage.errors import read_error
from headrace._storage.files import File
from headrace._storage.output import temporary

Shape: TypeAlias = tuple[int, ...]
Lost: TypeAlias = list[tuple[range, str]]
"""Rows that could not be read, and why. They hold zeros."""
Pieces: TypeAlias = Generator[bytes, None, None]


class Tiling(NamedTuple):
    """How a row is cut into parts that lie apart. Arrays that agree in it are gathered together."""

    dtype: np.dtype[Any]
    shape: Shape
    tile: Shape | None
    """The shape of a part. None is Fortran order, in which each value is one."""
    widen: bool = False
    """Whether the kernel is to give uint16 as int32."""

    @property
    def grid(self) -> Shape:
        if self.tile is None:
            return self.shape[::-1]
        return tuple(-(-size // tile) for size, tile in zip(self.shape, self.tile, strict=True))

    @property
    def part_bytes(self) -> int:
        return math.prod(self.tile or ()) * self.dtype.itemsize

    def rows(self, data: Array, chunks: int = 1) -> Array:
        """From the bytes of chunks, each with the first part of its rows, then the second."""
        values = data.view(np.int32 if self.widen else self.dtype)
        if self.tile == self.shape:
            return values.reshape(-1, *self.shape)
        grid, rank = self.grid, len(self.shape)
        if self.tile is None:
            return values.reshape(*grid, -1).T
        axes = chain.from_iterable((axis, axis + rank + 1) for axis in range(rank + 1))
        values = values.reshape(chunks, *grid, -1, *self.tile).transpose(*axes)
        return values.reshape(-1, *np.multiply(grid, self.tile))[:, *map(slice, self.shape)]


class Layout(NamedTuple):
    """Where the rows are in a local file, as native/offsets/rows.h has it."""

    tiling: Tiling
    stride: int
    chunk_rows: int
    starts: Array


class Gather:
    """The rows of arrays with one tiling, in any number of local files. No file stays open."""

    def __init__(self, tiling: Tiling) -> None:
        parts = math.prod(tiling.grid)
        self._rows = kernel.Rows(parts, tiling.part_bytes, tiling.widen)
        self._tiling, self._row_bytes = tiling, parts * tiling.part_bytes << tiling.widen
        self._paths: list[str] = []

    def add(self, array: StoredArray, file: kernel.MappedFile, first: int) -> None:
        """Its rows get the numbers from `first` on."""
        assert array.layout
        self._rows.add(file, first, array.count, *array.layout[1:])
        self._paths.append(array.file.path)

    def take(self, numbers: Array, scattered: bool = True) -> Array:
        data = aligned((len(numbers) * self._row_bytes,), np.dtype(np.uint8))
        if trouble := self._rows.gather(numbers, data, scattered):
            raise read_error(self._paths[trouble[0]], trouble[1])
        return self._tiling.rows(data)


class StoredArray:
    layout: Layout | None = None
    """It has one if any row is cheap to read."""
    chunk_rows = 1
    """How many rows must be decoded together."""

    def __init__(self, file: File, dtype: np.dtype[Any], shape: Shape) -> None:
        self.file, self.dtype, self.count, self.shape = file, dtype, shape[0], shape[1:]
        self.row_bytes = math.prod(self.shape) * dtype.itemsize
        self.stride = self.row_bytes
        """From one row to the next. Only windows of tokens have another than their size."""

    def read(self, start: int, stop: int, lost: Lost) -> Array:
        raise NotImplementedError

    def blocks(self, step: int, lost: Lost) -> Iterator[Array]:
        """All rows, `step` at a time."""
        for start in range(0, self.count, step):
            yield self.read(start, min(start + step, self.count), lost)

    def _span(self, rows: int) -> int:
        return (rows - 1) * self.stride + self.row_bytes

    def _rows_in(self, data: Any) -> Array:
        rows = (len(data) - self.row_bytes) // self.stride + 1
        windows = np.ndarray((rows, self.row_bytes), np.uint8, data, strides=(self.stride, 1))
        return np.ascontiguousarray(windows).view(self.dtype).reshape(rows, *self.shape)


class Empty(StoredArray):
    """It has no rows, or they have no values."""

    def read(self, start: int, stop: int, lost: Lost) -> Array:
        return np.empty((stop - start, *self.shape), self.dtype)


class Contiguous(StoredArray):
    """Rows that lie evenly from an offset on, in a local or a remote file."""

    def __init__(
        self,
        file: File,
        dtype: np.dtype[Any],
        shape: Shape,
        offset: int,
        stride: int | None = None,
        widen: bool = False,
    ) -> None:
        super().__init__(file, dtype, shape)
        self._offset, self.stride = offset, stride or self.stride
        if not file.remote:
            tiling = Tiling(dtype, self.shape, self.shape, widen)
            self.layout = Layout(tiling, self.stride, self.count, np.array([offset], np.int64))

    def read(self, start: int, stop: int, lost: Lost) -> Array:
        data = aligned((self._span(stop - start),), np.dtype(np.uint8))
        # A store's read-ahead pays only if the file is read in order, and the array is all of it.
        whole = self._span(self.count) > 0.9 * (self.file.size or 0)
        file = self.file if whole and self.file.reads_ahead else self.file.clone()
        file.read_into(data, self._offset + start * self.stride)
        return self._rows_in(data)


class Tiled(StoredArray):
    """Rows in a local file that lie in chunks, or in several parts."""

    def __init__(self, file: File, count: int, layout: Layout) -> None:
        super().__init__(file, layout.tiling.dtype, (count, *layout.tiling.shape))
        self.layout = layout

    @cached_property
    def _gather(self) -> Gather:
        assert self.layout
        gather = Gather(self.layout.tiling)
        gather.add(self, kernel.MappedFile(self.file.version()), 0)
        return gather

    def read(self, start: int, stop: int, lost: Lost) -> Array:
        return self._gather.take(np.arange(start, stop), scattered=False)


class Streamed(StoredArray):
    """Rows that can only be read from the start. A `count` of -1 is not known yet."""

    def __init__(
        self,
        file: File,
        dtype: np.dtype[Any],
        shape: Shape,
        offset: int,
        pieces: Callable[[], Pieces],
        stride: int | None = None,
        fortran: bool = False,
    ) -> None:
        """`pieces` gives the content, and raises if that is damaged or has a wrong size."""
        super().__init__(file, dtype, shape)
        self._offset, self._pieces, self._fortran = offset, pieces, fortran
        self.stride = stride or self.stride

    def count_rows(self) -> None:
        size = sum(map(len, self._pieces())) - self._offset
        self.count = max((size - self.row_bytes) // self.stride + 1, 0)

    def blocks(self, step: int, lost: Lost) -> Iterator[Array]:
        if self._fortran:
            yield from self._transposed(step)
            return
        held, seen, wanted, size = bytearray(), 0, self._offset, self._span(step)
        with closing(self._pieces()) as pieces:
            for piece in pieces:
                held += memoryview(piece)[max(wanted - seen, 0) :]
                seen += len(piece)
                while len(held) > size:  # The last block waits for the checksum.
                    yield self._rows_in(held[:size])
                    del held[: step * self.stride]
                    wanted += step * self.stride
        if len(held) >= self.row_bytes:
            yield self._rows_in(held)

    def _transposed(self, step: int) -> Iterator[Array]:
        """The first row ends near the end of the content, so that is unpacked first."""
        with temporary() as spool:
            spool.writelines(self._pieces())
            spool.flush()
            rows = np.memmap(spool, self.dtype, "r", self._offset, (self.count, *self.shape), "F")
        for start in range(0, self.count, step):
            yield np.array(rows[start : start + step], order="C")
