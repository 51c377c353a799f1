"""The datasets that read columnar files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from headrace._formats.carbon.format import CarbonFormat
from headrace._formats.columnar.source import ReadColumns
from headrace._formats.ipc.format import ArrowFormat
from headrace._formats.parquet.format import ParquetFormat
from headrace._sources.base import FileDataset
from headrace._storage.urls import StorageOptions


class ParquetDataset(FileDataset):
    """The rows of Parquet files, as dicts by column name.

    - `columns`: the names to read, in the order wanted. No other column is fetched.
    - `filters`: the rows to keep, as in `pyarrow.parquet`. A condition is
      `(column, operator, value)` with `=`, `!=`, `<`, `<=`, `>`, `>=`, `in` or `not in`. A row must
      meet all conditions of a list, and any one list of a list of lists. A
      `pyarrow.compute.Expression` works too. A null passes only `in` with a list that has None, and
      `not in` with one that has not. A time with no zone is UTC.
    - `fill_value`: what replaces a null, as one value or a dict by name. One value fills each
      column that can hold it. A list's items are filled, and a null list becomes empty, or full if
      its size is fixed.
    - `as_json`: gives the values of `JsonDataset`, so text is `str` and a list of structs is a list
      of dicts without their nulls. `fill_value` then does not reach into lists.
    - `int96_unit`: `"us"` or `"ns"`, for the INT96 timestamps of Spark and Hive. A value that does
      not fit is an error.

    **Types.** Numbers keep their dtype. Strings, binary and UUIDs are `bytes`, decimals are
    `Decimal`, dates and timestamps are `datetime64` in UTC, and times and durations are
    `timedelta64`. A list is an array, or an object array if it is ragged or holds a null. A struct
    is a dict, a list of structs a dict of arrays, and a map `{"key": array, "value": array}`.
    Dictionary and extension types read as their values. If the folder has a `Unischema`, rows have
    its fields, and its images and arrays are decoded after the filters.

    **Nulls** are None, which `batch` refuses unless the column has Arrow's type `null`. If pandas
    wrote any of the files, a null float or time is NaN or NaT again. In Hugging Face's
    `{"bytes", "path"}` structs, a null reads as empty. Before version 26, pyarrow cannot read a
    null among fixed-size lists or tensors, which raises `MissingPackageError`.

    **Folders.** Names that start with `_` or `.` are not data. Each `field=value` folder below or
    just above the one that you name is a column, with escapes undone and
    `__HIVE_DEFAULT_PARTITION__` as null. Without a `Unischema` it is int64 if all its values are
    plain integers, and otherwise `bytes`. Files may order their columns differently, a column that
    a file lacks is null there, and narrower types are widened. Any other difference is an error.
    The files and footers are read once, and a later change raises `FileChangedError`.

    The folder of a Delta Lake, Iceberg, Hudi, Paimon or Hive ACID table also holds deleted rows, so
    it and any folder or glob within it are refused. Files that you name one by one are read. On a
    store, the table around a folder is found only if the file names have UUIDs and it may be
    listed.

    **Splits.** Row groups are read in parallel, and folders and statistics rule out whole groups.
    `partition` gives parts of equal row counts before filtering, and resuming starts at a row
    group. The length is unknown for a dataset of paths, and with a filter on anything but folders.

    **Errors.** `ignore_errors` loses one row for a cell that cannot be decoded, the rest of the row
    group for a damaged page, and the file for a truncated one. Page checksums are verified, but
    most writers store none, so damage to values can go unseen.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"town": ["Salem", "Troy"], "area": [21.5, 27]}), "towns.parquet")
    >>> list(hr.ParquetDataset("towns.parquet", filters=[("area", ">", 25)]))
    [{'town': b'Troy', 'area': np.float64(27.0)}]
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[str] | None = None,
        filters: Any = None,
        fill_value: Any = None,
        as_json: bool = False,
        int96_unit: Literal["us", "ns"] = "us",
        num_parallel_reads: int | None = None,
        storage_options: StorageOptions = None,
        name: str | None = None,
    ) -> None:
        format = ParquetFormat(columns, filters, fill_value, int96_unit, as_json=as_json)
        self._read(files, format, None, num_parallel_reads, name, storage_options, ReadColumns)


class ArrowDataset(FileDataset):
    """The rows of Arrow IPC files and streams, and of Feather V2 files, as dicts by column name.

    It also reads a folder of Hugging Face's `save_to_disk`. For a `DatasetDict`, name the folder of
    one split. `columns`, `filters`, `fill_value`, `as_json` and the types are those of
    `ParquetDataset`, but text is `str`. Without filters, `global_shuffle` permutes uncompressed
    local files in full.

    >>> import pyarrow as pa, pyarrow.feather
    >>> pa.feather.write_feather(pa.table({"town": ["Troy"], "area": [27.0]}), "towns.arrow")
    >>> list(hr.ArrowDataset("towns.arrow"))
    [{'town': 'Troy', 'area': np.float64(27.0)}]
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[str] | None = None,
        filters: Any = None,
        fill_value: Any = None,
        as_json: bool = False,
        num_parallel_reads: int | None = None,
        storage_options: StorageOptions = None,
        name: str | None = None,
    ) -> None:
        format = ArrowFormat(columns, filters, fill_value, as_json=as_json)
        self._read(files, format, None, num_parallel_reads, name, storage_options, ReadColumns)


class CarbonDataset(FileDataset):
    """The rows of a CarbonData table, as dicts by column name. `read_carbon` says what is read.

    `columns`, `filters`, `fill_value`, the values and a stored `Unischema` work as in
    `ParquetDataset`, with blocklets in place of row groups. Lengths and row numbers leave out
    deleted rows. Large columns are streamed by page, and resuming starts at a page. The table is
    listed once, so make a new dataset to see later loads and deletions, which also invalidate a
    state.

    `ignore_errors` loses a file if its header, footer or delta is damaged, and otherwise the rest
    of the blocklet. It cannot get past a damaged index or status file.
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[str] | None = None,
        filters: Any = None,
        fill_value: Any = None,
        num_parallel_reads: int | None = None,
        storage_options: StorageOptions = None,
        name: str | None = None,
    ) -> None:
        format = CarbonFormat(columns, filters, fill_value)
        self._read(files, format, None, num_parallel_reads, name, storage_options, ReadColumns)
