"""Columnar files as one table: a schema, and groups of rows whose columns can be read."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, FormatError
from headrace._formats import arrow
from headrace._formats.columnar.filters import Filters
from headrace._formats.columnar.footers import Footers, Group, TableListing
from headrace._formats.columnar.matching import Bounds, Conditions, Expression, Matcher
from headrace._plan.protocol import ALL
from headrace._schema.unischema import Unischema
from headrace._storage.errors import noticing_changes
from headrace._storage.paths import as_patterns
from headrace._storage.urls import StorageOptions

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ScanOptions:
    """A format may leave out the rows that lie outside of this range, or that cannot match."""

    start: int
    stop: int
    matcher: Matcher | None
    block_bytes: int | None
    """The approximate size limit of a batch."""
    threads: bool
    """Whether a large group may be read by several threads."""


ColumnBatches = Generator[tuple[int, int, dict[str, Any]], None, None]
"""In order: the number of a row within its group, how many rows start there, and their arrays."""


class Catalog(ABC):
    """A table as it was at first use: its files are listed once and opened once.

    Making one reads nothing, and threads may share one. A format gives `_list` and `_batches`.
    """

    _any_zone = False
    """Whether every time is stored as an instant, also one that has no zone."""
    _widens = True
    """Whether files may differ in a column's dtype or shape, if one type holds both."""
    text_as_str = False

    def __init__(self, files: Any, storage_options: StorageOptions = None) -> None:
        self._patterns = as_patterns(files, storage_options)
        self._cache: dict[str, Any] = {}
        self._locks: dict[int, threading.RLock] = {}
        self._matchers: dict[int, tuple[Filters, Matcher]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._patterns,)

    @abstractmethod
    def _list(self) -> TableListing: ...

    @abstractmethod
    def _batches(
        self, file: Any, group: Group, types: Mapping[str, Any], options: ScanOptions
    ) -> ColumnBatches:
        """Reads those columns of `types` that the file has. `types` is never empty."""

    def _joinable(self, file: Any) -> tuple[Any, int] | None:
        """For a file of one group that `_joined` can read: what the others must have equal, and
        its size."""
        return None

    def _joined(
        self, files: Sequence[Any], types: Mapping[str, Any], most_bytes: int
    ) -> dict[str, Any] | None:
        """As `_batches`, for all rows of these files at once."""
        raise NotImplementedError

    def _once(self, name: str, make: Callable[[], T]) -> T:
        if name not in self._cache:
            # Each process has its own lock, since a fork may come while one is held.
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                if name not in self._cache:
                    self._cache[name] = make()
        made: T = self._cache[name]
        return made

    @property
    def _listing(self) -> TableListing:
        return self._once("listing", self._list)

    @property
    def _footers(self) -> Footers:
        return self._once("footers", lambda: Footers(self._listing, self._any_zone, self._widens))

    @property
    def files(self) -> Sequence[str]:
        """The data files, in order. This opens none."""
        return self._once("files", lambda: [each.path for each in self._listing.paths])

    @property
    def companions(self) -> Sequence[str]:
        return self._listing.companions

    @property
    def schema(self) -> Any:
        """The `pyarrow.Schema` of the stored values, with the partition columns first."""
        return self._footers.schema

    @property
    def metadata(self) -> Mapping[bytes, bytes]:
        """The keys of `_common_metadata`."""
        return self._footers.metadata

    @property
    def unischema(self) -> Unischema | None:
        return self._footers.unischema

    @property
    def nulls_are_nan(self) -> bool:
        """Whether its writer stores NaN and NaT as nulls, as pandas does."""
        return False

    @property
    def partition_names(self) -> Sequence[str]:
        return self._footers.partition_names

    @property
    def groups(self) -> Sequence[Group]:
        """The groups of all files in order, which is how petastorm numbers them."""
        return self._once("groups", lambda: [g for f in self.files for g in self.groups_in(f)])

    def groups_in(self, path: str) -> Sequence[Group]:
        """Raises if this file could not be opened. The other files can still be read."""
        if path in self._footers.errors:
            raise copy(self._footers.errors[path])
        return self._footers.groups[path]

    def folders(self, group: Group) -> Mapping[str, Any]:
        """An array of one cell for each column that the group's path gives."""
        return self._footers.folders[group.path]

    def stamp(self, path: str) -> str | None:
        """The file's stamp from when it was opened, which a saved state is compared with."""
        return self._footers.files[path].stamp if path in self._footers.files else None

    def bounds(self, group: Group, column: str) -> Bounds:
        footers = self._footers
        return footers.files[group.path].bounds(group.number, column, footers.types[column])

    def size_of(self, group: Group, columns: Sequence[str]) -> int:
        """About how many bytes these columns take in memory, by the footer alone."""
        with noticing_changes():
            return self._footers.files[group.path].size_of(group.number, columns)

    def require(self, columns: Iterable[str]) -> None:
        """Raises unless these columns can be read."""
        footers, columns = self._footers, list(columns)
        for name in columns:
            if name not in footers.types:
                names = list(footers.types)
                shown = get_close_matches(name, names, 20, 0) if len(names) > 20 else names
                raise ArgumentError(
                    f"{self.files[0]}: there is no column {name!r}. It has "
                    + ", ".join(map(repr, shown))
                    + " and more" * (len(shown) < len(names))
                )
        for name in columns:
            if name in footers.conflicts:
                raise FormatError(footers.conflicts[name])

    def matcher(self, filters: Filters) -> Matcher:
        # The key is the identity, since a long list of values is slow to hash.
        if id(filters) not in self._matchers:
            self.require(condition[0] for all_of in filters.any_of for condition in all_of)
            made: Matcher = (
                Expression(filters.expression, self.schema)
                if filters.expression
                else Conditions(filters, self.schema)
            )
            self.require(made.columns)
            self._matchers[id(filters)] = filters, made
        return self._matchers[id(filters)][1]

    def may_match(self, group: Group, filters: Filters | None) -> bool:
        """False only if no row passes. It reads no rows."""
        return filters is None or self.matcher(filters).may_pass(
            self.folders(group), lambda column: self.bounds(group, column)
        )

    def read(
        self,
        group: Group,
        columns: Sequence[str] | None,
        filters: Filters | None = None,
        block_bytes: int | None = None,
    ) -> Generator[Any, None, None]:
        """The stored values of the rows that pass, as record batches, none of which is empty."""
        columns = self.schema.names if columns is None else list(columns)
        self.require(columns)
        with closing(self.scan(group, columns, filters, block_bytes)) as found:
            for rows, cells in found:
                yield pa.record_batch(cells or {"": pa.nulls(len(rows))}).select(columns)

    def scan(
        self,
        group: Group,
        columns: Sequence[str],
        filters: Filters | None = None,
        block_bytes: int | None = None,
        start: int = 0,
        stop: int = ALL,
        threads: bool = False,
    ) -> Generator[tuple[range | Array, dict[str, Any]], None, None]:
        """As `read`, from row `start` to `stop`: the rows' numbers, and each column's array."""
        matcher = self.matcher(filters) if filters else None
        tested = matcher.columns if matcher else []
        options = ScanOptions(start, stop, matcher, block_bytes, threads)
        with closing(self._cells(group, [*dict.fromkeys([*columns, *tested])], options)) as found:
            for done, count, cells in found:
                low, high = max(start - done, 0), min(stop - done, count)
                if low < high and high - low < count:
                    cells = {name: array[low:high] for name, array in cells.items()}
                rows, kept = _passing(range(done + low, done + high), cells, columns, matcher)
                if len(rows):
                    yield rows, kept
                if done + count >= stop:
                    return

    def joinable(self, group: Group) -> tuple[Any, int] | None:
        """If `scan_joined` takes this group: what the others must have equal, and its bytes."""
        footers = self._footers
        found = None if footers.unischema else self._joinable(footers.files[group.path])
        return found and ((found[0], footers.folders[group.path].keys()), found[1])

    def scan_joined(
        self, groups: Sequence[Group], columns: Sequence[str], filters: Filters | None, most: int
    ) -> tuple[range | Array, dict[str, Any]] | None:
        """As `scan`, for several whole groups as one. None if it cannot read so many at once, as
        when they might take over `most` bytes. An error does not tell which group it is from."""
        matcher, footers = self.matcher(filters) if filters else None, self._footers
        names = dict.fromkeys([*columns, *(matcher.columns if matcher else [])])
        folders = [name for name in self.folders(groups[0]) if name in names]
        types = {name: footers.types[name] for name in names if name not in folders}
        count = sum(group.rows for group in groups)
        found = self._joined([footers.files[group.path] for group in groups], types, most)
        if found is None:
            return None
        cells = conformed(found, count, types, "")
        for name in folders:
            repeated = [pa.repeat(self.folders(g)[name][0], g.rows) for g in groups]
            cells[name] = pa.concat_arrays(repeated)
        return _passing(range(count), cells, columns, matcher)

    def _cells(self, group: Group, columns: list[str], options: ScanOptions) -> ColumnBatches:
        """The columns in the table's types, whether they come from the file or from its path."""
        footers, file = self._footers, self._footers.files[group.path]
        folders = {name: cell for name, cell in self.folders(group).items() if name in columns}
        types = {name: footers.types[name] for name in columns if name not in folders}
        required = footers.required.intersection(types)
        if required and (absent := required.difference(dict(file.fields))):
            raise FormatError(
                f"{group.path}: it has no column {min(absent)!r}, which the Unischema requires"
            )
        if types:
            batches = self._batches(file, group, types, options)
        else:
            step = max((options.block_bytes or ALL) // 32, 1)
            batches = ((at, min(step, group.rows - at), {}) for at in range(0, group.rows, step))
        with closing(batches):
            for done, count, cells in batches:
                repeated = {name: pa.repeat(cell[0], count) for name, cell in folders.items()}
                yield done, count, conformed(cells, count, types, group.path) | repeated


def _passing(
    rows: range, cells: Mapping[str, Any], columns: Sequence[str], matcher: Matcher | None
) -> tuple[range | Array, dict[str, Any]]:
    kept = {name: cells[name] for name in columns}
    if not (matcher and rows):
        return rows, kept
    passed = matcher.rows({name: cells[name] for name in matcher.columns}, len(rows))
    if passed.all():
        return rows, kept
    mask = arrow.flag_array(passed)
    kept = {name: arrow.filtered(array, mask) for name, array in kept.items()}
    return np.flatnonzero(passed) + rows.start, kept


def conformed(
    found: Mapping[str, Any], count: int, types: Mapping[str, Any], path: str
) -> dict[str, Any]:
    """Casts the cells to `types`. A column that the file lacks is all null."""
    cells = {}
    for name, kind in types.items():
        array = found[name] if name in found else pa.nulls(count, kind)
        try:
            cells[name] = array if array.type == kind else array.cast(kind)
        except pa.ArrowException as error:
            raise FormatError(
                f"{path}: column {name!r} does not fit the {kind} of the other files: {error}"
            ) from None
    return cells
