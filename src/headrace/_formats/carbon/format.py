"""The options of `CarbonDataset`, and `read_carbon`. Only reading imports pyarrow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from headrace._formats.columnar.source import ColumnarFormat
from headrace._plan.stored.kinds import record
from headrace._storage.paths import as_patterns
from headrace._storage.reads import record_read
from headrace._storage.urls import StorageOptions

if TYPE_CHECKING:
    from headrace._formats.carbon.catalog import CarbonCatalog


@dataclass(frozen=True)
class CarbonFormat(ColumnarFormat):
    def catalog(self, patterns: Sequence[str]) -> CarbonCatalog:
        from headrace._formats.carbon.catalog import CarbonCatalog

        return CarbonCatalog(patterns)


record("carbon", CarbonFormat)


def read_carbon(
    files: Any,
    *,
    columns: Sequence[str] | None = None,
    filters: Any = None,
    storage_options: StorageOptions = None,
) -> Any:
    """A `pyarrow.Table` of a CarbonData table's stored values, in declared column order.

    `filters` are as in `pyarrow.parquet`. docs/carbondata.md says what is read.
    """
    format = CarbonFormat(columns, filters)
    catalog = format.catalog(tuple(map(record_read, as_patterns(files, storage_options))))
    return catalog.whole(format.columns, format.filters)
