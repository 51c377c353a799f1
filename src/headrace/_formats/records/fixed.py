"""Reading records of one size."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Item
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.spans import Spans
from headrace._formats.indexed.files import BytesFormat
from headrace._formats.indexed.indexer import RecordIndexer
from headrace._formats.reader import MAX_RECORD_BYTES, Reader, RecordOffset
from headrace._plan import checks
from headrace._plan.stored.kinds import record
from headrace._storage.files import File


@dataclass(frozen=True, slots=True)
class FixedLengthFormat(BytesFormat):
    record_bytes: int
    header_bytes: int = 0
    footer_bytes: int = 0
    compression: str | None = None

    def __post_init__(self) -> None:
        BytesFormat.__post_init__(self)
        for name, least in (("record_bytes", 1), ("header_bytes", 0), ("footer_bytes", 0)):
            size = checks.at_least(least)(name, getattr(self, name))
            # A header is passed over, but the other two are held.
            if size > MAX_RECORD_BYTES and name != "header_bytes":
                raise ArgumentError(f"{name} must be at most {MAX_RECORD_BYTES:,}, not {size:,}")
            object.__setattr__(self, name, size)

    def open(self, file: File) -> FixedLengthReader:
        reader = FixedLengthReader(file, self)
        if file.ranged:
            body = self.body_bytes(file.size or 0)
            file.refuse_compressed(file.top, binary=body >= 0 and not body % self.record_bytes)
            # Before any record, since with a wrong size every one of them would be misread.
            reader.check_size(file.size or 0)
        return reader

    def body_bytes(self, size: int) -> int:
        return size - self.header_bytes - self.footer_bytes

    def indexer(self, files: Sequence[File]) -> RecordIndexer:
        return _FixedLengthIndexer(self, files)

    def locate(self, file: File, start: int, number: int) -> str:
        before = max(-((self.header_bytes - start) // self.record_bytes), 0)
        return BytesFormat.locate(self, file, 0, before + number)


record("fixed_length", FixedLengthFormat)


class FixedLengthReader(Reader):
    def __init__(self, file: File, format: FixedLengthFormat) -> None:
        super().__init__(file)
        self.format = format

    def read(self, start: int, stop: int) -> list[Item]:
        header, size = self.format.header_bytes, self.format.record_bytes
        end = (self.file.size or 0) - self.format.footer_bytes
        start, stop = (min(max(at + (header - at) % size, header), end) for at in (start, stop))
        return [self._records(self.file.read(start, stop))] if start < stop else []

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        format = self.format
        held, seen = bytearray(), 0
        with closing(self.file.stream(block_bytes, binary=True)) as pieces:
            try:
                for piece in pieces:
                    held += memoryview(piece)[max(format.header_bytes - seen, 0) :]
                    seen += len(piece)
                    body = len(held) - format.footer_bytes
                    if body >= format.record_bytes:
                        whole = body - body % format.record_bytes
                        data, held = held, held[whole:]
                        yield self._records(memoryview(data)[:whole])
            except FormatError as error:
                raise self._offset_after(seen).lost(self.file.path, error) from None
        self.check_size(seen)

    def check_size(self, size: int) -> None:
        format = self.format
        if (body := format.body_bytes(size)) < 0:
            problem = (
                f"the file has {size:,} bytes, too few for header_bytes={format.header_bytes} "
                f"and footer_bytes={format.footer_bytes}"
            )
        elif part := body % format.record_bytes:
            problem = (
                f"it has only {part:,} of its {format.record_bytes:,} bytes. The file was cut "
                f"short, or one of record_bytes={format.record_bytes}, header_bytes="
                f"{format.header_bytes} and footer_bytes={format.footer_bytes} is wrong"
            )
        else:
            return
        raise self._offset_after(size).error(self.file.path, problem)

    def _offset_after(self, size: int) -> RecordOffset:
        """That of the first record that a file of this size does not hold in full."""
        format = self.format
        number = max(format.body_bytes(size), 0) // format.record_bytes
        return RecordOffset(number, format.header_bytes + number * format.record_bytes)

    def _records(self, data: bytes | memoryview) -> Spans:
        bounds = np.arange(0, len(data) + 1, self.format.record_bytes, dtype=np.int64)
        return Spans(data, bounds[:-1], bounds[1:])


class _FixedLengthIndexer(RecordIndexer):
    def computed_offsets(self, bases: Array) -> _EvenOffsets:
        return _EvenOffsets(self, bases)


class _EvenOffsets:
    def __init__(self, indexer: RecordIndexer, bases: Array) -> None:
        format: FixedLengthFormat = indexer.format
        self._size = format.record_bytes
        self._starts = bases[:-1] + format.header_bytes
        stops, counts = {}, []
        for number, file in enumerate(indexer.files):
            try:
                indexer.reader(number)
            except (FormatError, ArgumentError):  # It is one record, which fails when it is read.
                self._starts[number], stops[number] = bases[number], 0
                counts.append(1)
            else:
                counts.append(format.body_bytes(file.size or 0) // self._size)
        self._firsts = np.cumsum([0, *counts])
        self.count = sum(counts)
        self.notes: dict[str, Any] = {"stops": stops, "models": [0] * len(counts)}

    def locate(self, numbers: Array) -> tuple[Array, Array]:
        owners = np.searchsorted(self._firsts, numbers, "right") - 1
        starts = self._starts[owners] + (numbers - self._firsts[owners]) * self._size
        return starts, starts + self._size
