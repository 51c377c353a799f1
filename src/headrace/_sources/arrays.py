"""The datasets that read files of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._formats.arrays.access import ReadArrays
from headrace._formats.arrays.hdf5 import Hdf5Format
from headrace._formats.arrays.npy import NpyFormat
from headrace._formats.arrays.tokens import TokenFormat
from headrace._sources.base import FileDataset
from headrace._storage.urls import StorageOptions


class NpyDataset(FileDataset):
    """The rows of `.npy` files, or dicts of rows for `.npz` files and structured arrays.

    `columns` picks arrays or fields, which must be equally long. Scalars beside them are left out.
    Either byte order and either memory order is read, Unicode becomes `str`, and nothing is
    unpickled.

    A file that is truncated, shrinks during a pass, or differs from the first in row shape or dtype
    raises `FormatError`. A file that does not open counts as one failed row, and if none opens,
    `global_shuffle` raises at once. The same holds for `Hdf5Dataset` and `TokenDataset`.

    >>> np.savez("pairs.npz", x=[[1, 2], [3, 4]], y=[0, 1])
    >>> list(hr.NpyDataset("pairs.npz"))[1]
    {'x': array([3, 4]), 'y': np.int64(1)}
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[str] | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        format = NpyFormat(columns)
        self._read(files, format, None, num_parallel_reads, name, storage_options, ReadArrays)


class TokenDataset(FileDataset):
    """int32 windows of `length` tokens, `stride` apart within each file (by default `length`).

    A file is a 1-D `.npy`, or raw integers of `dtype` after `header_bytes`. A tail that is too
    short for a window is left out. An id that does not fit in int32 raises `FormatError`.

    >>> np.arange(8, dtype=np.uint16).tofile("train.bin")
    >>> [ids.tolist() for ids in hr.TokenDataset("train.bin", 4, dtype="uint16", stride=3)]
    [[0, 1, 2, 3], [3, 4, 5, 6]]
    """

    def __init__(
        self,
        files: Any,
        length: int,
        *,
        dtype: Any = None,
        stride: int | None = None,
        header_bytes: int = 0,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        format = TokenFormat(length, dtype, stride, header_bytes)
        self._read(files, format, None, num_parallel_reads, name, storage_options, ReadArrays)


class Hdf5Dataset(FileDataset):
    """Dicts of the rows of each file's datasets, by their paths. It needs h5py.

    `columns` picks datasets, which must be equally long. They may be contiguous, chunked or
    compressed. Deflate is decoded on all threads, while other filters and variable-length types go
    through h5py on one. External links and virtual datasets are refused, because a saved state
    would not notice a change in them.

    >>> import h5py
    >>> with h5py.File("run.h5", "w") as file:
    ...     file["train/x"] = [[1, 2], [3, 4]]
    >>> list(hr.Hdf5Dataset("run.h5"))[1]
    {'train/x': array([3, 4])}
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[str] | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        format = Hdf5Format(columns)
        self._read(files, format, None, num_parallel_reads, name, storage_options, ReadArrays)
