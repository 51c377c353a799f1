from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Cells:
    """Rows of equally many cells, without their padding and quotes."""

    def __init__(self, cells: Sequence[bytes], width: int) -> None: ...
    @property
    def rows(self) -> int: ...
    def strings(self, columns: Sequence[int], bounds: NDArray[np.int64]) -> tuple[bytes, bool]:
        """The cells end to end, column after column, and whether all are ASCII. `bounds` gets
        where each starts, and where the last ends."""

class Dialect:
    """That of native/csv/cells.h."""

    def __init__(
        self,
        delimiter: str,
        spaces: bytes,
        quotes: bool,
        backslash: bool,
        multiline: bool,
        quotes_may_be_text: bool,
        comments: Sequence[bytes],
        width: int,
        named: int,
        header: Sequence[bytes],
        keeps_empty_rows: bool,
    ) -> None: ...
    def split(self, text: bytes, wide: bool = True) -> Cells | None:
        """None unless the text is only good and empty rows. `wide=False` does without AVX2."""

class Numbers:
    def __init__(
        self, columns: Sequence[tuple[int, str, str, int | None]], markers: Sequence[bytes]
    ) -> None:
        """Each column has its position, dtype, decimal sign and the bits of a missing value."""

    def read(self, cells: Cells, arrays: tuple[NDArray[Any], ...], wide: bool = True) -> list[int]:
        """Fills an array for each column. Returns the indices of those with a cell that is
        neither a plain number that fits nor a marker that is filled."""

def find_patterns(
    parts: tuple[Cells, ...], columns: Sequence[int], markers: Sequence[bytes]
) -> list[set[bytes]]:
    """Each column's distinct cells once every digit but a leading zero is 9. A marker is b""."""
