"""NumPy's `.npy` files, and `.npz` files, which are zips of those."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import partial
from itertools import chain
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipInfo

import numpy as np

from headrace._core.errors import ArgumentError, FormatError
from headrace._formats.arrays.access import ArrayFormat, column_names
from headrace._formats.arrays.content import Content, pieces_of
from headrace._formats.arrays.file import ArrayFile, chosen, unreadable
from headrace._formats.arrays.stored import (
    Contiguous,
    Empty,
    Layout,
    Pieces,
    StoredArray,
    Streamed,
    Tiled,
    Tiling,
)
from headrace._plan.stored.kinds import record
from headrace._schema.npy import MAGIC, NpyHeader
from headrace._storage.compression import ZIP, decompress, detect_signature
from headrace._storage.files import File
from headrace._storage.paths import compression_of
from headrace._storage.zips import is_hidden_member, opened_zip

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)


@dataclass(frozen=True, slots=True)
class NpyFormat(ArrayFormat):
    columns: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", column_names(self.columns))

    @property
    def compression(self) -> str:
        """The engine would take an `.npz` file for a compressed one, which it never splits."""
        return ""

    def arrays_in(self, file: File) -> ArrayFile:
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
        with opened_zip(file.path, file.read_exactly, file.size or 0) as archive:
            members = {
                member.filename.removesuffix(".npy"): member
                for member in archive.infolist()
                if member.filename.endswith(".npy") and not is_hidden_member(member.filename)
            }
        arrays = {}
        for name in chosen(file.path, members, self.columns):
            content = _content(file, name, members[name])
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


def _content(file: File, name: str, member: ZipInfo) -> Content:
    where, at = f"{file.path}, array {name!r}", member.header_offset
    if member.flag_bits & 1 or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise FormatError(f"{where}: it is encrypted, or not compressed by deflate. Unpack it")
    inside = 0 <= at < (file.size or 0)
    local = file.read_exactly(at, at + _LOCAL_HEADER.size) if inside else b""
    signature, *lengths = _LOCAL_HEADER.unpack(local.ljust(_LOCAL_HEADER.size))
    start = at + _LOCAL_HEADER.size + sum(lengths)
    extent = range(start, start + member.compress_size)
    if signature != b"PK\3\4" or extent.stop > (file.size or 0):
        raise FormatError(f"{where}: it is not where the zip's directory says. The file is damaged")
    if member.compress_type == ZIP_STORED:
        return Content(file, where, partial(pieces_of, file, extent), extent)
    return Content(file, where, partial(_inflated, file, where, member, extent))


def _inflated(file: File, where: str, member: ZipInfo, extent: range) -> Pieces:
    """With a header and a checksum around it, a member is gzip data."""
    end = struct.pack("<II", member.CRC, member.file_size % 2**32)
    try:
        yield from decompress(where, "GZIP", chain([_GZIP_HEADER], pieces_of(file, extent), [end]))
    except FormatError:
        raise FormatError(f"{where}: its compressed data is damaged") from None
