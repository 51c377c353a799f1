"""Parquet files as one table."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from headrace._formats.columnar.catalog import Catalog, ColumnBatches, ScanOptions
from headrace._formats.columnar.footers import Group, TableListing
from headrace._formats.parquet.file import ParquetFile
from headrace._formats.parquet.listing import listed
from headrace._storage.urls import StorageOptions


class ParquetCatalog(Catalog):
    def __init__(
        self, files: Any, storage_options: StorageOptions = None, int96_unit: str = "us"
    ) -> None:
        super().__init__(files, storage_options)
        self._int96_unit = int96_unit

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetCatalog, (self._patterns, None, self._int96_unit)

    def _list(self) -> TableListing:
        open = partial(ParquetFile, int96_unit=self._int96_unit)
        return listed(self._patterns, open, always_described=True)

    @property
    def nulls_are_nan(self) -> bool:
        files = self._footers.files.values()
        return any(isinstance(file, ParquetFile) and file.from_pandas for file in files)

    def _batches(
        self, file: ParquetFile, group: Group, types: Mapping[str, Any], options: ScanOptions
    ) -> ColumnBatches:
        return file.batches(group.number, types, options.block_bytes, options.threads)
