"""The method that decodes images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from headrace._dataset import lazy
from headrace._dataset.base import dataset_of
from headrace._plan import checks
from headrace._plan.handle import Handle
from headrace._plan.random_state import RandomState

if TYPE_CHECKING:
    from headrace._dataset import Dataset
    from headrace._ops.images import DecodeImages


class Images(Handle):
    def decode_images(
        self,
        field: str | int | None = None,
        *,
        size: Sequence[int] | None = None,
        crop: Literal["center", "random_resized", "pad"] | None = None,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        flip: bool = False,
        mean: Sequence[float] | float | None = None,
        std: Sequence[float] | float | None = None,
        channels: int = 3,
        dtype: DTypeLike = np.uint8,
        layout: Literal["hwc", "chw"] = "hwc",
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Decodes, crops, resizes, flips and normalises an image in each element, on all threads.

        Colours and orientation are those of `decode_image`. The resize is antialiased, and differs
        from Pillow's `crop` and `BILINEAR` resize by a mean of less than 1 in 255. A `shuffle`
        directly after this stage runs before it, so its buffer holds files and not pixels.

        - `field`: the key or index of the image, or None for the element itself. It holds the
          `bytes` of a file, or Hugging Face's `{"bytes", "path"}`. A row with only a path is read
          from that local file.
        - `size`: `(height, width)`. Without it, each image keeps its own size.
        - `crop`: None stretches the whole image. `"center"` takes the largest centred box of that
          shape, `"pad"` fits the whole image between zeros, and `"random_resized"` follows
          torchvision's `RandomResizedCrop`.
        - `scale`, `ratio`: the bounds of a random box's fraction of the area, and of its width over
          its height.
        - `flip`: mirrors half of the images.
        - `dtype`: uint8 and uint16 span their range, and floats go from 0 to 1.
        - `mean`, `std`: what is then subtracted from each channel, and what it is divided by.
        - `channels`: as in `decode_image`. With 0, a mask keeps its stored values, and is resized
          by nearest neighbour.
        - `layout`: `"hwc"` or `"chw"`.
        - `seed`: fixes the crops and flips, together with the epoch and the image's position.

        >>> from PIL import Image
        >>> Image.new("RGB", (40, 30), "white").save("white.jpg")
        >>> files = hr.Dataset.from_tensor_slices([Path("white.jpg").read_bytes()])
        >>> (image,) = files.decode_images(size=(2, 4), dtype=np.float32, layout="chw")
        >>> image.shape, float(image.min())
        ((3, 2, 4), 1.0)
        """
        given: Any = field, size, crop, scale, ratio, flip, mean, std, channels, dtype, layout
        state = RandomState.of(seed)
        if checks.flag("flip", flip) or crop == "random_resized":
            node: DecodeImages = lazy.AugmentImages(
                self._node, *given, random_state=state, name=name
            )
        else:
            node = lazy.DecodeImages(self._node, *given, name=name)
        return dataset_of(node, self)
