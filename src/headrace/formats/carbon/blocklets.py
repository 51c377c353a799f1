"""The rows of one blocklet: only the chunks asked for are fetched, and only their pages that
are wanted are decoded."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from headrace.core.pool import spread, thread_count
from headrace.formats import arrow
from headrace.formats.carbon.columns import Column
from headrace.formats.carbon.file import CarbonFile
from headrace.formats.carbon.pages import Chunk, ColumnReader
from headrace.formats.carbon.statistics import page_bounds
from headrace.formats.carbon.thrift import Damage, items, parse
from headrace.formats.columnar.catalog import Pieces, Wanted
from headrace.formats.columnar.files import coalesced
from headrace.formats.columnar.matching import Bounds
from headrace.storage.remote.store import REQUESTS
from headrace.storage.urls import Url

_GAP_BYTES = 4 << 10
_JOINED_BYTES = 128 << 10
"""Larger chunks are fetched each on its own, so that threads share the work."""
_THREAD_WORK = 1 << 19
"""The least that is worth another thread, in stored bytes with four more for each cell."""


class _Reading:
    def __init__(self, file: CarbonFile, number: int, threads: int) -> None:
        self._file, self._number, self._threads = file, number, threads
        self._blocklet = file.blocklets[number]
        self._chunks: dict[int, Chunk] = {}
        self._readers: dict[str, ColumnReader] = {}
        self._bytes = 0

    def fetch(self, names: Iterable[str]) -> None:
        file, edges = self._file, self._blocklet.edges
        columns = [file.columns[n] for n in names if n in file.columns and n not in self._readers]
        spans = [(edges[column.index], edges[column.stop]) for column in columns]
        size = sum(stop - start for start, stop in spans)
        self._bytes += size
        remote = isinstance(file.path, Url)
        apart = size > len(spans) * _JOINED_BYTES
        ranges = sorted(spans) if apart else coalesced(spans, _GAP_BYTES * remote)
        threads = REQUESTS if remote else self._threads if apart else 1
        held = [_taken(data) for data in spread([partial(file.read, *r) for r in ranges], threads)]
        starts = [start for start, _ in ranges]
        for column in columns:
            at = bisect_right(starts, edges[column.index]) - 1
            for index in range(column.index, column.stop):
                self._chunks[index] = self._chunk(index, memoryview(held[at]), starts[at])
            self._readers[column.name] = ColumnReader(column, self._chunks)

    def _chunk(self, index: int, held: memoryview, base: int) -> Chunk:
        blocklet = self._blocklet
        start, stop = blocklet.edges[index : index + 2]
        middle = start + blocklet.header_bytes[index]
        header, end = parse(held[start - base : middle - base], 0, start, "a chunk's header")
        if start + end != middle:
            raise Damage(start + end, f"a chunk's header ends here, and should at byte {middle}")
        count = len(items(header, 1, dict, start, "a chunk's list of pages"))
        if count != len(blocklet.pages):
            raise Damage(start, f"a chunk has {count} pages, its blocklet {len(blocklet.pages)}")
        return Chunk(header, held[middle - base : stop - base], middle)

    def bounds(self, page: int, types: Mapping[str, Any], name: str) -> Bounds:
        column: Column | None = self._file.columns.get(name)
        if column is None:
            return Bounds(values=False)
        return page_bounds(self._chunks[column.index].header[1][page], column, types[name])

    def decoded(self, pages: list[int]) -> Iterable[dict[str, Any]]:
        """Damage is raised after the pages before it, whatever the count of threads."""
        rows, readers = self._blocklet.pages, self._readers
        calls = [partial(self._page, reader, page) for page in pages for reader in readers.values()]
        work = sum(rows[page] for page in pages) * (4 * len(readers) + self._bytes / sum(rows))
        # A call on a few rows holds the GIL for most of its time.
        threads = self._threads if work > _THREAD_WORK and work > len(calls) << 15 else 1
        results = iter(spread(calls, threads))
        return ({name: _taken(next(results)) for name in readers} for _ in pages)

    def _page(self, reader: ColumnReader, page: int) -> Any:
        rows = self._blocklet.pages[page]
        array = reader.read(page, rows)
        if (deleted := self._file.deleted.get((self._number, page))) is None:
            return array
        kept = np.ones(rows, bool)
        kept[deleted] = False
        return array.filter(arrow.flag_array(kept))


def _taken(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


def pieces_of(
    file: CarbonFile,
    number: int,
    types: Mapping[str, Any],
    folders: Mapping[str, Any],
    wanted: Wanted,
) -> Pieces:
    """With those columns of `types` that the file has."""
    counts = [
        rows - len(file.deleted.get((number, page), ()))
        for page, rows in enumerate(file.blocklets[number].pages)
    ]
    firsts = list(accumulate(counts, initial=0))
    pages = [
        page
        for page, count in enumerate(counts)
        if count and firsts[page] < wanted.stop and firsts[page + 1] > wanted.start
    ]
    threads = thread_count() if wanted.threads else 1
    reading = _Reading(file, number, threads)
    try:
        if pages and (matcher := wanted.matcher):
            reading.fetch(matcher.columns)
            pages = [
                page
                for page in pages
                if matcher.may_pass(folders, partial(reading.bounds, page, types))
            ]
        if not pages:
            return
        reading.fetch(types)
        window = threads if wanted.block_bytes else len(pages)
        for at in range(0, len(pages), window):
            some = pages[at : at + window]
            for page, cells in zip(some, reading.decoded(some), strict=True):
                yield from _cut(firsts[page], counts[page], cells, wanted.block_bytes)
    except Damage as damage:
        raise damage.within(file.path) from None


def _cut(first: int, count: int, cells: dict[str, Any], most: int | None) -> Pieces:
    if not most or (size := sum(a.get_total_buffer_size() for a in cells.values())) <= most:
        yield first, count, cells
        return
    step = max(count * most // size, 1)
    for at in range(0, count, step):
        part = {name: array.slice(at, step) for name, array in cells.items()}
        yield first + at, min(step, count - at), part
