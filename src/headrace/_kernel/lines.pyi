from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = bytes | bytearray | memoryview | NDArray[np.uint8]
_Offsets: TypeAlias = NDArray[np.int64]

def count_lines(text: _Bytes) -> int:
    """How many lines there are. Bytes after the last newline are a line too."""

def find_lines(text: _Bytes, starts: _Offsets, ends: _Offsets) -> int:
    """Writes the bounds of each line, without its LF or CRLF. Returns how many fitted."""

def make_bytes(buffer: _Bytes, starts: _Offsets, ends: _Offsets, out: NDArray[np.object_]) -> None:
    """Sets `out[i]` to `bytes(buffer[starts[i] : ends[i]])`."""

def make_texts(buffer: _Bytes, starts: _Offsets, ends: _Offsets, out: NDArray[np.object_]) -> None:
    """As `make_bytes`, decoded as UTF-8. Raises `UnicodeDecodeError`."""

def copy_spans(
    buffer: _Bytes, starts: _Offsets, ends: _Offsets, out: _Bytes, places: _Offsets, unit: int
) -> None:
    """Copies `buffer[starts[i] : ends[i]]` to `out[places[i] :]`, counting in `unit` bytes."""
