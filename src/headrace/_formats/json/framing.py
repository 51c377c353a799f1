"""Cutting a file into JSON records: its lines, the items of its one array, or indented objects."""

from __future__ import annotations

import codecs
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Item
from headrace._core.errors import FormatError
from headrace._core.spans import Spans
from headrace._formats import lines
from headrace._formats.custom.records import FramedRecords, LocatingReader
from headrace._formats.decoding import LocatedRecords
from headrace._formats.line_chunks import whole_lines
from headrace._formats.reader import RandomAccess, Reader, RecordOffset
from headrace._kernel import json as kernel
from headrace._plan.stored.kinds import record
from headrace._storage.compression import MAGIC_BYTES
from headrace._storage.files import File
from headrace._storage.urls import Url

_SPACE = rb"[ \t\r\n]*"
_NOT_LINES = re.compile(
    rb"(?:%b)?%b(?:(?P<array>\[)%b[{\]]|(?=\{[ \t\r]*\n%b\"))" % (codecs.BOM_UTF8, *[_SPACE] * 3)
)
_UNCLEAR = re.compile(rb"[\xef\xbb\xbf]{0,3}%b(?:[\[{]%b)?" % (_SPACE, _SPACE))
_TOP_BYTES = 1 << 16
"""A file with more white space than this before its first record is read as lines."""


@dataclass(frozen=True)
class JsonRecords(FramedRecords):
    divides_rows = True

    def open(self, file: File) -> Reader:
        return _JsonReader(file, self)

    def random_access(self, paths: Sequence[str]) -> RandomAccess | None:
        for path in paths:
            with suppress(FormatError, OSError):  # Reading reports it.
                if isinstance(path, Url) or not self.open(File(path, self.compression)).splittable:
                    return None
        return super().random_access(paths)

    def label(self) -> str:
        return "JSON"


record("json_records", JsonRecords)


def _top_of(pieces: Iterator[bytes]) -> bytes:
    """Enough to tell how the records are laid out. A pipe is not waited for any longer."""
    top = bytearray()
    while len(top) < _TOP_BYTES and _UNCLEAR.fullmatch(top) and (piece := next(pieces, b"")):
        top += piece
    return bytes(top)


class _JsonReader(LocatingReader):
    def __init__(self, file: File, format: JsonRecords) -> None:
        self._lines, self._decode = lines.LineReader(file), format.decode
        super().__init__(self._lines, format.format)
        if self.splittable:
            rest = (file.read(MAGIC_BYTES, _TOP_BYTES) for _ in range(1))
            self.splittable = not _NOT_LINES.match(_top_of(chain([file.top], rest)))

    def split_bytes(self, block_bytes: int) -> int:
        return self._lines.split_bytes(block_bytes)

    def read(self, start: int, stop: int) -> Iterator[Item]:
        for item in super().read(start, stop):
            if self._decode and isinstance(item, Block) and len(item):
                yield from self._decode(item)
            else:
                yield item

    def stream_from(
        self, place: RecordOffset | None, block_bytes: int
    ) -> Generator[Item | RecordOffset, None, None]:
        with closing(self.file.stream(block_bytes)) as pieces:
            top = _top_of(pieces)
            if start := _NOT_LINES.match(top, 0, _TOP_BYTES):
                line = 1 + top.count(b"\n", 0, at := max(start.end("array"), 0) or start.end())
                rest = chain([top[at:]], pieces)
                yield from _framed(self.file.path, rest, bool(start["array"]), line)
            else:
                texts = whole_lines(chain([top], pieces), lines.MAX_LINE_BYTES, lone_cr=False)
                yield from self._located(self._lines.lines_in(texts), 0, 0)


def _where(path: str, first: int, starts: Array, number: int) -> str:
    return f"{path}:{starts[number]}: record {first + number} (counting from 0)"


def _framed(path: str, pieces: Iterable[bytes], in_array: bool, line: int) -> Iterator[Item]:
    """`pieces` start at the first record, on `line`."""
    held, tried, count, rest = bytearray(), 0, 0, chain(pieces, [None])
    limit = lines.MAX_LINE_BYTES

    def lost(text: bytes, problem: str) -> FormatError:
        start = line + text.count(b"\n", 0, len(text) - len(text.lstrip()))
        return FormatError(f"{path}:{start}: record {count} (counting from 0): {problem}")

    for piece in rest:
        held += piece or b""
        # A long record is looked at again only when twice as much of it has come.
        if piece is not None and len(held) < min(2 * tried, limit + 1):
            continue
        text = bytes(held)
        starts, ends, feeds, used, used_feeds, closed, broken = kernel.frame(text, in_array)
        empty = closed and not count and len(starts) == 1 and starts[0] == ends[0]
        long = np.flatnonzero(ends - starts > limit)
        if good := int(long[0]) if len(long) else len(starts) - empty:
            origin = partial(_where, str(path), count, feeds + line)
            yield LocatedRecords(Spans(text, starts[:good], ends[:good]), origin, np.arange(good))
        if len(long):
            used, used_feeds = starts[good], feeds[good]
        del held[:used]
        tried, count, line = len(held), count + good, line + used_feeds
        if len(long) or (not closed and len(held) > limit):
            raise lost(text[used:], f"it is longer than the limit of {limit:,} bytes")
        if broken:
            raise lost(text[used:], "its quotes or brackets do not match, so its end is unknown")
        if closed:
            break
    else:
        if in_array or held.strip():
            raise lost(bytes(held), "the file ends too early. It may have been cut off")
    for piece in filter(None, chain([bytes(held)], rest)):
        if piece.strip():
            raise lost(piece, "more follows the array. Each line of JSON Lines must be an object")
        line += piece.count(b"\n")
