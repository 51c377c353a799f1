"""Parquet files as one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from headrace._formats.columnar.catalog import Catalog, ColumnBatches, ScanOptions
from headrace._formats.columnar.footers import Group, TableListing
from headrace._formats.parquet.file import ParquetFile
from headrace._formats.parquet.joining import read_joined
from headrace._formats.parquet.listing import listed
from headrace._plan.protocol import ALL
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
        open = partial(ParquetFile, int96_unit=self._int96_unit, known={})
        return listed(self._patterns, open, always_described=True)

    @property
    def nulls_are_nan(self) -> bool:
        files = self._footers.files.values()
        return any(isinstance(file, ParquetFile) and file.schema.from_pandas for file in files)

    def _batches(
        self, file: ParquetFile, group: Group, types: Mapping[str, Any], options: ScanOptions
    ) -> ColumnBatches:
        # A small file is read alone as it is with others, so that damage has the same outcome.
        cells = None
        with suppress(OSError, ValueError):
            if file.schema.layout:
                cells = read_joined([file], types, options.block_bytes or ALL)
        if cells is not None:
            yield 0, group.rows, cells
        else:
            yield from file.batches(group.number, types, options.block_bytes, options.threads)

    def _joinable(self, file: ParquetFile) -> tuple[Any, int] | None:
        return (file.schema.layout, file.size) if file.schema.layout else None

    def _joined(
        self, files: Sequence[Any], types: Mapping[str, Any], most_bytes: int
    ) -> dict[str, Any] | None:
        return read_joined(files, types, most_bytes)
