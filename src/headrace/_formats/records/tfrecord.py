"""Reading TFRecord files."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from headrace._core.arrays import Array, aligned
from headrace._core.blocks import Failure, Item
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.settings import settings
from headrace._core.spans import Spans
from headrace._formats.indexed.files import BytesFormat
from headrace._formats.indexed.indexer import Parsed, RecordIndexer, RecordStarts, first_record
from headrace._formats.reader import MAX_RECORD_BYTES, Reader, RecordOffset
from headrace._kernel import records as kernel
from headrace._plan.stored.kinds import record
from headrace._storage.files import File

_LENGTH_BYTES, _HEADER_BYTES, _CHECKSUM_BYTES = 8, 12, 4
_PIECE_BLOCKS = 4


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
        for offset, item in self.with_offsets(place, block_bytes):
            yield from (offset, item) if self.file.ranged else (item,)

    def with_offsets(
        self, start: RecordOffset | None, block_bytes: int
    ) -> Generator[tuple[RecordOffset, Item], None, None]:
        """Each item with the place of its first record. A `ranged` file can start at one."""
        splitter = _RecordSplitter(self.file, start or RecordOffset())
        with closing(self._pieces(splitter, block_bytes)) as pieces:
            for piece in pieces:
                yield from splitter.feed(memoryview(piece))
        splitter.finish()

    def end_of(self, offset: int) -> int:
        """That of the record at `offset`, whose length is known to be intact."""
        length = int.from_bytes(self.file.read(offset, offset + _LENGTH_BYTES), "little")
        return offset + _HEADER_BYTES + length + _CHECKSUM_BYTES

    def _pieces(
        self, splitter: _RecordSplitter, step: int
    ) -> Generator[bytes | memoryview, None, None]:
        file = self.file
        if file.ranged and not file.remote:
            at, size, spare = splitter.place.offset, step, deque[Array](maxlen=2)
            while at < (file.size or 0):
                before = splitter.place.offset
                piece = aligned((min(size, (file.size or 0) - at),), np.dtype(np.uint8), spare)
                file.read_into(piece, at)
                yield piece.data
                at, size = at + size, min(2 * size, _PIECE_BLOCKS * step)
                # Reading the start of a record again costs less than a block for it alone.
                if splitter.place.offset > before and at - splitter.place.offset < step // 8:
                    at = splitter.rewind()
            return
        if file.ranged:
            file.expect(splitter.place.offset, file.size or 0)
            for at in range(splitter.place.offset, file.size or 0, step):
                yield file.read(at, at + step)
            return
        try:
            yield from file.stream(step, binary=True)
        except FormatError as error:
            raise splitter.place.lost(file.path, error) from None


class _TFRecordIndexer(RecordIndexer):
    scans_ranges = splittable = False

    def scan(self, reader: TFRecordReader, start: int, stop: int) -> RecordStarts:
        runs, end = [np.empty(0, np.int64)], None
        try:
            for first, item in reader.with_offsets(None, settings().block_bytes):
                starts = item.starts if isinstance(item, Spans) else np.zeros(1, np.int64)
                runs.append(starts - starts[0] + first.offset)
        except (FormatError, ArgumentError):  # The rest of the file is one record, which fails.
            end = reader.end_of(int(runs[-1][-1])) if len(runs) > 1 else 0
            runs.append(np.array([end]))
        return RecordStarts(np.concatenate(runs), end)

    def decode(self, model: int, buffer: Array, starts: Array, ends: Array) -> Parsed:
        starts, ends, damaged, _ = kernel.scan(buffer.data, MAX_RECORD_BYTES)
        return Spans(buffer.data, np.delete(starts, damaged), np.delete(ends, damaged)), damaged

    def read_one(self, reader: TFRecordReader, place: RecordOffset) -> Item | None:
        return first_record(reader.with_offsets(place, 1 << 16))


class _RecordSplitter:
    """Goes through pieces of a file. Only a record that lies in several of them is copied."""

    def __init__(self, file: File, place: RecordOffset) -> None:
        self._file = file
        self.place = place
        """That of the next record."""
        self._held: list[memoryview] = []
        """As much of that record as has come."""
        self._size = 0
        """Its size with the frame, or 0 while its header is not whole."""
        self._lacking = _HEADER_BYTES

    def feed(self, piece: memoryview) -> Iterator[tuple[RecordOffset, Item]]:
        while piece:
            if not self._held:
                start = self.place.offset
                yield from self._records(piece)
                if not (piece := piece[self.place.offset - start :]):
                    return
            part, piece = piece[: self._lacking], piece[self._lacking :]
            self._held.append(part)
            self._lacking -= len(part)
            if self._lacking:
                return
            joined = b"".join(self._held)
            if self._size:
                self.rewind()
                yield from self._records(joined)
            else:
                self._size = self._size_from(joined)
                self._lacking = self._size - _HEADER_BYTES

    def rewind(self) -> int:
        """Forgets what has come of the next record, and gives the offset to go on from."""
        self._held, self._size, self._lacking = [], 0, _HEADER_BYTES
        return self.place.offset

    def finish(self) -> None:
        if self._held:
            if not self._size:
                self._refuse_other_format(b"".join(self._held))
            raise self._cut(self._size, sum(map(len, self._held)))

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
