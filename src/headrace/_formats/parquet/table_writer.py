"""Writing a Unischema dataset as Parquet that petastorm reads too."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from headrace._core.errors import ArgumentError, ExistingFileError, FileChangedError
from headrace._formats.columnar.partitions import partition_fields
from headrace._formats.parquet.file_writer import ParquetFileWriter
from headrace._formats.writing.groups import grouped
from headrace._formats.writing.rows import encoded
from headrace._formats.writing.table import Manifest, TableWriter, footer_of
from headrace._schema.columns import arrow_schema
from headrace._schema.stored import COMMON, COUNTS_KEY, INDEX_KEY, SCHEMA_KEY, dump_schema

_SUMMARY = "_metadata"


@dataclass
class ParquetTableWriter(TableWriter):
    partition_by: tuple[str, ...] | None
    """None takes that of the dataset which is appended to."""
    drop_indexes: bool

    noun = "dataset"
    summaries = (_SUMMARY,)

    def _inspect(self, names: set[str], found: Manifest) -> Manifest:
        if COMMON not in names:
            return found._replace(files={}, strays=sorted({*found.files, *names & {_SUMMARY}}))
        if found.strays:
            return found._replace(files={}, strays=[*found.files, *found.strays])
        with self._parsing_files():
            listed = json.loads(found.keys.pop(COUNTS_KEY, b"{}"))
            counts = {name: int(count) for name, count in listed.items()}
        if _SUMMARY in names and (summary := footer_of(self.target, _SUMMARY)).num_row_groups:
            groups = map(summary.row_group, range(summary.num_row_groups))
            counts = Counter(group.column(0).file_path for group in groups)
            # Spark leaves files without rows, which a summary has no way to list.
            for name in found.files.keys() - counts.keys():
                if name.endswith(".parquet") and not footer_of(self.target, name).num_row_groups:
                    counts[name] = 0
        files = {name: counts[name] for name in found.files if name in counts}
        return found._replace(files=files, strays=sorted(found.files.keys() - files.keys()))

    def _base(self, found: Manifest) -> Manifest:
        exists = SCHEMA_KEY in found.keys
        if found.strays:
            what = "a dataset, but also" if exists else "no Unischema dataset, but"
            raise ExistingFileError(
                f"{self.target.path}: this folder holds {what} other files, such as "
                f"{found.strays[0]}. Move them, or write to another folder"
            )
        if self._appends(exists):
            stored = self._stored_schema(found)
            if INDEX_KEY in found.keys and not self.drop_indexes:
                raise ArgumentError(
                    f"{self.target.path}: this dataset has row-group indexes, which would be wrong "
                    "after an append. Pass drop_indexes=True to remove them"
                )
            if any(found.files.values()):
                self.schema, self.partition_by = stored, self._stored_partitions(found)
                return found._replace(keys={k: v for k, v in found.keys.items() if k != INDEX_KEY})
        self.partition_by = self.partition_by or ()
        fields = (f for name, f in self.schema.fields.items() if name not in self.partition_by)
        return Manifest(arrow_schema(fields), {SCHEMA_KEY: dump_schema(self.schema)}, {})

    def _stored_partitions(self, found: Manifest) -> tuple[str, ...]:
        layouts = {partition_fields(name) for name, count in found.files.items() if count}
        stored = min(layouts)
        if self.partition_by not in (None, stored):
            raise self._cannot_append(
                f"it has partition_by={list(stored)}, not {list(self.partition_by or ())}"
            )
        names = sorted([*stored, *found.columns.names])
        if len(layouts) > 1 or names != sorted(self.schema.fields):
            raise self._cannot_append("its folders and columns are not the fields of its schema")
        return stored

    def _stage(self, top: str, base: Manifest, rows: Iterable[Any]) -> None:
        self._columns = columns = base.columns
        # Encoded cells never repeat and have no order, so they get no dictionary or statistics.
        scalars = [name for name in columns.names if not self.schema.fields[name].shape]
        by_spark = any(key.startswith(b"org.apache.spark.") for key in base.keys)
        self._files = ParquetFileWriter(
            top,
            columns,
            compression=self.compression,
            use_dictionary=scalars,
            write_statistics=scalars,
            write_page_checksum=True,
            # Spark's INT96 reads as nanoseconds, which Spark itself accepts in no other form.
            use_deprecated_int96_timestamps=by_spark and pa.timestamp("ns") in columns.types,
        )
        batches = encoded(rows, self.schema, self.partition_by or (), columns)
        with closing(self._files), closing(batches):
            for folder, group in grouped(batches, self.size):
                self._files.add(folder, group)
                del group  # It is a slice, which would keep its whole table in memory.
            self._files.flush()

    def _finish(self, found: Manifest, base: Manifest) -> Manifest:
        if not base.columns.equals(self._columns):
            raise FileChangedError(
                f"{self.target.path}: the dataset was replaced during this write, by one that "
                "stores its fields as other types. The rows were not added"
            )
        with closing(self._files) as files:
            if not base.files and not files.counts:
                # Readers take a folder without a file for a mistake.
                files.begin("", arrow_schema(self.schema.fields.values()))
            return base._replace(files={**base.files, **files.finish(base.files)})

    def _dump(self, table: Manifest, hidden: Collection[str]) -> bytes:
        """petastorm reads as many row groups of a file as are counted, so a hidden one gets 0."""
        counts = json.dumps({**table.files, **dict.fromkeys(hidden, 0)}).encode()
        return super()._dump(table._replace(keys=table.keys | {COUNTS_KEY: counts}), hidden)
