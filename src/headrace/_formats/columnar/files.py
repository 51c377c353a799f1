"""Files as one table, whatever their format."""

from __future__ import annotations

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import pyarrow as pa

from headrace._core.errors import FileChangedError, FormatError, MissingFileError, StoreError
from headrace._core.pool import in_order, thread_count
from headrace._formats.columnar.catalog import Catalog, Group
from headrace._formats.columnar.layout import Located, folder_cell, inferred_type
from headrace._formats.columnar.matching import Bounds
from headrace._formats.columnar.merging import merged
from headrace._storage.paths import as_patterns
from headrace._storage.remote import listing
from headrace._storage.urls import StorageOptions, Url

if TYPE_CHECKING:
    from headrace._schema.unischema import Unischema


class DataFile(Protocol):
    fields: list[tuple[str, Any]]
    """The name and Arrow type of each column."""
    stamp: str
    rows: list[int]
    """Of each group."""

    def bounds(self, group: int, column: str, kind: Any) -> Bounds:
        """In the keys of `kind`, which the table has for this column."""


@dataclass(frozen=True)
class Listing:
    located: Sequence[Located]
    stored: Callable[[Sequence[Located]], tuple[Mapping[bytes, bytes], Unischema | None]]
    """Gives what is stored for some of these files as a whole."""


T = TypeVar("T")
F = TypeVar("F", bound=DataFile)
L = TypeVar("L", bound=Listing)


def for_each(fn: Callable[[str], T], paths: Sequence[str]) -> dict[str, T]:
    if len(paths) < 2:
        return {path: fn(path) for path in paths}
    if any(isinstance(path, Url) for path in paths):
        return dict(zip(paths, listing.at_once(fn, paths), strict=True))
    threads = thread_count() if len(paths) > 8 else 1
    return dict(zip(paths, in_order(fn, paths, threads), strict=True))


def coalesced(ranges: Iterable[tuple[int, int]], gap: int) -> list[tuple[int, int]]:
    """`gap` unwanted bytes cost less than another request."""
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(ranges):
        if joined and start <= joined[-1][1] + gap:
            start, stop = joined[-1][0], max(stop, joined.pop()[1])
        joined.append((start, stop))
    return joined


class _Table(Generic[F]):
    """All that the footers tell."""

    def __init__(self, listing: Listing, open: Callable[[str], F], any_zone: bool) -> None:
        located = listing.located

        def opened(path: str) -> F | Exception:
            try:
                return open(path)
            except StoreError:  # It may pass, and so must not be kept.
                raise
            except (FormatError, OSError) as error:
                gone = path.is_listed if isinstance(path, Url) else not os.path.lexists(path)
                if isinstance(error, MissingFileError) and gone:
                    raise FileChangedError(
                        f"{path}: it was removed after its folder was listed, as by an overwrite. "
                        "Make the dataset again to read the new rows"
                    ) from None
                return error.with_traceback(None)

        found = for_each(opened, list(dict.fromkeys(each.path for each in located)))
        self.files = {path: f for path, f in found.items() if not isinstance(f, Exception)}
        self.errors = {path: error for path, error in found.items() if isinstance(error, Exception)}
        if not self.files:
            raise self.errors[located[0].path]
        located = [each for each in located if each.path in self.files]
        self.metadata, self.unischema = listing.stored(located)
        types, self.conflicts = merged({p: f.fields for p, f in self.files.items()}, any_zone)
        fields = self.unischema.fields if self.unischema else {}
        self.groups: dict[str, list[Group]] = {}
        partitions = {}
        for each in located:
            file = self.files[each.path]
            partitions[each.path] = partition = {
                name: text
                for name, text in each.partition.items()
                if name not in dict(file.fields) and (not fields or name in fields)
            }
            spans = enumerate(zip(file.rows, accumulate(file.rows, initial=0), strict=False))
            self.groups[each.path] = [
                Group(each.path, number, rows, partition, first) for number, (rows, first) in spans
            ]
        self.partition_names = list(dict.fromkeys(n for p in partitions.values() for n in p))
        for name in [*self.partition_names, *fields]:
            if name in fields and name not in types:
                from headrace._schema.columns import arrow_type

                types[name] = arrow_type(fields[name])
            elif name not in types:
                types[name] = inferred_type(p.get(name) for p in partitions.values())
        self.types: dict[str, Any] = dict.fromkeys(self.partition_names) | types
        self.folders = {
            path: {name: folder_cell(path, name, text, types[name]) for name, text in given.items()}
            for path, given in partitions.items()
        }
        self.required = {name for name, field in fields.items() if not field.nullable}


class FileCatalog(Catalog, Generic[L, F]):
    """The files are listed once, and opened once."""

    _any_zone = False
    """Whether every time is stored as an instant, also one that has no zone."""

    def __init__(self, files: Any, storage_options: StorageOptions = None) -> None:
        super().__init__()
        self._patterns = as_patterns(files, storage_options)
        self._kept: dict[str, Any] = {}
        self._locks: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._patterns,)

    @abstractmethod
    def _list(self) -> L: ...

    @abstractmethod
    def _open(self, path: str) -> F: ...

    def _once(self, name: str, make: Callable[[], T]) -> T:
        if name not in self._kept:
            # A lock for each process, since a fork may come while one is held.
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                if name not in self._kept:
                    self._kept[name] = make()
        made: T = self._kept[name]
        return made

    @property
    def _listing(self) -> L:
        return self._once("listing", self._list)

    @property
    def _table(self) -> _Table[F]:
        return self._once("table", lambda: _Table(self._listing, self._open, self._any_zone))

    @property
    def files(self, in_state: bool = False) -> Sequence[str]:
        return self._once("files", lambda: [each.path for each in self._listing.located])

    @property
    def schema(self) -> Any:
        return self._once("schema", lambda: pa.schema(self._table.types))

    @property
    def metadata(self) -> Mapping[bytes, bytes]:
        return self._table.metadata

    @property
    def unischema(self) -> Unischema | None:
        return self._table.unischema

    @property
    def partition_names(self) -> Sequence[str]:
        return self._table.partition_names

    def groups_in(self, path: str) -> Sequence[Group]:
        if path in self._table.errors:
            raise copy(self._table.errors[path])
        return self._table.groups[path]

    def require(self, columns: Iterable[str]) -> None:
        table, columns = self._table, list(columns)
        if unknown := [name for name in columns if name not in table.types]:
            super().require(unknown)
        for name in columns:
            if name in table.conflicts:
                raise FormatError(table.conflicts[name])

    def folders(self, group: Group) -> Mapping[str, Any]:
        return self._table.folders[group.path]

    def stamp(self, path: str) -> str | None:
        return self._table.files[path].stamp if path in self._table.files else None

    def bounds(self, group: Group, column: str) -> Bounds:
        return self._table.files[group.path].bounds(group.number, column, self._table.types[column])

    def _source(self, group: Group, columns: Sequence[str]) -> tuple[F, dict[str, Any]]:
        """The group's file, and the table's type for each column."""
        table = self._table
        file = table.files[group.path]
        required = table.required.intersection(columns)
        if required and (absent := required.difference(dict(file.fields))):
            raise FormatError(
                f"{group.path}: it has no column {min(absent)!r}, which the Unischema requires"
            )
        return file, {name: table.types[name] for name in columns}
