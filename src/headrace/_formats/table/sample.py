"""The first lines of a file, read only as far as they are looked at."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain, count

from headrace._core.errors import FormatError
from headrace._formats.table.lines import Line, LineSplitter
from headrace._formats.table.text import MAX_LINE_BYTES, TextChunk, too_long
from headrace._kernel import table as kernel

MAX_TITLE_LINES = 1000
_KEPT_COMMENTS = 8
_BOMS = re.compile(rb"\A(?:\xef\xbb\xbf)*")


class LeadingLines:
    """Iterates, any number of times, over the lines that are not skipped, empty or comments."""

    def __init__(
        self, path: str, splitter: LineSplitter, source: Generator[TextChunk, None, None]
    ) -> None:
        self.path = path
        self._splitter = splitter
        self._source = source
        self._chunks: deque[TextChunk] = deque()
        self._ahead: deque[TextChunk] = deque()
        self._lines: list[Line] = []
        self._unread = self._read()

    def __iter__(self) -> Iterator[Line]:
        for index in count():
            if index == len(self._lines):
                if (line := next(self._unread, None)) is None:
                    return
                self._lines.append(line)
            yield self._lines[index]

    def text_from(self, line: Line, size: int) -> bytes:
        """Whole lines from this one on: more than `size` bytes of them, if there are so many."""
        parts, held = [], [*self._chunks, *self._ahead]
        for index, chunk in enumerate(chain(held, self._source)):
            if index >= len(held):
                self._ahead.append(chunk)
            if chunk.text is None:
                break
            parts.append(chunk.text[max(line.offset - chunk.offset, 0) :])
            if chunk.offset + len(chunk.text) > line.offset + size:
                break
        return b"".join(parts)

    def chunks_from(self, line: Line) -> Generator[TextChunk, None, None]:
        """The rest of the file, for one that cannot be read twice."""
        self._lines.clear()
        while held := self._chunks or self._ahead:
            chunk = held.popleft()
            cut = line.offset - chunk.offset
            if cut <= 0:
                yield chunk
            elif chunk.text is not None and cut < len(chunk.text):
                yield TextChunk(line.offset, line.number, chunk.text[cut:])
        yield from self._source

    def close(self) -> None:
        self._unread.close()
        self._source.close()
        self._chunks.clear()
        self._ahead.clear()
        self._lines.clear()

    def _read(self) -> Generator[Line, None, None]:
        options = self._splitter.options
        comments: deque[bytes] = deque(maxlen=_KEPT_COMMENTS)
        while chunk := self._ahead.popleft() if self._ahead else next(self._source, None):
            if not self._lines:
                self._chunks.clear()
            self._chunks.append(chunk)
            if chunk.text is None:
                if not self._lines:
                    raise too_long(self.path, chunk.line)
                return
            if chunk.offset == 0 and chunk.text[:4].count(0) < 3:
                wide = json.detect_encoding(chunk.text[:4])
                if not wide.startswith("utf-8"):
                    raise FormatError(f'{self.path}:1: this is {wide} text. Pass encoding="{wide}"')
            if options.skip_rows >= chunk.line + kernel.count_line_ends(chunk.text):
                continue
            end = chunk.offset
            for number, whole in enumerate(chunk.text.splitlines(keepends=True), chunk.line):
                offset, end = end, end + len(whole)
                if number <= options.skip_rows:
                    continue
                text = _BOMS.sub(b"", whole.rstrip(b"\r\n"), 1)
                if self._lines and offset - self._lines[0].offset > 2 * MAX_LINE_BYTES:
                    return
                blank = not text.strip(b" \t")
                if (blank and options.skip_empty_rows is False) or self._splitter.has_cells(text):
                    yield Line(self._splitter, number, offset, text, tuple(comments))
                    comments.clear()
                elif not blank:
                    comments.append(text)
