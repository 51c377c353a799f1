"""Opening the files of a table, and merging their footers into one schema and list of groups."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from headrace._core.errors import FileChangedError, FormatError, MissingFileError, StoreError
from headrace._core.pool import in_order, thread_count
from headrace._formats.columnar.matching import Bounds
from headrace._formats.columnar.partitions import DataPath, folder_cell, inferred_type
from headrace._schema import arrow_types
from headrace._schema.columns import arrow_type
from headrace._schema.unischema import Unischema
from headrace._storage.ranges import Read
from headrace._storage.remote import listing
from headrace._storage.urls import Url

T = TypeVar("T")

_ZONE = re.compile(r", tz=[^]]*")


@dataclass(frozen=True, slots=True)
class Group:
    """Rows that are stored together, and are read by one thread."""

    path: str
    number: int
    """Its number within its file."""
    rows: int
    partition: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    """The unescaped text of each `field=value` folder above the file."""
    first: int = 0
    """The number of its first row within its file."""


class DataFile(Protocol):
    """An open file of some format."""

    fields: list[tuple[str, Any]]
    """The name and Arrow type of each column."""
    unreadable: Mapping[str, str]
    """The reason for each column that cannot be read."""
    stamp: str
    rows: list[int]
    """The number of rows in each group."""

    def bounds(self, group: int, column: str, kind: Any) -> Bounds:
        """In the keys of `kind`, which is the table's type for this column."""

    def size_of(self, group: int, columns: Sequence[str]) -> int:
        """See `Catalog.size_of`. The order of `global_shuffle` depends on it."""


class TableListing(NamedTuple):
    paths: Sequence[DataPath]
    open: Callable[[str], DataFile]
    stored: Callable[[Sequence[DataPath]], tuple[Mapping[bytes, bytes], Unischema | None]]
    """Gives the metadata and the Unischema that some of these files share."""
    companions: Sequence[str] = ()
    """The other files that decide which rows there are."""


def for_each(fn: Callable[[str], T], paths: Sequence[str]) -> dict[str, T]:
    if len(paths) < 2:
        return {path: fn(path) for path in paths}
    if any(isinstance(path, Url) for path in paths):
        return dict(zip(paths, listing.map_requests(fn, paths), strict=True))
    threads = thread_count() if len(paths) > 8 else 1
    return dict(zip(paths, in_order(fn, paths, threads), strict=True))


def coalesced(ranges: Iterable[tuple[int, int]], gap: int) -> list[tuple[int, int]]:
    """Joins ranges that are at most `gap` bytes apart, which costs less than another request."""
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(ranges):
        if joined and start <= joined[-1][1] + gap:
            start, stop = joined[-1][0], max(stop, joined.pop()[1])
        joined.append((start, stop))
    return joined


def prefetched(read: Read, ranges: Sequence[tuple[int, int]], threads: int) -> Read:
    """Fetches these sorted ranges now. The result is as `read`, and asks it only for others."""
    starts = [start for start, _ in ranges]
    threads = max(min(threads, len(ranges)), 1)
    held = list(in_order(lambda span: memoryview(read(*span)), ranges, threads))

    def read_held(start: int, stop: int) -> Any:
        at = bisect_right(starts, start) - 1
        if at >= 0 and stop <= starts[at] + len(held[at]):
            return held[at][start - starts[at] : stop - starts[at]]
        return read(start, stop)

    return read_held


class Footers:
    """A file that does not open is left out, and its error is kept for when it is read."""

    def __init__(self, listing: TableListing, any_zone: bool, widens: bool) -> None:
        paths = listing.paths

        def opened(path: str) -> DataFile | Exception:
            try:
                return listing.open(path)
            except StoreError:  # An outage may end, so its error must not be kept.
                raise
            except (FormatError, OSError) as error:
                gone = path.is_listed if isinstance(path, Url) else not os.path.lexists(path)
                if isinstance(error, MissingFileError) and gone:
                    raise FileChangedError(
                        f"{path}: it was removed after its folder was listed, as by an overwrite. "
                        "Make the dataset again to read the new rows"
                    ) from None
                return error.with_traceback(None)

        found = for_each(opened, list(dict.fromkeys(each.path for each in paths)))
        self.files = {path: f for path, f in found.items() if not isinstance(f, Exception)}
        self.errors = {path: error for path, error in found.items() if isinstance(error, Exception)}
        if not self.files:
            raise self.errors[paths[0].path]
        paths = [each for each in paths if each.path in self.files]
        self.metadata, self.unischema = listing.stored(paths)
        stored = {path: file.fields for path, file in self.files.items()}
        types, self.conflicts = _merged(stored, any_zone, widens)
        for path, file in self.files.items():
            for name, why in file.unreadable.items():
                self.conflicts.setdefault(name, f"{path}: {why}. Leave it out with columns=")
        fields = self.unischema.fields if self.unischema else {}
        self.groups: dict[str, list[Group]] = {}
        partitions = {}
        for each in paths:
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
                types[name] = arrow_type(fields[name])
            elif name not in types:
                types[name] = inferred_type(p.get(name) for p in partitions.values())
        self.types: dict[str, Any] = dict.fromkeys(self.partition_names) | types
        self.schema = pa.schema(self.types)
        self.folders = {
            path: {name: folder_cell(path, name, text, types[name]) for name, text in given.items()}
            for path, given in partitions.items()
        }
        self.required = {name for name, field in fields.items() if not field.nullable}


def _merged(
    files: Mapping[str, list[tuple[str, Any]]], any_zone: bool, widens: bool
) -> tuple[dict[str, Any], dict[str, str]]:
    """The type of each column that any of these files has, and why some cannot be read.

    With `any_zone`, times that differ only in their zones take that of the first file.
    """
    types: dict[str, Any] = {}
    origins: dict[str, str] = {}
    conflicts: dict[str, str] = {}
    last = None
    for path, fields in files.items():
        if fields == last:
            continue
        last, seen = fields, set()
        for name, kind in fields:
            known, origin = types.setdefault(name, kind), origins.setdefault(name, path)
            if name in seen:
                conflicts[name] = f"{path}: several columns are named {name!r}. Leave them out"
            elif (common := _common(known, kind, widens)) is not None:
                types[name] = common
            elif not any_zone or _ZONE.sub("", str(known)) != _ZONE.sub("", str(kind)):
                conflicts.setdefault(
                    name,
                    f"{path}: column {name!r} is {kind}, but {known} in {origin}. "
                    "Leave it out with columns=, or read the files as separate datasets",
                )
            seen.add(name)
    return types, conflicts


def _common(one: Any, other: Any, widens: bool) -> Any:
    """A type that holds both, where they differ only in width or in how they are stored."""
    if one is other or one == other:
        return one
    both = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (one, other)]
    if not _compatible(both[0], both[1], widens):
        return None
    try:
        schemas = [pa.schema({"": kind}) for kind in both]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _compatible(one: Any, other: Any, widens: bool) -> bool:
    """Arrow would also merge integers and decimals into floats, which changes their values."""
    if pa.types.is_null(one) or pa.types.is_null(other):
        return True
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        theirs = {field.name: field.type for field in other}
        return all(
            _compatible(field.type, theirs.get(field.name, pa.null()), widens) for field in one
        )
    if arrow_types.is_list(one) and arrow_types.is_list(other):
        sizes = {getattr(kind, "list_size", None) for kind in (one, other)} - {None}
        items = _compatible(one.field(0).type, other.field(0).type, widens)
        return items and (widens or len(sizes) < 2)
    if not widens:
        tests = arrow_types.is_text, arrow_types.is_binary
        return one == other or any(test(one) and test(other) for test in tests)
    return all(test(one) == test(other) for test in (pa.types.is_floating, pa.types.is_decimal))
