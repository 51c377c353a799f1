"""`_common_metadata`: a Parquet file without rows, whose keys describe the folder."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._core.errors import FormatError
from headrace._storage.folder import Folder
from headrace._storage.urls import join

COMMON = "_common_metadata"
HIDDEN_KEY = b"headrace.hidden_files.v1"
"""Files that a write has yet to commit or to remove."""


def dump_metadata(columns: Any, keys: Mapping[bytes, bytes], hidden: Collection[str]) -> bytes:
    if hidden:
        keys = {**keys, HIDDEN_KEY: json.dumps(sorted(hidden)).encode()}
    sink = pa.BufferOutputStream()
    # Stored with the Arrow schema, the keys would be there twice.
    with pq.ParquetWriter(sink, columns.remove_metadata()) as writer:
        writer.add_key_value_metadata(keys)
    return bytes(sink.getvalue())


def footer_of(folder: Folder, name: str) -> Any:
    data = folder.read(name)
    try:
        return pq.read_metadata(pa.BufferReader(data))
    except (pa.ArrowException, OSError) as error:
        raise FormatError(
            f"{join(folder.path, name)}: this is not whole Parquet: {error}"
        ) from None


def damaged_list(folder: Folder) -> FormatError:
    return FormatError(f"{join(folder.path, COMMON)}: its list of files is damaged")
