"""WebDataset shards as a format, with an offset index, and as a source that knows its length."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from headrace._core import specs
from headrace._core.arrays import Array
from headrace._core.blocks import Failure, Item, Rows
from headrace._core.errors import ArgumentError, FormatError, MissingFileError, SpecError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec
from headrace._formats.files import ReadFiles
from headrace._formats.indexed.files import IndexedFormat
from headrace._formats.indexed.indexer import Parsed, RecordIndexer, RecordStarts, first_record
from headrace._formats.reader import RecordOffset
from headrace._formats.tar.members import Members
from headrace._formats.tar.reader import ShardReader
from headrace._ops.indexed import Range
from headrace._plan.indices import Strides
from headrace._plan.node import UNKNOWN, Node, operator
from headrace._plan.sampling import SAMPLES, first_elements
from headrace._plan.stored.kinds import record
from headrace._storage.files import File


@dataclass(frozen=True, slots=True)
class ShardFormat(IndexedFormat):
    spec, splittable = specs.UNSEEN, False

    def open(self, file: File) -> ShardReader:
        return ShardReader(file)

    def indexer(self, files: Sequence[File]) -> RecordIndexer:
        return _ShardIndexer(self, files)


record("webdataset", ShardFormat)


class _ShardIndexer(RecordIndexer):
    scans_ranges = splittable = False

    def scan(self, reader: ShardReader, start: int, stop: int) -> RecordStarts:
        members, firsts = reader.first_members()
        starts, unsorted = members.table["header"][firsts], bool(reader.unsorted)
        if members.closed:
            return RecordStarts(starts, members.end, unsorted)
        # The rest of the file is one record, which fails.
        starts = starts if len(starts) and not unsorted else np.zeros(1, np.int64)
        return RecordStarts(starts, int(starts[-1]), unsorted)

    def decode(self, model: int, buffer: Array, starts: Array, ends: Array) -> Parsed:
        if self.reader(model).unsorted:
            return Rows([]), range(len(starts))
        members = Members.of(buffer.data)
        bounds = np.searchsorted(members.table["header"], np.append(starts, ends[-1]))
        if not np.diff(bounds).all():  # The file has changed.
            return Rows([]), ()
        block, problems = members.samples(buffer, bounds)
        good = block.take(np.delete(np.arange(len(block)), [*problems])) if problems else block
        return good, [*problems]

    def read_one(self, reader: ShardReader, place: RecordOffset) -> Item | None:
        unsorted = reader.unsorted
        placed = reader.gathered(place.number, 1) if unsorted else reader.split(place, 1 << 20)
        return first_record(placed)


@operator("read_shards")
class ReadShards(ReadFiles):
    def spec(self, guess: bool) -> Spec:
        return self.original._members if guess else specs.UNSEEN

    @cached_property
    def _members(self) -> Spec:
        """All that any of the first samples has, since some members may be optional."""
        with closing(first_elements(self)) as found:
            first = list(islice(found, SAMPLES))
        if not (samples := [each for each in first if not isinstance(each, Failure)]):
            raise first[0].release() if first else SpecError("the shards hold no sample")
        return dict.fromkeys(chain(*samples), specs.TensorSpec((), specs.string))

    def _indexable(self) -> bool:
        return ShardFormat().indexable(self.files()) is not None

    def cardinality(self) -> int:
        # Reading reports these.
        with suppress(ArgumentError, FormatError, MissingFileError, PermissionError):
            if self.patterns and self.part[0] == 1 and self.once("indexable", self._indexable):
                return self.every_record().count
        return UNKNOWN

    def select(self, indices: Strides | Node) -> Node | None:
        if isinstance(indices, Strides) and (count := self.cardinality()) != UNKNOWN:
            indices = Range(0, count).select(indices)
        return super().select(indices)
