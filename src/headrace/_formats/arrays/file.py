"""One file of equally long arrays, as a reader of their rows.

The rows are taken to lie evenly over the file's bytes, so the engine cuts them into splits and
partitions as it does lines.
"""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Item, around, from_columns
from headrace._core.errors import ArgumentError, FormatError
from headrace._formats.arrays.stored import Lost, StoredArray, Streamed
from headrace._formats.arrays.values import Problems, column_of, spec_for
from headrace._formats.reader import MAX_RECORD_BYTES, Reader
from headrace._plan.protocol import ALL
from headrace._storage.files import File

# The groups decide the order of a global shuffle, so these two can never change.
GROUP_BYTES = 2 << 20
MOST_GROUP_BYTES = 256 << 20
_MOST_GROWTH = 1 << 20
"""The rows may take this many times the size of their file. Zeros in zstd take 30,000."""
_SPLIT_BLOCKS = 4


def chosen(path: str, names: Collection[str], columns: Sequence[str] | None) -> Sequence[str]:
    """By default they are sorted, since files that were written in another order are alike."""
    for name in columns or ():
        if name not in names:
            known = ", ".join(map(repr, sorted(names)[:20])) or "none"
            raise ArgumentError(f"{path}: there is no column {name!r}. It has {known}")
    return columns or sorted(names)


def unreadable(path: str, name: str, why: object) -> FormatError:
    """For one of a file's arrays, or for its only one, which has no name."""
    if not name:
        return FormatError(f"{path}: it holds {why}")
    return FormatError(f"{path}: {name!r} holds {why}. Leave it out with columns=")


class ArrayFile(Reader):
    def __init__(self, file: File, arrays: Mapping[str, StoredArray] | StoredArray) -> None:
        named = {"": arrays} if isinstance(arrays, StoredArray) else arrays
        self._names = None if isinstance(arrays, StoredArray) else list(named)
        self.arrays = list(named.values())
        self.file, self.splittable = file, not any(isinstance(a, Streamed) for a in self.arrays)
        self.cheap = all(array.layout for array in self.arrays)
        """Whether any row is cheap to read."""
        self.row_bytes = sum(array.row_bytes for array in self.arrays)
        _check_sizes(file, named)
        leaves = []
        for name, array in named.items():
            try:
                leaves.append(spec_for(array.dtype, array.shape))
            except TypeError as error:
                raise unreadable(file.path, name, error) from None
        self.spec = self._nest(leaves) if self.count else None
        self._cut_rows, self.group_rows = _steps(self.arrays)

    @property
    def count(self) -> int:
        return self.arrays[0].count

    def _nest(self, leaves: list[Any]) -> Any:
        return leaves[0] if self._names is None else dict(zip(self._names, leaves, strict=True))

    def columns(self, values: Sequence[Array], problems: Problems) -> Any:
        """The batch of elements, from some rows of each array."""
        pairs = zip(values, self.arrays, strict=True)
        return self._nest([column_of(rows, array.dtype, problems) for rows, array in pairs])

    def error(self, row: int, problem: str) -> FormatError:
        return FormatError(f"{self.file.path}, row {row} (counting from 0): {problem}")

    def before(self, offset: int) -> int:
        """How many rows are taken to begin before this offset."""
        return min(-(-offset * self.count // (self.file.size or 1)), self.count)

    def read(self, start: int, stop: int) -> Iterator[Item]:
        return self.read_within(start, stop, (0, ALL))

    def split_bytes(self, block_bytes: int) -> int:
        return block_bytes * (_SPLIT_BLOCKS if self.cheap else 1)

    def read_within(self, start: int, stop: int, borders: tuple[int, int]) -> Iterator[Item]:
        """Only a partition may begin inside a chunk, since there may be fewer chunks than those."""
        first, last = map(self.before, borders)
        cut, end = (
            min(row + -row % self._cut_rows, last) for row in map(self.before, (start, stop))
        )
        begin = first if start == borders[0] else cut
        step = self.group_rows * (_SPLIT_BLOCKS if self.cheap else 1)
        for low, high in pairwise(sorted({begin, *range(cut, end, step), end})):
            lost: Lost = []
            values = [array.read(low, high, lost) for array in self.arrays]
            yield from self._items(range(low, high), values, lost)

    def take(self, rows: Array) -> Iterator[Item]:
        """Ascending rows of one group."""
        lost: Lost = []
        low, high = int(rows[0]), int(rows[-1]) + 1
        values = [array.read(low, high, lost)[rows - low] for array in self.arrays]
        return self._items(rows, values, lost)

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        """The blocks have one size, so that no setting changes how much of a damaged file comes."""
        lost: Lost = []
        blocks = zip(*(array.blocks(self.group_rows, lost) for array in self.arrays), strict=True)
        for low, values in zip(count(0, self.group_rows), blocks):
            yield from self._items(range(low, low + len(values[0])), values, lost)

    def _items(self, rows: range | Array, values: Sequence[Array], lost: Lost) -> Iterator[Item]:
        problems: Problems = {}
        block = from_columns(self.columns(values, problems), len(rows))
        for span, why in reversed(lost):
            numbers = np.asarray(rows)
            places = np.flatnonzero((numbers >= span.start) & (numbers < span.stop))
            problems |= dict.fromkeys(places.tolist(), why)
        return around(block, {at: self.error(rows[at], why) for at, why in problems.items()})


def _check_sizes(file: File, arrays: Mapping[str, StoredArray]) -> None:
    if not arrays:
        raise FormatError(f"{file.path}: it holds no array with rows")
    by_length: dict[int, list[str]] = {}
    for name, array in arrays.items():
        by_length.setdefault(array.count, []).append(name)
    rows = max(by_length)
    if len(by_length) > 1:
        lengths = ", ".join(f"{name!r} has {a.count:,}" for name, a in list(arrays.items())[:20])
        raise FormatError(
            f"{file.path}: its arrays differ in their number of rows: {lengths}. "
            f"Choose those that belong together, as with columns={by_length[rows]}"
        )
    size = sum(array.row_bytes for array in arrays.values())
    if rows and not 0 < size <= MAX_RECORD_BYTES:
        raise FormatError(
            f"{file.path}: a row has {size:,} bytes, and must have 1 to {MAX_RECORD_BYTES:,}"
        )
    total = rows * sum(array.stride for array in arrays.values())
    if file.size and rows > 1 and total > _MOST_GROWTH * file.size:
        raise FormatError(
            f"{file.path}: it promises {total:,} bytes of rows, which its {file.size:,} bytes "
            "cannot hold. It is damaged, or its arrays were never written"
        )


def _steps(arrays: Sequence[StoredArray]) -> tuple[int, int]:
    """The rows between the cheap places to cut, and those of a group, which is a multiple.

    Cuts follow the chunks of the widest array. They lie far enough apart that little is decoded
    twice for the other arrays, whose chunks they may pass through.
    """
    width = max(sum(max(array.row_bytes, array.stride) for array in arrays), 1)
    *others, widest = sorted(arrays, key=lambda array: (array.chunk_rows > 1, array.row_bytes))
    shared = sum(a.chunk_rows * a.row_bytes for a in others if widest.chunk_rows % a.chunk_rows)
    chunks = max(2 * shared // (width * widest.chunk_rows), 1)
    cut = min(chunks * widest.chunk_rows, max(MOST_GROUP_BYTES // width, 1))
    return cut, cut * max(GROUP_BYTES // (width * cut), 1)
