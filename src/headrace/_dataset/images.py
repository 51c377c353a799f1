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
        """The elements with `field`, or the element itself, decoded as by `decode_image`, cropped,
        resized as by Pillow's `BILINEAR`, flipped and normalised, in one pass on all threads.

        The field is the `bytes` of a file, or Hugging Face's `{"bytes", "path"}`. `size` is
        `(height, width)`. Without `crop` the image is stretched. `"center"` takes the largest
        centred box of that shape, and `"pad"` fits the whole image between zeros.
        `"random_resized"` follows torchvision: `scale` bounds the box's share of the area, and
        `ratio` its width over its height. `flip` mirrors half of the images. Draws are keyed as in
        `random_map`.

        Floats go from 0 to 1, before `mean` is subtracted and `std` divides. With `channels=0`, the
        stored samples are resized by taking the nearest.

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
