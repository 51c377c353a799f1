from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MOST_LINE_BYTES: int

class Problem:
    fault: str
    """One of the names in native/literal/cells.h."""
    axis: int
    found: bytes

class Cells:
    lines: int
    """How many lines were good. If there is a problem, it is in the next."""
    problem: Problem | None
    def place(self, array: NDArray[np.uint8], listed: NDArray[np.uint64]) -> int:
        """Copies the values to `array` and sets their bits in `listed`. Counts the new bits."""

def parse(text: bytes | memoryview, type: str, sizes: Sequence[int]) -> Cells:
    """`text` is whole lines of cells, and `type` is XLA's name, such as "f32"."""

def print(values: NDArray[np.uint8], type: str, sizes: Sequence[int], first: int) -> bytes:
    """The lines of `values`, of which the first is cell number `first` in C order."""
