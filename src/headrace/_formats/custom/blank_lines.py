"""The framing that leaves out lines which are empty or only white space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Failure
from headrace._core.spans import Spans
from headrace._formats.decoding import LocatedRecords
from headrace._formats.indexed.indexer import Parsed, RecordStarts
from headrace._formats.lines import LineFormat, LineIndexer, LineReader
from headrace._formats.reader import RecordOffset
from headrace._plan.stored.kinds import record
from headrace._storage.files import File


@dataclass(frozen=True, slots=True)
class NonBlankLineFormat(LineFormat):
    """Its reader gives every line, since the blank ones are dropped only once all are numbered."""

    def indexer(self, files: Sequence[File]) -> LineIndexer:
        return _NonBlankIndexer(self, files)


record("nonblank_lines", NonBlankLineFormat)


def _blank(lines: Spans) -> Array:
    """A mask. Only the lines that are empty or start with a control or space are looked at."""
    text = np.frombuffer(lines.buffer, np.uint8)
    blank: Array = lines.starts == lines.ends
    doubtful = np.flatnonzero(~blank)
    doubtful = doubtful[text[lines.starts[doubtful]] <= ord(" ")]
    blank[doubtful] = [line.isspace() for line in lines.take(doubtful).elements()]
    return blank


def without_blanks(block: LocatedRecords) -> LocatedRecords:
    lines = block.records
    assert isinstance(lines, Spans)
    kept = ~_blank(lines)
    lines = Spans(lines.buffer, lines.starts[kept], lines.ends[kept])
    return LocatedRecords(lines, block.origins, block.numbers[kept])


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
