"""PNG files of 8 and 16 bits with no palette, which Pillow reads slowly, or not exactly."""

from __future__ import annotations

import math
import struct
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from headrace._core.arrays import Array, aligned
from headrace._core.limits import SizeCheck, check_decoded_size, check_image_cell
from headrace._core.spans import Spans
from headrace._kernel import png as kernel

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PREFIX = SIGNATURE + b"\0\0\0\rIHDR"
_HEADER_BYTES = 29
_BATCH_BYTES = 1 << 18
"""Images are taken this much at a time, so that each step finds them in the CPU cache."""
_MOST_DEFLATED = 1032
_CHANNELS = {0: (), 2: (3,), 4: (2,), 6: (4,)}
"""The last axis for each colour type."""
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
        return self.depth // 8 * math.prod(self.shape[2:])

    @property
    def filtered_bytes(self) -> int:
        return self.shape[0] * (1 + self.shape[1] * self.pixel_bytes)


def _header(cell: bytes | memoryview) -> _PngHeader | None:
    """None for an image that is left to Pillow."""
    if cell[:16] != _PREFIX or len(cell) < _HEADER_BYTES:
        return None
    width, height, depth, colour, *methods, interlace = struct.unpack_from(">IIBBBBB", cell, 16)
    if depth not in (8, 16) or colour not in _CHANNELS:
        return None
    if not width or not height or any(methods) or interlace > 1:
        raise ValueError("the PNG header is damaged")
    return _PngHeader((height, width, *_CHANNELS[colour]), depth, bool(interlace))


def _allocate(header: _PngHeader, cells: Spans, check: SizeCheck) -> Array:
    least = int(cells.lengths().min())
    check(header.shape[0], header.shape[1], header.pixel_bytes, least)
    if header.filtered_bytes > _MOST_DEFLATED * least:
        raise ValueError(f"the PNG is too short for an image of shape {header.shape}")
    return aligned((len(cells), *header.shape), np.dtype(f"u{header.depth // 8}"))


def _joined(cells: Spans) -> tuple[Array, Array]:
    """The image data of all, and where that of each ends. It checks every chunk."""
    joined = np.empty(int(cells.ends[-1] - cells.starts[0]), np.uint8)
    ends = np.empty(len(cells), np.int64)
    if why := kernel.join_data(cells.items(), cells.starts, cells.ends, joined, ends):
        raise ValueError(why)
    return joined, ends


def _inflated(cells: Spans, size: int) -> list[bytes]:
    from isal import igzip_lib

    joined, ends = _joined(cells)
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
    row_bytes, flat = out.shape[2] * header.pixel_bytes, out.reshape(-1).view(np.uint8)
    if not kernel.unfilter(images, row_bytes, header.pixel_bytes, header.depth == 16, flat):
        raise ValueError("the PNG has a row with an unknown filter")


def declared_shape(cell: bytes | memoryview) -> tuple[int, ...] | None:
    header = _header(cell)
    return None if header is None else header.shape


def unpack_alike(cells: Spans, check: SizeCheck = check_image_cell) -> Array | None:
    """Decodes all cells into one array, if they have the same header and this module reads it."""
    header = _header(memoryview(cells.buffer)[int(cells.starts[0]) : int(cells.ends[0])])
    if header is None or cells.lengths().min() < _HEADER_BYTES:
        return None
    if len(cells) > 1:
        tops = cells.items()[cells.starts[:, None] + np.arange(_HEADER_BYTES)]
        if header.interlaced or (tops != tops[0]).any():
            return None
    stacked = _allocate(header, cells, check)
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


def _alone(cell: bytes | memoryview) -> Spans:
    return Spans(cell, np.zeros(1, np.int64), np.array([len(cell)], np.int64))


def unpack(cell: bytes | memoryview, check: SizeCheck) -> Array | None:
    stacked = unpack_alike(_alone(cell), check)
    return None if stacked is None else stacked[0]


def verify(cell: bytes | memoryview) -> None:
    """Pillow skips the checksums of the pixels."""
    _joined(_alone(cell))


def chunk_named(name: bytes, file: bytes | memoryview) -> bytes:
    """The content of a chunk, which is empty if the file has none or is no PNG."""
    at = len(SIGNATURE) if file[:16] == _PREFIX else len(file)
    while at < len(file) and file[at + 4 : at + 8] != b"IEND":
        end = at + 8 + int.from_bytes(file[at : at + 4])
        if file[at + 4 : at + 8] == name:
            return bytes(file[at + 8 : end])
        at = end + 4
    return b""


def with_clear_colour(file: bytes | memoryview, pixels: Array) -> Array:
    """Adds an alpha channel if a grey or RGB file names one colour as clear."""
    if pixels.shape[2] % 2 == 0 or len(clear := chunk_named(b"tRNS", file)) != 2 * pixels.shape[2]:
        return pixels
    white = np.iinfo(pixels.dtype).max
    colour = np.frombuffer(clear, ">u2").astype(np.int64) * (white // ((1 << file[24]) - 1))
    alpha = (pixels != colour).any(axis=2, keepdims=True) * pixels.dtype.type(white)
    return np.concatenate([pixels, alpha], axis=2)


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
    colour = next(kind for kind, axis in _CHANNELS.items() if axis == image.shape[2:])
    top = struct.pack(">IIBBBBB", width, height, 8 * image.itemsize, colour, 0, 0, 0)
    data = isal_zlib.compress(filtered.reshape(-1).data)
    check_decoded_size("an image", filtered.size, len(data))
    return b"".join([SIGNATURE, chunk(b"IHDR", top), chunk(b"IDAT", data), chunk(b"IEND", b"")])
