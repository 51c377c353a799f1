"""Reading the small files beside the data: JSON, indexes, and lists of deleted rows."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import FormatError
from headrace._formats.columnar.thrift import Damage, field, items, parse, within
from headrace._storage.files import File
from headrace._storage.remote import listing
from headrace._storage.urls import Url

T = TypeVar("T")

DATA, INDEX, MERGED, DELTA = ".carbondata", ".carbonindex", ".carbonindexmerge", ".deletedelta"
_MOST_BYTES = 1 << 30

Deleted: TypeAlias = dict[tuple[int, int], Array]
"""Sorted row numbers, by blocklet and page."""


def names_in(folder: str) -> set[str]:
    """A folder that is missing is empty."""
    if isinstance(folder, Url):
        try:
            return set(map(listing.name_of, listing.entries(folder.folder)))
        except OSError as error:
            error.add_note("Only a listing tells which rows of CarbonData have been deleted")
            raise
    try:
        return set(os.listdir(folder or os.curdir))
    except (FileNotFoundError, NotADirectoryError):
        return set()


def content(path: str) -> bytes:
    file = File(path, "")
    if file.size is None or file.size > _MOST_BYTES:
        raise FormatError(f"{path}: this is not a plain file of up to 1 GiB")
    return file.read(0, file.size)


def json_in(path: str, data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        at = getattr(error, "pos", getattr(error, "start", 0))
        raise FormatError(f"{path}: byte {at}: its JSON is damaged: {error}") from None


def member(entry: Any, key: str, kind: type[T], path: str, default: T | None = None) -> T:
    """A member of a JSON object. With no `default`, it must be there."""
    value = entry.get(key) if isinstance(entry, dict) else None
    value = default if value is None else value
    if type(value) is not kind:
        raise FormatError(f"{path}: it is damaged: {key!r} is missing, or of the wrong type")
    return value


def indexed(path: str) -> dict[str, set[str]]:
    """For the index at `path`, or each that is merged there: the names of its data files."""
    data = content(path)
    with within(path):
        if not path.endswith(MERGED):
            name = listing.name_of(path) if isinstance(path, Url) else os.path.basename(path)
            return {name: _data_files(data, 0)}
        head, at = parse(data, 0, 0, "the list of indexes")
        names = items(head, 1, bytes, 0, "the list of indexes")
        parts = items(parse(data, at, 0, "the merged index")[0], 1, bytes, at, "the merged index")
        if len(names) != len(parts):
            raise Damage(at, f"it names {len(names)} indexes, and holds {len(parts)}")
        found = {}
        for stored, part in zip(names, parts, strict=True):
            at = data.index(part, at)
            found[os.fsdecode(stored)] = _data_files(part, at)
        return found


def _data_files(data: bytes, base: int) -> set[str]:
    header, at = parse(data, 0, base, "the index's header")
    items(header, 2, dict, base, "the index's list of columns")
    names = set()
    while at < len(data):
        entry, end = parse(data, at, base, "an entry of the index")
        name = field(entry, 2, bytes, base + at, "the name of an entry's file")
        names.add(os.fsdecode(name).rpartition("/")[2])
        at = end
    return names


def deltas_by_file(folder: str, names: Collection[str]) -> dict[str, list[str]]:
    """The deltas of each data file in a folder. Their names agree up to the first `_`."""
    found: dict[str, list[str]] = defaultdict(list)
    if not (deltas := sorted(name for name in names if name.endswith(DELTA))):
        return found
    files: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if name.endswith(DATA):
            files[name.partition("_")[0]].append(name)
    renamed = [names[0] for start, names in files.items() if not start.startswith("part-")]
    for delta in deltas:
        owners = files.get(delta.partition("_")[0], [])
        if len(owners) > 1:  # Segments that share a folder differ in what comes before the time.
            start = delta.rpartition("-")[0]
            owners = [name for name in owners if name.rpartition("-")[0] == start] or owners
        if len(owners) > 1 or (renamed and not owners):
            raise FormatError(
                f"{folder}{delta}: its name does not tell whose rows it deletes. "
                f"They may be those of {' or '.join(sorted(owners or renamed)[:2])}"
            )
        for owner in owners:
            found[owner].append(delta)
    return found


def deleted_rows(deltas: Sequence[str], pages: Sequence[Sequence[int]]) -> Deleted:
    """`pages` has the count of rows in each page of each blocklet."""
    found: dict[tuple[int, int], set[int]] = defaultdict(set)
    for path in deltas:
        details = member(json_in(path, content(path)), "blockletDetailsMap", dict, path)
        for entry in details.values():
            id, page = member(entry, "id", str, path), member(entry, "pageId", int, path)
            rows = member(entry, "deletedRows", list, path)
            blocklet = int(id) if id.isdecimal() and len(id) < 10 else len(pages)
            if blocklet >= len(pages) or not 0 <= page < len(pages[blocklet]):
                raise FormatError(f"{path}: its data file has no page {page} in blocklet {id!r}")
            count = pages[blocklet][page]
            if not all(type(row) is int and 0 <= row < count for row in rows):
                raise FormatError(
                    f"{path}: it deletes a row that is not among the {count} of page {page} "
                    f"in blocklet {blocklet}"
                )
            found[blocklet, page].update(rows)
    return {place: np.array(sorted(rows), "<i4") for place, rows in found.items() if rows}
