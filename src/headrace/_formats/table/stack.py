"""Reading many tables of one shape into one array."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace._core.arrays import aligned
from headrace._core.blocks import Columns, Item, around
from headrace._core.errors import ArgumentError, FormatError, HeadraceError, StoreError
from headrace._core.pool import in_order, thread_count
from headrace._core.settings import Settings, settings
from headrace._formats.table import dialect_cache
from headrace._formats.table.delimiters import is_csv
from headrace._formats.table.reader import Header, SmallTable, TableFormat, TableReader
from headrace._formats.table.whole import read_range, table_of, widening
from headrace._kernel import table as kernel
from headrace._storage.compression import SUFFIXES
from headrace._storage.files import File
from headrace._storage.paths import STDIN, PathLike, as_patterns, expand
from headrace._storage.reads import record_read
from headrace._storage.remote.store import REQUESTS
from headrace._storage.urls import StorageOptions, Url

Shape = tuple[int, int]

_SAMPLED_FILES = 5
_CELL_BYTES = 40
"""A generous estimate of the memory for one cell, as text and as a value."""


def read_tables(
    files: PathLike | Iterable[PathLike],
    *,
    storage_options: StorageOptions = None,
    **table_options: Any,
) -> NDArray[Any]:
    """Reads `files` that hold tables of one shape into a 3-D array.

    `table_options` are those of `read_table`, without `offset` and `length`.

    >>> for n in range(3):
    ...     np.savetxt(f"run{n}.txt", np.full((4, 2), n))
    >>> hr.read_tables("run*.txt").shape
    (3, 4, 2)
    """
    format = TableFormat.of(**table_options)
    paths = expand(map(record_read, as_patterns(files, storage_options)))
    if len(paths) < 2:
        empty = np.empty((0, 0, format.known_width or 0), format.dtype)
        return read_range(paths[0], 0, -1, format, widens=True)[np.newaxis] if paths else empty
    return widening(partial(_stacked, paths), format)


def _stacked(paths: Sequence[str], format: TableFormat) -> NDArray[Any]:
    shape, reference, header = common_shape(paths, format)
    tables = np.empty((len(paths), *shape), format.dtype)
    threads = thread_count(format.threads)
    if isinstance(reference, Url):
        threads, step = requests_for(shape, settings()), 1
    else:
        file_bytes = max(File(reference).size or 0, 1 << 12)
        step = max(min(4 * settings().block_bytes // file_bytes, len(paths) // threads), 1)

    def read(start: int) -> dict[int, Exception]:
        part = slice(start, start + step)
        return _read_into(tables[part], paths[part], format, reference, header)

    with closing(in_order(read, range(0, len(paths), step), threads)) as results:
        for errors in results:
            if errors:
                raise errors[min(errors)]
    return tables


def common_shape(paths: Sequence[str], format: TableFormat) -> tuple[Shape, str, Header]:
    """The commonest shape among a few of the files, a path that has it, and that file's names.

    If none of those files can be read, it raises the first one's error.
    """
    spread = dict.fromkeys(paths[n * len(paths) // _SAMPLED_FILES] for n in range(_SAMPLED_FILES))
    votes: Counter[Shape] = Counter()
    first_with: dict[Shape, tuple[str, Header]] = {}
    errors: list[Exception] = []
    for path in spread:
        try:
            file = File(path, format.compression)
            if file.size is None:
                raise ArgumentError(f"{path}: a pipe can be read only once: use read_table")
            rows, columns = table_of(reader := format.open(file)).shape
        except StoreError:  # Another shape might win if this file were left out.
            raise
        except (HeadraceError, OSError) as error:
            errors.append(error)
            continue
        first_with.setdefault((rows, columns), (file.path, reader.names))
        votes[rows, columns] += 1
        if votes[rows, columns] == 2 and rows:
            break
    if not votes:
        raise errors[0]
    shape = max(votes, key=lambda shape: (shape[0] > 0, votes[shape]))
    return shape, *first_with[shape]


def requests_for(shape: Shape, sizes: Settings) -> int:
    """How many files to fetch from a store at once. Twice as many tables may be held."""
    return max(min(REQUESTS, sizes.queue_bytes // max(_CELL_BYTES * shape[0] * shape[1], 1)), 1)


def read_stack(
    paths: Sequence[str], format: TableFormat, shape: Shape, reference: str, header: Header = None
) -> list[Item]:
    """The tables of listed files, with a `Failure` for each that is bad or unlike `reference`."""
    tables = aligned((len(paths), *shape), format.dtype)
    errors = _read_into(tables, paths, format, reference, header, listed=True)
    return list(around(Columns(tables, len(paths)), errors))


def _read_into(
    tables: NDArray[Any],
    paths: Sequence[str],
    format: TableFormat,
    reference: str,
    header: Header,
    listed: bool = False,
) -> dict[int, Exception]:
    """Returns the errors of the files that it could not read, by index."""
    names, all_csv = _plain_names(paths, format)
    shape = tables.shape[1:]
    cached = dialect_cache.entries_for(repr(format), all_csv, (shape, reference))
    raw = tables.view(np.uint8)
    errors: dict[int, Exception] = {}
    before = tuple(old.rules for old in tuple(cached))
    for index in kernel.read_files(names, before, raw, listed):
        one = slice(index, index + 1)
        name, _ = _plain_names(paths[one], format)
        plain = name != b"\0"
        added = tuple(new.rules for new in tuple(cached) if new.rules not in before)
        if added and not kernel.read_files(name, added, raw[one]):
            continue
        try:
            file = File(paths[index], format.compression)
            reader = TableReader(file, format) if plain else format.open(file)
            tables[index] = _of_shape(reader, shape, reference)
            if reader.names and len(format.names) != format.known_width:
                reader.refuse_reordered(header, reference)
        except StoreError:
            raise
        except (HeadraceError, OSError) as error:
            errors[index] = error
            continue
        if plain and isinstance(reader, TableReader):
            new = reader.cache_entry(all_csv, stops_early=format.max_rows == shape[0])
            # An entry that cannot read its own file would only evict useful ones.
            if new and not kernel.read_files(name, (new.rules,), raw[one].copy()):
                cached.appendleft(new)
    return errors


def _plain_names(paths: Sequence[str], format: TableFormat) -> tuple[bytes, bool]:
    """The paths, each ended by a NUL and empty unless the kernel can open it by itself, and
    whether all are CSV files."""
    names = "\0".join([*paths, ""])
    if names.count("\0") != len(paths):
        raise ArgumentError("a path holds a NUL character")
    # Most files have the same extension, and then the first one answers for all of them.
    ending = os.path.splitext(paths[0])[1] + "\0"
    alike = len(ending) > 1 and names.count(ending) == len(paths)
    all_csv = (alike and ending.lower() == ".csv\0") or all(map(is_csv, paths))
    if format.compression or format.transcoded:
        return bytes(len(paths)), all_csv
    packed = tuple(SUFFIXES) if format.compression is None else ()
    if not alike or paths[0].lower().endswith(packed) or ":" in names:
        plain = ["" if p.lower().endswith(packed) or p == STDIN or "://" in p else p for p in paths]
        names = "\0".join([*plain, ""])
    return os.fsencode(names), all_csv


def _of_shape(
    reader: TableReader | SmallTable, shape: tuple[int, ...], reference: str
) -> NDArray[Any]:
    table = table_of(reader)
    if table.shape != shape:
        option = "max_rows" if table.shape[1] == shape[1] else "columns"
        advice = f": {option} can cut them all to one" * bool(table.size)
        raise FormatError(
            f"{reader.where()}: this table has shape {table.shape}, expected {shape} "
            f"as in {reference}. Every file must have the same shape{advice}"
        )
    return table
