"""Cells that are `.npy` and `.npz` files. A bad one is a ValueError."""

from __future__ import annotations

import io
import math
import re
import zlib
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from headrace._core.arrays import Array, aligned
from headrace._core.limits import check_decoded_size
from headrace._core.spans import Spans

MAGIC = b"\x93NUMPY"
_MAX_HEADER = 10_000
_USUAL = re.compile(
    rb"\{'descr': '([<>|][biufcSUMm]\d{1,9}(?:\[\w+\])?)', 'fortran_order': (True|False), "
    rb"'shape': \(((?:\d{1,19}L?(?:, |,|(?=\))))*)\), \} *\n"
)


class NpyHeader(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    order: Literal["C", "F"]
    start: int
    size: int
    """The bytes of the whole file."""


def header_bytes(top: bytes | memoryview) -> int | None:
    """The length of the header, from a file's first 12 bytes. None if it is no `.npy` file."""
    if len(top) < 12 or top[:6] != MAGIC or top[6] not in (1, 2, 3) or top[7]:
        return None
    text = 10 if top[6] == 1 else 12
    return text + int.from_bytes(top[8:text], "little")


def _header(cell: bytes | memoryview) -> NpyHeader:
    if (start := header_bytes(cell)) is None:
        raise ValueError("the cell is not a .npy file")
    if start > min(len(cell), _MAX_HEADER):
        raise ValueError(f"the .npy header is cut short, or longer than {_MAX_HEADER:,} bytes")
    header = parse_header(bytes(cell[:start]))
    if header.dtype.hasobject:
        raise ValueError("the array holds pickled objects, which are never loaded")
    if header.size != len(cell):
        raise ValueError(
            f"the cell has {len(cell):,} bytes, but its array of shape {header.shape} and dtype "
            f"{header.dtype} needs {header.size:,}"
        )
    return header


@lru_cache(maxsize=2048)
def parse_header(top: bytes) -> NpyHeader:
    text = 10 if top[6] == 1 else 12
    try:
        if usual := _USUAL.fullmatch(top, text):
            dtype, fortran = np.dtype(usual[1].decode()), usual[2] == b"True"
            shape = tuple(map(int, re.findall(rb"\d+", usual[3])))
        else:
            # NumPy's public reader takes Latin-1, so the UTF-8 of version 3 is escaped.
            source = top[text:].decode("utf-8" if top[6] == 3 else "latin-1")
            escaped = source.encode("latin-1", "backslashreplace")
            file = io.BytesIO(len(escaped).to_bytes(4, "little") + escaped)
            shape, fortran, dtype = np.lib.format.read_array_header_2_0(file, len(escaped))
    except Exception:  # NumPy lets through whatever Python's parser raises.
        raise ValueError("the .npy header is damaged") from None
    if min(shape, default=0) < 0 or dtype.subdtype:
        raise ValueError("the .npy header is damaged")
    if not dtype.itemsize or 0 in shape:  # It is stored in no bytes, but costs memory once used.
        check_decoded_size("an array", math.prod(size or 1 for size in shape), len(top))
    size = len(top) + math.prod(shape) * dtype.itemsize
    return NpyHeader(dtype, shape, "F" if fortran else "C", len(top), size)


def unpack(cell: bytes | memoryview) -> Array:
    header = _header(cell)
    array = np.ndarray(header.shape, header.dtype, cell, header.start, order=header.order)
    return array.astype(header.dtype.newbyteorder("="), "C")


def unpack_alike(cells: Spans) -> Array | None:
    """Copies all cells into one array, if they have the same header. They must lie end to end."""
    first, count = int(cells.starts[0]), len(cells)
    header = _header(memoryview(cells.buffer)[first : int(cells.ends[0])])
    if header.size == header.start or (cells.lengths() != header.size).any():
        return None
    files = np.frombuffer(cells.buffer, np.uint8, count * header.size, first).reshape(count, -1)
    if (files[:, : header.start] != files[0, : header.start]).any():
        return None
    stacked = aligned((count, *header.shape), header.dtype.newbyteorder("="))
    values = files[:, header.start :].view(header.dtype)
    stacked[...] = values.reshape(stacked.shape, order=header.order)
    return stacked


def unpack_zipped(cell: bytes | memoryview) -> Array:
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(cell)) as archive:
            member = archive.getinfo("arr.npy")
            check_decoded_size("an array", member.file_size, len(cell))
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("the .npz file is compressed by something other than deflate")
            with archive.open(member) as file:
                return unpack(file.read(member.file_size + 1))
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, OverflowError) as why:
        raise ValueError(f"the cell is not a whole .npz file with arr.npy in it: {why}") from None


def pack(array: Array) -> bytes:
    if array.dtype.kind not in "biufcSU":
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        return file.getvalue()
    return _header_bytes(array.dtype.str, array.shape) + array.tobytes()


@lru_cache(maxsize=256)
def _header_bytes(dtype: str, shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def pack_zipped(array: Array) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, arr=array)
    check_decoded_size("an array", array.nbytes + _MAX_HEADER, file.tell())
    return file.getvalue()
