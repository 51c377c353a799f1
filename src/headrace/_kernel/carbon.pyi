import numpy as np
from numpy.typing import NDArray

SLACK: int

class PageError(Exception): ...

def split(
    page: NDArray[np.uint8],
    length_bytes: int,
    bounds: NDArray[np.int32],
    nulls: NDArray[np.bool],
    out: NDArray[np.uint8],
) -> None: ...
def is_ascii(text: NDArray[np.uint8]) -> bool: ...
def look_up(
    keys: NDArray[np.uint8], table: NDArray[np.int32], picks: NDArray[np.int32]
) -> None: ...
def measure(
    bounds: NDArray[np.int32], picks: NDArray[np.int32], out_bounds: NDArray[np.int32]
) -> int: ...
def gather(
    text: NDArray[np.uint8],
    bounds: NDArray[np.int32],
    picks: NDArray[np.int32],
    out: NDArray[np.uint8],
) -> None: ...
def widen_triples(page: NDArray[np.uint8], out: NDArray[np.int32]) -> None: ...
def fixed_decimals(
    page: NDArray[np.uint8],
    width: int,
    precision: int,
    nulls: NDArray[np.bool],
    out: NDArray[np.uint8],
) -> None: ...
def tagged_decimals(
    text: NDArray[np.uint8],
    bounds: NDArray[np.int32],
    precision: int,
    scale: int,
    nulls: NDArray[np.bool],
    out: NDArray[np.uint8],
) -> None: ...
def expand_runs(
    runs: NDArray[np.uint8], values: NDArray[np.int32], out: NDArray[np.int32]
) -> None: ...
def row_places(block: NDArray[np.uint8], places: NDArray[np.int32]) -> None: ...
