from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = NDArray[np.uint8]
_Integers: TypeAlias = NDArray[np.int64]
_Version: TypeAlias = tuple[bytes, int, int, int]
"""A path, with the size, the time of change in nanoseconds and the inode that it must have."""
_Groups: TypeAlias = _Bytes | tuple[int, int, int]
"""In memory, or in a file: its descriptor, where the groups start, and their number."""

def seal(groups: _Bytes, key: int) -> None:
    """Writes each group's checksum. native/offsets/index.h has the layout."""

def locate(
    groups: _Groups, width: int, key: int, numbers: _Integers, starts: _Integers, ends: _Integers
) -> bool:
    """Writes the bounds of these records. False if a group is damaged or missing."""

def read(version: _Version, start: int, count: int) -> bytes | int:
    """Opens, reads and checks a file. Gives the bytes, or an errno, which is 0 if it changed."""

def read_into(version: _Version, start: int, out: memoryview) -> int | None:
    """As `read`, filling `out`."""

def read_files(paths: list[bytes], most_bytes: int) -> list[bytes | None]:
    """None for each file that cannot be read, or is larger."""

class Files:
    def add(self, version: _Version, base: int) -> None: ...
    def gather(
        self, starts: _Integers, ends: _Integers, places: _Integers, out: _Bytes
    ) -> tuple[int, int] | None:
        """Reads each range to its place. Gives a file and its errno, which is 0 if it changed."""

class MappedFile:
    def __init__(self, version: _Version) -> None: ...

class Rows:
    """native/offsets/rows.h has the layout."""

    def __init__(self, parts: int, part_bytes: int, widen: bool) -> None: ...
    def add(
        self,
        file: MappedFile,
        first: int,
        rows: int,
        stride: int,
        chunk_rows: int,
        starts: NDArray[np.int64],
    ) -> None: ...
    def gather(
        self, numbers: NDArray[np.int64], out: NDArray[np.uint8], use_maps: bool
    ) -> tuple[int, int] | None:
        """Gives the number of a file that failed, and an errno, which is 0 if it changed."""
