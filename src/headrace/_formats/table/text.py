"""A table's text in chunks of whole lines, without the Ctrl-Z that ends a file from DOS."""

from __future__ import annotations

import threading
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from headrace._core.errors import FormatError
from headrace._formats.line_chunks import LineRange, after_line, read_lines, stream_lines
from headrace._formats.table.options import TableOptions
from headrace._kernel import table as kernel
from headrace._storage.files import File

MAX_LINE_BYTES = 128 << 20
MAX_READ_BYTES = 16 << 20
"""This is less than a line's limit, so only a line that spans two reads can be too long."""

CTRL_Z = b"\x1a"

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
    offset, line, size = 0, 1, min(piece_bytes, MAX_READ_BYTES)
    encoding = options.encoding if options.transcoded else "utf-8"
    # An escaped byte is no number, so it fails its row, and it does no harm in a comment.
    texts = stream_lines(file, size, MAX_LINE_BYTES, encoding=encoding, errors="backslashreplace")
    with closing(texts):
        for text in texts:
            if (end := kernel.line_end(text, 0)) > MAX_LINE_BYTES:
                yield TextChunk(offset, line, None)
                offset, line, text = offset + end, line + 1, text[after_line(text, end, True) :]
            if text := text.removesuffix(CTRL_Z):
                yield TextChunk(offset, line, text)
                offset, line = offset + len(text), line + kernel.count_line_ends(text)


def lines_in(file: File, start: int, stop: int) -> LineRange:
    """The lines that begin in these bytes. Their text is valid until this thread's next call."""
    lines = read_lines(file, start, stop, MAX_LINE_BYTES, read=partial(_read, file))
    return lines._replace(text=lines.text[:-1]) if lines.text[-1:] == CTRL_Z else lines


def _read(file: File, start: int, stop: int) -> memoryview:
    # Fresh memory for every split would cost more in page faults than the read does.
    size = stop - start
    buffer = getattr(_scratch, "buffer", None)
    if buffer is None or len(buffer) < size:
        buffer = np.empty(size, np.uint8).data
        if size <= MAX_READ_BYTES // 4:
            _scratch.buffer = buffer
    return buffer[: file.read_into(buffer[:size], start)]
