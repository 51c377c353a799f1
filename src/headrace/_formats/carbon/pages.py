"""The pages of one column in one blocklet, as Arrow arrays."""

from __future__ import annotations

from collections.abc import Mapping
from threading import Lock
from typing import Any

from headrace._formats.carbon import nested
from headrace._formats.carbon.codecs import Undecodable
from headrace._formats.carbon.columns import Column, Encoding, Kind
from headrace._formats.carbon.numbers import read_numbers
from headrace._formats.carbon.page import Budget, Chunk, Page, codec_of
from headrace._formats.carbon.strings import Dictionary, dictionary_of, read_dates, read_strings
from headrace._formats.carbon.thrift import Damage, field, items

__all__ = ["Chunk", "ColumnReader"]

_BYTE_ARRAY = 15
_STRINGS = (Kind.STRING, Kind.VARCHAR, Kind.BINARY)
_NESTED_AS_STRINGS = (*_STRINGS, Kind.DECIMAL, Kind.DATE)


class ColumnReader:
    """`chunks` has the column and its descendants, by index. Threads may share one reader."""

    def __init__(self, column: Column, chunks: Mapping[int, Chunk]) -> None:
        self._column = column
        self._chunk = chunk = chunks[column.index]
        self._children = [ColumnReader(child, chunks) for child in column.children]
        self._headers = items(chunk.header, 1, dict, chunk.offset, "a chunk's list of pages")
        self._starts = items(chunk.header, 2, int, chunk.offset, "the list of page offsets")
        self._lengths = items(chunk.header, 3, int, chunk.offset, "the list of page lengths")
        self._dictionary: Dictionary | None = None
        self._lock = Lock()

    def read(self, page: int, rows: int) -> Any:
        """A valid array of the column's Arrow type. Raises `Damage`."""
        return self._read(page, rows, Budget())

    def _read(self, number: int, count: int, budget: Budget) -> Any:
        at = self._chunk.offset
        try:
            start, end = self._span(number)
            at += start
            page = Page(self._headers[number], self._chunk.data[start:end], at, count, budget)
            return self._container(number, page) if self._children else self._leaf(page)
        except Undecodable as fault:
            raise Damage(at, f"column {self._column.name!r}, page {number}: {fault}") from None

    def _span(self, number: int) -> tuple[int, int]:
        if not number < len(self._headers) == len(self._starts) == len(self._lengths):
            raise Undecodable("the chunk does not list each of its pages")
        start = self._starts[number]
        end = start + self._lengths[number]
        # Pages that shared their bytes could make a small file expand without end.
        least = self._starts[number - 1] + self._lengths[number - 1] if number else 0
        if not 0 <= least <= start <= end <= len(self._chunk.data):
            raise Undecodable("the page lies outside its chunk, or over the page before")
        return start, end

    def _container(self, number: int, page: Page) -> Any:
        column = self._column
        if page.meta is None or page.meta.store != _BYTE_ARRAY or not page.in_row_order:
            raise _unsupported(column, page)
        if column.kind == Kind.STRUCT:
            nested.check_fields(column, page)
            fields = [child._read(number, page.count, page.budget) for child in self._children]
            return nested.struct_of(column, page.count, fields)
        bounds = nested.element_bounds(page)
        elements = self._children[0]._read(number, int(bounds[-1]), page.budget)
        return nested.list_of(column, bounds, elements)

    def _leaf(self, page: Page) -> Any:
        column, meta = self._column, page.meta
        if Encoding.DICTIONARY in page.encoders and column.kind != Kind.DATE:
            raise Undecodable("a global dictionary is not supported")
        if meta is not None and meta.store != _BYTE_ARRAY:
            return read_numbers(column, page, meta)
        if column.kind in (_STRINGS if meta is None else _NESTED_AS_STRINGS):
            return read_strings(column, page, self._local_dictionary())
        if column.kind == Kind.DATE and Encoding.DICTIONARY in page.encoders:
            return read_dates(page)
        raise _unsupported(column, page)

    def _local_dictionary(self) -> Dictionary | None:
        header, at = self._chunk.header, self._chunk.offset
        if 4 in header:
            with self._lock:
                if self._dictionary is None:
                    stored = field(header, 4, dict, at, "a local dictionary")
                    codec = codec_of(self._headers[0], at)
                    try:
                        self._dictionary = dictionary_of(self._column, stored, codec, at)
                    except Undecodable as fault:
                        where = f"column {self._column.name!r}, in the local dictionary before here"
                        raise Damage(at, f"{where}: {fault}") from None
        return self._dictionary


def _unsupported(column: Column, page: Page) -> Undecodable:
    return Undecodable(
        f"encoders {page.encoders} are not a supported way to store {column.arrow_type}"
    )
