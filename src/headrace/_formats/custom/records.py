"""Formats that give a framing, and a decoder for its records."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from headrace._core.arrays import Array
from headrace._core.blocks import Failure, Item
from headrace._core.errors import ArgumentError
from headrace._formats.custom.blank_lines import NonBlankLineFormat, without_blanks
from headrace._formats.decoding import (
    DecodedFormat,
    LocatedRecords,
    UndecodedFormat,
    located,
    user_function,
)
from headrace._formats.indexed.files import IndexedFiles, IndexedFormat
from headrace._formats.lines import LineFormat
from headrace._formats.reader import Format, RandomAccess, Reader, RecordOffset
from headrace._formats.records.fixed import FixedLengthFormat
from headrace._formats.records.tfrecord import TFRecordFormat
from headrace._ops.calls import Mapper
from headrace._plan import checks
from headrace._plan.protocol import Demand
from headrace._plan.stored.kinds import record
from headrace._storage.compression import check_compression
from headrace._storage.files import File

_FRAMINGS = {"lines": LineFormat, "nonblank lines": NonBlankLineFormat, "tfrecord": TFRecordFormat}


class Records(DecodedFormat):
    """The base of formats that decode a batch of records at a time. See docs/formats.md."""

    framing: Literal["lines", "nonblank lines", "tfrecord"] | int | Format = "lines"
    """How a file is cut into records. A number is the size of each, in bytes."""

    def decode_batch(self, records: list[bytes]) -> Any:
        """An array, or a tuple or dict of arrays, with a row for each record.

        If it raises, it is called on halves of the batch to find the records that fail.
        """
        raise NotImplementedError

    def decode_block(
        self, block: LocatedRecords, demand: Demand, block_bytes: int
    ) -> Iterable[Item]:
        mapper = Mapper(
            lambda records: self.decode_batch(records.tolist()), None, True, block_bytes
        )
        return mapper.items(block.records, demand)

    def undecoded(self) -> UndecodedFormat:
        if isinstance(framing := self.framing, Format):
            return FramedRecords(framing)
        if isinstance(framing, int):
            return FramedRecords(FixedLengthFormat(framing, compression=self.compression))
        if framing not in _FRAMINGS:
            raise ArgumentError(
                f"the framing of {self.label()} must be a number of bytes or one of "
                f"{list(_FRAMINGS)}, not {framing!r}"
            )
        return FramedRecords(_FRAMINGS[framing](self.compression))


class Lines(Records):
    r"""`decode(line)` gives an element. A line is `bytes`, as `TextLineDataset` gives it.

    With `skip_blank`, lines that are empty or only white space are left out.

    >>> _ = Path("sizes.kv").write_text("width=3\nheight=4\n")
    >>> list(hr.Dataset.from_files("*.kv", hr.formats.Lines(lambda line: int(line[-1:]))))
    [np.int32(3), np.int32(4)]
    """

    def __init__(
        self,
        decode: Callable[[bytes], Any],
        *,
        skip_blank: bool = False,
        compression_type: str | None = None,
    ) -> None:
        self.function = user_function("decode", decode)
        self.framing = "nonblank lines" if checks.flag("skip_blank", skip_blank) else "lines"
        self.compression_type = check_compression(compression_type)

    def decode_block(
        self, block: LocatedRecords, demand: Demand, block_bytes: int
    ) -> Iterator[Item]:
        assert self.function
        done = 0
        for item in Mapper(self.function, None, False, block_bytes).items(block.records, demand):
            if (
                isinstance(item, Failure)
                and not block.records.cut(done, done + 1).elements()[0].strip()
            ):
                item.error.add_note("The line is blank. Lines(..., skip_blank=True) leaves it out.")
            done += len(item)
            yield item


@dataclass(frozen=True)
class FramedRecords(UndecodedFormat):
    def open(self, file: File) -> Reader:
        return _FramedReader(file, self.format)

    def random_access(self, paths: Sequence[str]) -> Callable[[], RandomAccess] | None:
        if isinstance(self.format, IndexedFormat) and self.format.random_access(paths):
            return partial(_LocatedFiles, self.format, paths)
        return None


record("framed", FramedRecords)


class _FramedReader(Reader):
    def __init__(self, file: File, framing: Format) -> None:
        self._framing, self._reader = framing, framing.open(file)
        super().__init__(file, self._reader.splittable)

    def _located(self, items: Iterable[Item], start: int, first: int) -> Iterator[Item]:
        for item in located(items, partial(self._framing.locate, self.file, start), first):
            if isinstance(item, LocatedRecords) and isinstance(self._framing, NonBlankLineFormat):
                item = without_blanks(item)
            yield item

    def read(self, start: int, stop: int) -> Iterable[Item]:
        return self._located(self._reader.read(start, stop), start, 0)

    def stream_from(
        self, place: RecordOffset | None, block_bytes: int
    ) -> Generator[Item | RecordOffset, None, None]:
        done = place.number if place else 0
        with closing(self._reader.stream_from(place, block_bytes)) as items:
            for item in items:
                if isinstance(item, RecordOffset):
                    yield item
                else:
                    yield from self._located([item], 0, done)
                    done += len(item)


class _LocatedFiles(IndexedFiles):
    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        done = 0
        for item in super().read(numbers, block_bytes):
            own = numbers[done : (done := done + len(item))]
            yield item if isinstance(item, Failure) else LocatedRecords(item, self.locate, own)
