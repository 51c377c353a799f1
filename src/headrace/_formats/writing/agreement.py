"""Whether new rows may join a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._core.errors import FormatError
from headrace._formats.writing.metadata import COMMON
from headrace._schema.stored import SCHEMA_KEY, load_schema
from headrace._schema.unischema import Unischema, UnischemaField
from headrace._storage.folder import Folder
from headrace._storage.urls import join


def stored_schema(folder: Folder, keys: Mapping[bytes, bytes]) -> Unischema:
    """`keys` are those of its `_common_metadata`."""
    try:
        return load_schema(keys[SCHEMA_KEY])
    except FormatError as error:
        raise FormatError(f"{join(folder.path, COMMON)}: {error}") from None


def difference(stored: Unischema, given: Unischema) -> str | None:
    """The first that matters to a reader. The schemas' names and their order of fields do not."""
    for name in sorted(stored.fields.keys() ^ given.fields.keys()):
        return (
            f"only {'its' if name in stored.fields else 'the given'} schema has the field {name!r}"
        )
    for name, field in stored.fields.items():
        theirs, ours = _traits(field), _traits(given.fields[name])
        for trait, value in theirs.items():
            if value != ours[trait]:
                return f"its field {name!r} has the {trait} {value}, not {ours[trait]}"
    return None


def _traits(field: UnischemaField) -> dict[str, Any]:
    codec = "ScalarCodec" if field.codec is None else type(field.codec).__name__
    if image := getattr(field.codec, "image_codec", None):
        codec += f"({'jpeg' if image == 'jpg' else image})"
    dtype = np.dtype(field.numpy_dtype)
    return {
        "dtype": field.numpy_dtype.__name__ if dtype.hasobject else dtype.name,
        "shape": tuple(field.shape),
        "codec": codec,
        "setting": f"nullable={bool(field.nullable)}",
    }
