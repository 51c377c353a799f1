"""What a folder holds before a write, and the `_common_metadata` that describes it afterwards."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from headrace._formats.writing.commit import is_data
from headrace._formats.writing.metadata import (
    COMMON,
    HIDDEN_KEY,
    damaged_list,
    dump_metadata,
    footer_of,
)
from headrace._schema.stored import COUNTS_KEY, SCHEMA_KEY
from headrace._storage.folder import Folder

SUMMARY = "_metadata"


@dataclass(frozen=True, slots=True)
class Metadata:
    columns: Any = field(default_factory=lambda: pa.schema([]))
    keys: Mapping[bytes, bytes] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)

    def dumps(self, hidden: Collection[str]) -> bytes:
        """Hidden files count no groups, for petastorm."""
        counts = {**self.counts, **dict.fromkeys(hidden, 0)}
        keys = {**self.keys, COUNTS_KEY: json.dumps(counts).encode()}
        return dump_metadata(self.columns, keys, hidden)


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
    footer = footer_of(folder, COMMON)
    keys = dict(footer.metadata or {})
    if SCHEMA_KEY not in keys and HIDDEN_KEY not in keys:
        return Survey(Metadata(), [], [*sorted(data), COMMON])
    try:
        hidden = data.intersection(json.loads(keys.pop(HIDDEN_KEY, b"[]")))
        counts = {name: int(n) for name, n in json.loads(keys.pop(COUNTS_KEY, b"{}")).items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise damaged_list(folder) from None
    if SUMMARY in names and (summary := footer_of(folder, SUMMARY)).num_row_groups:
        groups = map(summary.row_group, range(summary.num_row_groups))
        counts = Counter(group.column(0).file_path for group in groups)
        # Spark leaves files without rows, which a summary has no way to list.
        unlisted = (name for name in data - hidden - set(counts) if name.endswith(".parquet"))
        for name in list(unlisted):
            if not footer_of(folder, name).num_row_groups:
                counts[name] = 0
    keys.pop(b"ARROW:schema", None)
    counts = {name: counts[name] for name in sorted(data - hidden) if name in counts}
    metadata = Metadata(footer.schema.to_arrow_schema(), keys, counts)
    return Survey(metadata, sorted(hidden), sorted(data - hidden - set(counts)))
