"""Arrow files and streams as one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

from headrace._formats.columnar.catalog import Catalog, ColumnBatches, ScanOptions
from headrace._formats.columnar.decoding import RowDecoder
from headrace._formats.columnar.footers import Group, TableListing
from headrace._formats.columnar.partitions import data_files
from headrace._formats.columnar.reading import RowRange
from headrace._formats.ipc.buffers import DictionaryCache
from headrace._formats.ipc.by_number import GatheredRows
from headrace._formats.ipc.file import ArrowFile
from headrace._formats.ipc.listing import listed


class ArrowCatalog(Catalog):
    text_as_str = True
    _widens = False

    def _list(self) -> TableListing:
        paths, states = listed(self._patterns)
        open = partial(ArrowFile, dictionaries=DictionaryCache())
        return TableListing(data_files(self._patterns, paths), open, lambda _: ({}, None), states)

    @property
    def _files(self) -> Mapping[str, ArrowFile]:
        return cast(Mapping[str, ArrowFile], self._footers.files)

    @property
    def nulls_are_nan(self) -> bool:
        return any(file.from_pandas for file in self._files.values())

    def _batches(
        self, file: ArrowFile, group: Group, types: Mapping[str, Any], options: ScanOptions
    ) -> ColumnBatches:
        return file.batches(group.number, types, options)

    def single_rows(self, decoder: RowDecoder, splits: Sequence[RowRange]) -> GatheredRows | None:
        if all(file.is_plain for file in self._files.values()):
            return GatheredRows(self, self._files, decoder, splits)
        return None
