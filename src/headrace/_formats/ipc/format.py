"""The options of `ArrowDataset`. Only reading imports pyarrow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from headrace._formats.columnar.source import ColumnarFormat
from headrace._plan.stored.kinds import record

if TYPE_CHECKING:
    from headrace._formats.columnar.catalog import Catalog
    from headrace._formats.columnar.decoding import RowDecoder
    from headrace._formats.columnar.reading import RowRange
    from headrace._formats.ipc.catalog import ArrowCatalog
    from headrace._formats.reader import RandomAccess


@dataclass(frozen=True)
class ArrowFormat(ColumnarFormat):
    def catalog(self, patterns: Sequence[str]) -> Catalog:
        from headrace._formats.ipc.catalog import ArrowCatalog

        return ArrowCatalog(patterns)

    def by_number(
        self, catalog: Catalog, decoder: RowDecoder, splits: Sequence[RowRange]
    ) -> RandomAccess:
        # Only a pass over a group tells which of its rows a filter keeps.
        rows = None if self.filters else cast("ArrowCatalog", catalog).single_rows(decoder, splits)
        return rows or super().by_number(catalog, decoder, splits)


record("arrow", ArrowFormat)
