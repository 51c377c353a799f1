"""Writing row groups to the Parquet files of many folders, with one file open at a time."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._core.settings import settings
from headrace._storage.output import appending

# Until its file ends, a writer keeps its footer and the buffers of the last column that it wrote.
_WRITER_BYTES = 16 << 10
_FOOTER_BYTES_A_COLUMN = 1 << 10
_FILE_BYTES = 512 << 20
_NUMBERED = re.compile(r"(.*)part-(\d{5})", re.DOTALL)


class _ReopeningFile(io.RawIOBase):
    """A file that holds no descriptor between row groups."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file: BinaryIO | None = None
        self.dropped = False
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if not self.dropped:
            self._file = self._file or appending(self.path)
            self.size += self._file.write(data)
        return len(data)

    def release(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


class ParquetFileWriter:
    """Writes into the local folder `top`, with these options of `ParquetWriter`."""

    def __init__(self, top: str, schema: Any, **options: Any) -> None:
        self._top, self._schema, self._options = top, schema, options
        self._open: dict[str, tuple[str, _ReopeningFile, Any]] = {}
        self._held: dict[str, int] = {}
        self._free_bytes = settings().queue_bytes // 2
        self.counts: dict[str, int] = {}
        """The number of row groups in each file so far."""

    def add(self, folder: str, group: Any) -> None:
        if folder not in self._open:
            self.begin(folder, self._schema)
        name, sink, writer = self._open[folder]
        writer.write_table(group, row_group_size=len(group))
        self.counts[name] += 1
        sink.release()
        footer = _FOOTER_BYTES_A_COLUMN * len(self._schema) * self.counts[name]
        self._free_bytes += self._held.pop(folder, 0)
        self._held[folder] = _WRITER_BYTES + footer + group.columns[-1].nbytes
        self._free_bytes -= self._held[folder]
        while self._free_bytes < 0 and len(self._held) > 1:
            self._end(next(iter(self._held)))
        if sink.size >= _FILE_BYTES or footer > settings().queue_bytes // 4:
            self._end(folder)

    def finish(self, others: Iterable[str]) -> dict[str, int]:
        """Gives the files names that sort after `others`. Returns the row groups in each."""
        self.flush()
        stem, counts, digits = stem_after(others), {}, len(str(len(self.counts)))
        for number, (name, count) in enumerate(self.counts.items()):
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
                sink.release()
            with suppress(OSError, pa.ArrowException):
                writer.close()

    def begin(self, folder: str, schema: Any) -> None:
        os.makedirs(os.path.join(self._top, folder), exist_ok=True)
        name = f"{folder}{len(self.counts)}"
        sink = _ReopeningFile(os.path.join(self._top, name))
        writer = pq.ParquetWriter(pa.PythonFile(sink, "w"), schema, **self._options)
        self._open[folder], self.counts[name] = (name, sink, writer), 0

    def _end(self, folder: str) -> None:
        _, sink, writer = self._open[folder]
        writer.close()
        sink.release()
        del self._open[folder]
        self._free_bytes += self._held.pop(folder, 0)


def stem_after(names: Iterable[str]) -> str:
    """A new prefix for file names, which sorts after all of these."""
    last = max(map(os.path.basename, names), default="")
    stem = "part-00000"
    if found := _NUMBERED.match(last):
        stem = f"{found[1]}part-{int(found[2]) + 1:05}"
    return f"{stem if stem > last else f'{last}.part-00000'}-{os.urandom(4).hex()}"
