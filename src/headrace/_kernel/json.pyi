from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = bytes | bytearray | memoryview | NDArray[np.uint8]
_Offsets: TypeAlias = NDArray[np.int64]

MOST_DEPTH: int
TEXT_ROOM: int

def parse(
    text: _Bytes,
    starts: _Offsets,
    ends: _Offsets,
    paths: Sequence[tuple[Sequence[str], int]],
    exact: bool,
    texts: NDArray[np.uint8],
) -> tuple[list[tuple[list[int], Any, Any, Any, Any]], list[int]]:
    """The `Table` of native/json/records.h. An empty array of int64 is None."""

def frame(
    text: _Bytes, in_array: bool
) -> tuple[_Offsets, _Offsets, _Offsets, int, int, bool, bool]:
    """The `Frames` of native/json/framing.h."""

def depth_of(text: _Bytes) -> int:
    """The most objects and lists that are open at once."""

def make_texts(buffer: _Bytes, starts: _Offsets, ends: _Offsets, out: NDArray[np.object_]) -> None:
    """As that of `lines`, but faster, since it trusts the text to be valid UTF-8."""
