"""Cells that are image files. A bad one is a ValueError."""

from __future__ import annotations

import io
from importlib import import_module
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._schema import png
from headrace._schema.limits import check_decoded_size

_PLUGINS = {
    (png.SIGNATURE,): "Png",
    (b"\xff\xd8\xff",): "Jpeg",
    (b"II*\0", b"MM\0*"): "Tiff",
    (b"BM",): "Bmp",
    (b"RIFF",): "WebP",
}
"""Only these are tried: Pillow hands some other formats to outside programs."""

_CONVERTED = {"1": "L", "P": "RGB", "CMYK": "RGB", "YCbCr": "RGB"}
_PIXEL_BYTES = {"L": 1, "RGB": 3, "I;16": 2, "I;16B": 2, "I": 4, "F": 4}
_BITS_PER_SAMPLE, _SAMPLE_FORMAT = 258, 339


def unpack(cell: bytes | memoryview) -> Array:
    if (image := png.unpack(cell)) is not None:
        return image
    top = bytes(cell[:8])
    name = next((name for marks, name in _PLUGINS.items() if top.startswith(marks)), None)
    if name is None:
        raise ValueError("the cell is not a PNG, JPEG, TIFF, BMP or WebP file")
    if name == "WebP":  # Pillow allocates a WebP image as soon as it opens the file.
        check_decoded_size("an image", 3 * _webp_pixels(bytes(cell[:30])), len(cell))
    opener = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    try:
        if name == "Png":
            opener(io.BytesIO(cell)).verify()  # Loading skips the checksums of the pixels.
        with opener(io.BytesIO(cell)) as file:
            return _pixels(file, len(cell))
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # Pillow raises many kinds.
        raise ValueError(
            f"the {name.upper()} file is damaged, or of a rare kind: {error}"
        ) from None


def _webp_pixels(top: bytes) -> int:
    layouts = {b"VP8X": (24, 24, 24, 1), b"VP8L": (21, 14, 14, 1)}
    start, bits, gap, least = layouts.get(top[12:16], (26, 14, 16, 0))
    sizes, mask = int.from_bytes(top[start:], "little"), (1 << bits) - 1
    return ((sizes & mask) + least) * ((sizes >> gap & mask) + least)


def _pixels(file: Any, stored: int) -> Array:
    mode = _CONVERTED.get(file.mode, file.mode)
    if mode not in _PIXEL_BYTES or (file.mode == "P" and "transparency" in file.info):
        raise ValueError(f"the image is {file.mode} or transparent, and only grey and RGB are read")
    check_decoded_size("an image", file.width * file.height * _PIXEL_BYTES[mode], stored)
    tags = getattr(file, "tag_v2", {})
    bits, kind = max(tags.get(_BITS_PER_SAMPLE, (8,))), tags.get(_SAMPLE_FORMAT, (1,))[0]
    if (bits > 8 and mode == "RGB") or (mode, kind) in (("L", 2), ("I", 1)):
        raise ValueError(f"a TIFF with such {bits}-bit samples cannot be read exactly. Use PNG")
    image = np.array(file if mode == file.mode else file.convert(mode))
    return image.astype(image.dtype.newbyteorder("="), copy=False)


def pack(image: Array, name: str, quality: int) -> bytes:
    if image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise ValueError(f"an image has the shape (H, W) or (H, W, 3), unlike {image.shape}")
    name = {"jpg": "jpeg", "tif": "tiff"}.get(name, name)
    grey = image.ndim == 2
    held = ["uint8"]
    if name == "png" or (name == "tiff" and grey):
        held += ["uint16"] if name == "png" else ["uint16", "float32"]
    if image.dtype.name not in held:
        raise ValueError(
            f"{name.upper()} holds {' or '.join(held)}, not {image.dtype.name}. Use NdarrayCodec()"
        )
    if name == "png":
        return png.pack(image)
    if name == "webp" and grey:
        raise ValueError("WebP has no grey images. Use PNG")
    from PIL import Image

    options: Any = {"jpeg": {"quality": quality}, "webp": {"lossless": True}}.get(name, {})
    file = io.BytesIO()
    try:
        Image.fromarray(image.astype(image.dtype.name, copy=False)).save(file, name, **options)
    except OSError as error:
        raise ValueError(f"the image cannot be written as {name.upper()}: {error}") from None
    check_decoded_size("an image", image.nbytes, file.tell())
    return file.getvalue()
