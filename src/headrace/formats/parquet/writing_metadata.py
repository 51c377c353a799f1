"""What a folder holds before a write, and the `_common_metadata` that describes it afterwards."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headrace.core.errors import FormatError
from headrace.formats.writing.commit import is_data
from headrace.schema.stored import COUNTS_KEY, SCHEMA_KEY
from headrace.storage.folder import Folder
from headrace.storage.urls import join

COMMON, SUMMARY = "_common_metadata", "_metadata"
HIDDEN_KEY = b"headrace.hidden_files.v1"
"""Files that a write has yet to commit or to remove. They count no groups, for petastorm."""


@dataclass(frozen=True, slots=True)
class Metadata:
    columns: Any = field(default_factory=lambda: pa.schema([]))
    keys: Mapping[bytes, bytes] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)

    def dumps(self, hidden: Collection[str]) -> bytes:
        counts = {**self.counts, **dict.fromkeys(hidden, 0)}
        keys = {**self.keys, COUNTS_KEY: json.dumps(counts).encode()}
        if hidden:
            keys[HIDDEN_KEY] = json.dumps(sorted(hidden)).encode()
        sink = pa.BufferOutputStream()
        # Stored with the Arrow schema, the keys would be there twice.
        with pq.ParquetWriter(sink, self.columns.remove_metadata()) as writer:
            writer.add_key_value_metadata(keys)
        return bytes(sink.getvalue())


@dataclass(frozen=True, slots=True)
class Survey:
    metadata: Metadata
    abandoned: list[str]
    strays: list[str]
    """Files that readers would take for data, and that are no part of a dataset here."""

    @property
    def is_dataset(self) -> bool:
        return SCHEMA_KEY in self.metadata.keys


def survey(folder: Folder) -> Survey:
    names = {name for name in folder.names() if not name.endswith("/")}
    data = set(filter(is_data, names))
    if COMMON not in names:
        return Survey(Metadata(), [], sorted(data | names & {SUMMARY}))
    footer = _footer(folder, COMMON)
    keys = dict(footer.metadata or {})
    if SCHEMA_KEY not in keys and HIDDEN_KEY not in keys:
        return Survey(Metadata(), [], [*sorted(data), COMMON])
    try:
        hidden = data.intersection(json.loads(keys.pop(HIDDEN_KEY, b"[]")))
        counts = {name: int(n) for name, n in json.loads(keys.pop(COUNTS_KEY, b"{}")).items()}
    except (ValueError, TypeError, AttributeError):
        raise FormatError(f"{join(folder.path, COMMON)}: its list of files is damaged") from None
    if SUMMARY in names and (summary := _footer(folder, SUMMARY)).num_row_groups:
        groups = map(summary.row_group, range(summary.num_row_groups))
        counts = Counter(group.column(0).file_path for group in groups)
        # Spark leaves files without rows, which a summary has no way to list.
        unlisted = (name for name in data - hidden - set(counts) if name.endswith(".parquet"))
        for name in list(unlisted):
            if not _footer(folder, name).num_row_groups:
                counts[name] = 0
    keys.pop(b"ARROW:schema", None)
    counts = {name: counts[name] for name in sorted(data - hidden) if name in counts}
    metadata = Metadata(footer.schema.to_arrow_schema(), keys, counts)
    return Survey(metadata, sorted(hidden), sorted(data - hidden - set(counts)))


def _footer(folder: Folder, name: str) -> Any:
    data = folder.read(name)
    try:
        return pq.read_metadata(pa.BufferReader(data))
    except (pa.ArrowException, OSError) as error:
        raise FormatError(
            f"{join(folder.path, name)}: this is not whole Parquet: {error}"
        ) from None
