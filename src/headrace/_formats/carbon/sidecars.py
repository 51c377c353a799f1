"""Reading the small files beside the data: JSON, and indexes."""

from __future__ import annotations

import json
import os
from typing import Any, TypeVar

from headrace._core.errors import FormatError
from headrace._formats.carbon.thrift import Damage, field, items, parse
from headrace._storage.files import File
from headrace._storage.remote import listing
from headrace._storage.urls import Url, join

T = TypeVar("T")

DATA, INDEX, MERGED, DELTA = ".carbondata", ".carbonindex", ".carbonindexmerge", ".deletedelta"
_MOST_BYTES = 1 << 30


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


def below(folder: str, *names: str) -> str:
    for name in names:
        folder = join(folder, name)
    return folder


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
    """Of a JSON object. With no `default`, it must be there."""
    value = entry.get(key) if isinstance(entry, dict) else None
    value = default if value is None else value
    if type(value) is not kind:
        raise FormatError(f"{path}: it is damaged: {key!r} is missing, or of the wrong type")
    return value


def indexed(path: str) -> dict[str, set[str]]:
    """For the index at `path`, or each that is merged there: the names of its data files."""
    data = content(path)
    try:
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
    except Damage as damage:
        raise damage.within(path) from None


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
