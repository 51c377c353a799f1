"""The rows of one blocklet: only the chunks asked for are fetched, and only their pages that
are wanted are decoded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from headrace._core.pool import spread, thread_count
from headrace._formats import arrow
from headrace._formats.carbon.column_reader import ColumnReader
from headrace._formats.carbon.columns import CarbonColumn
from headrace._formats.carbon.file import CarbonFile
from headrace._formats.carbon.page import ColumnChunk
from headrace._formats.carbon.statistics import page_bounds
from headrace._formats.columnar.catalog import ColumnBatches, ScanOptions
from headrace._formats.columnar.footers import coalesced, prefetched
from headrace._formats.columnar.matching import Bounds
from headrace._formats.columnar.thrift import Damage, items, parse, within
from headrace._storage.remote.store import REQUESTS
from headrace._storage.urls import Url

_GAP_BYTES = 4 << 10
_SMALL_BYTES = 128 << 10
"""A local chunk up to this size is read at one go, and a larger one page by page."""
_SMALL_REMOTE_BYTES = 1 << 20
_WHOLE_BYTES = 16 << 20
"""A stream fetches no more than this of a remote blocklet at once, if its chunks are large."""
_THREAD_WORK = 1 << 19
"""The least work that pays for another thread: the stored bytes, plus four for each cell."""


@dataclass(frozen=True, slots=True)
class _LazyBytes:
    """Stands for the bytes of a chunk, and reads each slice that is taken."""

    file: CarbonFile
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, part: slice) -> memoryview:
        return memoryview(self.file.read(self.start + part.start, self.start + part.stop))


class _BlockletReader:
    def __init__(self, file: CarbonFile, number: int, threads: int, streams: bool) -> None:
        self._file, self._number, self._threads, self._streams = file, number, threads, streams
        self._blocklet = file.blocklets[number]
        self._chunks: dict[int, ColumnChunk] = {}
        self._readers: dict[str, ColumnReader] = {}
        self._bytes = 0

    def fetch(self, names: Iterable[str]) -> None:
        file, edges, header_bytes = self._file, self._blocklet.edges, self._blocklet.header_bytes
        columns = [file.columns[n] for n in names if n in file.columns and n not in self._readers]
        size = sum(edges[column.stop] - edges[column.index] for column in columns)
        self._bytes += size
        small = _SMALL_BYTES
        if remote := isinstance(file.path, Url):
            small = _SMALL_REMOTE_BYTES if self._streams and size > _WHOLE_BYTES else size
            if small < size:  # Pages then wait for the store, and not for a core.
                self._threads = REQUESTS
        spans = {}
        for index in (index for column in columns for index in range(column.index, column.stop)):
            start, stop = edges[index : index + 2]
            spans[index] = start, stop if stop - start <= small else start + header_bytes[index]
        ranges = sorted(spans.values())
        if not remote or size < len(ranges) * _SMALL_REMOTE_BYTES:
            ranges = coalesced(ranges, _GAP_BYTES if remote else 0)
        read = prefetched(file.read, ranges, REQUESTS if remote else 1)
        for index, span in spans.items():
            self._chunks[index] = self._chunk(index, read(*span))
        for column in columns:
            self._readers[column.name] = ColumnReader(column, self._chunks)

    def _chunk(self, index: int, held: memoryview) -> ColumnChunk:
        """`held` is all of it, or only its header."""
        blocklet = self._blocklet
        start, stop = blocklet.edges[index : index + 2]
        middle = start + blocklet.header_bytes[index]
        header, end = parse(held[: middle - start], 0, start, "a chunk's header")
        if start + end != middle:
            raise Damage(start + end, f"a chunk's header ends here, and should at byte {middle}")
        count = len(items(header, 1, dict, start, "a chunk's list of pages"))
        if count != len(blocklet.pages):
            raise Damage(start, f"a chunk has {count} pages, its blocklet {len(blocklet.pages)}")
        whole = len(held) == stop - start
        data: Any = held[end:] if whole else _LazyBytes(self._file, middle, stop)
        return ColumnChunk(header, data, middle)

    def bounds(self, types: Mapping[str, Any], page: int, name: str) -> Bounds:
        column: CarbonColumn | None = self._file.columns.get(name)
        if column is None:
            return Bounds(values=False)
        return page_bounds(self._chunks[column.index].header[1][page], column, types[name])

    def decoded(self, pages: list[int]) -> Iterable[dict[str, Any]]:
        """An error is raised after the pages before it, whatever the count of threads."""
        rows, readers = self._blocklet.pages, self._readers
        calls = [partial(self._page, reader, page) for page in pages for reader in readers.values()]
        work = sum(rows[page] for page in pages) * (4 * len(readers) + self._bytes / sum(rows))
        # A call on a few rows holds the GIL for most of its time.
        threads = self._threads if work > _THREAD_WORK and work > len(calls) << 15 else 1
        results = iter(spread(calls, threads))
        return ({name: _raise_or_return(next(results)) for name in readers} for _ in pages)

    def _page(self, reader: ColumnReader, page: int) -> Any:
        rows = self._blocklet.pages[page]
        array = reader.read(page, rows)
        if (deleted := self._file.deleted.get((self._number, page))) is None:
            return array
        kept = np.ones(rows, bool)
        kept[deleted] = False
        return array.filter(arrow.flag_array(kept))


def _raise_or_return(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


def read_blocklet(
    file: CarbonFile,
    number: int,
    types: Mapping[str, Any],
    folders: Mapping[str, Any],
    options: ScanOptions,
) -> ColumnBatches:
    """Reads those columns of `types` that the file has."""
    counts = [
        rows - len(file.deleted.get((number, page), ()))
        for page, rows in enumerate(file.blocklets[number].pages)
    ]
    firsts = list(accumulate(counts, initial=0))
    pages = [
        page
        for page, count in enumerate(counts)
        if count and firsts[page] < options.stop and firsts[page + 1] > options.start
    ]
    threads = thread_count() if options.threads else 1
    reader = _BlockletReader(file, number, threads, bool(options.block_bytes))
    with within(file.path):
        if pages and (matcher := options.matcher):
            reader.fetch(matcher.columns)
            bounds = partial(reader.bounds, types)
            pages = [page for page in pages if matcher.may_pass(folders, partial(bounds, page))]
        if not pages:
            return
        reader.fetch(types)
        window = threads if options.block_bytes else len(pages)
        for at in range(0, len(pages), window):
            some = pages[at : at + window]
            for page, cells in zip(some, reader.decoded(some), strict=True):
                yield from _cut(firsts[page], counts[page], cells, options.block_bytes)


def _cut(first: int, count: int, cells: dict[str, Any], most: int | None) -> ColumnBatches:
    if not most or (size := sum(a.get_total_buffer_size() for a in cells.values())) <= most:
        yield first, count, cells
        return
    step = max(count * most // size, 1)
    for at in range(0, count, step):
        part = {name: array.slice(at, step) for name, array in cells.items()}
        yield first + at, min(step, count - at), part
