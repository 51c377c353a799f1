"""A table's bytes as runs of whole lines, which end in LF, CRLF or a lone CR."""

from __future__ import annotations

import codecs
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from headrace._core.errors import FormatError
from headrace._formats.table.options import TableOptions
from headrace._kernel import table as kernel
from headrace._storage.files import File

MAX_LINE_BYTES = 128 << 20
MAX_READ_BYTES = 16 << 20
"""Less than a line's limit, so that only a line that leaves its piece can be too long."""

CTRL_Z = b"\x1a"
_LOOK_AHEAD_BYTES = 1 << 12
_COUNT_BYTES = 1 << 18

_scratch = threading.local()


class TextChunk(NamedTuple):
    offset: int
    line: int
    """The number of its first line."""
    text: bytes | None
    """None stands for one line that is too long."""


def too_long(path: str, line: int) -> FormatError:
    return FormatError(
        f"{path}:{line}: this line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
        "A table has a line for each row: is this file text?"
    )


def chunks(file: File, options: TableOptions, piece_bytes: int) -> Generator[TextChunk, None, None]:
    """The whole file. Offsets count the bytes that the kernel gets."""
    offset, line = 0, 1
    held: list[bytes] = []
    held_bytes = 0
    with closing(file.stream(min(piece_bytes, MAX_READ_BYTES))) as stored:
        pieces = _transcoded(file.path, stored, options.encoding) if options.transcoded else stored
        for piece in _keeping_crlf(pieces):
            first_end = kernel.line_end(piece, 0)
            if held_bytes <= MAX_LINE_BYTES < held_bytes + first_end:
                held.clear()
                yield TextChunk(offset, line, None)
            if held_bytes + first_end > MAX_LINE_BYTES:
                piece, held_bytes = piece[first_end:], held_bytes + first_end
                if not piece:
                    continue
                offset, held_bytes = offset + held_bytes, 0
            last_feed = piece.rfind(b"\n")
            if cut := max(last_feed, piece.rfind(b"\r", last_feed + 1)) + 1:
                text = b"".join([*held, memoryview(piece)[:cut]])
                held, held_bytes = [], 0
                yield TextChunk(offset, line, text)
                offset, line = offset + len(text), line + kernel.count_line_ends(text)
            held.append(piece[cut:])
            held_bytes += len(piece) - cut
    if text := b"".join(held).removesuffix(CTRL_Z):
        yield TextChunk(offset, line, text)


def _transcoded(path: str, pieces: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    # What cannot be decoded is no number, so it fails its row, and does no harm in a comment.
    decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
    try:
        for piece in pieces:
            yield decoder.decode(piece).encode(errors="backslashreplace")
        yield decoder.decode(b"", final=True).encode(errors="backslashreplace")
    except UnicodeError as error:
        raise FormatError(f"{path}:1: encoding={encoding!r} cannot read this: {error}") from None


def _keeping_crlf(pieces: Iterator[bytes]) -> Iterator[bytes]:
    carried = b""
    for piece in pieces:
        piece = carried + piece
        carried = b"\r" if piece.endswith(b"\r") else b""
        yield piece.removesuffix(carried)
    yield carried


class Lines(NamedTuple):
    """The lines that begin in a range of a file."""

    text: memoryview
    offset: int
    """Of `text` in the file."""
    start: int
    """Of the first line in `text`."""
    overlong: bool
    """Whether a line that is too long follows `text`."""


def lines_in(file: File, start: int, stop: int, ended: bool = True) -> Lines:
    """The text is valid until this thread's next call. If `ended`, a blank last line shows."""
    offset = max(start - 1, 0)
    text = _read(file, offset, stop + _LOOK_AHEAD_BYTES)
    first = kernel.line_end(text, 0) + 1 if start else 0
    if offset + first >= stop:
        return Lines(text[:0], offset, 0, False)
    end = kernel.line_end(text, stop - 1 - offset)
    if end == len(text) and offset + end != file.size:
        head = bytes(text[: stop - offset])
        last_start = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
        end = _line_end(file, offset + end, offset + last_start + MAX_LINE_BYTES) - offset
        if end - last_start > MAX_LINE_BYTES:
            return Lines(text[:last_start], offset, first, True)
        text = _read(file, offset, offset + end)
    if offset + end == file.size and text[end - 1 : end] == CTRL_Z:
        end, ended = end - 1, False
    return Lines(text[: end + ended], offset, first, False)


def _read(file: File, start: int, stop: int) -> memoryview:
    # Fresh memory for every split would cost more in page faults than the read does.
    size = stop - start
    buffer = getattr(_scratch, "buffer", None)
    if buffer is None or len(buffer) < size:
        buffer = np.empty(size, np.uint8).data
        if size <= MAX_READ_BYTES // 4:
            _scratch.buffer = buffer
    return buffer[: file.read_into(buffer[:size], start)]


def _line_end(file: File, at: int, limit: int) -> int:
    """The next line end or the end of the file, or else some offset past `limit`."""
    while at <= limit and (text := file.read(at, at + _COUNT_BYTES)):
        end = kernel.line_end(text, 0)
        at += end
        if end < len(text):
            break
    return at


class LineNumbers:
    """Counts a file's lines when first asked, and no stretch of it twice."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._at_steps = [1]

    def at(self, offset: int) -> int:
        """The number of the line that starts at `offset`."""
        step = offset // _COUNT_BYTES
        with self._lock:
            while len(self._at_steps) <= step:
                start = (len(self._at_steps) - 1) * _COUNT_BYTES
                self._at_steps.append(self._at_steps[-1] + self._count(start, start + _COUNT_BYTES))
        return self._at_steps[step] + self._count(step * _COUNT_BYTES, offset)

    def _count(self, start: int, stop: int) -> int:
        # With the byte before, so that a CRLF across `start` is not counted again.
        before = min(start, 1)
        text = self._file.read(start - before, stop)
        return kernel.count_line_ends(text) - kernel.count_line_ends(text[:before])
