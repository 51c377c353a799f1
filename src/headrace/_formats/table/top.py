"""The first lines of a file, read only as far as they are looked at."""

from __future__ import annotations

import codecs
from collections import deque
from collections.abc import Generator, Iterator
from itertools import count

from headrace._core.errors import FormatError
from headrace._formats.table.lines import Line, Splitter
from headrace._formats.table.text import MOST_LINE_BYTES, Chunk, too_long
from headrace._kernel import table as kernel

MOST_TITLE_LINES = 1000
_KEPT_COMMENTS = 8
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Top:
    """Iterates, any number of times, over the lines that are not skipped, empty or comments."""

    def __init__(self, path: str, splitter: Splitter, source: Generator[Chunk, None, None]) -> None:
        self.path = path
        self._splitter = splitter
        self._source = source
        self._chunks: deque[Chunk] = deque()
        self._lines: list[Line] = []
        self._unread = self._read()

    def __iter__(self) -> Iterator[Line]:
        for index in count():
            if index == len(self._lines):
                if (line := next(self._unread, None)) is None:
                    return
                self._lines.append(line)
            yield self._lines[index]

    def chunks_from(self, line: Line) -> Generator[Chunk, None, None]:
        """The rest of the file, for one that cannot be read twice."""
        self._lines.clear()
        while self._chunks:
            chunk = self._chunks.popleft()
            cut = line.offset - chunk.offset
            if cut <= 0:
                yield chunk
            elif chunk.text is not None and cut < len(chunk.text):
                yield Chunk(line.offset, line.number, chunk.text[cut:])
        yield from self._source

    def close(self) -> None:
        self._unread.close()
        self._source.close()
        self._chunks.clear()
        self._lines.clear()

    def _read(self) -> Generator[Line, None, None]:
        skip_rows = self._splitter.options.skip_rows
        comments: deque[bytes] = deque(maxlen=_KEPT_COMMENTS)
        for chunk in self._source:
            if not self._lines:
                self._chunks.clear()
            self._chunks.append(chunk)
            if chunk.text is None:
                if not self._lines:
                    raise too_long(self.path, chunk.line)
                return
            if chunk.offset == 0:
                self._refuse_wide(chunk.text)
            for number, at, text in _lines_of(chunk.text, chunk.line, skip_rows):
                offset = chunk.offset + at
                if self._lines and offset - self._lines[0].offset > 2 * MOST_LINE_BYTES:
                    return
                if self._splitter.has_cells(text):
                    yield Line(self._splitter, number, offset, text, tuple(comments))
                    comments.clear()
                elif text.strip(b" \t"):
                    comments.append(text)

    def _refuse_wide(self, top: bytes) -> None:
        for mark, encoding in _WIDE_MARKS.items():
            if top.startswith(mark):
                raise FormatError(
                    f"{self.path}:1: the file starts with the byte order mark of "
                    f'{encoding.upper()}. Pass encoding="{encoding}"'
                )


def _lines_of(text: bytes, first: int, skip_rows: int) -> Iterator[tuple[int, int, bytes]]:
    if skip_rows >= first and skip_rows >= first + kernel.count_line_ends(text):
        return
    at = 0
    for number in count(first):
        if at >= len(text):
            return
        end = kernel.line_end(text, at)
        if number > skip_rows and end > at:
            line = text[at:end]
            while line.startswith(codecs.BOM_UTF8):
                line = line[len(codecs.BOM_UTF8) :]
            yield number, at, line
        at = end + (2 if text.startswith(b"\r\n", end) else 1)
