"""`write_dataset`."""

from __future__ import annotations

import keyword
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from headrace.core.errors import ArgumentError, ArgumentTypeError
from headrace.plan import checks
from headrace.schema.codecs import ScalarCodec
from headrace.schema.unischema import Unischema
from headrace.storage.paths import PathLike, as_path
from headrace.storage.urls import StorageOptions

_MODES = ("error", "append", "overwrite")
_COMPRESSIONS = ("snappy", "zstd", "gzip", "brotli", "lz4", "none")
_GROUP_MB = 32
# Arrow's arrays of bytes hold less than 2 GiB.
_MOST_GROUP_MB = 1024


def write_dataset(
    url: PathLike,
    rows: Iterable[Any],
    schema: Unischema,
    *,
    partition_by: str | Sequence[str] | None = None,
    mode: Literal["error", "append", "overwrite"] = "error",
    row_group_rows: int | None = None,
    row_group_size_mb: float | None = None,
    compression: str | None = "snappy",
    drop_indexes: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Writes dicts or namedtuples to the folder `url`, as Parquet that petastorm reads too.

    `mode` says what becomes of a dataset that is there. It changes only once all rows are written.
    A row group ends at `row_group_rows` or at `row_group_size_mb`, and at 32 MB without either.

    >>> schema = hr.Unischema("Points", [hr.UnischemaField("x", np.int32, ())])
    >>> hr.write_dataset("points", ({"x": x} for x in range(3)), schema)
    >>> hr.write_dataset("points", [{"x": 3}], schema, mode="append")
    >>> [int(row["x"]) for row in hr.ParquetDataset("points")]
    [0, 1, 2, 3]
    """
    from headrace.formats.parquet.writing import Request, write
    from headrace.formats.writing.groups import GroupSize
    from headrace.storage.folder import folder_at

    if not (path := as_path(url, storage_options)):
        raise ArgumentError("url must not be empty")
    if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
        raise ArgumentTypeError(
            f"rows must be an iterable of dicts or namedtuples, not a {type(rows).__name__}"
        )
    _check_schema(schema)
    most_rows = checks.optional(checks.positive)("row_group_rows", row_group_rows)
    request = Request(
        target=folder_at(path),
        schema=schema,
        partition_by=None if partition_by is None else _partitions(partition_by, schema),
        mode=_one_of("mode", mode, _MODES),
        size=GroupSize(most_rows or sys.maxsize, _group_bytes(row_group_size_mb, most_rows)),
        compression=_one_of("compression", compression or "none", _COMPRESSIONS),
        drop_indexes=checks.flag("drop_indexes", drop_indexes),
    )
    write(request, rows)


def _check_schema(schema: Unischema) -> None:
    if not isinstance(schema, Unischema):
        raise ArgumentTypeError(f"schema must be a Unischema, not {type(schema).__name__}")
    if not schema.fields:
        raise ArgumentError("the schema has no fields")
    for name in schema.fields:
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            raise ArgumentError(
                f"the field {name!r} needs another name: petastorm's rows are namedtuples, so it "
                "must be an identifier that is no keyword and does not start with _"
            )


def _partitions(partition_by: str | Sequence[str], schema: Unischema) -> tuple[str, ...]:
    given = [partition_by] if isinstance(partition_by, str) else partition_by
    names = checks.each(checks.text)("partition_by", given)
    for name in names:
        if name not in schema.fields:
            raise ArgumentError(f"partition_by has {name!r}, which is not a field of the schema")
        field = schema.fields[name]
        if field.shape or not isinstance(field.codec, ScalarCodec | None):
            raise ArgumentError(f"partition_by has {name!r}, and only a scalar can name a folder")
        if names.count(name) > 1:
            raise ArgumentError(f"partition_by has {name!r} twice")
    if len(names) == len(schema.fields):
        raise ArgumentError("partition_by has every field, which leaves none for the files")
    return names


def _group_bytes(megabytes: float | None, rows: int | None) -> int:
    if megabytes is None:
        return (_MOST_GROUP_MB if rows else _GROUP_MB) << 20
    if not 0 < checks.weight("row_group_size_mb", megabytes) <= _MOST_GROUP_MB:
        raise ArgumentError(
            f"row_group_size_mb must be above 0 and at most {_MOST_GROUP_MB}, not {megabytes}"
        )
    return math.ceil(megabytes * (1 << 20))


def _one_of(name: str, value: Any, known: Sequence[str]) -> str:
    if (text := checks.text(name, value).lower()) not in known:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, known))}, not {value!r}")
    return text
