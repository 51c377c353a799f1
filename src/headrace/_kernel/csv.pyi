from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Cells:
    """Rows of equally many cells, without their padding and quotes."""

    def __init__(self, cells: Sequence[bytes], width: int) -> None: ...
    @property
    def rows(self) -> int: ...
    def strings(self, columns: Sequence[int]) -> tuple[bytes, NDArray[np.int64]]:
        """The cells end to end, column after column; where each starts, and where the last ends."""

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

class Columns:
    def __init__(
        self,
        numbers: Sequence[tuple[int, str, str, int | None]],
        texts: Sequence[int],
        markers: Sequence[bytes],
    ) -> None:
        """One of `numbers` has its position, dtype, decimal sign and a missing value's bits."""

    def read(self, cells: Cells, wide: bool = True) -> list[Any]:
        """The bytes of each of `numbers`, or None if a cell is neither a plain number that fits nor
        a marker that is filled. Then the `strings` of each of `texts`, or None if not ASCII."""

    def split_and_read(self, dialect: Dialect, text: bytes) -> tuple[Cells, list[Any]] | None: ...

def find_patterns(
    parts: tuple[Cells, ...], columns: Sequence[int], markers: Sequence[bytes], wide: bool = True
) -> list[set[bytes]]:
    """As that of native/csv/patterns.h. All parts have one width."""
