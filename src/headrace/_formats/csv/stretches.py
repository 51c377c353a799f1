"""A file as stretches of whole records."""

from __future__ import annotations

import codecs
import threading
from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from headrace._core.errors import FormatError
from headrace._formats.csv import syntax as grammar
from headrace._formats.csv.syntax import Syntax, after_line, line_start
from headrace._kernel import table as kernel
from headrace._storage.files import File

STEP_BYTES = 1 << 18
"""The entries of an index end at about a multiple of this, as splits usually do."""

_MOST_STEPS = 4
_SLACK_BYTES = 1 << 12


class Stretch(NamedTuple):
    offset: int
    text: bytes | None
    """None stands for one record that is too long."""


def content(file: File, encoding: str, piece_bytes: int) -> Generator[bytes, None, None]:
    """In UTF-8. What `encoding` cannot read becomes invalid UTF-8, which fails only its row."""
    with closing(file.stream(piece_bytes)) as pieces:
        if encoding == "utf-8":
            yield from pieces
            return
        try:
            for text in codecs.iterdecode(pieces, encoding, "surrogateescape"):
                yield text.encode(errors="surrogatepass")
        except UnicodeError as error:
            raise FormatError(
                f"{file.path}: encoding={encoding!r} cannot read it: {error}"
            ) from None


class Window:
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

    def stretch(self, syntax: Syntax, size: int | None) -> Stretch | None:
        """The records that begin in the next `size` bytes, or else those that have arrived."""
        self.grow(size or 1)
        if not self.text:
            return None
        offset = self.offset
        size = size or line_start(self.text, len(self.text) - 1) or 1
        while (end := syntax.boundary(self.text, size, self.final)) is None:
            # More and more, so that a long record is not searched again for every piece.
            beyond = len(self.text) - size
            self.grow(len(self.text) + (beyond if beyond > STEP_BYTES else 1))
        if end:
            return Stretch(offset, self.take(end))
        last = grammar.MOST_ROW_BYTES - 1
        self.take(last - self.text.startswith(b"\r\n", last - 1))
        self.skip_lines(1)
        return Stretch(offset, None)


class _Entry(NamedTuple):
    start: int
    reach: int
    """Its records all begin before this."""
    end: int
    too_long: bool


class Index:
    """Where records begin, in a file whose cells may hold line ends.

    Only the text above a line end tells whether it lies in quotes. So this scans the file once,
    as far as it is asked, and then any thread and any epoch can start anywhere.
    """

    def __init__(self, syntax: Syntax, start: int) -> None:
        self._syntax = syntax
        self._entries: list[_Entry] = []
        self._scanned = start
        self._lock = threading.Lock()

    def within(self, file: File, start: int, stop: int) -> Iterator[Stretch]:
        """The records that begin in these bytes."""
        scanned = self._scan(file, start, stop)
        first = bisect_right(self._entries, start, key=lambda entry: entry.reach)
        last = bisect_right(self._entries, stop - 1, key=lambda entry: entry.start)
        run: list[_Entry] = []
        for entry in self._entries[first:last]:
            if not entry.too_long:
                run.append(entry)
                continue
            yield from self._joined(file, run, start, stop, scanned)
            run = []
            yield Stretch(entry.start, None)
        yield from self._joined(file, run, start, stop, scanned)

    def _joined(
        self, file: File, run: list[_Entry], start: int, stop: int, scanned: dict[int, bytes]
    ) -> Iterator[Stretch]:
        if not run:
            return
        offset = run[0].start
        if all(entry.start in scanned for entry in run):
            text = b"".join(scanned[entry.start] for entry in run)
        else:
            text = file.read(offset, run[-1].end)
        if stop < run[-1].reach:
            text = text[: self._syntax.boundary(text, stop - offset, True)]
        skipped = self._syntax.boundary(text, max(start - offset, 0), True) or 0
        yield Stretch(offset + skipped, text[skipped:])

    def _scan(self, file: File, start: int, stop: int) -> dict[int, bytes]:
        """Returns the text of the new entries that are wanted, to save reading it again."""
        scanned = {}
        with self._lock:
            while (offset := self._scanned) < min(stop, file.size or 0):
                goal = min(start if offset < start else stop, offset + _MOST_STEPS * STEP_BYTES)
                goal += -goal % STEP_BYTES
                window = Window(_pieces(file, offset, goal), offset)
                stretch = window.stretch(self._syntax, goal - offset)
                assert stretch
                reach = offset + 1 if stretch.text is None else min(goal, window.offset)
                self._entries.append(_Entry(offset, reach, window.offset, stretch.text is None))
                self._scanned = window.offset
                if stretch.text and reach > start:
                    scanned[offset] = stretch.text
        return scanned


def _pieces(file: File, start: int, stop: int) -> Iterator[bytes]:
    # The first piece ends with a line, so that it usually is the stretch and needs no copy.
    around = file.read(stop - 1, stop + _SLACK_BYTES)
    stop += max((after_line(around, 0, False) or len(around)) - 1, 0)
    yield file.read(start, stop)
    for at in range(stop, file.size or 0, STEP_BYTES):
        yield file.read(at, at + STEP_BYTES)
