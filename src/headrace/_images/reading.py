"""The samples of an image file of any format. A bad file is a ValueError."""

from __future__ import annotations

import numpy as np

from headrace._core.arrays import Array
from headrace._core.limits import SizeCheck
from headrace._images import pillow, png
from headrace._kernel import image as kernel

JPEG_LIBRARY = kernel.JPEG_LIBRARY
"""It is "" in a build without one, where Pillow decodes JPEG too."""

Encoded = bytes | memoryview


def check_pixels(height: int, width: int, pixel_bytes: int, stored: int) -> None:
    if height * width > kernel.MOST_PIXELS:
        raise ValueError(
            f"its header claims {width:,} x {height:,} pixels, and the limit is "
            f"{kernel.MOST_PIXELS:,}. Cut it into tiles"
        )


def read(data: Encoded, check: SizeCheck = check_pixels, raw: bool = False) -> tuple[Array, int]:
    """An array of height, width and channels, and the EXIF orientation that it is to be shown in.

    The channels are grey or RGB, and perhaps alpha. With `raw` they are whatever the file stores.
    """
    if (name := pillow.format_of(data)) == "Jpeg":
        return _jpeg(data, check, raw)
    if name == "Png" and (samples := png.unpack(data, check)) is not None:
        orientation = pillow.orientation_in(png.chunk_named(b"eXIf", data))
        return samples.reshape(*samples.shape[:2], -1), orientation
    return pillow.read(name, data, check, raw)


def _jpeg(data: Encoded, check: SizeCheck, raw: bool) -> tuple[Array, int]:
    height, width, components, orientation, fault = kernel.jpeg_header(data, verify=False)
    check(height, width, min(components, 3), len(data))
    if JPEG_LIBRARY and not fault and components in (1, 3):
        samples = np.empty((height, width, components), np.uint8)
        if kernel.decode_jpeg(data, samples):
            return samples, orientation
    if fault := fault or kernel.jpeg_header(data, verify=True)[-1]:
        raise ValueError(fault)
    return pillow.read("Jpeg", data, check, raw)[0], orientation
