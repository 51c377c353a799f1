"""Lines of text, as bytes."""

from __future__ import annotations

import codecs
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
from numpy.typing import NDArray

from headrace._core.arrays import Array
from headrace._core.blocks import Failure, Item, with_failures
from headrace._core.errors import FormatError
from headrace._core.pool import in_order, thread_count
from headrace._core.settings import settings
from headrace._core.spans import Spans
from headrace._core.specs import string
from headrace._formats.indexed.files import BytesFormat
from headrace._formats.indexed.indexer import Parsed, RecordIndexer, RecordStarts
from headrace._formats.line_chunks import line_number, read_lines, stream_lines
from headrace._formats.reader import Reader, RecordOffset
from headrace._kernel import lines as kernel
from headrace._plan.stored.kinds import record
from headrace._storage.compression import MAGIC_BYTES
from headrace._storage.files import File
from headrace._storage.paths import PathLike, as_path
from headrace._storage.reads import record_read
from headrace._storage.urls import StorageOptions

MAX_LINE_BYTES = 256 << 20

_SCAN_BYTES = 1 << 20
_MARK = codecs.BOM_UTF8
# A byte-order mark, or else four characters of ASCII. The names are those of iconv.
_WIDE = re.compile(
    rb"(?P<UTF_32>\xff\xfe\0\0|\0\0\xfe\xff)|(?P<UTF_16>\xff\xfe|\xfe\xff)"
    rb"|(?P<UTF_32LE>(?:%b\0\0\0){4})|(?P<UTF_32BE>(?:\0\0\0%b){4})"
    rb"|(?P<UTF_16LE>(?:%b\0){4})|(?P<UTF_16BE>(?:\0%b){4})" % ((rb"[\t\n\r -~]",) * 4)
)
_ORDINARY = re.compile(rb"[\1-\x7f][^\0][^\n]*\n")
"""A file that starts like this passes all these checks. Skipping them speeds up small files."""
_ENDS_IN_CR = re.compile(rb"[^\r\n]+\r+[^\r\n]")


def wide_text(path: str, top: bytes) -> FormatError | None:
    """The error for a file that begins like this, if it is UTF-16 or UTF-32."""
    if not (wide := _WIDE.match(top)):
        return None
    name = str(wide.lastgroup).replace("_", "-")
    return FormatError(
        f"{path}:1: this is {name} text, whose lines cannot be given as bytes. "
        f"Convert it to UTF-8, as with iconv -f {name} -t UTF-8"
    )


def read_text(
    path: PathLike, offset: int = 0, length: int = -1, *, storage_options: StorageOptions = None
) -> NDArray[np.object_]:
    r"""The lines of the file at `path`, as an object array of `bytes`. See `TextLineDataset`.

    With `offset` and `length`, it reads the lines whose first byte lies in that range, each in
    full. So ranges that tile a file give each line exactly once. `length=-1` reads to the end. A
    compressed file or a pipe, such as `"-"` for standard input, can only be read whole.

    >>> import pathlib, headrace as hr
    >>> _ = pathlib.Path("words.txt").write_bytes(b"one\r\ntwo\nthree")
    >>> hr.read_text("words.txt")
    array([b'one', b'two', b'three'], dtype=object)
    >>> hr.read_text("words.txt", offset=1, length=5)
    array([b'two'], dtype=object)
    """
    file = File(record_read(as_path(path, storage_options)), whole=(offset, length) == (0, -1))
    blocks: deque[Spans] = deque()
    with closing(LineReader(file).within(*file.byte_range(offset, length))) as items:
        for item in items:
            if isinstance(item, Failure):
                raise item.release()
            blocks.append(item)
    lines = np.empty(sum(map(len, blocks)), string)
    done = 0
    while blocks:  # Each buffer is freed as soon as its lines are made.
        block = blocks.popleft()
        block.write_to(lines[done : done + len(block)])
        done += len(block)
    return lines


@dataclass(frozen=True, slots=True)
class LineFormat(BytesFormat):
    compression: str | None = None

    any_text = True

    def open(self, file: File) -> LineReader:
        return LineReader(file)

    def indexer(self, files: Sequence[File]) -> LineIndexer:
        return LineIndexer(self, files)

    def locate(self, file: File, start: int, number: int) -> str:
        # The first line that begins at or after `start` follows the one that holds the byte before.
        first = line_number(file.clone(), start - 1, lone_cr=False) + 1 if start else 1
        return f"{file.path}:{first + number}"


record("lines", LineFormat)


class LineReader(Reader):
    def __init__(self, file: File) -> None:
        super().__init__(file)
        self.mark_bytes = 0
        """The size of the byte-order mark, in a file that is `splittable`."""
        if self.splittable:
            file.refuse_compressed(top := file.top)
            if not _ORDINARY.match(top):
                starts = range(0, min(file.size or 0, MAX_LINE_BYTES), _SCAN_BYTES)
                pieces = (file.read(at, at + _SCAN_BYTES) for at in starts)
                self.mark_bytes = self._mark_in(top, pieces)

    def _mark_in(self, top: bytes, pieces: Iterable[bytes]) -> int:
        """Raises if this is text of another kind. `pieces` hold the first line at least."""
        if error := wide_text(self.file.path, top):
            raise error
        if b"\n" not in top and _ENDS_IN_CR.match(top) and not any(b"\n" in p for p in pieces):
            raise FormatError(
                f"{self.file.path}:1: its lines end in a lone \\r, and only \\n ends a line. "
                "Convert it, as with tr '\\r' '\\n'"
            )
        return len(_MARK) if top.startswith(_MARK) else 0

    def split_bytes(self, block_bytes: int) -> int:
        return 4 * block_bytes

    def within(self, start: int, stop: int) -> Generator[Spans | Failure, None, None]:
        """The lines of a range of any size, a block at a time."""
        step = settings().block_bytes
        if not self.splittable:
            yield from self.stream(step)
            return
        self.file.expect(start, stop)
        starts = range(start, stop, step)
        threads = thread_count() if len(starts) > 1 else 1
        splits = in_order(lambda at: self.read(at, min(at + step, stop)), starts, threads)
        with closing(splits):
            yield from chain.from_iterable(splits)

    def stream(self, block_bytes: int) -> Generator[Spans | Failure, None, None]:
        with closing(stream_lines(self.file, block_bytes, MAX_LINE_BYTES, lone_cr=False)) as texts:
            yield from self.lines_in(texts)

    def lines_in(self, texts: Iterable[bytes]) -> Generator[Spans | Failure, None, None]:
        """`texts` are the whole file, in chunks that end at line ends."""
        seen = 0
        for text in texts:
            start = 0 if seen else self._mark_in(text[:MAGIC_BYTES], [text])
            lines = _find_lines(text[start:])
            yield from self._checked(lines, partial(int, seen))
            seen += len(lines)

    def read(self, start: int, stop: int) -> list[Spans | Failure]:
        if start >= stop:
            return []
        limit, slack = MAX_LINE_BYTES + len(b"\r"), (stop - start) // 64  # Documents are long.
        found = read_lines(self.file, start, stop, limit, lone_cr=False, slack=slack)
        text, offset, first, overlong = found
        lines = _find_lines(text[first if start else self.mark_bytes :])
        items = self._checked(lines, lambda: self._lines_before(offset + first))
        if overlong:
            items.append(self._too_long(self._lines_before(offset + len(text)) + 1))
        return items

    def _lines_before(self, offset: int) -> int:
        return line_number(self.file, offset, lone_cr=False) - 1

    def _checked(self, lines: Spans, lines_before: Callable[[], int]) -> list[Spans | Failure]:
        """The lines, with a failure in the place of each that is too long."""
        if len(lines.buffer) <= MAX_LINE_BYTES:
            return [lines] if len(lines) else []
        long = np.flatnonzero(lines.ends - lines.starts > MAX_LINE_BYTES).tolist()
        failures = ((at, at + 1, self._too_long(lines_before() + at + 1)) for at in long)
        return cast("list[Spans | Failure]", list(with_failures(lines, failures)))

    def _too_long(self, line: int) -> Failure:
        return Failure(
            FormatError(
                f"{self.file.path}:{line}: this line is longer than the limit of "
                f"{MAX_LINE_BYTES:,} bytes. Only \\n ends a line, so the file may not be text, "
                "or its lines may end in a lone \\r"
            )
        )


class LineIndexer(RecordIndexer):
    def key(self) -> str:
        # An index of release 0.1.0 has a first line with its mark, and the lines of any bytes.
        return super().key() + ("" if all(map(_is_plain, self.files)) else ", checked")

    def scan(self, reader: LineReader, start: int, stop: int) -> RecordStarts:
        # A line starts at `start` only if the byte before is a newline.
        base = max(start - 1, 0)
        starts = _find_lines(reader.file.read(base, stop)).starts[bool(start) :] + base
        if not start and reader.mark_bytes:
            starts[0] = reader.mark_bytes
            if reader.file.size == reader.mark_bytes:
                starts = starts[:0]
        return RecordStarts(starts)

    def read_one(self, reader: LineReader, place: RecordOffset) -> Item | None:
        is_first = place.offset == reader.mark_bytes
        return super().read_one(reader, RecordOffset() if is_first else place)

    def decode(self, model: int, buffer: Array, starts: Array, ends: Array) -> Parsed:
        fed = buffer[ends - 1] == ord("\n")
        ends = ends - fed
        ends -= fed & (buffer[ends - 1] == ord("\r")) & (ends > starts)
        return Spans(buffer.data, starts, ends), ()


def _is_plain(file: File) -> bool:
    """Whether a file that is `ranged` has lines, and its first one starts at byte 0."""
    try:
        return not LineReader(file).mark_bytes
    except FormatError:
        return False


def _find_lines(text: bytes | memoryview) -> Spans:
    starts, ends = np.empty((2, kernel.count_lines(text)), np.int64)
    kernel.find_lines(text, starts, ends)
    return Spans(text, starts, ends)
