"""A labelled grid of images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._cli.output import printable, shortened
from headrace._cli.pictures import Picture
from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError
from headrace._dataset import Dataset
from headrace._images.decoding import viewed

_MOST_SIDE = 512


class GridOptions(NamedTuple):
    images: int
    augmentation: dict[str, Any]
    """Arguments of `decode_images`."""


def _pixels(picture: Picture, number: int, augmentation: dict[str, Any]) -> Array:
    if isinstance(content := picture.content, Exception):
        raise ValueError(str(content).removeprefix(f"{picture.name}: "))
    if isinstance(content, np.ndarray):
        pixels = content if content.shape[2] <= 4 else content.transpose(1, 2, 0)
        if pixels.dtype != np.uint8:  # Any normalisation is undone, as near as can be told.
            pixels = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
            low, high = min(pixels.min(), 0), max(pixels.max(), 1)
            pixels = (pixels - low) / (high - low)
        return pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels
    height, width = viewed(content, 3).shape[:2]
    shrink = max(height / _MOST_SIDE, width / _MOST_SIDE, 1)
    options: Any = {"size": (math.ceil(height / shrink), math.ceil(width / shrink))} | augmentation
    options["seed"] = augmentation.get("seed", 0) * 1000 + number
    (made,) = Dataset.from_tensors(content).decode_images(**options)
    return np.asarray(made)


def grid_of(title: str, pictures: Sequence[Picture], options: GridOptions, notes: list[str]) -> Any:
    from matplotlib.figure import Figure

    across = math.ceil(math.sqrt(1.5 * len(pictures))) if len(pictures) > 6 else len(pictures)
    down = math.ceil(len(pictures) / across)
    figure = Figure((max(2 * across, 5), 2.2 * down + 0.4), dpi=120, layout="constrained")
    figure.suptitle(shortened(printable(title), 20 * max(across, 2)))
    for number, picture in enumerate(pictures):
        panel = figure.add_subplot(down, across, number + 1, xticks=[], yticks=[])
        lines = filter(None, (picture.label, picture.name.rpartition("/")[2]))
        panel.set_title("\n".join(shortened(printable(line), 26) for line in lines), size="small")
        try:
            panel.imshow(_pixels(picture, number, options.augmentation))
        except ValueError as error:
            if isinstance(error, ArgumentError):
                raise
            panel.text(0.5, 0.5, "cannot be decoded", ha="center", color="red")
            notes.append(f"{picture.name}: {error}")
    return figure
