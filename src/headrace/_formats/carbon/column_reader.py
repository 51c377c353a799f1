"""The pages of one column in one blocklet, as Arrow arrays.

Arrays, maps and structs have no null flags. One is null when all that it holds is null.
"""

from __future__ import annotations

from collections.abc import Mapping
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.buffers import flags_of
from headrace._formats.arrow import arrow_array, flag_array
from headrace._formats.carbon import columns, strings
from headrace._formats.carbon.columns import CarbonColumn, CarbonType, Encoding
from headrace._formats.carbon.numbers import read_numbers
from headrace._formats.carbon.page import (
    MOST_BYTES,
    ColumnChunk,
    Page,
    SizeBudget,
    allocate,
    codec_of,
)
from headrace._formats.columnar.thrift import Damage, field, items
from headrace._kernel.carbon import PageError

_BYTE_ARRAY = 15


class ColumnReader:
    """`chunks` has the column and its descendants, by index. Threads may share one reader."""

    def __init__(self, column: CarbonColumn, chunks: Mapping[int, ColumnChunk]) -> None:
        self._column = column
        self._chunk = chunk = chunks[column.index]
        self._children = [ColumnReader(child, chunks) for child in column.children]
        self._headers = items(chunk.header, 1, dict, chunk.offset, "a chunk's list of pages")
        self._starts = items(chunk.header, 2, int, chunk.offset, "the list of page offsets")
        self._lengths = items(chunk.header, 3, int, chunk.offset, "the list of page lengths")
        self._dictionary: strings.LocalDictionary | None = None
        self._lock = Lock()

    def read(self, page: int, rows: int) -> Any:
        """A valid array of the column's Arrow type. Raises `Damage`."""
        return self._read(page, rows, SizeBudget())

    def _read(self, number: int, count: int, budget: SizeBudget) -> Any:
        at = self._chunk.offset
        try:
            start, end = self._span(number)
            at += start
            page = Page(self._headers[number], self._chunk.data[start:end], at, count, budget)
            return self._container(number, page) if self._children else self._leaf(page)
        except PageError as fault:
            raise Damage(at, f"column {self._column.name!r}, page {number}: {fault}") from None

    def _span(self, number: int) -> tuple[int, int]:
        if not number < len(self._headers) == len(self._starts) == len(self._lengths):
            raise PageError("the chunk does not list each of its pages")
        start = self._starts[number]
        end = start + self._lengths[number]
        # Pages that shared their bytes could make a small file expand without end.
        least = self._starts[number - 1] + self._lengths[number - 1] if number else 0
        if not 0 <= least <= start <= end <= len(self._chunk.data):
            raise PageError("the page lies outside its chunk, or over the page before")
        return start, end

    def _container(self, number: int, page: Page) -> Any:
        column = self._column
        if page.meta is None or page.meta.store != _BYTE_ARRAY or not page.in_row_order:
            raise _unsupported(column, page)
        if column.kind == CarbonType.STRUCT:
            page.budget.spend(2 * page.count)
            if (page.content(2).view(">i2") != len(column.children)).any():
                raise PageError(f"a struct does not have its {len(column.children)} fields")
            fields = [child._read(number, page.count, page.budget) for child in self._children]
            return _struct_of(column, page.count, fields)
        bounds = _element_bounds(page)
        elements = self._children[0]._read(number, int(bounds[-1]), page.budget)
        return _list_of(column, bounds, elements)

    def _leaf(self, page: Page) -> Any:
        column, meta = self._column, page.meta
        if Encoding.DICTIONARY in page.encoders and column.kind != CarbonType.DATE:
            raise PageError("a global dictionary is not supported")
        if meta is not None and meta.store != _BYTE_ARRAY:
            return read_numbers(column, page, meta)
        if column.kind in (columns.STRINGS if meta is None else columns.NESTED_AS_STRINGS):
            return strings.read_strings(column, page, self._local_dictionary())
        if column.kind == CarbonType.DATE and Encoding.DICTIONARY in page.encoders:
            return strings.read_dates(page)
        raise _unsupported(column, page)

    def _local_dictionary(self) -> strings.LocalDictionary | None:
        header, at = self._chunk.header, self._chunk.offset
        if 4 in header:
            with self._lock:
                if self._dictionary is None:
                    stored = field(header, 4, dict, at, "a local dictionary")
                    codec = codec_of(self._headers[0], at)
                    try:
                        self._dictionary = strings.dictionary_of(self._column, stored, codec, at)
                    except PageError as fault:
                        where = f"column {self._column.name!r}, in the local dictionary before here"
                        raise Damage(at, f"{where}: {fault}") from None
        return self._dictionary


def _unsupported(column: CarbonColumn, page: Page) -> PageError:
    return PageError(
        f"encoders {page.encoders} are not a supported way to store {column.arrow_type}"
    )


def _element_bounds(page: Page) -> Array:
    """Where each array or map starts in its child's page, and the last one ends."""
    page.budget.spend(8 * page.count)
    counts, starts = page.content(8).view(">i4").reshape(-1, 2).T.astype(np.int32, order="C")
    if counts.min(initial=0) < 0 or counts.sum(dtype=np.int64) > MOST_BYTES:
        raise PageError("the count of elements in an array is out of range")
    bounds = allocate(page.count + 1, np.int32)
    bounds[0] = 0
    np.cumsum(counts, dtype=np.int32, out=bounds[1:])
    if ((starts != bounds[:-1]) & (counts != 0)).any():
        raise PageError("an array does not start where the one before it ends")
    return bounds


def _list_of(column: CarbonColumn, bounds: Array, elements: Any) -> Any:
    """An array or a map."""
    nulls = None
    if elements.null_count:
        nulls = np.diff(bounds) == 1
        nulls[nulls] = ~flags_of(elements.is_valid())[bounds[:-1][nulls]]
        if nulls.any():
            kept = np.ones(len(elements), bool)
            kept[bounds[:-1][nulls]] = False
            elements = elements.filter(flag_array(kept))
            bounds[1:] -= np.cumsum(nulls, dtype=np.int32)
    if column.kind == CarbonType.MAP:
        keys, values = elements.field(0), elements.field(1)
        if keys.null_count:
            raise PageError("a map has a null key, which Arrow cannot hold")
        entry = pa.struct([column.arrow_type.key_field, column.arrow_type.item_field])
        elements = arrow_array(entry, len(keys), None, children=[keys, values])
    return arrow_array(column.arrow_type, len(bounds) - 1, nulls, bounds, children=[elements])


def _struct_of(column: CarbonColumn, count: int, fields: list[Any]) -> Any:
    valid = None
    if all(field.null_count for field in fields):
        bits = [np.frombuffer(field.buffers()[0], np.uint8) for field in fields]
        valid = pa.py_buffer(np.bitwise_or.reduce(bits))
    return pa.Array.from_buffers(column.arrow_type, count, [valid], children=fields)
