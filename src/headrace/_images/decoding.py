"""An image as a viewer shows it."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.origins import origin_of
from headrace._core.specs import as_dtype
from headrace._images import png, reading
from headrace._images.reading import Encoded

_WHITE = {"uint8": 255, "uint16": 65535}
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_LUMA = (19595, 38470, 7471)
"""The weights of ITU-R BT.601 in 16 bits, as Pillow has them."""


def decode_image(
    data: Any, channels: int = 3, *, dtype: DTypeLike | None = None, exif: bool = True
) -> Array:
    """Decodes `data`, the bytes of an image file, into an array of height, width and channels.

    It reads JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, and AVIF if Pillow does, and goes by the bytes
    and not the name. The result is what a viewer shows: CMYK and palettes become RGB, and an
    animation gives its first frame. Colour profiles are not applied.

    - `channels`: 1 for grey, 3 for RGB with any transparency laid on white, or 4 for RGBA. 0 gives
      the stored samples, such as the indices of a palette mask, and never scales them.
    - `dtype`: by default uint8, or uint16 for a 16-bit file. Another one scales the values: uint8
      and uint16 span their range, and floats go from 0 to 1.
    - `exif`: whether to turn the image upright by its EXIF orientation. A TIFF always is.

    >>> from PIL import Image
    >>> Image.new("RGBA", (3, 2), (255, 0, 0, 0)).save("clear.png")
    >>> image = hr.decode_image(Path("clear.png").read_bytes())
    >>> image.shape, image[0, 0].tolist()
    ((2, 3, 3), [255, 255, 255])
    """
    channels = check_channels("channels", channels)
    wanted = None if dtype is None else check_dtype(dtype, channels)
    if (encoded := encoded_in(data)) is None:
        raise ArgumentTypeError(
            f"decode_image takes the bytes of a file, not {type(data).__name__}. "
            "For a path, give it Path(path).read_bytes()"
        )
    try:
        pixels = viewed(encoded, channels, exif)
        return np.ascontiguousarray(pixels if wanted is None else cast(pixels, wanted, channels))
    except ValueError as error:
        name = name_in(data) or origin_of(encoded)
        raise FormatError(f"{name}: {error}" if name else str(error)) from None


def name_in(cell: Any) -> str:
    names = (cell.get("__key__"), cell.get("path")) if isinstance(cell, dict) else ()
    return next((os.fsdecode(name) for name in names if isinstance(name, str | bytes) and name), "")


def encoded_in(cell: Any) -> Encoded | None:
    """The file in an element, which may be Hugging Face's `{"bytes", "path"}`."""
    if type(cell) is bytes:
        return cell
    if isinstance(cell, dict):
        data = encoded_in(cell.get("bytes"))
        # It keeps only the path of an image that is in a local file.
        if data or "bytes" not in cell or not (path := name_in(cell)):
            return data
        if not os.path.isfile(path):
            raise FormatError(f"{path}: the row has no bytes, and this is not a local file")
        with open(path, "rb") as file:
            return file.read()
    if isinstance(cell, np.ndarray) and cell.shape == ():
        return encoded_in(cell.item())
    return bytes(cell) if isinstance(cell, bytes | bytearray | memoryview) else None


def check_channels(name: str, value: Any) -> int:
    if isinstance(value, bool) or value not in (0, 1, 3, 4):
        raise ArgumentError(f"{name} must be 1, 3, 4, or 0 for the stored samples, not {value!r}")
    return int(value)


def check_dtype(value: Any, channels: int) -> np.dtype[Any]:
    dtype = as_dtype(value)
    if dtype.name not in (*_WHITE, *_FLOATS) and (channels or dtype.kind not in "iu"):
        raise ArgumentError(f"dtype must be uint8, uint16 or a float, not {dtype}")
    return dtype


def viewed(data: Encoded, channels: int, exif: bool = True) -> Array:
    """In the file's own dtype. A bad file is a ValueError."""
    pixels, orientation = reading.read(data, raw=not channels)
    if channels:
        pixels = _with_channels(png.with_clear_colour(data, pixels), channels)
    if not exif or orientation == 1:
        return pixels
    rows, columns = (-1 if orientation in which else 1 for which in ((3, 4, 6, 7), (2, 3, 7, 8)))
    return pixels[::rows, ::columns].transpose((1, 0, 2) if orientation > 4 else (0, 1, 2))


def _with_channels(pixels: Array, channels: int) -> Array:
    if (count := pixels.shape[2]) == channels:
        return pixels
    white, alpha = _WHITE.get(pixels.dtype.name, 1), None
    if count % 2 == 0:
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha is not None and channels != 4:
        shade = (white - pixels.astype(np.uint32)) * alpha
        pixels = (white - (shade + white // 2) // white).astype(pixels.dtype)
    if channels == 1 and count > 2:
        luma = sum(pixels[..., at : at + 1] * np.uint32(part) for at, part in enumerate(_LUMA))
        return np.asarray((luma + (1 << 15)) >> 16, pixels.dtype)
    made = np.empty((*pixels.shape[:2], channels), pixels.dtype)
    made[..., :3], made[..., 3:] = pixels, white if alpha is None else alpha
    return made


def require_range(pixels: Array, dtype: np.dtype[Any]) -> None:
    """Only a TIFF has samples of other types, and nothing says which of their values is white."""
    if pixels.dtype.name in _WHITE or (pixels.dtype.kind == "f" and dtype.name in _FLOATS):
        return
    if pixels.dtype.kind != "f" or not 0 <= pixels.min() <= pixels.max() <= 1:
        raise ValueError(
            f"its {pixels.dtype} samples go from {pixels.min()} to {pixels.max()}, and cannot be "
            f"scaled to {dtype}. Keep them with channels=0 and dtype=np.{pixels.dtype}"
        )


def cast(pixels: Array, dtype: np.dtype[Any], channels: int) -> Array:
    if pixels.dtype == dtype:
        return pixels
    if not channels:
        with np.errstate(invalid="ignore", over="ignore"):
            made = pixels.astype(dtype)
        if not np.array_equal(made, pixels, equal_nan=True):
            raise ValueError(
                f"{dtype} cannot hold its samples, which channels=0 does not scale. "
                f"Pass dtype=np.{pixels.dtype}"
            )
        return made
    require_range(pixels, dtype)
    scaled = np.divide(
        pixels, _WHITE.get(pixels.dtype.name, 1), dtype="f8" if dtype == "f8" else "f4"
    )
    if dtype.name in _WHITE:
        scaled = np.rint(scaled * _WHITE[dtype.name])
    return np.asarray(scaled, dtype)
