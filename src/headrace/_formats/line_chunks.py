"""Cutting a file into chunks of whole lines, for every format that is text.

A line ends in LF or CRLF. With `lone_cr`, a CR that no LF follows ends a line too.
"""

from __future__ import annotations

import codecs
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

from headrace._core.errors import FormatError
from headrace._kernel import table as kernel
from headrace._storage.files import File

Text = bytes | memoryview

# This much is read beyond a range, so that its last line rarely needs a second read.
SLACK_BYTES = 1 << 12
_SCAN_BYTES = 1 << 18
# These may belong to a line without counting towards its limit.
_UNCOUNTED_BYTES = len(codecs.BOM_UTF8 + b"\r")


def line_start(text: bytes, at: int, lone_cr: bool = True) -> int:
    """The offset after the last line end before `at`, or 0 if there is none."""
    start = text.rfind(b"\n", 0, at) + 1
    return max(start, text.rfind(b"\r", start, at) + 1) if lone_cr else start


def after_line(text: bytes, at: int, final: bool) -> int | None:
    """The offset after the first line end from `at` on, or None if only more text can tell."""
    end = kernel.line_end(text, min(at, len(text)))
    end += 1 + text.startswith(b"\r\n", end)
    if end > len(text) or (end == len(text) and text.endswith(b"\r")):
        return len(text) if final else None
    return end


def _next_lf(text: Text, at: int) -> int:
    return end if (end := bytes(text).find(b"\n", at)) >= 0 else len(text)


def stream_lines(
    file: File,
    piece_bytes: int,
    limit: int,
    lone_cr: bool = True,
    encoding: str = "utf-8",
    errors: str = "strict",
) -> Generator[bytes, None, None]:
    """The whole file, decompressed and in UTF-8, in chunks that end at line ends.

    A line that grows past `limit` is given at once with a line end, and the rest of it is dropped.
    It is still too long, so the caller reports it, and memory stays bounded.
    """
    with closing(file.stream(piece_bytes)) as stored:
        pieces = stored if encoding == "utf-8" else _in_utf8(file.path, stored, encoding, errors)
        yield from whole_lines(pieces, limit, lone_cr)


def whole_lines(pieces: Iterator[bytes], limit: int, lone_cr: bool) -> Iterator[bytes]:
    held, dropping = bytearray(), False
    for piece in _with_whole_crlf(pieces) if lone_cr else pieces:
        if end := line_start(piece, len(piece), lone_cr):
            start = 0
            if dropping:
                start = (after_line(piece, 0, True) or 0) if lone_cr else piece.find(b"\n") + 1
            if start < end:
                yield b"".join((held, memoryview(piece)[start:end]))
            held, dropping = bytearray(), False
        if not dropping:
            held += memoryview(piece)[end:]
        if len(held) > limit + _UNCOUNTED_BYTES:
            text, held, dropping = b"".join((held, b"\n")), bytearray(), True
            yield text
    if held:
        yield bytes(held)


def _in_utf8(path: str, pieces: Iterator[bytes], encoding: str, errors: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(pieces, encoding, errors):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise FormatError(f"{path}:1: encoding={encoding!r} cannot read this: {error}") from None


def _with_whole_crlf(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Moves a CR at the end of a piece to the next, since it may be half of a CRLF."""
    carried = b""
    for piece in pieces:
        piece = carried + piece
        carried = b"\r" if piece.endswith(b"\r") else b""
        yield piece.removesuffix(carried)
    yield carried


class LineRange(NamedTuple):
    """The lines that begin in a byte range of a file."""

    text: memoryview
    offset: int
    """Where `text` is in the file."""
    start: int
    """Where the first line is in `text`."""
    overlong: bool
    """Whether a line that is too long follows `text`."""


def read_lines(
    file: File,
    start: int,
    stop: int,
    limit: int,
    lone_cr: bool = True,
    read: Callable[[int, int], Text] | None = None,
    slack: int = 0,
) -> LineRange:
    """Reads on to the end of the last line, unless that line is longer than `limit`. If it ends
    more than `slack` bytes after `stop`, the range is read twice."""
    read, line_end = read or file.read, kernel.line_end if lone_cr else _next_lf
    # A line begins at `start` only if the byte before it ends one.
    offset = max(start - 1, 0)
    text = read(offset, stop + max(SLACK_BYTES, slack))
    first = line_end(text, 0) + 1 if start else 0
    if offset + first >= stop:
        return LineRange(memoryview(b""), offset, 0, False)
    end = line_end(text, stop - 1 - offset)
    if end == len(text) and offset + end != file.size:
        last = line_start(bytes(text), stop - offset, lone_cr)
        # The line's end is found before the line is held in memory.
        while end - last <= limit and (more := file.read(offset + end, offset + end + _SCAN_BYTES)):
            end += (found := line_end(more, 0))
            if found < len(more):
                break
        if end - last > limit:
            return LineRange(memoryview(text)[:last], offset, first, True)
        text = read(offset, offset + end + 1)
    return LineRange(memoryview(text)[: end + 1], offset, first, False)


def line_number(file: File, offset: int, lone_cr: bool = True) -> int:
    """The number of the line that holds `offset`. Lines are counted only for an error."""

    def ends_in(start: int, stop: int) -> int:
        if not lone_cr:
            return file.read(start, stop).count(b"\n")
        # The byte before is read too, so that a CRLF across `start` is not counted twice.
        text = file.read(start - (before := min(start, 1)), stop)
        return kernel.count_line_ends(text) - kernel.count_line_ends(text[:before])

    numbers = _known_numbers(file.path, file.stamp, file.inode, lone_cr)
    last = offset // _SCAN_BYTES
    for step in range(len(numbers), last + 1):
        numbers[step] = numbers[step - 1] + ends_in((step - 1) * _SCAN_BYTES, step * _SCAN_BYTES)
    return numbers[last] + ends_in(last * _SCAN_BYTES, offset)


@lru_cache(256)
def _known_numbers(*version: object) -> dict[int, int]:
    """The line at each multiple of `_SCAN_BYTES`, so that errors need not count from the start."""
    return {0: 1}
