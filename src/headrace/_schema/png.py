"""Grey and RGB PNG files of 8 and 16 bits, which Pillow reads slowly, or not exactly."""

from __future__ import annotations

import struct
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from headrace._core.arrays import Array, aligned
from headrace._core.spans import Spans
from headrace._kernel import png as kernel
from headrace._schema.limits import check_decoded_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PREFIX = SIGNATURE + b"\0\0\0\rIHDR"
_HEADER_BYTES = 29
_BATCH_BYTES = 1 << 18
"""Images are taken this much at a time, so that each step finds them in the CPU cache."""
_MOST_DEFLATED = 1032
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
"""The first row and column of each pass of an interlaced image, and its steps."""


class _PngHeader(NamedTuple):
    shape: tuple[int, ...]
    depth: int
    interlaced: bool

    @property
    def pixel_bytes(self) -> int:
        return self.depth // 8 * (3 if len(self.shape) == 3 else 1)

    @property
    def filtered_bytes(self) -> int:
        return self.shape[0] * (1 + self.shape[1] * self.pixel_bytes)


def _header(cell: bytes | memoryview) -> _PngHeader | None:
    """None for an image that is left to Pillow."""
    if cell[:16] != _PREFIX or len(cell) < _HEADER_BYTES:
        return None
    width, height, depth, colour, *methods, interlace = struct.unpack_from(">IIBBBBB", cell, 16)
    if colour in (4, 6):
        raise ValueError("the image has an alpha channel, and only grey and RGB are read")
    if depth not in (8, 16) or colour not in (0, 2):
        return None
    if not width or not height or any(methods) or interlace > 1:
        raise ValueError("the PNG header is damaged")
    return _PngHeader((height, width, 3) if colour else (height, width), depth, bool(interlace))


def _allocate(header: _PngHeader, cells: Spans) -> Array:
    least = int(cells.lengths().min())
    check_decoded_size("an image", header.filtered_bytes, least)
    if header.filtered_bytes > _MOST_DEFLATED * least:
        raise ValueError(f"the PNG is too short for an image of shape {header.shape}")
    return aligned((len(cells), *header.shape), np.dtype(f"u{header.depth // 8}"))


def _inflated(cells: Spans, size: int) -> list[bytes]:
    from isal import igzip_lib

    joined = np.empty(int(cells.ends[-1] - cells.starts[0]), np.uint8)
    ends = np.empty(len(cells), np.int64)
    if why := kernel.join_data(cells.items(), cells.starts, cells.ends, joined, ends):
        raise ValueError(why)
    data, images = joined.data, []
    for start, end in pairwise([0, *ends.tolist()]):
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
        try:
            images.append(inflater.decompress(data[start:end], size + 1))
        except igzip_lib.IsalError as error:  # type: ignore[misc]
            raise ValueError(f"the PNG's data is damaged: {error}") from None
        if len(images[-1]) != size or not inflater.eof:
            raise ValueError("the PNG's data is not of the size that its header gives")
    return images


def _unfilter(header: _PngHeader, images: list[bytes], out: Array) -> None:
    row_bytes = out.shape[2] * header.pixel_bytes
    if not kernel.unfilter(images, row_bytes, header.pixel_bytes, out.reshape(-1).view(np.uint8)):
        raise ValueError("the PNG has a row with an unknown filter")


def declared_shape(cell: bytes | memoryview) -> tuple[int, ...] | None:
    header = _header(cell)
    return None if header is None else header.shape


def unpack_alike(cells: Spans) -> Array | None:
    """Decodes all cells into one array, if they have the same header and this module reads it."""
    header = _header(memoryview(cells.buffer)[int(cells.starts[0]) : int(cells.ends[0])])
    if header is None or cells.lengths().min() < _HEADER_BYTES:
        return None
    if len(cells) > 1:
        tops = cells.items()[cells.starts[:, None] + np.arange(_HEADER_BYTES)]
        if header.interlaced or (tops != tops[0]).any():
            return None
    stacked = _allocate(header, cells)
    if header.interlaced:
        _deinterlace(header, cells, stacked)
        return stacked
    step = max(1, _BATCH_BYTES // header.filtered_bytes)
    for first in range(0, len(cells), step):
        images = _inflated(cells.cut(first, first + step), header.filtered_bytes)
        _unfilter(header, images, stacked[first : first + step])
    return stacked


def _deinterlace(header: _PngHeader, cell: Spans, out: Array) -> None:
    passes = [out[:, y::down, x::across] for y, x, down, across in _ADAM7]
    passes = [part for part in passes if part.size]
    sizes = [part.nbytes + part.shape[1] for part in passes]
    (data,), start = _inflated(cell, sum(sizes)), 0
    for part, size in zip(passes, sizes, strict=True):
        pixels = np.empty(part.shape, part.dtype)
        _unfilter(header, [data[start : start + size]], pixels)
        part[...] = pixels
        start += size


def unpack(cell: bytes | memoryview) -> Array | None:
    stacked = unpack_alike(Spans(cell, np.zeros(1, np.int64), np.array([len(cell)], np.int64)))
    return None if stacked is None else stacked[0]


def pack(image: Array) -> bytes:
    from isal import isal_zlib

    def chunk(name: bytes, data: bytes) -> bytes:
        check = isal_zlib.crc32(data, isal_zlib.crc32(name))
        return b"".join([len(data).to_bytes(4), name, data, check.to_bytes(4)])

    height, width = image.shape[:2]
    rows = np.ascontiguousarray(image, f">u{image.itemsize}").reshape(height, -1).view(np.uint8)
    pixel = rows.shape[1] // width
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[:, 1 : 1 + pixel] = 1, rows[:, :pixel]  # The filter "Sub".
    np.subtract(rows[:, pixel:], rows[:, :-pixel], out=filtered[:, 1 + pixel :])
    top = struct.pack(">IIBBBBB", width, height, 8 * image.itemsize, 2 * (image.ndim - 2), 0, 0, 0)
    data = isal_zlib.compress(filtered.reshape(-1).data)
    check_decoded_size("an image", filtered.size, len(data))
    return b"".join([SIGNATURE, chunk(b"IHDR", top), chunk(b"IDAT", data), chunk(b"IEND", b"")])
