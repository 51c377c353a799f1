"""NumPy's `.npy` and `.npz` files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from headrace._core.errors import ArgumentError, FormatError
from headrace._formats.arrays.access import ArrayFormat, column_names
from headrace._formats.arrays.content import Content
from headrace._formats.arrays.file import ArrayFile, chosen, unreadable
from headrace._formats.arrays.stored import (
    Contiguous,
    Empty,
    Layout,
    StoredArray,
    Streamed,
    Tiled,
    Tiling,
)
from headrace._plan.stored.kinds import record
from headrace._schema.npy import MAGIC, NpyHeader
from headrace._storage.compression import ZIP, detect_signature
from headrace._storage.files import File
from headrace._storage.paths import compression_of


@dataclass(frozen=True, slots=True)
class NpyFormat(ArrayFormat):
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", column_names(self.columns))

    @property
    def compression(self) -> str:
        """The engine would take an `.npz` file for a compressed one, which it never splits."""
        return ""

    def open(self, file: File) -> ArrayFile:
        top = b"" if file.size is None else file.top
        if detect_signature(top) == ZIP and not compression_of(file.path):
            return ArrayFile(file, self._members(file))
        content = Content.of(file if top.startswith(MAGIC) else File(file.path, whole=False))
        if detect_signature(content.top) == ZIP:
            raise FormatError(
                f"{file.path}: an .npz file is read from its end, which a pipe or a compressed "
                "file does not allow. Unpack it to a file"
            )
        header = content.header()
        if self.columns:
            if not header.dtype.names:
                raise ArgumentError(f"{file.path}: its array has no fields. Leave out columns")
            fields = list(chosen(file.path, header.dtype.names, self.columns))
            header = header._replace(dtype=header.dtype[fields])
        return ArrayFile(file, _array(content, header))

    def _members(self, file: File) -> dict[str, StoredArray]:
        from headrace._formats.arrays import npz  # zipfile is slow to import.

        members = npz.members_of(file)
        arrays = {}
        for name in chosen(file.path, members, self.columns):
            content = npz.content_of(file, name, members[name])
            if (header := content.header()).shape or self.columns:
                arrays[name] = _array(content, header, name, members[name].file_size)
        return arrays


record("npy", NpyFormat)


def _array(content: Content, header: NpyHeader, name: str = "", size: int = 0) -> StoredArray:
    file, extent, (dtype, shape, order, start, _) = content.file, content.extent, header
    if dtype.hasobject:
        raise unreadable(file.path, name, "pickled objects, which are never loaded")
    if not shape:
        raise unreadable(file.path, name, "a single value, and no rows")
    check = partial(content.check_size, header)
    if extent or size:
        check(len(extent) if extent else size)
    pieces = partial(content.checked, check, header.size)
    if header.size == start:
        for _ in pieces():  # There is only a header, which may be damaged.
            pass
        return Empty(file, dtype, shape)
    fortran = order == "F" and len(shape) > 1
    if not extent or (fortran and file.remote):
        return Streamed(file, dtype, shape, start, pieces, fortran=fortran)
    if not fortran:
        return Contiguous(file, dtype, shape, extent.start + start)
    starts = np.arange(extent.start + start, extent.stop, shape[0] * dtype.itemsize)
    tiling = Tiling(dtype, shape[1:], None)
    return Tiled(file, shape[0], Layout(tiling, dtype.itemsize, shape[0], starts))
