"""A block of byte strings that still lie in the buffer they were read into."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns
from headrace._kernel.lines import make_bytes


class Spans(Block):
    """Row `i` is `buffer[starts[i] : ends[i]]`. The rows ascend, and may have gaps between them."""

    __slots__ = ("buffer", "ends", "starts")

    def __init__(
        self, buffer: bytes | memoryview, starts: NDArray[np.int64], ends: NDArray[np.int64]
    ) -> None:
        self.buffer = buffer
        self.starts = starts
        self.ends = ends

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def nbytes(self) -> int:
        text = int(self.ends[-1] - self.starts[0]) if len(self) else 0
        return text + self.starts.nbytes + self.ends.nbytes

    def cut(self, start: int, stop: int) -> Spans:
        return Spans(self.buffer, self.starts[start:stop], self.ends[start:stop])

    def take(self, rows: Array) -> Columns:
        # As objects, so that a few rows do not keep a whole buffer alive.
        return Columns(Spans(self.buffer, self.starts[rows], self.ends[rows]).columns(), len(rows))

    def elements(self) -> list[bytes]:
        strings: list[bytes] = self.columns().tolist()
        return strings

    def columns(self) -> NDArray[np.object_]:
        strings = np.empty(len(self), object)
        self.write_to(strings)
        return strings

    def write_to(self, strings: NDArray[np.object_]) -> None:
        make_bytes(self.buffer, self.starts, self.ends, strings)
