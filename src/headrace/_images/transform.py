"""Decoding, cropping, resizing, flipping and normalising a list of images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._images import reading
from headrace._images.decoding import cast, require_range, viewed
from headrace._images.reading import Encoded
from headrace._kernel import image as kernel

# In the order of the kernel's `Fit` and `Filter`.
FITS = (None, "center", "random_resized", "pad")
FILTERS = (
    "antialiased",
    "bilinear",
    "nearest",
    "bicubic",
    "area",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "mitchellcubic",
)
_NATIVE = (np.uint8, np.uint16, np.float32)


@dataclass(frozen=True)
class Transform:
    """The options of `decode_images`, which has checked them."""

    size: tuple[int, ...] | None
    crop: str | None
    scale: tuple[float, ...]
    ratio: tuple[float, ...]
    flip: bool
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    channels: int
    dtype: np.dtype[Any]
    layout: str
    filter: str

    def shape(self, size: Sequence[int | None] | None, channels: int | None) -> tuple[Any, ...]:
        size = size or (None, None)
        return (channels, *size) if self.layout == "chw" else (*size, channels)

    def options(self, key: int) -> kernel.Options:
        """`key` and an image's number decide its draws."""
        mean, std = np.resize(self.mean or 0.0, 4), np.resize(self.std or 1.0, 4)
        return kernel.Options(
            FITS.index(self.crop),
            self.scale,
            self.ratio,
            self.flip,
            key,
            # Stored samples may be classes, which have no mean.
            FILTERS.index(self.filter if self.channels else "nearest"),
            self.layout == "chw",
            (1 / std).tolist(),
            (-mean / std).tolist(),
        )

    def fill(
        self, options: kernel.Options, files: Sequence[Encoded], numbers: Array, out: Array
    ) -> dict[int, str]:
        """Returns what is wrong with each bad file, by its index."""
        made = out if out.dtype in _NATIVE else np.zeros(out.shape, np.float32)
        left: Sequence[int] = range(len(files))
        if reading.JPEG_LIBRARY:
            left = kernel.from_jpegs(options, files, numbers, made)
        problems = {}
        for at in left:
            try:
                self._place(options, viewed(files[at], self.channels), numbers[at], made[at])
            except ValueError as error:
                problems[at] = str(error)
        if made is not out:
            out[...] = made
        return problems

    def one(self, options: kernel.Options, file: Encoded, number: int) -> Array:
        """For an image whose shape depends on the file. A bad one is a ValueError."""
        pixels = viewed(file, self.channels)
        out = np.empty(self.shape(self.size or pixels.shape[:2], pixels.shape[2]), "f4")
        if self.channels:
            out = out if self.dtype not in _NATIVE else np.empty(out.shape, self.dtype)
            self._place(options, pixels, number, out)
            return out.astype(self.dtype, copy=False)
        # The kernel moves the pixels' indices, which then pick samples of any type. They count
        # from 1, so that the padding picks a row and a column of zeros.
        height, width = pixels.shape[:2]
        places = np.indices((height, width), np.float32).transpose(1, 2, 0) + 1
        out = np.empty(self.shape(self.size or (height, width), 2), np.float32)
        kernel.from_pixels(options, np.ascontiguousarray(places), False, number, out[None])
        rows, columns = (out if self.layout == "chw" else out.transpose(2, 0, 1)).astype(np.intp)
        picked = np.pad(cast(pixels, self.dtype, 0), ((1, 0), (1, 0), (0, 0)))[rows, columns]
        return np.ascontiguousarray(picked.transpose(2, 0, 1) if self.layout == "chw" else picked)

    def _place(self, options: kernel.Options, pixels: Array, number: int, out: Array) -> None:
        require_range(pixels, self.dtype)
        # The colours under clear pixels must not spread to those beside them.
        weighs = self.channels == 4 and bool(self.size) and np.ptp(pixels[..., 3]) > 0
        if weighs:
            pixels = cast(pixels, np.dtype(np.float32), 4)
            pixels[..., :3] *= pixels[..., 3:]
        kernel.from_pixels(options, np.ascontiguousarray(pixels), bool(weighs), number, out[None])
