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
    """Writes `rows` to the folder `url` under `schema`, a `Unischema`. petastorm can read the
    result.

    Rows are dicts or namedtuples from any iterable. They keep their order within a partition, and
    images are encoded on all cores. A nullable field that a row leaves out is null. A row that does
    not fit raises `SpecError`, with the field and the row's number from 0.

    - `format`: `"parquet"`, or `"carbon"`, whose row groups are blocklets and which has no
      partitions. It stores the schema where pycarbon looks for it.
    - `mode`: `"error"`, `"append"` or `"overwrite"`, for a dataset that is already there. An append
      needs the same dtypes, shapes, codecs and nullability. A folder that holds other files is
      always refused, apart from names that start with `_` or `.`.
    - `partition_by`: scalar fields whose values name `field=value` folders. An append uses the
      dataset's own. Names are escaped as in Spark, but an empty string stays distinct from a null,
      and bools are 0 and 1. petastorm understands neither escapes nor nulls there. At most about 64
      MB of rows wait, so sort by partition to get full row groups.
    - `row_group_rows`, `row_group_size_mb`: a row group ends at whichever comes first, or at 32 MB
      before compression if neither is given.
    - `compression`: `"snappy"`, `"zstd"`, `"gzip"`, `"brotli"`, `"lz4"` or None.
    - `drop_indexes`: lets an append remove petastorm's row-group indexes, which would miss the new
      rows. An append also replaces its `_metadata` with counts in `_common_metadata`.

    **Commits.** A write that fails or is killed leaves the rows as they were, and a later write
    clears what it left. Files gather in a hidden local folder, so a write to a store needs local
    space. Concurrent appends all arrive, and a reader sees all the old rows or all the new ones. If
    an overwrite removes files that a reader still needs, `ignore_errors` does not hide that.

    A local folder is swapped in one step for a new one with hard links to the old files, so another
    process whose working folder it is stays in the old one. That is not possible on a store, a
    mount point, NFS, the working folder or another user's folder. There, `_common_metadata` marks
    the new files as hidden until all have arrived. Readers that ignore it, such as Spark, see the
    files of an unfinished commit until the next write, and petastorm refuses the folder until then
    if the killed write was changing the partitioning.

    Where there are no locks, writers take turns through a lease file, and a killed writer holds the
    others up for a minute. That needs clocks that agree to well within a minute, and listings that
    show new objects at once, as those of S3, GCS and Azure do.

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
    """Writes `table`, a pyarrow `Table`, `RecordBatch` or `RecordBatchReader`, as CarbonData.

    Rows keep their order. The writer does not sort, and makes no dictionaries.

    - `path`, `mode`: the folder, and what happens to a table that is there, as in `write_dataset`.
      An append needs the same columns and stored types. A table with a `Unischema` takes rows only
      from `write_dataset`, and a transactional table is never written to. Where a commit takes
      several steps, only headrace skips the files of an unfinished one.
    - `compression`: `"snappy"`, `"zstd"` or `"gzip"`. The format has no uncompressed form.
    - `blocklet_rows`, `blocklet_size_mb`: a blocklet ends at whichever comes first, or at 64 MB
      before compression if neither is given.
    - `file_size_mb`: a file ends with the blocklet that brings it to this size.

    **Types.** The types that `read_carbon` gives come back unchanged, but every column is nullable
    and schema metadata is lost. Others become the nearest type that holds their values: unsigned
    integers become wider signed ones, float16 float32, `date64` `date32`, any timestamp
    `timestamp[ms]`, any decimal `decimal128`, and `null` a string. Times of day, durations,
    intervals, unions and empty structs raise `ArgumentError`.

    The Java SDK sees column names in lower case and times without a zone, while headrace keeps both
    in a property. Appended times take the table's zone, or UTC. Names that are empty, hold a dot or
    differ only in case are refused. A string of over 32,000 bytes makes its column a varchar, which
    rewrites any blocklets written so far, and cannot be appended to a plain string column.

    **Refused values** raise `SpecError` with their column and row, because they would be read as
    other values. They are the format's spellings of null (see `read_carbon`), timestamps finer than
    a millisecond, a `date64` with a time of day, dates about three million years away, uint64 from
    2**63, decimals of over 38 digits, text that is not UTF-8, and values of over 128 MiB.

    The Java SDK 2.3.2 has read this writer's output, but not a table with a zone or one whose first
    write had no rows. The SDK fails on a footer with no blocklet, so such a write stores one empty
    blocklet, which the first append removes.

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
