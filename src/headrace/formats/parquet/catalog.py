"""Parquet files as one table."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from copy import copy
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from headrace.core.errors import FormatError, MissingFileError
from headrace.core.pool import in_order, thread_count
from headrace.formats.columnar.catalog import Catalog, Group
from headrace.formats.columnar.layout import Located, data_files, folder_cell, inferred_type
from headrace.formats.columnar.matching import Bounds
from headrace.formats.columnar.merging import conformed, merged
from headrace.formats.parquet.file import ParquetFile
from headrace.formats.parquet.writing_metadata import HIDDEN_KEY
from headrace.storage.paths import as_patterns
from headrace.storage.remote import listing
from headrace.storage.remote.store import StoreError
from headrace.storage.urls import StorageOptions, Url, join

if TYPE_CHECKING:
    from headrace.schema.unischema import Unischema

T = TypeVar("T")
R = TypeVar("R")

_COMMON = "_common_metadata"

Commons = Mapping[str, Mapping[bytes, bytes] | None]
"""What `_common_metadata` holds in each folder that has one."""


def _for_each(fn: Callable[[str], R], paths: Sequence[str]) -> dict[str, R]:
    if any(isinstance(path, Url) for path in paths):
        return dict(zip(paths, listing.at_once(fn, paths), strict=True))
    threads = thread_count() if len(paths) > 8 else 1
    return dict(zip(paths, in_order(fn, paths, threads), strict=True))


def _common_metadata(folder: str) -> Mapping[bytes, bytes] | None:
    try:
        return ParquetFile(join(folder, _COMMON)).footer.metadata or {}
    except FileNotFoundError:
        return None
    except PermissionError:
        if isinstance(folder, Url):  # A store says this of a missing file to one who may not list.
            return None
        raise


def _listed(patterns: Sequence[str]) -> tuple[list[Located], Commons]:
    """Without the files that an unfinished write has put there."""
    located = data_files(patterns)
    commons = _for_each(_common_metadata, list(dict.fromkeys(f for e in located for f in e.above)))
    hidden: set[str] = set()
    for folder, metadata in commons.items():
        try:
            names = json.loads((metadata or {}).get(HIDDEN_KEY, b"[]"))
            hidden.update(os.path.normpath(join(folder, name)) for name in names)
        except (ValueError, TypeError) as error:
            raise FormatError(f"{join(folder, _COMMON)}: it is damaged: {error}") from None
    if hidden and not (located := [e for e in located if os.path.normpath(e.path) not in hidden]):
        raise MissingFileError(f"{patterns[0]}: its only files are those of an unfinished write")
    return located, commons


class _Table:
    """All that the footers tell."""

    def __init__(self, located: Sequence[Located], commons: Commons, int96_unit: str) -> None:
        def opened(path: str) -> ParquetFile | Exception:
            try:
                return ParquetFile(path, int96_unit)
            except StoreError:  # It may pass, and so must not be kept.
                raise
            except (FormatError, OSError) as error:
                return error.with_traceback(None)

        found = _for_each(opened, list(dict.fromkeys(each.path for each in located)))
        self.files = {path: file for path, file in found.items() if isinstance(file, ParquetFile)}
        self.errors = {path: error for path, error in found.items() if isinstance(error, Exception)}
        if not self.files:
            raise self.errors[located[0].path]
        located = [each for each in located if each.path in self.files]
        self.metadata, self.unischema = _stored(located, commons)
        types, self.conflicts = merged({path: file.schema for path, file in self.files.items()})
        fields = self.unischema.fields if self.unischema else {}
        self.groups: dict[str, list[Group]] = {}
        partitions = {}
        for each in located:
            file = self.files[each.path]
            partitions[each.path] = partition = {
                name: text
                for name, text in each.partition.items()
                if name not in file.schema.names and (not fields or name in fields)
            }
            spans = enumerate(zip(file.rows, accumulate(file.rows, initial=0), strict=False))
            self.groups[each.path] = [
                Group(each.path, number, rows, partition, first) for number, (rows, first) in spans
            ]
        self.partition_names = list(dict.fromkeys(n for p in partitions.values() for n in p))
        for name in [*self.partition_names, *fields]:
            if name in fields and name not in types:
                from headrace.schema.columns import arrow_type

                types[name] = arrow_type(fields[name])
            elif name not in types:
                types[name] = inferred_type(p.get(name) for p in partitions.values())
        self.schema = pa.schema(dict.fromkeys(self.partition_names) | types)
        self.types = types
        self.folders = {
            path: {name: folder_cell(path, name, text, types[name]) for name, text in given.items()}
            for path, given in partitions.items()
        }
        self.required = {name for name, field in fields.items() if not field.nullable}


def _stored(
    located: Sequence[Located], found: Commons
) -> tuple[Mapping[bytes, bytes], Unischema | None]:
    """The nearest `_common_metadata` above each file. They must have one schema."""
    owners = {next((f for f in e.above if found[f] is not None), ""): e.path for e in located}
    if not any(owners):
        return {}, None
    from headrace.schema.stored import SCHEMA_KEY, load_schema

    schemas: dict[str, Any] = {}
    for folder in owners:
        pickled = (found.get(folder) or {}).get(os.fsencode(SCHEMA_KEY))
        try:
            schemas[folder] = None if pickled is None else load_schema(pickled)
        except FormatError as error:
            raise FormatError(f"{join(folder, _COMMON)}: {error}") from None
    first, *others = schemas
    for other in others:
        if _outline(schemas[other]) != _outline(schemas[first]):
            raise FormatError(
                f"{owners[other]}: the Unischema in its {_COMMON} is not that of {owners[first]}, "
                "or only one of the two has any. Read them as separate datasets"
            )
    return found.get(first) or {}, schemas[first]


def _outline(schema: Any) -> Any:
    return schema and {name: (field, type(field.codec)) for name, field in schema.fields.items()}


class ParquetCatalog(Catalog):
    def __init__(
        self, files: Any, storage_options: StorageOptions = None, int96_unit: str = "us"
    ) -> None:
        super().__init__()
        self._patterns, self._int96_unit = as_patterns(files, storage_options), int96_unit
        self._kept: dict[str, Any] = {}
        self._locks: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetCatalog, (self._patterns, None, self._int96_unit)

    def _once(self, name: str, make: Callable[[], T]) -> T:
        if name not in self._kept:
            # A lock for each process, since a fork may come while one is held.
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                if name not in self._kept:
                    self._kept[name] = make()
        made: T = self._kept[name]
        return made

    @property
    def _listing(self) -> tuple[list[Located], Commons]:
        return self._once("listing", lambda: _listed(self._patterns))

    @property
    def _table(self) -> _Table:
        return self._once("table", lambda: _Table(*self._listing, self._int96_unit))

    @property
    def files(self) -> Sequence[str]:
        return self._once("files", lambda: [each.path for each in self._listing[0]])

    @property
    def schema(self) -> Any:
        return self._table.schema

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
        super().require(columns := list(columns))
        for name in columns:
            if name in self._table.conflicts:
                raise FormatError(self._table.conflicts[name])

    def folders(self, group: Group) -> Mapping[str, Any]:
        return self._table.folders[group.path]

    def stamp(self, path: str) -> str | None:
        return self._table.files[path].stamp if path in self._table.files else None

    def bounds(self, group: Group, column: str) -> Bounds:
        return self._table.files[group.path].bounds(group.number, column, self._table.types[column])

    def batches(
        self, group: Group, columns: Sequence[str], block_bytes: int | None, threads: bool
    ) -> Generator[Any, None, None]:
        table = self._table
        file = table.files[group.path]
        if absent := table.required.intersection(columns).difference(file.schema.names):
            raise FormatError(
                f"{group.path}: it has no column {min(absent)!r}, which the Unischema requires"
            )
        types = {name: table.types[name] for name in columns}
        with closing(file.batches(group.number, columns, block_bytes, threads)) as batches:
            for batch in batches:
                yield conformed(batch, types, group.path)
