"""Formats that give a framing, and a decoder for its records."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from headrace._core import nests
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import ArgumentError
from headrace._core.spans import Spans
from headrace._formats.decoding import (
    DecodedFormat,
    LocatedRecords,
    MakeMapper,
    UndecodedFormat,
    user_function,
)
from headrace._formats.indexed.files import IndexedFiles, IndexedFormat
from headrace._formats.indexed.indexer import Parsed, RecordStarts
from headrace._formats.lines import LineFormat, LineIndexer, LineReader
from headrace._formats.reader import Format, RandomAccess, Reader, RecordOffset
from headrace._formats.records.fixed import FixedLengthFormat
from headrace._formats.records.tfrecord import TFRecordFormat
from headrace._plan import checks
from headrace._plan.protocol import Demand
from headrace._plan.stored.kinds import record
from headrace._storage.compression import check_compression
from headrace._storage.files import File

T = TypeVar("T", bound=Item | RecordOffset)


@dataclass(frozen=True, slots=True)
class NonBlankLineFormat(LineFormat):
    """Its reader gives every line, since the blank ones are dropped only once all are numbered."""

    def indexer(self, files: Sequence[File]) -> LineIndexer:
        return _NonBlankIndexer(self, files)


record("nonblank_lines", NonBlankLineFormat)


def _blank(lines: Spans) -> Array:
    """A mask. Only the lines that are empty or start with a control or space are looked at."""
    blank: Array = lines.items().take(lines.starts) <= ord(" ")  # An empty one has its line end.
    if len(unclear := np.flatnonzero(blank)):
        blank[unclear] = [not line.strip() for line in lines.take(unclear).elements()]
    return blank


class _NonBlankIndexer(LineIndexer):
    def scan(self, reader: LineReader, start: int, stop: int) -> RecordStarts:
        masks = [np.zeros(0, bool)]
        for item in reader.within(start, min(stop, reader.file.size or 0)):
            masks.append(np.zeros(1, bool) if isinstance(item, Failure) else _blank(item))
        return RecordStarts(super().scan(reader, start, stop).starts[~np.concatenate(masks)])

    def decode(self, model: int, buffer: Array, starts: Array, ends: Array) -> Parsed:
        # Each record reaches to the next one, and so includes the blank lines after it.
        feeds = np.append(np.flatnonzero(buffer == ord("\n")), len(buffer))
        ends = np.minimum(ends, feeds[np.searchsorted(feeds, starts)] + 1)
        return super().decode(model, buffer, starts, ends)

    def locate(self, file: File, place: RecordOffset) -> str:
        # The line is the last of those that begin before its second byte.
        return str(self.format.locate(file, place.offset + 1, -1))


def _as_batch(decoded: Any) -> Any:
    if isinstance(decoded, list) and decoded and isinstance(decoded[0], dict):
        return nests.combine(lambda column, _: list(column), decoded)
    return decoded


_FRAMINGS = {"lines": LineFormat, "nonblank lines": NonBlankLineFormat, "tfrecord": TFRecordFormat}


class Records(DecodedFormat):
    """The base of formats that decode a batch of records at a time. See docs/formats.md.

    The attribute `framing` says how a file is cut into records: `"lines"` (the default),
    `"nonblank lines"`, `"tfrecord"`, or the size of a record in bytes. Make the subclass a
    dataclass, so that a saved state also compares its options.
    """

    framing: Literal["lines", "nonblank lines", "tfrecord"] | int | Format = "lines"
    """How a file is cut into records. A number is the size of each, in bytes."""

    def decode_batch(self, records: list[bytes]) -> Any:
        """Returns an array, a tuple or dict of arrays, or a list of dicts, with a row per record.

        `records` is a list of `bytes`, possibly from several files, and each row must depend only
        on its own record. If this raises, it is called on halves of the batch to find the bad
        records. Returning another number of rows is a `SpecError`, which `ignore_errors` does not
        hide.
        """
        raise NotImplementedError

    def decode_block(
        self, block: LocatedRecords, demand: Demand, mapper: MakeMapper
    ) -> Iterable[Item]:
        decode = mapper(lambda batch: _as_batch(self.decode_batch(batch.tolist())), vectorized=True)
        return decode.items(block.records, demand)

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
        self, block: LocatedRecords, demand: Demand, mapper: MakeMapper
    ) -> Iterator[Item]:
        assert self.function
        lines, done = block.records, 0
        for item in mapper(self.function).items(lines, demand):
            if isinstance(item, Failure) and not lines.cut(done, done + 1).elements()[0].strip():
                item.error.add_note("The line is blank. Lines(..., skip_blank=True) leaves it out.")
            done += len(item)
            yield item


@dataclass(frozen=True)
class FramedRecords(UndecodedFormat):
    def open(self, file: File) -> Reader:
        return LocatingReader(self.format.open(file), self.format)

    def random_access(self, paths: Sequence[str]) -> RandomAccess | None:
        if isinstance(self.format, IndexedFormat) and (files := self.format.indexable(paths)):
            return _LocatedFiles(self.format, files)
        return None


record("framed", FramedRecords)


class LocatingReader(Reader):
    """Gives the records of a format's reader as `LocatedRecords`."""

    def __init__(self, reader: Reader, format: Format) -> None:
        super().__init__(reader.file, reader.splittable)
        self._reader, self._format = reader, format

    def read(self, start: int, stop: int) -> Iterable[Item]:
        return self._located(self._reader.read(start, stop), start, 0)

    def stream_from(
        self, place: RecordOffset | None, block_bytes: int
    ) -> Generator[Item | RecordOffset, None, None]:
        with closing(self._reader.stream_from(place, block_bytes)) as items:
            yield from self._located(items, 0, place.number if place else 0)

    def _located(self, items: Iterable[T], start: int, done: int) -> Iterator[T | LocatedRecords]:
        origin = partial(self._format.locate, self.file, start)
        for item in items:
            if not isinstance(item, Block):
                done += isinstance(item, Failure)  # It takes a number too.
                yield item
                continue
            numbers = np.arange(done, done := done + len(item))
            skips = isinstance(self._format, NonBlankLineFormat)
            if skips and isinstance(item, Spans) and not (kept := ~_blank(item)).all():
                lines = Spans(item.buffer, item.starts[kept], item.ends[kept])
                yield LocatedRecords(lines, origin, numbers[kept])
            else:
                yield LocatedRecords(item, origin, numbers)


class _LocatedFiles(IndexedFiles):
    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        done = 0
        for item in super().read(numbers, block_bytes):
            own = numbers[done : (done := done + len(item))]
            yield item if isinstance(item, Failure) else LocatedRecords(item, self.locate, own)
