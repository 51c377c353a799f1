"""The containers that have a way of their own to be fetched from."""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns, Item, from_columns
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.packages import is_a
from headrace._core.tensors import is_tensor, on_host
from headrace._ops.gathering import put_back
from headrace._ops.source.base import ByColumn, ByItem, Listed, Source
from headrace._ops.source.hugging_face import hugging_face_source
from headrace._ops.source.items import block_of


def _indexed_as(value: Any, module: str, name: str) -> bool:
    """Whether it is of this class, or of a subclass that gives the same items."""
    if not is_a(value, module, name):
        return False
    own, base = type(value), getattr(sys.modules[module], name)
    methods = ("__len__", "__getitem__", "__getitems__", "_getitem")
    return all(getattr(own, method, None) is getattr(base, method, None) for method in methods)


def is_indexable(value: Any) -> bool:
    has = all(hasattr(type(value), name) for name in ("__len__", "__getitem__"))
    return has and not isinstance(value, str | bytes | bytearray)


def source_of(data: Any) -> Source:
    _require_positions(data)
    if type(data) in (list, tuple, range):
        return Listed(data)
    if type(data) in (np.ndarray, np.memmap) or _is_on_host(data):
        return Arrays(data)
    if _indexed_as(data, "h5py", "Dataset"):
        return Hdf5(data)
    if is_a(data, "pandas", "DataFrame") or is_a(data, "pandas", "Series"):
        return Pandas(data)
    if any(is_a(data, "pyarrow", name) for name in _ARROW):
        return Arrow(data)
    if _indexed_as(data, "datasets", "Dataset"):
        return hugging_face_source(data)
    if _indexed_as(data, _TORCH, "TensorDataset") and all(map(_is_on_host, data.tensors)):
        return Tensors(data)
    if _indexed_as(data, _TORCH, "Subset") and (indices := _indices(data)) is not None:
        return Subset(data, indices)
    if _indexed_as(data, _TORCH, "ConcatDataset"):
        return Concatenation(data)
    return ByItem(data)


_TORCH = "torch.utils.data"
_ARROW = ("Table", "RecordBatch", "Array", "ChunkedArray")


def _require_positions(data: Any) -> None:
    kind = type(data).__name__
    if isinstance(data, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"source must hold items, and is a {kind}. from_files reads a path")
    if not is_indexable(data) or is_a(data, _TORCH, "IterableDataset"):
        raise ArgumentTypeError(
            f"source must have __len__ and __getitem__, and a {kind} cannot be indexed. "
            "from_generator takes a function that gives an iterable"
        )
    if is_a(data, "numpy.ma", "MaskedArray"):
        raise ArgumentError("source is a masked array. Give its filled() and its mask")
    if isinstance(data, Mapping):
        positions = range(len(data))
        for key in data:
            if not (isinstance(key, int | np.integer) and int(key) in positions):
                raise ArgumentTypeError(
                    f"source must be indexed by position, but this {kind} has the key {key!r}. "
                    f"Give one of its values, such as source[{key!r}]"
                )


def _is_on_host(value: Any) -> bool:
    """Whether it is a PyTorch tensor that NumPy can see without a copy."""
    if not (is_tensor(value) and type(value) is getattr(sys.modules.get("torch"), "Tensor", None)):
        return False
    try:
        value.detach().numpy()
    except (TypeError, RuntimeError):
        return False
    return True


def _column(gathered: Array) -> Any:
    """An array that no one else holds, with the values that its rows have as items."""
    if gathered.dtype.kind in "SUT":
        return gathered.astype(object)
    if gathered.dtype.kind == "O":
        return block_of(list(gathered))
    return np.asarray(gathered, gathered.dtype.newbyteorder("="))


def _taken(array: Array, rows: Array) -> Any:
    return _column(Columns(array).take(rows).data)


class Arrays(ByColumn):
    def take(self, rows: Array) -> Block:
        return from_columns(_taken(np.asarray(on_host(self.data)), rows), len(rows))

    def identity(self) -> str:
        return super().identity().replace("memmap", "ndarray")


class Tensors(ByColumn):
    def take(self, rows: Array) -> Block:
        return Columns(tuple(_taken(on_host(tensor), rows) for tensor in self.data.tensors))


class Hdf5(ByColumn):
    sample_rows = 16  # Each may lie in a compressed chunk of its own.

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._path = os.path.abspath(data.file.filename)

    def take(self, rows: Array) -> Block:
        wanted, places = np.unique(rows, return_inverse=True)  # h5py takes only ascending ones.
        first, last = int(wanted[0]), int(wanted[-1])
        read = self.data[first : last + 1] if last - first < len(wanted) else self.data[wanted]
        return from_columns(_taken(read, places), len(rows))

    def require_length(self, length: int) -> None:
        if not self.data.id.valid:
            raise ArgumentError("the source's HDF5 file was closed. Keep it open while it is read")
        super().require_length(length)

    def identity(self) -> str:
        if not self.data.id.valid:
            return "a closed HDF5 dataset"
        file = self.data.file
        name = "" if file.driver == "fileobj" else os.path.basename(file.filename)
        return f"{name}:{self.data.name} {super().identity()}"

    def __reduce__(self) -> tuple[Any, ...]:
        named = os.path.isfile(self._path)
        return (_reopen, (self._path, self.data.name)) if named else super().__reduce__()

    def _fingerprinted(self) -> Any:
        """A path as `bytes` stands for its file, with the size and time of that."""
        return os.fsencode(self._path), self.identity()


def _reopen(path: str, name: str) -> Hdf5:
    import h5py

    return Hdf5(h5py.File(path, "r")[name])


class Pandas(ByColumn):
    """By position, whatever the index is. A row of a frame is a dict."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        if data.ndim == 2 and data.columns.has_duplicates:
            twice = data.columns[data.columns.duplicated()][0]
            raise ArgumentError(f"the source has the column {twice!r} twice. Rename one")

    def take(self, rows: Array) -> Block:
        def column(series: Any) -> Any:
            if isinstance(series.dtype, np.dtype):
                return _taken(series.to_numpy(), rows)
            cells = series.array.take(rows)
            pairs = zip(cells.tolist(), cells.isna().tolist(), strict=True)
            return _column(objects((None if absent else cell for cell, absent in pairs), len(rows)))

        if self.data.ndim == 1:
            return from_columns(column(self.data), len(rows))
        return from_columns({name: column(cells) for name, cells in self.data.items()}, len(rows))


class Arrow(ByItem):
    """A table's own `[]` gives columns, and an array's gives Arrow's scalars."""

    def getter(self, rows: list[int]) -> Callable[[int], Any]:
        return lambda row: self.data.slice(row, 1).to_pylist()[0]


def _part(data: Any) -> Source:
    """PyTorch's wrappers call `[]`, whatever that means."""
    by_label = isinstance(data, Mapping) or hasattr(data, "iloc")
    return ByItem(data) if by_label else source_of(data)


def _indices(subset: Any) -> Array | None:
    """None unless all are positions in its dataset."""
    indices = np.asarray(on_host(subset.indices))
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or not is_indexable(subset.dataset):
        return None
    within = (indices >= 0) & (indices < len(subset.dataset))
    return indices.astype(np.int64) if within.all() else None


class Subset(Source):
    def __init__(self, data: Any, indices: Array) -> None:
        super().__init__(data)
        self._whole, self._indices = _part(data.dataset), indices
        self.by_column = self._whole.by_column

    def fetch(self, rows: Array) -> Iterator[Item]:
        return self._whole.fetch(self._indices[rows])

    def identity(self) -> str:
        return f"Subset #{zlib.crc32(self._indices.tobytes()):08x} of {self._whole.identity()}"

    def _fingerprinted(self) -> Any:
        return self._whole, self._indices


class Concatenation(Source):
    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._parts = list(map(_part, data.datasets))
        self._firsts = np.array([0, *data.cumulative_sizes[:-1]])
        self.by_column = all(part.by_column for part in self._parts)

    def fetch(self, rows: Array) -> Iterator[Item]:
        owners = np.searchsorted(self._firsts, rows, "right") - 1
        items: list[Item] = []
        for owner in np.unique(owners).tolist():
            items += self._parts[owner].fetch(rows[owners == owner] - self._firsts[owner])
        return put_back(items, np.argsort(owners, kind="stable"))

    def identity(self) -> str:
        parts = repr([self._firsts.tolist(), *(part.identity() for part in self._parts)])
        return f"ConcatDataset #{zlib.crc32(parts.encode()):08x}"

    def _fingerprinted(self) -> Any:
        return self._parts
