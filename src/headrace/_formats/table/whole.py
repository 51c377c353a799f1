"""Reading a whole table into one array."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import tee
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from headrace._core.blocks import Failure, Item
from headrace._core.errors import ArgumentError
from headrace._core.pool import in_order, thread_count
from headrace._core.settings import settings
from headrace._formats.table import text
from headrace._formats.table.messages import RoundingError
from headrace._formats.table.reader import SmallTable, TableFormat, TableReader, first_rows
from headrace._storage.files import File
from headrace._storage.paths import PathLike, as_path
from headrace._storage.reads import record_read
from headrace._storage.urls import StorageOptions


def read_table(
    path: PathLike,
    *,
    columns: int | str | Iterable[int | str] | None = None,
    dtype: DTypeLike | None = None,
    delimiter: str | None = None,
    comments: str | Iterable[str] | None = "#",
    skip_rows: int = 0,
    max_rows: int | None = None,
    header: bool | Literal["auto"] = "auto",
    decimal: str | None = None,
    na_values: str | float | Iterable[str | float] = (),
    fill_value: float = np.nan,
    widths: Sequence[int] | None = None,
    fortran: bool = False,
    encoding: str = "utf-8",
    compression_type: str | None = None,
    skip_empty_rows: bool | None = None,
    offset: int = 0,
    length: int = -1,
    threads: int | None = None,
    storage_options: StorageOptions = None,
) -> NDArray[Any]:
    """A text file of numbers as a 2-D array, correctly rounded to `dtype`.

    That is float32 by default, or float64 if float32 would change a number such as 1700000001.
    The delimiter and any header are found from the top of the file. With `offset` and `length`,
    it gives the rows whose first byte lies in that range. docs/tables.md has every option.

    >>> _ = Path("points.csv").write_text("x,y\\n1,2.5\\n3,4\\n")
    >>> hr.read_table("points.csv", columns=["y", "x"])
    array([[2.5, 1. ],
           [4. , 3. ]], dtype=float32)
    """
    options = dict(locals())
    del options["path"], options["offset"], options["length"], options["storage_options"]
    format = TableFormat.of(**options)
    return read_range(as_path(path, storage_options), offset, length, format, widens=True)


def read_range(
    path: str, offset: int, length: int, format: TableFormat, widens: bool
) -> NDArray[Any]:
    whole = (offset, length) == (0, -1)
    file = File(record_read(path), format.compression, whole)
    start, stop = file.byte_range(offset, length)
    if format.transcoded and not whole:
        raise ArgumentError(
            f"{file.path}: text in encoding={format.encoding!r} cannot be read by byte range. "
            "Leave out offset and length"
        )
    # A pipe can be read only once, so its text is kept for a second reading.
    kept = file.size is None and format.refuses_rounding
    copies = list(tee(text.chunks(file, format, settings().block_bytes))) if kept else []

    def read(format: TableFormat) -> NDArray[Any]:
        if copies:
            return table_of(TableReader(file, format, (chunk for chunk in copies.pop())))
        return table_of(format.open(file) if whole else TableReader(file, format), start, stop)

    return widening(read, format) if widens else read(format)


def widening(read: Callable[[TableFormat], NDArray[Any]], format: TableFormat) -> NDArray[Any]:
    with suppress(RoundingError):
        return read(format)
    return read(replace(format, dtype=np.dtype(np.float64)))


def table_of(
    reader: TableReader | SmallTable, start: int = 0, stop: int | None = None
) -> NDArray[Any]:
    """Raises the first bad row's error. A `SmallTable` is always given whole."""
    if isinstance(reader, SmallTable):
        return reader.rows
    options = reader.options
    table = np.empty((0, reader.row_length or 0), options.dtype)
    filled = 0
    if reader.seekable:
        # Splits are larger than in a stream, since no consumer waits for the first one.
        size = 2 * settings().block_bytes
        stop = reader.file.size or 0 if stop is None else stop
        reader.file.expect(start, stop)
        splits = list(reader.splits(start, stop, size))
        items = _in_parallel(reader, splits)
    else:
        splits = []
        items = reader.stream(settings().block_bytes)
    with closing(items):
        for item in first_rows(items, options.max_rows):
            if isinstance(item, Failure):
                raise item.release()
            needed = filled + len(item)
            if not filled:
                # Pages that are never written cost nothing, so the guess can be generous.
                likely = needed * len(splits) * 9 // 8 if len(splits) > 1 else needed
                rows = min(likely, options.max_rows or likely)
                table = np.empty((rows, table.shape[1]), table.dtype)
            elif needed > len(table):
                # Resizing moves pages without copying, but zeroes those it adds, so it adds few.
                table.resize((needed + needed // 16, table.shape[1]), refcheck=False)
            table[filled:needed] = item.columns()
            filled = needed
    table.resize((filled, table.shape[1]), refcheck=False)
    return table


def _in_parallel(reader: TableReader, splits: list[tuple[int, int]]) -> Generator[Item, None, None]:
    def until_failure(split: tuple[int, int]) -> list[Item]:
        items = []
        for item in reader.items_in(*split, split[1] - split[0]):
            items.append(item)
            if isinstance(item, Failure):
                break
        return items

    threads = max(min(thread_count(reader.options.threads), len(splits)), 1)
    with closing(in_order(until_failure, splits, threads)) as results:
        for items in results:
            yield from items
