"""A CarbonData table, or one of its files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from headrace._cli.views.columnar import Columnar
from headrace._cli.views.view import Top, files_under, suffix_of
from headrace._sources.columnar import CarbonDataset

if TYPE_CHECKING:
    from headrace._formats.columnar.catalog import Catalog


class Carbon(Columnar):
    title = "CarbonData"
    source = CarbonDataset
    groups = "blocklets"

    def recognises(self, top: Top) -> bool:
        """By name alone, since the format has no magic number."""
        paths = files_under(self.path) or [self.path]
        return any(suffix_of(path) == ".carbondata" for path in paths)

    def open(self) -> Catalog:
        from headrace._formats.carbon.catalog import CarbonCatalog

        return CarbonCatalog(self.path)
