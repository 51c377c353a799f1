"""CarbonData files as one table, whose groups are blocklets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from headrace._core.pool import in_order, thread_count
from headrace._formats.carbon.blocklets import read_blocklet
from headrace._formats.carbon.file import CarbonFile
from headrace._formats.carbon.folders import live_files
from headrace._formats.columnar.catalog import Catalog, ColumnBatches, ScanOptions
from headrace._formats.columnar.filters import Filters
from headrace._formats.columnar.footers import Group, TableListing
from headrace._storage.urls import Url

_REMOTE_THREADS = 8


class CarbonCatalog(Catalog):
    """Rows are counted and numbered without the deleted ones."""

    _any_zone = True

    def _list(self) -> TableListing:
        return live_files(self._patterns)

    def _batches(
        self, file: CarbonFile, group: Group, types: Mapping[str, Any], options: ScanOptions
    ) -> ColumnBatches:
        return read_blocklet(file, group.number, types, self.folders(group), options)

    def whole(self, columns: Sequence[str] | None, filters: Filters | None) -> Any:
        """All rows that pass, as a `pyarrow.Table`."""
        names = list(columns or self._footers.types)
        self.require(names)
        if filters:
            self.matcher(filters)
        groups = [group for group in self.groups if self.may_match(group, filters) and group.rows]
        # With many blocklets each thread reads one. With few, the threads share each blocklet.
        threads = thread_count()
        threads = threads if len(groups) >= 2 * threads else 1
        if isinstance(self.files[0], Url):
            threads = max(threads, min(len(groups), _REMOTE_THREADS))

        def read(group: Group) -> list[dict[str, Any]]:
            return [cells for _, cells in self.scan(group, names, filters, threads=True)]

        pieces = [cells for found in in_order(read, groups, threads) for cells in found]
        types = self._footers.types
        arrays = [pa.chunked_array([c[name] for c in pieces], types[name]) for name in names]
        return pa.Table.from_arrays(arrays, names)
