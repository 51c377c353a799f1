"""`write_dataset` and `write_carbon`."""

from __future__ import annotations

import keyword
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._plan import checks
from headrace._schema.codecs import ScalarCodec
from headrace._schema.unischema import Unischema
from headrace._storage.paths import PathLike, as_path
from headrace._storage.urls import StorageOptions

if TYPE_CHECKING:
    from headrace._formats.writing.groups import GroupSize
    from headrace._storage.folder import Folder

_MODES = ("error", "append", "overwrite")
_COMPRESSIONS = ("snappy", "zstd", "gzip", "brotli", "lz4", "none")
_CARBON_COMPRESSIONS = ("snappy", "zstd", "gzip")
_GROUP_MB, _BLOCKLET_MB = 32, 64
# Arrow's arrays of bytes hold less than 2 GiB.
_MOST_GROUP_MB = 1024
_MOST_FILE_MB = 2048


def write_dataset(
    url: PathLike,
    rows: Iterable[Any],
    schema: Unischema,
    *,
    format: Literal["parquet", "carbon"] = "parquet",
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
    With `format="carbon"` it is a CarbonData table, and the row groups are its blocklets.

    >>> schema = hr.Unischema("Points", [hr.UnischemaField("x", np.int32, ())])
    >>> hr.write_dataset("points", ({"x": x} for x in range(3)), schema)
    >>> hr.write_dataset("points", [{"x": 3}], schema, mode="append")
    >>> [int(row["x"]) for row in hr.ParquetDataset("points")]
    [0, 1, 2, 3]
    """
    target = _folder("url", url, storage_options)
    if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
        raise ArgumentTypeError(
            f"rows must be an iterable of dicts or namedtuples, not a {type(rows).__name__}"
        )
    _check_schema(schema)
    size = _group_size("row_group", row_group_rows, row_group_size_mb, _GROUP_MB)
    if _one_of("format", format, ("parquet", "carbon")) == "carbon":
        from headrace._formats.carbon.writing.table import CarbonTableWriter

        if partition_by or drop_indexes:
            raise ArgumentError('partition_by and drop_indexes are for format="parquet" only')
        codec = _one_of("compression", compression or "none", _CARBON_COMPRESSIONS)
        CarbonTableWriter(target, schema, _one_of("mode", mode, _MODES), size, codec).write(rows)
        return

    from headrace._formats.parquet.table_writer import ParquetTableWriter

    ParquetTableWriter(
        target=target,
        schema=schema,
        partition_by=None if partition_by is None else _partitions(partition_by, schema),
        mode=_one_of("mode", mode, _MODES),
        size=size,
        compression=_one_of("compression", compression or "none", _COMPRESSIONS),
        drop_indexes=checks.flag("drop_indexes", drop_indexes),
    ).write(rows)


def write_carbon(
    path: PathLike,
    table: Any,
    *,
    mode: Literal["error", "append", "overwrite"] = "error",
    compression: str = "snappy",
    blocklet_rows: int | None = None,
    blocklet_size_mb: float | None = None,
    file_size_mb: float = 1024,
    storage_options: StorageOptions = None,
) -> None:
    """Writes a `pyarrow.Table`, `RecordBatch` or `RecordBatchReader` as a CarbonData table.

    `mode` says what becomes of a table in the folder `path`. It changes only once all rows are
    written. A value that the format cannot hold is a `SpecError`, which names its row and column.
    A blocklet ends at `blocklet_rows` or at `blocklet_size_mb`, and at 64 MB without either.

    >>> import pyarrow as pa
    >>> hr.write_carbon("cities", pa.table({"name": ["Lima", None], "rank": [1, 2]}))
    >>> hr.read_carbon("cities").to_pydict()
    {'name': ['Lima', None], 'rank': [1, 2]}
    """
    import pyarrow as pa

    from headrace._formats.carbon.writing.table import CarbonTableWriter

    if not isinstance(table, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        raise ArgumentTypeError(
            "table must be a pyarrow Table, RecordBatch or RecordBatchReader, not "
            f"{type(table).__name__}. pyarrow.table makes one of a dict or a DataFrame"
        )
    batches = table.to_batches() if isinstance(table, pa.Table) else table
    CarbonTableWriter(
        target=_folder("path", path, storage_options),
        schema=table.schema,
        mode=_one_of("mode", mode, _MODES),
        size=_group_size("blocklet", blocklet_rows, blocklet_size_mb, _BLOCKLET_MB),
        compression=_one_of("compression", compression or "none", _CARBON_COMPRESSIONS),
        file_bytes=_bytes("file_size_mb", file_size_mb, _MOST_FILE_MB),
    ).write([table] if isinstance(table, pa.RecordBatch) else batches)


def _folder(name: str, given: PathLike, storage_options: StorageOptions) -> Folder:
    from headrace._storage.folder import folder_at

    if not (path := as_path(given, storage_options)):
        raise ArgumentError(f"{name} must not be empty")
    return folder_at(path)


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


def _group_size(noun: str, rows: int | None, megabytes: float | None, usual: int) -> GroupSize:
    from headrace._formats.writing.groups import GroupSize

    most_rows = checks.optional(checks.positive)(f"{noun}_rows", rows)
    if megabytes is None:
        megabytes = _MOST_GROUP_MB if most_rows else usual
    return GroupSize(most_rows or sys.maxsize, _bytes(f"{noun}_size_mb", megabytes, _MOST_GROUP_MB))


def _bytes(name: str, megabytes: float, most: int) -> int:
    if not 0 < checks.weight(name, megabytes) <= most:
        raise ArgumentError(f"{name} must be above 0 and at most {most}, not {megabytes}")
    return math.ceil(megabytes * (1 << 20))


def _one_of(name: str, value: Any, known: Sequence[str]) -> str:
    if (text := checks.text(name, value).lower()) not in known:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, known))}, not {value!r}")
    return text
