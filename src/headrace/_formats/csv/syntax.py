"""Where records and cells end. The kernel splits runs of good rows as this grammar does."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple, cast

import numpy as np

from headrace._core.arrays import Array
from headrace._formats.line_chunks import after_line, line_start

MAX_ROW_BYTES = 32 << 20

BOM = codecs.BOM_UTF8
QUOTE = b'"'
_QUOTE_BYTE = ord(QUOTE)
_CTRL_Z = b"\x1a"
_ESCAPED = re.compile(rb'(?:\\|"(?="))([\\"])')


class CsvRecord(NamedTuple):
    start: int
    end: int
    cells: list[bytes]
    """The cells without quotes and padding. A comment or an empty row has none."""
    fault: str = ""


def too_long() -> str:
    return (
        f"this row is longer than the limit of {MAX_ROW_BYTES:,} bytes. "
        "Is a quote left open, or is the file not text?"
    )


def _among(members: bytes) -> Array:
    return np.isin(np.arange(256), list(members))


class CsvSyntax:
    def __init__(
        self,
        delimiter: str,
        comments: tuple[str, ...],
        quotes: bool | str,
        multiline: bool,
        pads: bool = True,
    ) -> None:
        self.delimiter = delimiter.encode()
        self.spaces = b" \t".replace(self.delimiter, b"") if pads else b""
        self.quotes = bool(quotes)
        self.multiline = self.quotes and multiline
        self.quotes_may_be_text = quotes is True and delimiter in "\t|"
        """Between tabs or bars, quotes are often plain text, as cells rarely need them."""
        self.backslash = quotes == "backslash"
        self._fallback = (
            syntax_of(delimiter, comments, "backslash", multiline) if quotes is True else None
        )
        self.comments = [marker.encode() for marker in comments]
        self._beside_quote = _among(self.delimiter + b'"\r\n')
        self._before_cell = _among(self.delimiter + b"\r\n" + BOM[-1:])
        self._before_padding = self._before_cell | _among(self.spaces)
        self._empty = _among(self.delimiter + self.spaces + b"\r\n" + BOM + _CTRL_Z)
        self._before_comment = _among(self.spaces + BOM + bytes(c[0] for c in self.comments))

        between, pad = re.escape(self.delimiter), b"[%s]*+" % self.spaces if pads else b""
        stops = b"" if multiline else rb"\r\n"
        inside = rb'(?:[^"%s]++|"")*+' % stops
        if self.backslash:
            inside = rb'(?:[^"\\%s]++|\\[\\"]?+|"")*+' % stops
        cell = plain = rb"(?:[^%s\r\n]*+)" % between
        if quotes:
            cell = rb'(?:%s"%s"%s(?![^%s\r\n])|(?!%s")%s)' % (pad, inside, pad, between, pad, plain)
        comment = b"|".join(map(re.escape, self.comments)) or b"(?!)"
        self._comment = re.compile(rb"(?<![^\r\n])(?:%s)*+%s(?:%s)" % (BOM, pad, comment))
        # The second group is the rest of the line from a quote that does not close as it should.
        self._record = re.compile(
            rb"(?:%s)*+(?:%s(?:%s)[^\r\n]*+|((?:%s%s)*+%s?+)([^\r\n]*+))(?:\r\n?|\n|\Z)"
            % (BOM, pad, comment, cell, between, cell)
        )
        self._cell = re.compile(b"(%s)%s" % (cell, between))
        self._open_quote = re.compile(rb'%s"%s"?%s' % (pad, inside, pad))

    def records(self, text: bytes, start: int = 0, final: bool = True) -> Iterator[CsvRecord]:
        """Unless the text is `final`, this stops before a record that more text could change."""
        while start < len(text) and (found := self._match(text, start, final)):
            end = found.end()
            if end - start >= MAX_ROW_BYTES:
                end = after_line(text, start + MAX_ROW_BYTES - 1, True) or 0
                yield CsvRecord(start, end, [b""], too_long())
            elif found[2]:
                cells = (found[1] + found[2]).split(self.delimiter)
                yield CsvRecord(start, end, cells, self._open_quote_fault(found[2]))
            else:
                yield CsvRecord(start, end, *self._row(found))
            start = end

    def _match(self, text: bytes, start: int, final: bool) -> re.Match[bytes] | None:
        found = self._record.match(text, start, start + MAX_ROW_BYTES)
        assert found
        undecided = not final and len(text) - start < MAX_ROW_BYTES
        if undecided and (
            found.end() == len(text)
            or (found[2] and self._open_quote.fullmatch(text, found.start(2)))
        ):
            return None
        if found[2] and self._fallback and b'\\"' in found[2]:
            other = self._fallback._match(text, start, final)
            return found if other and other[2] else other
        return found

    def _row(self, found: re.Match[bytes]) -> tuple[list[bytes], str]:
        row = found[1] or b""
        if found.re is not self._record and self._fallback:
            return self._fallback._row(found)
        if row.strip(self.spaces + self.delimiter) in (b"", _CTRL_Z):
            return [], ""
        quoted = self.quotes and QUOTE in row
        cells = self._cell.findall(row + self.delimiter) if quoted else row.split(self.delimiter)
        if b" " in row or b"\t" in row:
            cells = [cell.strip(self.spaces) for cell in cells]
        if not quoted:
            return cells, ""
        if self.backslash:
            return [_ESCAPED.sub(rb"\1", c[1:-1]) if c[:1] == QUOTE else c for c in cells], ""
        cells = [c[1:-1].replace(b'""', QUOTE) if c and c[0] == _QUOTE_BYTE else c for c in cells]
        if self.quotes_may_be_text and len(lines := row.splitlines()) > 1:
            first, last, total = (part.count(self.delimiter) for part in (lines[0], lines[-1], row))
            if 0 < first == last <= total - (len(cells) - 1):
                return cells, (
                    f"a quote joins {len(lines)} lines that look like rows. Pass quotes=False if "
                    'it is plain text, or quotes="double" if they are one row'
                )
        return cells, ""

    def _open_quote_fault(self, rest: bytes) -> str:
        within = "" if self.multiline else " on its line, as multiline=False asks"
        return (
            f"the quote that opens {shown(rest.strip())} is not closed at the end of a "
            f"cell{within}. "
            "If quotes are plain text in this file, pass quotes=False"
        )

    def boundary(self, text: bytes, at: int, final: bool) -> int | None:
        """The start of the first record from `at` on, in text that starts with one.

        It is less than `at` if a record that is too long starts there, and None if more text is
        needed to tell.
        """
        end = after_line(text, at - 1, final)
        if end is None and len(text) < MAX_ROW_BYTES:
            return None  # A long row is not matched again as each piece of it comes.
        start = 0
        if end is not None and end < MAX_ROW_BYTES:
            if not self.multiline or text.find(QUOTE, 0, end) < 0:
                return end
            if (quotes := self._regular_quotes(text, end)) is not None:
                start = end
                while (before := int(np.searchsorted(quotes, start))) % 2:
                    start = line_start(text, int(quotes[before - 1]))
        while start < min(at, len(text)):
            if (found := self._match(text, start, final)) is None:
                return None
            if found.end() - start >= MAX_ROW_BYTES:
                return start
            start = found.end()
        return start if start >= at or final else None

    def starts(self, text: bytes) -> Array:
        """Where `records` begin, in whole records of which none is too long."""
        if (quotes := self._paired_quotes(text)) is None:
            found = [0]
            while found[-1] < len(text) and (record := self._match(text, found[-1], True)):
                found.append(record.end())
            return np.array(found[:-1], np.int64)
        data = np.frombuffer(text, np.uint8)
        ends = data == ord("\n")
        if b"\r" in text:
            ends[:-1] |= (data[:-1] == ord("\r")) & ~ends[1:]
        lines = np.flatnonzero(np.append(True, ends)[:-1])
        return cast(Array, lines[np.searchsorted(quotes, lines) % 2 == 0])

    def may_be_empty(self, text: bytes, starts: Array) -> Array:
        """A mask of records, which includes all that have no cells."""
        data = np.frombuffer(text, np.uint8)
        if (empty := self._empty[data[starts]]).any():
            empty = np.logical_and.reduceat(self._empty[data], starts)
        if self._has_comments(text):
            empty |= self._before_comment[data[starts]]
        return cast(Array, empty)

    def unclosed(self, text: bytes, starts: Array, ends: Array) -> list[int]:
        """Which of these gathered records have a quote that a later one might close."""
        quotes = self._paired_quotes(text)
        if quotes is not None and not (np.searchsorted(quotes, starts) % 2).any():
            return []
        quoted = np.logical_or.reduceat(np.frombuffer(text, np.uint8) == _QUOTE_BYTE, starts)
        found = map(partial(self._record.match, text), starts[quoted], ends[quoted])
        pairs = zip(np.flatnonzero(quoted).tolist(), found, strict=True)
        return [at for at, record in pairs if record and record[2]]

    def _paired_quotes(self, text: bytes) -> Array | None:
        """The offsets of the quotes between which a line end is data. None if that is not plain."""
        if not self.multiline or QUOTE not in text:
            return np.empty(0, np.int64)
        quotes = self._regular_quotes(text, len(text))
        return None if quotes is None or len(quotes) % 2 else quotes

    def _regular_quotes(self, text: bytes, end: int) -> Array | None:
        """The offsets of the quotes if they all open and close cells in turn, none if all are plain
        text, and otherwise None."""
        if self._has_comments(text) or (self.backslash and b"\\" in text):
            return None
        data = np.frombuffer(text, np.uint8, end)
        quotes = np.flatnonzero(data == _QUOTE_BYTE)
        # At either end of the text, a quote is its own neighbour.
        before = data.take(quotes[::2] - 1, mode="clip")
        behind = data.take(quotes[1::2] + 1, mode="clip")
        if self._beside_quote[before].all() and self._beside_quote[behind].all():
            return quotes
        # A quote inside a cell, as in 5" or he said "no", is plain text.
        before, further = data[quotes - 1], data.take(quotes - 2, mode="clip")
        after_space = np.isin(before, list(self.spaces))
        starts = self._before_cell[before] | (after_space & self._before_padding[further])
        return None if quotes[0] < 2 or starts.any() else quotes[:0]

    def _has_comments(self, text: bytes) -> bool:
        return any(marker in text for marker in self.comments) and bool(self._comment.search(text))


syntax_of = lru_cache(maxsize=64)(CsvSyntax)


def shown(cell: bytes) -> str:
    return repr(cell[:60].decode(errors="backslashreplace")) + "..." * (len(cell) > 60)


def not_encoded(cell: bytes, encoding: str) -> str:
    return (
        f"{shown(cell)} is not {encoding} text. Pass the file's encoding, such as "
        'encoding="cp1252" for one that Excel saved'
    )
