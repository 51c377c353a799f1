"""Decompressing the parts of a page, whose size is checked before memory is allocated for it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._kernel.carbon import PageError

Data = bytes | memoryview

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_GZIP_FRAME_BYTES = 18

EMPTY = {
    "snappy": b"\0",
    "zstd": _ZSTD_MAGIC + b"\x20\0\1\0\0",
    "gzip": b"\x1f\x8b\x08" + bytes(7) + b"\3" + bytes(9),
}
"""What each compressor usually makes of empty input."""


def _snappy_size(data: Data) -> int:
    size = 0
    for place, byte in enumerate(data[:5]):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return size
    raise PageError("the snappy data does not start with its size")


def _zstd_size(data: Data) -> int:
    """From the frame header of RFC 8878."""
    if len(data) < 6 or data[:4] != _ZSTD_MAGIC:
        raise PageError("the zstd data does not start with a frame")
    flags = data[4]
    single_segment = flags >> 5 & 1
    width = (single_segment, 2, 4, 8)[flags >> 6]
    if not width:
        raise PageError("the zstd frame does not state its size, which is not supported")
    at = 6 - single_segment + (0, 1, 2, 4)[flags & 3]
    return int.from_bytes(data[at : at + width], "little") + 256 * (width == 2)


def _gzip_size(data: Data) -> int:
    if len(data) < _GZIP_FRAME_BYTES:
        raise PageError("the gzip data is cut short")
    return int.from_bytes(data[-4:], "little")


# For each codec: how to read the declared size, and its highest compression ratio.
_SIZES: dict[str, tuple[Callable[[Data], int], int]] = {
    "snappy": (_snappy_size, 22),
    "zstd": (_zstd_size, 1 << 15),
    "gzip": (_gzip_size, 1032),
}


def size_of(codec: str, data: Data) -> int:
    """The size that `data` claims to have when decompressed."""
    if codec not in _SIZES:
        raise PageError(f"the compressor {codec[:80]!r} is not supported")
    read, most_ratio = _SIZES[codec]
    size = read(data)
    if size > most_ratio * len(data):
        raise PageError(f"{len(data)} bytes of {codec} data cannot hold the {size} they claim")
    return size


def decompress(codec: str, data: Data, size: int) -> Array:
    """`size` is what `size_of` gave."""
    if codec == "gzip":
        return np.frombuffer(_gunzip(data, size), np.uint8)
    # In a small page, starting zstd is the largest cost, and the data is often stored raw.
    if codec == "zstd" and size < 256 and len(data) == 9 + size:
        # After the magic number: a single segment, its size, and the header of a last, raw block.
        top = 0x20 | size << 8 | 1 << 16 | size << 19
        if data[4:9] == top.to_bytes(5, "little"):
            return np.frombuffer(data, np.uint8)[9:].copy()
    try:
        return np.frombuffer(pa.decompress(data, size, codec), np.uint8)
    except (OSError, pa.ArrowInvalid) as error:
        raise PageError(f"the {codec} data is damaged ({error})") from None


def _gunzip(data: Data, size: int) -> bytes:
    from isal import igzip_lib as isal

    decoder = isal.IgzipDecompressor(isal.DECOMP_GZIP)
    try:
        content = decoder.decompress(data, size + 1)
    except isal.IsalError as error:  # type: ignore[misc]  # Its stub calls it an instance.
        raise PageError(f"the gzip data is damaged ({error})") from None
    if len(content) != size or not decoder.eof or decoder.unused_data:
        raise PageError("the gzip data is not one whole member")
    return content
