"""Reading one remote file by byte range, with large requests that run ahead of the reader."""

from __future__ import annotations

import errno
import threading
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial

from headrace._core.errors import MissingFileError, StoreError
from headrace._core.pool import Executor, Task
from headrace._core.settings import Settings
from headrace._storage.errors import changed, read_error
from headrace._storage.remote.registry import call_store
from headrace._storage.remote.store import Spool
from headrace._storage.urls import ObjectMetadata, Url

TOP_BYTES = 32 << 10
"""Enough of a large file's start to tell its compression and its header."""

_LEAST_REQUEST_BYTES = 64 << 10
# A reader of splits looks a little before and past its range, for whole records.
_MARGIN_BYTES = 1 << 12
_REQUESTS_AHEAD = 8


def unit_bytes(settings: Settings) -> int:
    return max(settings.block_bytes, _LEAST_REQUEST_BYTES)


def first_bytes(url: Url, settings: Settings) -> int:
    """The size of the first request for a file that is read whole. A small file needs no other."""
    unit = unit_bytes(settings)
    if url.metadata is None:
        return unit
    return max(url.metadata.size, TOP_BYTES) if url.metadata.size <= 4 * unit else TOP_BYTES


class RemoteObject:
    """One version of an object. Every byte that it gives is of that version."""

    def __init__(self, url: Url, top_bytes: int) -> None:
        self.url = url
        self.metadata, data = call_store(url, lambda store: store.fetch(url, 0, top_bytes, None))
        if not url.is_listed:
            url.observe(self.metadata)
        self.spool = data if isinstance(data, Spool) else None
        self.top = b"" if isinstance(data, Spool) else data

    def fetch(self, start: int, stop: int) -> bytes:
        parts = [self.top[start:stop]] if start < len(self.top) else []
        start, stop = max(start, len(self.top)), min(stop, self.metadata.size)
        while start < stop:
            data = self.spool or self._request(start, stop)
            if isinstance(data, Spool):
                self.spool = data
                parts.append(data.read(start, stop))
                break
            if not data:
                raise StoreError(f"{self.url}: byte {start}: the store sent nothing from here on")
            parts.append(data)
            start += len(data)
        return b"".join(parts)

    def _request(self, start: int, stop: int) -> bytes | Spool:
        url, expected = self.url, self.metadata
        try:
            metadata, data = call_store(url, lambda store: store.fetch(url, start, stop, expected))
        except MissingFileError:
            raise read_error(url, errno.ENOENT) from None
        if metadata != expected:
            raise changed(url)
        return data


class _ReadAhead:
    """The requests for a byte range that is read roughly in order. They start small, so that
    stopping early wastes little, and more of them run ahead the further the reader gets."""

    def __init__(self, source: RemoteObject, start: int, stop: int, settings: Settings) -> None:
        self._source, self.start, self.stop = source, start, stop
        self._min_request = unit_bytes(settings)
        self._ahead = max(settings.queue_bytes // 4, self._min_request)
        self._max_request = max(min(4 * self._min_request, self._ahead // 4), self._min_request)
        # Threads take their splits in order but read them out of order, so some bytes are kept.
        self._bytes_behind = min(4 * settings.threads * self._min_request, self._ahead)
        self._edges = [start]
        self._requests: dict[int, Task[bytes]] = {}
        """The key is the index of the request's start in `_edges`."""
        self._executor, self._lock = Executor(_REQUESTS_AHEAD), threading.Lock()

    def advance_to(self, position: int) -> None:
        edges, ahead = self._edges, min(2 * (position - self.start), self._ahead)
        with self._lock:
            while (low := edges[-1]) < self.stop and low <= position + ahead:
                high = low + min(max((low - self.start) // 2, self._min_request), self._max_request)
                high = self.stop if high + self._min_request // 2 > self.stop else high
                if high > position - self._bytes_behind:
                    fetch = partial(self._source.fetch, low, high)
                    self._requests[len(edges) - 1] = self._executor.submit(fetch)
                edges.append(high)

    def read(self, start: int, stop: int) -> bytes:
        self.advance_to(stop - 1)
        edges, parts = self._edges, []
        with self._lock:
            for old in [n for n in self._requests if edges[n + 1] < start - self._bytes_behind]:
                del self._requests[old]
            numbers = range(bisect_right(edges, start) - 1, bisect_right(edges, stop - 1))
            requests = [self._requests.get(number) for number in numbers]
        for number, request in zip(numbers, requests, strict=True):
            if request is None:
                return self._source.fetch(start, stop)
            low = edges[number]
            parts.append(memoryview(request.result())[max(start - low, 0) : stop - low])
        return b"".join(parts)

    def holds(self, position: int) -> bool:
        oldest = min(self._requests.copy(), default=len(self._edges) - 1)
        return self._edges[oldest] <= position < self.stop


class RemoteFile:
    """Many threads may read at once."""

    def __init__(self, source: RemoteObject, settings: Settings) -> None:
        self._source, self._settings = source, settings
        self.metadata: ObjectMetadata = source.metadata
        self.spooled = source.spool is not None
        self.expected: _ReadAhead | None = None
        self._last_read = 0, b""
        """The start and the bytes of the last request outside the expected range."""

    def clone(self) -> RemoteFile:
        return RemoteFile(self._source, self._settings)

    def expect(self, start: int, stop: int, now: bool) -> None:
        start = max(start - _MARGIN_BYTES, len(self._source.top))
        stop = min(stop + _MARGIN_BYTES, self.metadata.size)
        if start >= stop or self._source.spool:
            return
        old = self.expected
        if not (old and old.holds(start) and (old.start, old.stop) == (start, stop)):
            self.expected = old = _ReadAhead(self._source, start, stop, self._settings)
        if now:
            old.advance_to(start)

    def read(self, start: int, stop: int) -> bytes:
        top, expected = self._source.top, self.expected
        if start >= stop or stop <= len(top):
            return top[start:stop]
        if start < len(top):
            return top[start:] + self.read(len(top), stop)
        if expected and expected.holds(start):
            middle = min(stop, expected.stop)
            return expected.read(start, middle) + self.read(middle, stop)
        return self._read_unplanned(start, stop)

    def pieces(self, step: int) -> Iterator[bytes]:
        """The whole file. Reading only its start makes no request, and starts no read-ahead."""
        top, size = self._source.top, self.metadata.size
        for start in range(0, len(top), step):
            yield top[start : start + step]
        rest = self.expected
        if not (rest and rest.stop == size and rest.holds(len(top))):
            rest = _ReadAhead(self._source, len(top), size, self._settings)
        read = self._source.fetch if self._source.spool else rest.read
        for start in range(len(top), size, step):
            yield read(start, min(start + step, size))

    def _read_unplanned(self, start: int, stop: int) -> bytes:
        """Reads that follow one another, as when lines are counted, get ever larger requests."""
        low, data = self._last_read
        if not low <= start < stop <= low + len(data):
            follows = low <= start <= low + len(data)
            size = min(2 * len(data), 8 * unit_bytes(self._settings)) if follows else 0
            data = self._source.fetch(start, min(max(stop, start + size), self.metadata.size))
            self._last_read, low = (start, data), start
        return data[start - low : stop - low]
