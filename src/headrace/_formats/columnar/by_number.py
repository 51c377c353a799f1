"""Random access to the rows of a `Catalog`, a row group at a time."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from headrace._core.blocks import Failure, Item
from headrace._core.errors import FormatError
from headrace._core.pool import in_order, thread_count
from headrace._formats.columnar.filters import Filters
from headrace._formats.columnar.reading import PIECE_BYTES, REMOTE_THREADS, RowRange
from headrace._formats.sequential import SequentialAccess
from headrace._storage.urls import Url

if TYPE_CHECKING:
    from headrace._formats.columnar.catalog import Catalog
    from headrace._formats.columnar.decoding import RowDecoder


class CatalogRows(SequentialAccess):
    def __init__(
        self,
        catalog: Catalog,
        decoder: RowDecoder,
        filters: Filters | None,
        splits: Sequence[RowRange],
    ) -> None:
        self._catalog, self._decoder, self._filters = catalog, decoder, filters
        self._splits = splits
        remote = isinstance(catalog.files[0], Url)
        threads = (REMOTE_THREADS if remote else thread_count()) if filters else 1
        rows = list(in_order(self._count, splits, threads))
        sizes = [
            catalog.size_of(split.group, decoder.columns) * count // split.group.rows
            if split.group
            else 0
            for split, count in zip(splits, rows, strict=True)
        ]
        super().__init__(catalog.files[:1], [split.path for split in splits], rows, sizes)

    def _count(self, split: RowRange) -> int:
        """With filters, this reads the columns that they test."""
        if not (split.group and self._filters):
            return split.stop - split.start
        count = 0
        try:
            scan = self._catalog.scan
            for rows, _ in scan(
                split.group, [], self._filters, PIECE_BYTES, split.start, split.stop
            ):
                count += len(rows)
        except FormatError:  # The rest is one row, which fails when it is read.
            count += 1
        return count

    def stream(self, group: int, block_bytes: int) -> Generator[Item, None, None]:
        split, catalog, decoder = self._splits[group], self._catalog, self._decoder
        if split.group is None:
            try:
                catalog.groups_in(split.path)
            except (FormatError, OSError) as error:
                yield Failure(error)
            return
        found = catalog.scan(
            split.group, decoder.columns, self._filters, PIECE_BYTES, split.start, split.stop
        )
        with closing(found):
            for rows, cells in found:
                yield from decoder.early(split.group, rows, cells)
