"""Cells that are image files. A bad one is a ValueError."""

from __future__ import annotations

import io
from typing import Any

from headrace._core.arrays import Array
from headrace._core.limits import check_decoded_size, check_image_cell
from headrace._images import png, reading


def unpack(cell: bytes | memoryview) -> Array:
    """As stored, and not turned by its EXIF orientation, which would change a field's shape."""
    image, _ = reading.read(cell, check_image_cell)
    return image[..., 0] if image.shape[2] == 1 else image


def pack(image: Array, name: str, quality: int) -> bytes:
    if image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)) or not image.size:
        raise ValueError(
            f"an image has the shape (H, W), (H, W, 3) or (H, W, 4), unlike {image.shape}"
        )
    name = {"jpg": "jpeg", "tif": "tiff"}.get(name, name)
    if image.shape[2:] == (4,) and name not in ("png", "tiff"):
        raise ValueError(f"{name.upper()} does not always keep an alpha channel. Use PNG")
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
