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
    r"""Reads the text file of numbers at `path` into a 2-D array. `"-"` is standard input.

    No value is guessed, padded or dropped. A row that cannot be read raises `FormatError`, with its
    line and the option that would read it.

    - `columns`: indices, which may be negative, or header names, in the order wanted. The other
      columns may hold text, but every row must have them. Names match regardless of case and
      surrounding spaces, unless another matches exactly, and may be in a comment above the data.
    - `dtype`: any integer dtype, float16, bfloat16, float32 or float64. The default is float32, or
      float64 if float32 would change a cell without an exponent by 1 or more, as it would
      `1700000001`. That takes a second reading, for which a pipe's text is kept in memory, and each
      byte range decides for itself.
    - `delimiter`: the text between cells. `r"\s+"` means runs of spaces and tabs, and `" "` exactly
      one space.
    - `comments`: one marker, several, or None. A comment runs to the end of its line.
    - `skip_rows`: lines to skip unread, counting empty lines and comments.
    - `max_rows`: the rows to read from each file. What follows, such as a footer, is not checked.
    - `header`: `"auto"` skips titles, names and units above the data. True also takes the first
      line as the header even if it is numeric. False makes every line a row.
    - `decimal`: `"."` or `","`. A comma can then also be the delimiter, if `delimiter` is left out
      and a header or quoted numbers show it.
    - `na_values`: texts that mark a missing value, besides an empty cell and `NA`. A number matches
      any spelling of itself, so `-999` matches `-999.0`.
    - `fill_value`: what a missing value becomes. An integer dtype needs one that it can hold.
    - `skip_empty_rows`: by default, blank lines and rows of bare delimiters are skipped, but the
      latter are kept if you pass a `fill_value` or `""` in `na_values`. True skips both. False
      keeps the latter, and the blank lines of a table with one column.
    - `widths`: the width of every field in characters, for fields that may touch. A blank field is
      then missing only if `na_values` has `""`.
    - `fortran`: also reads `6.07-277` as `6.07e-277`.
    - `encoding`: a Python codec, which UTF-16 and UTF-32 need. Comments and skipped lines need not
      be valid in it.
    - `offset`, `length`: reads only the rows whose first byte lies in this range. Ranges that tile
      a file give each row once, and never the header. Compressed files, pipes and multi-byte
      encodings other than UTF-8 have no ranges, and are streamed on one thread.
    - `threads`: by default one per core. It never changes the result.

    **Numbers.** Floats are rounded once, to the nearest value of the dtype. Overflow is an error,
    and underflow gives zero. Integers are exact, and may be spelt `1.0` or `1e3`. Those of over 15
    digits need an integer dtype. `+1.`, `.5`, `007`, `1.5D+02`, `nan`, `inf`, `-Infinity` and
    Windows' `-nan(ind)` and `1.#INF` are read. `1_000`, `1,234.5`, `0x10`, `5%`, `(1.25)`, `N/A`
    and U+2212 as a minus are refused. Between semicolons, `1.234` might mean thousands, so it needs
    `decimal="."` unless a number such as `2.5` in the first 100 rows settles it.

    **Delimiters.** The first 16 rows decide the delimiter and the width. It is a tab, semicolon,
    bar or comma, what Excel's `sep=;` says, or else runs of spaces and tabs. Spaces around a cell
    are ignored. Quotes count only with a one-character delimiter, and a cell cannot span lines.

    - Two tabs in a row enclose a missing cell. If every row has as many such gaps and no header
      names them, the file needs `delimiter`.
    - `1,5` on every row could be one number or two, so it is an error unless a header or the suffix
      `.csv` settles it.
    - A delimiter at the end of every row is ignored, unless the header names that column, or there
      is no header and `na_values` has `""`.

    **Headers.** So that a damaged first row is not mistaken for a title, a line above the data is
    read as a row in these cases, and needs `skip_rows` if it is not one:

    - It has the data's width, and at least half of its cells, or of its selected cells, are
      numbers.
    - It has only numbers and gaps, like a count of rows.
    - It is below the header and has a number, or there is no header and it starts with one. Between
      spaces it must start with a number, and with no header be mostly numbers.
    - It has markers such as `ERR`, `OVERLOAD` or `n.d.` in place of numbers, or a time like the
      next row's.

    pandas writes `0,1,2` above unnamed columns. Between commas, that line is a header if the first
    MiB below it has only floats, and a row if any cell is written as an integer. `,0,1,2` is a
    header above three or more float columns or an index that counts from 0, and the index is then
    column 0. `0`, `0,1` and lines such as `,2019,2020` are ambiguous, and ask for `header`. Among
    several files, a header with the same names in another order is an error, unless `columns` has
    names.

    **Odd files.** LF, CRLF and CR may be mixed. A UTF-8 byte-order mark on any line and a final
    Ctrl-Z are ignored. The result is always 2-D, and an empty file has no rows. These are errors:
    text with no row, a short or long row, a footer, a repeated header, NUL outside comments, a
    spreadsheet's `#DIV/0!` or `#N/A` (which are not comments), and a row labelled `Total` or the
    like in an unselected first column. `comments=["#", "Total"]` skips such a row, and
    `comments=None` allows any word there.

    Three faults cannot be detected. A file that is cut inside its last number gives a shorter
    number or a missing value. A first row with unknown words in place of all its numbers is taken
    for a header, unless `header=False`. A row of totals with an unknown label, or none, is read as
    data.

    >>> _ = Path("points.csv").write_text("x,y\n1,2.5\n3,4\n")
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
