"""Writing a Unischema dataset as Parquet that petastorm reads too."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from headrace._core.errors import ArgumentError, ExistingFileError, FileChangedError
from headrace._formats.parquet.writing.files import Files
from headrace._formats.parquet.writing.metadata import SUMMARY, Metadata, Survey, survey
from headrace._formats.writing.agreement import difference, stored_schema
from headrace._formats.writing.commit import Change, commit, first_look, stem_after
from headrace._formats.writing.groups import GroupSize, grouped
from headrace._formats.writing.metadata import COMMON
from headrace._formats.writing.partitions import levels_of
from headrace._formats.writing.rows import encoded
from headrace._schema.columns import arrow_type
from headrace._schema.stored import INDEX_KEY, SCHEMA_KEY, dump_schema
from headrace._schema.unischema import Unischema
from headrace._storage.folder import Folder
from headrace._storage.staging import Staging


@dataclass(frozen=True, slots=True)
class Request:
    target: Folder
    schema: Unischema
    partition_by: tuple[str, ...] | None
    mode: str
    size: GroupSize
    compression: str
    drop_indexes: bool


@dataclass(frozen=True, slots=True)
class _Layout:
    schema: Unischema
    partition_by: tuple[str, ...]
    base: Metadata
    """What the new files are added to."""


def write(request: Request, rows: Iterable[Any]) -> None:
    target = request.target
    if target.is_file():
        raise ExistingFileError(f"{target.path}: this is a file, and a dataset is a folder")
    with closing(Staging(target)) as staging:
        found = first_look(staging, lambda: survey(target), lambda seen: not seen.strays)
        layout = _layout(request, found)
        columns = layout.base.columns
        with closing(Files(staging.path, columns, **_options(request, layout))) as files:
            with closing(encoded(rows, layout.schema, layout.partition_by, columns)) as batches:
                for folder, group in grouped(batches, request.size):
                    files.add(folder, group)
                    del group  # It is a slice, which would keep its whole table meanwhile.
            files.flush()
            with staging.turn() as confirm:
                # Another writer may have come in between.
                found = survey(target)
                now = _layout(replace(request, partition_by=layout.partition_by), found)
                if not now.base.columns.equals(columns):
                    raise FileChangedError(
                        f"{target.path}: the dataset was replaced during this write, by one that "
                        "stores its fields as other types. The rows were not added"
                    )
                commit(staging, target, _change(found, now, files), confirm)


def _change(found: Survey, layout: _Layout, files: Files) -> Change:
    base, old = layout.base, found.metadata
    if not base.counts and files.is_empty():
        # Readers take a folder without a file for a mistake.
        files.add_empty(_columns(layout.schema, ()))
    added = files.finish(stem_after(base.counts))
    return Change(
        manifest=COMMON,
        before=old.dumps,
        after=replace(base, counts={**base.counts, **added}).dumps,
        added=list(added),
        removed=[*found.abandoned, *(name for name in old.counts if name not in base.counts)],
        abandoned=found.abandoned,
        outdated=[SUMMARY],
    )


def _layout(request: Request, found: Survey) -> _Layout:
    path = request.target.path
    if found.strays:
        what = "a dataset, but also" if found.is_dataset else "no Unischema dataset, but"
        raise ExistingFileError(
            f"{path}: this folder holds {what} other files, such as {found.strays[0]}. "
            "Move them, or write to another folder"
        )
    if found.is_dataset and request.mode == "error":
        raise ExistingFileError(
            f'{path}: there is a dataset here. Pass mode="append" or mode="overwrite"'
        )
    if found.is_dataset and request.mode == "append":
        layout = _appended(request, found.metadata)
        if any(found.metadata.counts.values()):
            return layout
    partition_by = request.partition_by or ()
    base = Metadata(
        _columns(request.schema, partition_by), {SCHEMA_KEY: dump_schema(request.schema)}
    )
    return _Layout(request.schema, partition_by, base)


def _appended(request: Request, old: Metadata) -> _Layout:
    path = request.target.path
    schema = stored_schema(request.target, old.keys)
    if why := difference(schema, request.schema):
        raise ArgumentError(f"{path}: cannot append to this dataset: {why}")
    if INDEX_KEY in old.keys and not request.drop_indexes:
        raise ArgumentError(
            f"{path}: this dataset has row-group indexes, which would be wrong after an append. "
            "Pass drop_indexes=True to remove them"
        )
    layouts = {levels_of(name) for name, count in old.counts.items() if count}
    partition_by = min(layouts, default=())
    if layouts and request.partition_by not in (None, partition_by):
        raise ArgumentError(
            f"{path}: cannot append to this dataset: it has partition_by={list(partition_by)}, "
            f"not {list(request.partition_by or ())}"
        )
    names = sorted([*partition_by, *old.columns.names])
    if layouts and (len(layouts) > 1 or names != sorted(schema.fields)):
        raise ArgumentError(
            f"{path}: cannot append to this dataset: its folders and columns are not the fields "
            "of its schema"
        )
    keys = {key: value for key, value in old.keys.items() if key != INDEX_KEY}
    return _Layout(schema, partition_by, replace(old, keys=keys))


def _columns(schema: Unischema, partition_by: tuple[str, ...]) -> Any:
    fields = (field for field in schema.fields.values() if field.name not in partition_by)
    return pa.schema([(field.name, arrow_type(field)) for field in fields])


def _options(request: Request, layout: _Layout) -> dict[str, Any]:
    """Encoded cells never repeat, and their order means nothing."""
    fields = layout.schema.fields
    scalars = [name for name in layout.base.columns.names if not fields[name].shape]
    by_spark = any(key.startswith(b"org.apache.spark.") for key in layout.base.keys)
    return {
        "compression": request.compression,
        "use_dictionary": scalars,
        "write_statistics": scalars,
        "write_page_checksum": True,
        # Spark's INT96 reads as nanoseconds, which Spark itself accepts in no other form.
        "use_deprecated_int96_timestamps": by_spark
        and pa.timestamp("ns") in layout.base.columns.types,
    }
