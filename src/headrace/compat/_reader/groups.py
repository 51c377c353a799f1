"""The stored rows of one group, or of one slice of it, that a reader is to give."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._formats.columnar.catalog import Catalog
from headrace._formats.columnar.footers import Group
from headrace._plan.random_state import random_bits
from headrace.compat._reader.blocks import ArrowRows, as_array
from headrace.compat._reader.work import RowFilter, RowProcessor


def permutation(key: int, count: int) -> Array:
    return np.argsort(random_bits(key, 0, count))


def in_folders(catalog: Catalog, names: Iterable[str]) -> bool:
    """Whether these are all partition fields, whose values are in the names of folders."""
    wanted = set(names)
    return all(group.partition.keys() >= wanted for group in catalog.groups)


class GroupLoader:
    """Cuts each group into `slices`, each of which reaches `overlap` rows into the next."""

    def __init__(
        self,
        catalog: Catalog,
        processor: RowProcessor,
        filters: Any,
        row_filter: RowFilter | None,
        slices: int,
        overlap: int,
    ) -> None:
        self.catalog, self.filters, self.slices = catalog, filters, slices
        self._overlap, self._whole = overlap, processor.batched
        self._block_bytes = processor.block_bytes
        by_folder = row_filter and in_folders(catalog, row_filter.names)
        self._by_folder = row_filter if by_folder else None
        self._by_row = None if by_folder else row_filter
        filtered = self._by_row.names if self._by_row else ()
        self._names = list(dict.fromkeys([*processor.read.fields, *filtered]))
        self._folders: dict[Any, bool] = {}

    def wanted(self, group: Group) -> bool:
        """A predicate on partition fields alone is evaluated once for each folder."""
        if not group.rows or (row_filter := self._by_folder) is None:
            return group.rows > 0
        folder = tuple(group.partition[name] for name in row_filter.names)
        if folder not in self._folders:
            first = next(self._pieces(group, row_filter.names, None, self._block_bytes)).cut(0, 1)
            self._folders[folder] = bool(row_filter.mask(first)[0])
        return self._folders[folder]

    def stored(
        self, group: Group, part: int = 0, shuffle: int | None = None
    ) -> Iterator[ArrowRows]:
        """`shuffle` is the key of the rows' order, which all slices of the group must share."""
        if self._whole or self.slices > 1 or shuffle is not None:
            yield from self._whole_group(group, part, shuffle)
        elif self._by_row is None:
            yield from self._pieces(group, self._names, self.filters, self._block_bytes)
        else:
            yield from self._chosen(group, self._by_row)

    def _pieces(
        self, group: Group, names: Sequence[str], filters: Any, block_bytes: int | None
    ) -> Iterator[ArrowRows]:
        with closing(self.catalog.scan(group, names, filters, block_bytes)) as found:
            for numbers, cells in found:
                batch = pa.record_batch(cells or {"": pa.nulls(len(numbers))})
                yield ArrowRows(batch, range(len(numbers)), group, numbers)

    def _chosen(self, group: Group, row_filter: RowFilter) -> Iterator[ArrowRows]:
        """Where no row is kept, the other columns are not read."""
        pieces = self._pieces(group, row_filter.names, self.filters, self._block_bytes)
        masks = list(map(row_filter.mask, pieces))
        if any(mask.any() for mask in masks):
            mask = np.concatenate(masks)
            for piece in self._pieces(group, self._names, self.filters, self._block_bytes):
                kept, mask = piece.kept(mask[: len(piece)]), mask[len(piece) :]
                if len(kept):
                    yield kept

    def _whole_group(self, group: Group, part: int, shuffle: int | None) -> Iterator[ArrowRows]:
        if not (pieces := list(self._pieces(group, self._names, self.filters, None))):
            return
        stored = pieces[0] if len(pieces) == 1 else _as_one(pieces)
        del pieces
        if shuffle is not None:
            stored = replace(stored, rows=permutation(shuffle, len(stored)))
        # Windows are made of the rows that are kept, so the overlap must count those.
        if self._overlap:
            stored = self._slice(self._kept(stored), part)
        else:
            stored = self._kept(self._slice(stored, part))
        if len(stored):
            yield stored

    def _kept(self, stored: ArrowRows) -> ArrowRows:
        if self._by_row is None or not len(stored):
            return stored
        return stored.kept(self._by_row.mask(stored))

    def _slice(self, stored: ArrowRows, part: int) -> ArrowRows:
        count = max(min(self.slices, len(stored)), 1)
        start, stop = (-(-len(stored) * at // count) for at in (part, part + 1))
        return stored.cut(start, stop + self._overlap)


def _as_one(pieces: list[ArrowRows]) -> ArrowRows:
    """Joins the pieces with 64-bit offsets, since a column of a whole group may pass 2 GiB."""
    wide = {pa.binary(): pa.large_binary(), pa.string(): pa.large_string()}
    schema = pa.schema([f.with_type(wide.get(f.type, f.type)) for f in pieces[0].batch.schema])
    table = pa.Table.from_batches([piece.batch.cast(schema) for piece in pieces])
    (batch,) = table.combine_chunks().to_batches()
    numbers = np.concatenate([as_array(piece.numbers) for piece in pieces])
    return ArrowRows(batch, range(len(batch)), pieces[0].group, numbers)
