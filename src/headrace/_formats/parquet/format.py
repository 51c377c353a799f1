"""The options of `ParquetDataset`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from headrace._core.errors import ArgumentError
from headrace._formats.columnar.source import ColumnarFormat
from headrace._plan.stored.kinds import record

if TYPE_CHECKING:
    from headrace._formats.columnar.catalog import Catalog


@dataclass(frozen=True)
class ParquetFormat(ColumnarFormat):
    int96_unit: str = "us"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.int96_unit not in ("us", "ns"):
            raise ArgumentError(f'int96_unit must be "us" or "ns", not {self.int96_unit!r}')

    def catalog(self, patterns: Sequence[str]) -> Catalog:
        from headrace._formats.parquet.catalog import ParquetCatalog

        return ParquetCatalog(patterns, None, self.int96_unit)


record("parquet", ParquetFormat)
