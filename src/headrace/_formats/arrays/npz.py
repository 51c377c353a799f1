"""The members of an `.npz` file, which is a zip of `.npy` files."""

from __future__ import annotations

import struct
from functools import partial
from itertools import chain
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipInfo

from headrace._core.errors import FormatError
from headrace._formats.arrays.content import Content, pieces_of
from headrace._formats.arrays.stored import Pieces
from headrace._storage.compression import decompress
from headrace._storage.files import File
from headrace._storage.zips import is_hidden_member, opened_zip

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)


def members_of(file: File) -> dict[str, ZipInfo]:
    with opened_zip(file.path, file.read_exactly, file.size or 0) as archive:
        return {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy") and not is_hidden_member(member.filename)
        }


def content_of(file: File, name: str, member: ZipInfo) -> Content:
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
