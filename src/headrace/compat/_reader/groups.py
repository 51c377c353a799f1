"""The stored rows of one group, or of one slice of it, that a reader is to give."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._formats.columnar.catalog import Catalog
from headrace._formats.columnar.footers import Group
from headrace._ops.indexed import as_array
from headrace._plan.random_state import random_bits
from headrace.compat._reader.blocks import ArrowRows
from headrace.compat._reader.work import RowFilter, RowProcessor


def permutation(key: int, count: int) -> Array:
    return np.argsort(random_bits(key, 0, count))


@dataclass(eq=False)
class GroupLoader:
    """Cuts each group into `slices`, each of which reaches `overlap` rows into the next."""

    catalog: Catalog
    processor: RowProcessor
    filters: Any
    by_folder: RowFilter | None
    by_row: RowFilter | None
    slices: int
    overlap: int

    def __post_init__(self) -> None:
        filtered = self.by_row.names if self.by_row else ()
        self._names = list(dict.fromkeys([*self.processor.read.fields, *filtered]))
        self._folders: dict[Any, bool] = {}

    def wanted(self, group: Group) -> bool:
        """A predicate on partition fields alone is evaluated once for each folder."""
        if not group.rows or (row_filter := self.by_folder) is None:
            return group.rows > 0
        folder = tuple(group.partition[name] for name in row_filter.names)
        if folder not in self._folders:
            first = next(self._pieces(group, row_filter.names, None)).cut(0, 1)
            self._folders[folder] = bool(row_filter.mask(first)[0])
        return self._folders[folder]

    def stored(
        self, group: Group, part: int = 0, shuffle: int | None = None
    ) -> Iterator[ArrowRows]:
        """`shuffle` is the key of the rows' order, which all slices of the group must share."""
        if self.processor.batched or self.slices > 1 or shuffle is not None:
            yield from self._whole_group(group, part, shuffle)
        elif self.by_row is None:
            yield from self._pieces(group, self._names, self.filters)
        else:
            yield from self._chosen(group, self.by_row)

    def _pieces(
        self, group: Group, names: Sequence[str], filters: Any, whole: bool = False
    ) -> Iterator[ArrowRows]:
        block_bytes = None if whole else self.processor.block_bytes
        with closing(self.catalog.scan(group, names, filters, block_bytes)) as found:
            for numbers, cells in found:
                batch = pa.record_batch(cells or {"": pa.nulls(len(numbers))})
                yield ArrowRows(batch, range(len(numbers)), group, numbers)

    def _chosen(self, group: Group, row_filter: RowFilter) -> Iterator[ArrowRows]:
        """Where no row is kept, the other columns are not read."""
        pieces = self._pieces(group, row_filter.names, self.filters)
        masks = list(map(row_filter.mask, pieces))
        if any(mask.any() for mask in masks):
            mask = np.concatenate(masks)
            for piece in self._pieces(group, self._names, self.filters):
                kept, mask = piece.kept(mask[: len(piece)]), mask[len(piece) :]
                if len(kept):
                    yield kept

    def _whole_group(self, group: Group, part: int, shuffle: int | None) -> Iterator[ArrowRows]:
        if not (pieces := list(self._pieces(group, self._names, self.filters, whole=True))):
            return
        stored = pieces[0] if len(pieces) == 1 else _as_one(pieces)
        del pieces
        if shuffle is not None:
            stored = replace(stored, rows=permutation(shuffle, len(stored)))
        # Windows are made of the rows that are kept, so the overlap must count those.
        if self.overlap:
            stored = self._slice(self._kept(stored), part)
        else:
            stored = self._kept(self._slice(stored, part))
        if len(stored):
            yield stored

    def _kept(self, stored: ArrowRows) -> ArrowRows:
        if self.by_row is None or not len(stored):
            return stored
        return stored.kept(self.by_row.mask(stored))

    def _slice(self, stored: ArrowRows, part: int) -> ArrowRows:
        count = max(min(self.slices, len(stored)), 1)
        start, stop = (-(-len(stored) * at // count) for at in (part, part + 1))
        return stored.cut(start, stop + self.overlap)


def _as_one(pieces: list[ArrowRows]) -> ArrowRows:
    """Joins the pieces with 64-bit offsets, since a column of a whole group may pass 2 GiB."""
    wide = {pa.binary(): pa.large_binary(), pa.string(): pa.large_string()}
    schema = pa.schema([f.with_type(wide.get(f.type, f.type)) for f in pieces[0].batch.schema])
    table = pa.Table.from_batches([piece.batch.cast(schema) for piece in pieces])
    (batch,) = table.combine_chunks().to_batches()
    numbers = np.concatenate([as_array(piece.numbers) for piece in pieces])
    return ArrowRows(batch, range(len(batch)), pieces[0].group, numbers)
