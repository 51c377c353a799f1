"""Formats whose files can only be read from their start."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

from headrace._core import values
from headrace._core.blocks import Failure, Item, slices_of
from headrace._core.errors import SpecError
from headrace._formats.custom.records import LocatingReader
from headrace._formats.custom.seekable import SeekableFile
from headrace._formats.decoding import DecodedFormat, LocatedRecords, MakeMapper, UndecodedFormat
from headrace._formats.reader import Reader
from headrace._ops.calls import Mapper
from headrace._plan.protocol import Demand
from headrace._plan.stored.kinds import record
from headrace._storage.compression import check_compression
from headrace._storage.files import File


class Stream(DecodedFormat):
    """The base of formats that can only give the batches of a file in order.

    Each file belongs to one partition and is one group to `global_shuffle`. Resuming reads the
    current file again from its start.
    """

    def read_batches(self, file: BinaryIO) -> Iterable[Any]:
        """Yields arrays, or tuples or dicts of arrays, from `file`. An error loses the rest."""
        raise NotImplementedError

    def undecoded(self) -> UndecodedFormat:
        return StreamBatches(self, check_compression(self.compression))

    def decode_block(
        self, block: LocatedRecords, demand: Demand, mapper: MakeMapper
    ) -> Iterable[Item]:
        cast: Mapper = mapper(lambda *row: row if type(cast.signature) is tuple else row[0])
        return [block.records] if cast.signature is None else cast.items(block.records, demand)


@dataclass(frozen=True)
class StreamBatches(UndecodedFormat):
    format: Stream
    compression: str | None = None
    """It is a field so that a state notices it, also where the format is no dataclass."""

    splittable, user_framed = False, True

    def open(self, file: File) -> Reader:
        return LocatingReader(_BatchReader(file, self.format), self.format)


record("batches", StreamBatches)


class _BatchReader(Reader):
    def __init__(self, file: File, format: Stream) -> None:
        super().__init__(file, splittable=False)
        self._format = format

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        format, seekable = self._format, SeekableFile(self.file, self._format.compression)
        try:
            with seekable.checked():
                batches = map(values.convert_result, format.read_batches(seekable.binary))
                yield from map(slices_of, batches)
        except SpecError as error:
            raise SpecError(f"{self.file.path}: in {format.label()}, {error}") from None
        except Exception as error:
            error.add_note(f"While reading {self.file.path} with {format.label()}.")
            yield Failure(error)
