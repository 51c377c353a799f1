"""What a format adds to get an offset index: finding its records, and decoding many at once."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Item
from headrace._core.spans import Spans
from headrace._formats.reader import RecordOffset
from headrace._plan.protocol import ALL
from headrace._storage.files import File

_KEPT_READERS = 1 << 10

Parsed = tuple[Block, Sequence[int]]
"""The good records, and the indices of the bad ones among all."""


class RecordStarts(NamedTuple):
    """The records that begin in a range of a file."""

    starts: Array
    stop: int | None = None
    """Where the file's last record ends, if before the file does. One that starts there fails."""
    dialect: Hashable = None
    """Equal for files whose records can be decoded together."""


class OffsetLookup(Protocol):
    count: int
    notes: dict[str, Any]

    def locate(self, numbers: Array) -> tuple[Array, Array]:
        """The starts and the ends of these records."""


class RecordIndexer:
    """For one list of files. A record reaches to the start of the next."""

    scans_ranges = True
    """Whether `scan` can start in the middle of a file."""
    splittable = True
    """As the format's `Reader` is, which decides what `partition` gives."""
    most_records = ALL
    """Of each file."""

    def __init__(self, format: Any, files: Sequence[File]) -> None:
        self.format, self.files = format, files
        self._readers: dict[int, Any] = {}

    def key(self) -> str:
        """The options that decide what a record is. Stored indexes are found by this text."""
        return type(self.format).__name__

    def reader(self, number: int) -> Any:
        if (reader := self._readers.get(number)) is None:
            if len(self._readers) >= _KEPT_READERS:
                self._readers.clear()
            reader = self._readers[number] = self._open(self.files[number])
        return reader

    def _open(self, file: File) -> Any:
        return self.format.open(file)

    def computed_offsets(self, bases: Array) -> OffsetLookup | None:
        """For a format whose offsets follow from the sizes of its files, and need no `scan`."""
        return None

    def scan(self, reader: Any, start: int, stop: int) -> RecordStarts:
        raise NotImplementedError

    def room(self, lengths: Array, lasts: Array) -> Array:
        """The bytes that each record takes in the buffer. `lasts` marks those that end a file."""
        return lengths

    def decode(self, model: int, buffer: Array, starts: Array, ends: Array) -> Parsed:
        """`model` is the number of a file that has the dialect of these records."""
        return Spans(buffer.data, starts, ends), ()

    def read_one(self, reader: Any, place: RecordOffset) -> Item | None:
        """A record that is bad or large, as the plain reader gives it."""
        return next(iter(reader.read(place.offset, place.offset + 1)), None)

    def locate(self, file: File, place: RecordOffset) -> str:
        """As `Format.locate`."""
        return str(self.format.locate(file, 0, place.number))


def first_record(placed: Generator[tuple[RecordOffset, Item], None, None]) -> Item | None:
    """For a `read_one` whose reader gives whole blocks."""
    with closing(placed):
        return next((i.cut(0, 1) if isinstance(i, Block) else i for _, i in placed), None)
