"""Writing row groups to the Parquet files of many folders, with one file open at a time."""

from __future__ import annotations

import io
import os
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

# A writer keeps its footer in memory until its file ends. These bound how much that comes to.
_MOST_WRITERS = 1024
_MOST_CHUNKS = 20_000
_FILE_BYTES = 512 << 20


class _Sink(io.RawIOBase):
    """A file that holds no descriptor between row groups."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file: io.BufferedWriter | None = None
        self.dropped = False
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if not self.dropped:
            self._file = self._file or open(self.path, "ab")  # noqa: SIM115
            self.size += self._file.write(data)
        return len(data)

    def rest(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


class Files:
    """Writes into the local folder `top`, with these options of `ParquetWriter`."""

    def __init__(self, top: str, schema: Any, **options: Any) -> None:
        self._top, self._schema, self._options = top, schema, options
        self._open: dict[str, tuple[str, _Sink, Any]] = {}
        self._chunks = 0
        self._counts: dict[str, int] = {}

    def add(self, folder: str, group: Any) -> None:
        if folder not in self._open:
            self._begin(folder)
        name, sink, writer = self._open[folder]
        writer.write_table(group, row_group_size=len(group))
        self._counts[name] += 1
        self._chunks += len(self._schema)
        sink.rest()
        if sink.size >= _FILE_BYTES:
            self._end(folder)
        while len(self._open) > _MOST_WRITERS or self._chunks > _MOST_CHUNKS:
            self._end(next(iter(self._open)))

    def is_empty(self) -> bool:
        return not self._counts

    def add_empty(self, schema: Any) -> None:
        self._schema = schema
        self._begin("")

    def finish(self, stem: str) -> dict[str, int]:
        """Gives the files names that start with `stem`. Returns the row groups in each."""
        self.flush()
        counts, digits = {}, len(str(len(self._counts)))
        for number, (name, count) in enumerate(self._counts.items()):
            final = os.path.join(os.path.dirname(name), f"{stem}-{number:0{digits}}.parquet")
            os.rename(os.path.join(self._top, name), os.path.join(self._top, final))
            counts[final] = count
        return counts

    def flush(self) -> None:
        for folder in list(self._open):
            self._end(folder)

    def close(self) -> None:
        for _, sink, writer in self._open.values():
            sink.dropped = True
            with suppress(OSError):
                sink.rest()
            with suppress(OSError, pa.ArrowException):
                writer.close()

    def _begin(self, folder: str) -> None:
        os.makedirs(os.path.join(self._top, folder), exist_ok=True)
        name = f"{folder}{len(self._counts)}"
        sink = _Sink(os.path.join(self._top, name))
        writer = pq.ParquetWriter(pa.PythonFile(sink, "w"), self._schema, **self._options)
        self._open[folder], self._counts[name] = (name, sink, writer), 0

    def _end(self, folder: str) -> None:
        name, sink, writer = self._open[folder]
        writer.close()
        sink.rest()
        del self._open[folder]
        self._chunks -= self._counts[name] * len(self._schema)
