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
    """The rows of Parquet files, as dicts by column name. docs/parquet.md describes the options.

    `filters` are as in `pyarrow.parquet`. A null is `None`, unless `fill_value` takes its place.
    If the folder has a Unischema, its images and arrays are decoded. With `as_json`, values are
    those of `JsonDataset`: text is `str`, and a list of structs is a list of dicts.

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
    """The rows of Arrow IPC files and streams, as dicts by column name. See docs/parquet.md.

    It also reads Feather files, and a folder of Hugging Face's `save_to_disk`. The options are
    those of `ParquetDataset`, but text is `str`.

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
    """The rows of a CarbonData table, as dicts by column name. See docs/carbondata.md.

    Its options are as in `ParquetDataset`. Deleted rows and dead segments are left out.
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
