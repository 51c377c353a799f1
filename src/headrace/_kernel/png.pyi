import numpy as np
from numpy.typing import NDArray

def join_data(
    files: NDArray[np.uint8],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    out: NDArray[np.uint8],
    out_ends: NDArray[np.int64],
) -> str: ...
def unfilter(
    images: list[bytes], row_bytes: int, pixel_bytes: int, wide: bool, out: NDArray[np.uint8]
) -> bool: ...
