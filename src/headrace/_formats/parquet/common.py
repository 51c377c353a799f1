"""The `_common_metadata` of a folder, which is Parquet whatever the format of its data."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from headrace._core.errors import FormatError, MissingFileError
from headrace._formats.columnar.files import Listing, for_each
from headrace._formats.columnar.layout import Located, data_files
from headrace._formats.parquet.file import ParquetFile
from headrace._formats.writing.metadata import COMMON, HIDDEN_KEY
from headrace._storage.urls import Url, join

if TYPE_CHECKING:
    from headrace._schema.unischema import Unischema

Commons = Mapping[str, Mapping[bytes, bytes] | None]
"""What `_common_metadata` holds in each folder that has one."""


def _common_metadata(folder: str) -> Mapping[bytes, bytes] | None:
    try:
        return ParquetFile(join(folder, COMMON)).footer.metadata or {}
    except FileNotFoundError:
        return None
    except PermissionError:
        if isinstance(folder, Url):  # A store says this of a missing file to one who may not list.
            return None
        raise


def listed(patterns: Sequence[str]) -> Listing:
    """Without the files that an unfinished write has put there."""
    located = data_files(patterns)
    commons = for_each(_common_metadata, list(dict.fromkeys(f for e in located for f in e.above)))
    hidden: set[str] = set()
    for folder, metadata in commons.items():
        try:
            names = json.loads((metadata or {}).get(HIDDEN_KEY, b"[]"))
            hidden.update(os.path.normpath(join(folder, name)) for name in names)
        except (ValueError, TypeError, RecursionError) as error:
            raise FormatError(f"{join(folder, COMMON)}: it is damaged: {error}") from None
    if hidden and not (located := [e for e in located if os.path.normpath(e.path) not in hidden]):
        raise MissingFileError(f"{patterns[0]}: its only files are those of an unfinished write")
    return Listing(located, partial(_stored, found=commons))


def _stored(
    located: Sequence[Located], found: Commons
) -> tuple[Mapping[bytes, bytes], Unischema | None]:
    """The nearest `_common_metadata` above each file. They must have one schema."""
    owners = {next((f for f in e.above if found[f] is not None), ""): e.path for e in located}
    if not any(owners):
        return {}, None
    from headrace._schema.stored import SCHEMA_KEY, load_schema

    schemas: dict[str, Any] = {}
    for folder in owners:
        pickled = (found.get(folder) or {}).get(os.fsencode(SCHEMA_KEY))
        try:
            schemas[folder] = None if pickled is None else load_schema(pickled)
        except FormatError as error:
            raise FormatError(f"{join(folder, COMMON)}: {error}") from None
    first, *others = schemas
    for other in others:
        if _outline(schemas[other]) != _outline(schemas[first]):
            raise FormatError(
                f"{owners[other]}: the Unischema in its {COMMON} is not that of {owners[first]}, "
                "or only one of the two has any. Read them as separate datasets"
            )
    return found.get(first) or {}, schemas[first]


def _outline(schema: Any) -> Any:
    return schema and {name: (field, type(field.codec)) for name, field in schema.fields.items()}
