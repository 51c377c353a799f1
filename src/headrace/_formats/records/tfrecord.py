"""Reading TFRecord files."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.settings import settings
from headrace._core.spans import Spans
from headrace._formats.indexed.files import BytesFormat
from headrace._formats.indexed.indexer import Parsed, RecordIndexer, RecordStarts
from headrace._formats.reader import MAX_RECORD_BYTES, Reader, RecordOffset
from headrace._kernel import records as kernel
from headrace._plan.stored.kinds import record
from headrace._storage.files import File

_LENGTH_BYTES, _HEADER_BYTES, _CHECKSUM_BYTES = 8, 12, 4


@dataclass(frozen=True, slots=True)
class TFRecordFormat(BytesFormat):
    compression: str | None = None

    splittable = False

    def open(self, file: File) -> TFRecordReader:
        return TFRecordReader(file)

    def indexer(self, files: Sequence[File]) -> RecordIndexer:
        return _TFRecordIndexer(self, files)


record("tfrecord", TFRecordFormat)


class TFRecordReader(Reader):
    def __init__(self, file: File) -> None:
        # Nothing marks the start of a record, and its data may itself hold records.
        super().__init__(file, splittable=False)

    def stream_from(
        self, place: RecordOffset | None, block_bytes: int
    ) -> Generator[Item | RecordOffset, None, None]:
        for offset, item in _RecordSplitter(self.file, place or RecordOffset()).items(block_bytes):
            yield from (offset, item) if self.file.ranged else (item,)


class _TFRecordIndexer(RecordIndexer):
    scans_ranges = splittable = False

    def scan(self, reader: TFRecordReader, start: int, stop: int) -> RecordStarts:
        file, runs, end = reader.file, [np.empty(0, np.int64)], None
        try:
            for first, item in _RecordSplitter(file, RecordOffset()).items(settings().block_bytes):
                starts = item.starts if isinstance(item, Spans) else np.zeros(1, np.int64)
                runs.append(starts - starts[0] + first.offset)
        except (FormatError, ArgumentError):  # The rest of the file is one record, which fails.
            end = _end_of(file, int(runs[-1][-1])) if len(runs) > 1 else 0
            runs.append(np.array([end]))
        return RecordStarts(np.concatenate(runs), end)

    def decode(self, model: int, buffer: Array, starts: Array, ends: Array) -> Parsed:
        starts, ends, damaged, _ = kernel.scan(buffer.data, MAX_RECORD_BYTES)
        return Spans(buffer.data, np.delete(starts, damaged), np.delete(ends, damaged)), damaged

    def read_one(self, reader: TFRecordReader, place: RecordOffset) -> Item | None:
        with closing(_RecordSplitter(reader.file, place).items(1 << 16)) as items:
            return next((i.cut(0, 1) if isinstance(i, Block) else i for _, i in items), None)


def _end_of(file: File, offset: int) -> int:
    """The end of the record at `offset`, whose length is known to be intact."""
    length = int.from_bytes(file.read(offset, offset + _LENGTH_BYTES), "little")
    return offset + _HEADER_BYTES + length + _CHECKSUM_BYTES


class _RecordSplitter:
    """Goes through pieces of a file. Only a record that lies in several of them is copied."""

    def __init__(self, file: File, place: RecordOffset) -> None:
        self._file = file
        self.place = place
        """That of the next record. Only a `ranged` file can start after its first."""

    def items(self, piece_bytes: int) -> Generator[tuple[RecordOffset, Item], None, None]:
        """Each item with the place of its first record."""
        with closing(self._pieces(piece_bytes)) as pieces:
            rest = None
            while piece := rest or next(pieces, None):
                start = self.place.offset
                yield from self._records(piece)
                if rest := piece[self.place.offset - start :]:
                    joined, rest = self._completed(rest, pieces)
                    yield from self._records(joined)
                    del joined  # It may be huge.

    def _pieces(self, step: int) -> Generator[memoryview, None, None]:
        file = self._file
        if file.ranged:
            file.expect(self.place.offset, file.size or 0)
            for at in range(self.place.offset, file.size or 0, step):
                yield memoryview(file.read(at, at + step))
            return
        try:
            with closing(file.stream(step, binary=True)) as pieces:
                yield from (memoryview(piece) for piece in pieces)
        except FormatError as error:
            raise self.place.lost(file.path, error) from None

    def _completed(
        self, start: memoryview, pieces: Iterator[memoryview]
    ) -> tuple[bytes, memoryview]:
        """The record that begins with `start`, and what follows it in its last piece."""
        held: list[memoryview] = []
        count = size = 0
        for piece in chain([start], pieces):
            count += len(piece)
            if not size and count >= _HEADER_BYTES:
                size = self._size_from(b"".join([*held, piece[:_HEADER_BYTES]])[:_HEADER_BYTES])
            if 0 < size <= count:
                end = len(piece) - (count - size)
                return b"".join([*held, piece[:end]]), piece[end:]
            held.append(piece)
        if not size:
            self._refuse_other_format(b"".join(held))
        raise self._cut(size, count)

    def _records(self, data: bytes | memoryview) -> Iterator[tuple[RecordOffset, Item]]:
        """The whole records at the start of `data`."""
        starts, ends, damaged, _ = kernel.scan(data, MAX_RECORD_BYTES)
        spans, first, done = Spans(data, starts, ends), self.place, 0

        def advance(count: int) -> RecordOffset:
            before = self.place
            offset = first.offset + int(ends[count - 1]) + _CHECKSUM_BYTES
            self.place = RecordOffset(first.number + count, offset)
            return before

        for index in (*damaged, len(spans)):
            if done < index:
                yield advance(index), spans.cut(done, index)
            done = index + 1
            if index < len(spans):
                place = advance(done)
                problem = (
                    f"its {ends[index] - starts[index]:,} bytes of data do not match their "
                    "checksum. The file is damaged; ignore_errors() passes over this record"
                )
                yield place, Failure(place.error(self._file.path, problem))

    def _size_from(self, header: bytes) -> int:
        *_, bad_length = kernel.scan(header, MAX_RECORD_BYTES)
        if bad_length:
            self._refuse_other_format(header)
            raise self._error(
                "its length does not match its checksum, so no later record can be found. "
                "The file is damaged"
            )
        length = int.from_bytes(header[:_LENGTH_BYTES], "little")
        size = _HEADER_BYTES + length + _CHECKSUM_BYTES
        if length > MAX_RECORD_BYTES:
            raise self._error(
                f"its length is {length:,} bytes, and the limit is {MAX_RECORD_BYTES:,}"
            )
        if self._file.ranged and size > (left := (self._file.size or 0) - self.place.offset):
            raise self._cut(size, left)
        return size

    def _refuse_other_format(self, top: bytes) -> None:
        if self.place.offset:
            return
        self._file.refuse_compressed(self._file.top if self._file.ranged else top)
        # What TensorFlow's ZLIB option writes, usually under a name that does not tell.
        zlib = top[0] == 0x78 and int.from_bytes(top[:2]) % 31 == 0
        advice = 'It looks compressed: pass compression_type="ZLIB"' if zlib else ""
        raise self._error(
            f"found {top!r}, and not a length with its checksum. "
            + (advice or "This is not a TFRecord file, or its start is damaged or cut short")
        )

    def _cut(self, size: int, left: int) -> FormatError:
        whole = f"its {size:,} bytes" if size else f"the {_HEADER_BYTES} bytes of its header"
        return self._error(
            f"the file ends after {left:,} of {whole}. It was cut short, or is still being written"
        )

    def _error(self, problem: str) -> FormatError:
        return self.place.error(self._file.path, problem)
