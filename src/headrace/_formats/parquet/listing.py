"""Listing a table with its `_common_metadata`, which is Parquet whatever the data's format."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from headrace._core.errors import FileChangedError, FormatError, MissingFileError
from headrace._formats.columnar.footers import DataFile, TableListing, for_each
from headrace._formats.columnar.partitions import DataPath, data_files
from headrace._formats.parquet.file import ParquetFile
from headrace._schema.stored import COMMON, HIDDEN_KEY, SCHEMA_KEY, load_schema
from headrace._schema.unischema import Unischema
from headrace._storage.remote import listing
from headrace._storage.remote.registry import AccessDenied
from headrace._storage.urls import Url, join

_MOST_LISTINGS = 8

_MetadataByFolder = Mapping[str, Mapping[bytes, bytes] | None]
"""What `_common_metadata` holds in each folder that has one."""


def _common_metadata(folder: str) -> Mapping[bytes, bytes] | None:
    try:
        return ParquetFile(join(folder, COMMON)).footer.metadata or {}
    except FileNotFoundError:
        return None
    except AccessDenied:
        # A signed URL is good for one file, and one who may not list is not told what is missing.
        assert isinstance(folder, Url)
        names: list[str] = []
        with suppress(AccessDenied):
            names += map(listing.name_of, listing.entries(folder))
        if COMMON in names:
            raise
        return None


def listed(
    patterns: Sequence[str], open: Callable[[str], DataFile], always_described: bool = False
) -> TableListing:
    """Lists the data files, without those of an unfinished write.

    A commit may come between a listing and the `_common_metadata` that is read after it. So they
    count only if a second listing shows the same files. `always_described` means that a write
    leaves a `_common_metadata` for good, so that a folder with none needs no second listing.
    """
    found = data_files(patterns)
    for _ in range(_MOST_LISTINGS):
        folders = list(dict.fromkeys(folder for each in found for folder in each.above))
        try:
            by_folder = for_each(_common_metadata, folders)
        except FileChangedError:
            continue
        hidden = _hidden(by_folder)
        paths = _without(found, hidden)
        settled = always_described and all(metadata is None for metadata in by_folder.values())
        if not settled and not {each.path for each in found} <= set(patterns):
            found = data_files(patterns)
            if [e.path for e in _without(found, hidden)] != [e.path for e in paths]:
                continue
        if not paths:
            raise MissingFileError(
                f"{patterns[0]}: its only files are those of an unfinished write"
            )
        return TableListing(paths, open, partial(_stored, found=by_folder))
    raise FileChangedError(f"{patterns[0]}: its files keep changing. Wait until the writes end")


def _hidden(by_folder: _MetadataByFolder) -> set[str]:
    hidden: set[str] = set()
    for folder, metadata in by_folder.items():
        try:
            names = json.loads((metadata or {}).get(HIDDEN_KEY, b"[]"))
            hidden.update(os.path.normpath(join(folder, name)) for name in names)
        except (ValueError, TypeError, RecursionError) as error:
            raise FormatError(f"{join(folder, COMMON)}: it is damaged: {error}") from None
    return hidden


def _without(found: list[DataPath], hidden: set[str]) -> list[DataPath]:
    return [e for e in found if os.path.normpath(e.path) not in hidden] if hidden else found


def _stored(
    paths: Sequence[DataPath], found: _MetadataByFolder
) -> tuple[Mapping[bytes, bytes], Unischema | None]:
    """The nearest `_common_metadata` above each file. They must have one schema."""
    owners = {next((f for f in e.above if found[f] is not None), ""): e.path for e in paths}
    if not any(owners):
        return {}, None
    schemas: dict[str, Any] = {}
    for folder in owners:
        pickled = (found.get(folder) or {}).get(SCHEMA_KEY)
        schemas[folder] = None if pickled is None else load_schema(pickled, join(folder, COMMON))
    first, *others = schemas
    for other in others:
        if _signature(schemas[other]) != _signature(schemas[first]):
            raise FormatError(
                f"{owners[other]}: the Unischema in its {COMMON} is not that of {owners[first]}, "
                "or only one of the two has any. Read them as separate datasets"
            )
    return found.get(first) or {}, schemas[first]


def _signature(schema: Any) -> Any:
    return schema and {name: (field, type(field.codec)) for name, field in schema.fields.items()}
