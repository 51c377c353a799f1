"""Cutting CSV text into chunks of whole records, which may span lines."""

from __future__ import annotations

import threading
from bisect import bisect_right, insort
from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple

from headrace._formats.csv import syntax as grammar
from headrace._formats.csv.syntax import CsvSyntax
from headrace._formats.line_chunks import SLACK_BYTES, after_line, line_start
from headrace._kernel import table as kernel
from headrace._storage.files import File

STEP_BYTES = 1 << 18


class RecordChunk(NamedTuple):
    offset: int
    text: bytes | None
    """None stands for one record that is too long."""


class TextBuffer:
    """The part of a stream that has arrived and is not yet used."""

    def __init__(self, pieces: Iterator[bytes], offset: int = 0, line: int | None = None) -> None:
        self._pieces = pieces
        self.text = b""
        self.final = False
        self.offset = offset
        self.line = line
        """The number of the line that `text` starts in, if lines are counted."""

    def grow(self, size: int) -> None:
        parts, held = [self.text] if self.text else [], len(self.text)
        while held < size and not self.final:
            piece = next(self._pieces, None)
            self.final = piece is None
            if piece:
                parts.append(piece)
                held += len(piece)
        self.text = b"".join(parts)

    def take(self, size: int) -> bytes:
        taken, self.text = self.text[:size], self.text[size:]
        self.offset += len(taken)
        if self.line is not None:
            self.line += kernel.count_line_ends(taken)
        return taken

    def skip_lines(self, count: int) -> None:
        at = 0
        while count and not (self.final and at == len(self.text)):
            if (end := after_line(self.text, at, self.final)) is None:
                self.take(len(self.text.removesuffix(b"\r")))
                self.grow(len(self.text) + 1)
                at = 0
            else:
                at, count = end, count - 1
        self.take(at)

    def chunk(self, syntax: CsvSyntax, size: int | None) -> RecordChunk | None:
        """The records that begin in the next `size` bytes, or else those that have arrived."""
        self.grow(size or 1)
        if not self.text:
            return None
        offset, end = self.offset, None
        if size is None:
            # The last record is left for later if it is not yet known where it ends.
            end = syntax.boundary(self.text, len(self.text), self.final)
            size = line_start(self.text, len(self.text) - 1) or 1
        while end is None and (end := syntax.boundary(self.text, size, self.final)) is None:
            # The buffer doubles, so that a long record is not searched again for every piece.
            beyond = len(self.text) - size
            self.grow(len(self.text) + (beyond if beyond > STEP_BYTES else 1))
        if end:
            return RecordChunk(offset, self.take(end))
        last = grammar.MAX_ROW_BYTES - 1
        self.take(last - self.text.startswith(b"\r\n", last - 1))
        self.skip_lines(1)
        return RecordChunk(offset, None)


class RecordIndex:
    """Where records begin. Only the text above a line end tells whether it lies in quotes, so a
    file is scanned once, as far as it is read. Then any thread and epoch can start anywhere."""

    def __init__(self, syntax: CsvSyntax, start: int) -> None:
        self._syntax, self._start = syntax, start
        self._firsts = {start: start}
        """Maps some offsets to that of the first record from there on."""
        self._offsets = [start]
        self._lock = threading.Lock()

    def within(self, file: File, start: int, stop: int) -> list[RecordChunk]:
        """The records that begin in these bytes."""
        if (start := max(start, self._start)) >= stop:
            return []
        if start == self._start and (file.size or 0) <= min(stop, grammar.MAX_ROW_BYTES - 1):
            return [RecordChunk(start, file.read(start, stop))]
        if not self._syntax.multiline:
            buffer = TextBuffer(_pieces(file, offset := max(start - 1, self._start), stop), offset)
            buffer.skip_lines(start - offset)
            return self._scan(buffer, stop)
        # Only one thread scans new text at a time, so that each starts where the last one ended.
        with self._lock if stop > self._offsets[-1] else nullcontext():
            if start not in self._firsts or stop not in self._firsts:
                known = self._offsets[bisect_right(self._offsets, start) - 1]
                for goal in [*range(known, start, 4 * STEP_BYTES)[1:], start]:
                    self._extend(file, known, goal)
                    known = goal
                return self._extend(file, start, stop)
        first, end = self._firsts[start], self._firsts[stop]
        if end - first >= grammar.MAX_ROW_BYTES:
            return self._extend(file, start, stop)
        return [RecordChunk(first, file.read(first, end))]

    def _extend(self, file: File, known: int, stop: int) -> list[RecordChunk]:
        buffer = TextBuffer(_pieces(file, self._firsts[known], stop), self._firsts[known])
        chunks = self._scan(buffer, stop)
        self._add(stop, buffer.offset)
        return chunks

    def add(self, offset: int) -> None:
        """Notes that a record begins there, so that the text above it need not be scanned."""
        with self._lock:
            self._add(offset, offset)

    def _add(self, offset: int, first: int) -> None:
        if offset not in self._firsts:
            self._firsts[offset] = first
            insort(self._offsets, offset)

    def _scan(self, buffer: TextBuffer, stop: int) -> list[RecordChunk]:
        chunks = []
        while buffer.offset < stop and (one := buffer.chunk(self._syntax, stop - buffer.offset)):
            chunks.append(one)
        return chunks


def record_at(file: File, syntax: CsvSyntax, offset: int) -> bytes | None:
    """The text of a `RecordChunk` that has only the record which begins there."""
    chunk = TextBuffer(_pieces(file, offset, offset + SLACK_BYTES)).chunk(syntax, 1)
    return chunk.text if chunk else b""


def _pieces(file: File, start: int, stop: int) -> Iterator[bytes]:
    # The first piece ends at a line end, so it usually is the whole chunk and needs no copy.
    around = file.read(stop - 1, stop + SLACK_BYTES)
    stop += max((after_line(around, 0, False) or len(around)) - 1, 0)
    yield file.read(start, stop)
    for at in range(stop, file.size or 0, STEP_BYTES):
        yield file.read(at, at + STEP_BYTES)
