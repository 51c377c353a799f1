from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_PIXELS: int
JPEG_LIBRARY: str

class Options:
    def __init__(
        self,
        fit: int,
        scale: Sequence[float],
        ratio: Sequence[float],
        flip: bool,
        key: int,
        filter: int,
        planar: bool,
        factor: Sequence[float],
        offset: Sequence[float],
    ) -> None: ...

def from_jpegs(
    options: Options,
    files: Sequence[bytes | memoryview],
    numbers: NDArray[np.int64],
    out: NDArray[Any],
) -> list[int]:
    """Returns the indices of the files that it left."""

def from_pixels(
    options: Options, pixels: NDArray[Any], premultiplied: bool, number: int, out: NDArray[Any]
) -> None: ...
def decode_jpeg(file: bytes | memoryview, out: NDArray[np.uint8]) -> bool: ...
def jpeg_header(file: bytes | memoryview, verify: bool) -> tuple[int, int, int, int, str]:
    """The height, width, components and orientation, and what is wrong with the file, if any."""
