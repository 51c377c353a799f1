"""Writing blocklets to data files, each with its index."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.pool import in_order, thread_count
from headrace._formats.carbon.writing import thrift as t
from headrace._formats.carbon.writing.columns import OutputColumn, column_schemas, stored_order
from headrace._formats.carbon.writing.pages import EncodedPage, bound_bytes, pages_of, sized
from headrace._formats.writing.groups import GroupSize, row_sizes
from headrace._storage.output import appending

_VERSION = t.i32(3)
_PAGE = GroupSize(rows=32000, bytes=16 << 20)
# The footer, and the index with it, are in memory until the write ends.
_MOST_CHUNKS = 1 << 17
_NAMED = re.compile(r"part-(\d{1,8})-(\d{19}_)?")

MinMax = tuple[Any, Any] | None


@dataclass(slots=True)
class _ChunkWriter:
    column: OutputColumn
    headers: list[t.Value] = field(default_factory=list)
    data: list[Any] = field(default_factory=list)
    bounds: list[MinMax] = field(default_factory=list)

    def add(self, page: EncodedPage, codec: Any) -> None:
        # The bytes are copied, since Arrow's buffer has the size that the worst case needs.
        self.data.append(data := codec.compress(pa.py_buffer(page.data), asbytes=True))
        self.bounds.append(page.bounds)
        sizes = {2: t.i64(page.data.nbytes), 3: t.i64(len(data))}
        metas = [t.binary(page.meta + sized(codec.name.encode()))] if page.meta else []
        header = {
            1: t.record({1: t.i32(1), **sizes, 4: t.binary(codec.name)}),
            2: t.flag(False),
            3: t.i32(len(data)),
            6: t.record({1: t.flag(False), 2: t.binary(codec.compress(page.nulls, asbytes=True))}),
            8: t.items(t.I32, map(t.i32, page.encoders)),
            9: t.items(t.BINARY, metas),
            10: _min_max([(self.column, page.bounds)]),
            11: t.i32(page.rows),
        }
        self.headers.append(t.record(header))

    def header(self) -> bytes:
        lengths = list(map(len, self.data))
        offsets = t.items(t.I32, map(t.i32, [*accumulate(lengths, initial=0)][:-1]))
        pages = t.items(t.STRUCT, self.headers)
        return t.record({1: pages, 2: offsets, 3: t.items(t.I32, map(t.i32, lengths))})[1]

    def overall(self) -> MinMax:
        known = [bounds for bounds in self.bounds if bounds]
        if not known or len(known) < len(self.bounds):
            return None
        # Of equal minima, -0.0 must win over 0.0, and its bytes sort later.
        low = min(low for low, _ in known)
        lows = [each for each, _ in known if each == low]
        return max(lows, key=partial(bound_bytes, self.column)), max(high for _, high in known)


def _min_max(entries: Sequence[tuple[OutputColumn, MinMax]]) -> t.Value:
    def side(at: int) -> t.Value:
        encoded = (bound_bytes(column, bounds[at]) if bounds else b"" for column, bounds in entries)
        return t.items(t.BINARY, map(t.binary, encoded))

    present = t.items(t.BOOL, (t.flag(bool(bounds)) for _, bounds in entries))
    return t.record({1: side(0), 2: side(1), 3: present})


@dataclass(slots=True)
class _StagedFile:
    path: str
    size: int = 0
    rows: int = 0
    footer_at: int = 0
    indexes: list[t.Value] = field(default_factory=list)
    infos: list[t.Value] = field(default_factory=list)

    def write(self, parts: Sequence[bytes]) -> None:
        with appending(self.path) as file:
            file.writelines(parts)
        self.size += sum(map(len, parts))


class CarbonFileWriter:
    """Writes into the local folder `top`."""

    def __init__(
        self, top: str, compression: str, file_bytes: int, columns: Sequence[OutputColumn]
    ) -> None:
        self.columns = columns
        self._top, self._compression, self._file_bytes = top, compression, file_bytes
        self._schemas = column_schemas(columns)
        self._column_count = sum(1 for column in columns for _ in column.walk())
        self._segment = t.record({1: t.i32(self._column_count), 2: t.items(t.I32, ())})
        self._files: list[_StagedFile] = []

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self._files]

    def add(self, blocklet: Any) -> None:
        """`blocklet` is a `pyarrow.Table` of the columns' types."""
        if not self._files or self._files[-1].footer_at:
            self._begin()
        file, spans = self._files[-1], _page_spans(blocklet)
        offsets, lengths, bounds, dimensions_end = [], [], [], file.size
        encode = partial(self._chunks, blocklet, spans)
        threads = thread_count() if blocklet.nbytes > 1 << 20 else 1
        with closing(in_order(encode, stored_order(self.columns), threads)) as encoded:
            for chunk in (chunk for chunks in encoded for chunk in chunks):
                offsets.append(t.i64(file.size))
                lengths.append(t.i32(len(header := chunk.header())))
                bounds.append((chunk.column, chunk.overall()))
                file.write([header, *chunk.data])
                if not chunk.column.is_measure:
                    dimensions_end = file.size
        keys = t.record({1: t.binary(bytes(8)), 2: t.binary(bytes(8))})
        file.indexes.append(t.record({1: _min_max(bounds), 2: keys}))
        info = {
            1: t.i32(len(blocklet)),
            2: t.items(t.I64, offsets),
            3: t.items(t.I32, lengths),
            4: t.i64(dimensions_end),
            5: t.i64(file.size),
            6: t.i32(len(spans)),
            7: t.items(t.I32, (t.i32(stop - start) for start, stop in spans)),
        }
        file.infos.append(t.record(info))
        file.rows += len(blocklet)
        if file.size >= self._file_bytes or len(file.infos) * self._column_count >= _MOST_CHUNKS:
            self.flush()

    def _chunks(
        self, blocklet: Any, spans: list[tuple[int, int]], column: OutputColumn
    ) -> list[_ChunkWriter]:
        chunks, arrays = list(map(_ChunkWriter, column.walk())), blocklet.column(column.declared)
        codec = pa.Codec(self._compression, 6 if self._compression == "gzip" else None)
        for start, stop in spans:
            parts = arrays.slice(start, stop - start).chunks
            cells = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
            for chunk, page in zip(chunks, pages_of(column, cells), strict=True):
                chunk.add(page, codec)
        return chunks

    def _begin(self) -> None:
        path = os.path.join(self._top, f"{os.urandom(8).hex()}.carbondata")
        self._files.append(_StagedFile(path))
        self._files[-1].write([t.record({1: _VERSION, 2: self._schemas, 3: t.flag(True)})[1]])

    def flush(self) -> None:
        if self._files and not (file := self._files[-1]).footer_at:
            footer = {
                1: t.i64(file.rows),
                2: self._segment,
                3: t.items(t.STRUCT, file.indexes),
                4: t.items(t.STRUCT, file.infos),
                6: t.flag(False),
                7: t.texts({"written_by": "headrace"}),
            }
            file.footer_at = file.size
            file.write([t.record(footer)[1], file.footer_at.to_bytes(8, "big")])

    def finish(self, others: Iterable[str]) -> list[str]:
        """Gives the files names that sort after `others`, and writes their indexes.

        Each file is a task of its own, since a task's `part-10` would sort before its `part-2`.
        """
        self.flush()
        names, (part, first) = [], _start_after(others)
        for task, file in enumerate(self._files, first):
            stem = f"{task}_batchno0-0-null-{first // 10**6}"
            names += [f"part-{part}-{stem}.{self._compression}.carbondata", f"{stem}.carbonindex"]
            os.rename(file.path, os.path.join(self._top, names[-2]))
            _StagedFile(os.path.join(self._top, names[-1])).write(self._index(file, names[-2]))
        return names

    def _index(self, file: _StagedFile, name: str) -> list[bytes]:
        header = t.record({1: _VERSION, 2: self._schemas, 3: self._segment, 6: t.flag(False)})
        whole = {1: t.i64(file.rows), 2: t.binary(name), 3: t.i64(file.footer_at)}
        entries = (
            t.record({**whole, 4: index, 5: info, 6: t.i64(file.size)})
            for index, info in zip(file.indexes, file.infos, strict=True)
        )
        return [data for _, data in (header, *entries)]


def _page_spans(blocklet: Any) -> list[tuple[int, int]]:
    if not len(blocklet):
        return []
    sizes = np.concatenate([row_sizes(batch.columns) for batch in blocklet.to_batches()])
    return list(pairwise(sorted({0, *_PAGE.ends(sizes), len(blocklet)})))


def _start_after(names: Iterable[str]) -> tuple[int, int]:
    """A part number and a task. As in the SDK, the task is a time in 19 digits of nanoseconds."""
    task = max(time.time_ns(), 10**18)
    last = max(filter(None, map(_NAMED.match, names)), key=lambda found: found.string, default=None)
    if last is None:
        return 0, task
    if last[2] and "1" <= last[2][0] < "9":
        return int(last[1]), max(task, int(last[2][:-1]) + 1)
    return max(int(last[1]) + 1, int(last[1]) * 10, key=str), task
