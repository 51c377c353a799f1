"""Sparing detection for a file that starts with the header of an earlier one.

The checks here hold only where detection would find the same dialect again. So it cannot matter
which file was opened first.
"""

from __future__ import annotations

from collections.abc import Sequence

from headrace._formats.csv.dialect import (
    DELIMITERS,
    MIN_ROWS,
    SAMPLE_BYTES,
    CsvDialect,
    detect_dialect,
)
from headrace._formats.csv.header import CHECKED_COLUMNS
from headrace._formats.csv.options import CsvOptions
from headrace._formats.csv.parsing import form_of, text_of
from headrace._formats.csv.record_index import TextBuffer
from headrace._formats.line_chunks import line_start
from headrace._formats.table.names import normalized
from headrace._kernel.csv import Cells, find_patterns

# Detection looks at so many bytes for an encoding of two or four bytes a character.
_ENCODING_BYTES = 8


class KnownHeader:
    """For the files of one dataset, whose headers should have these names."""

    def __init__(self, options: CsvOptions, names: Sequence[str]) -> None:
        self._options, self._names = options, names
        self._normalized = set(map(normalized, options.names or names))
        self._longest = max(self._normalized, key=len, default="")
        self._last: tuple[bytes, CsvDialect] | None = None

    def detect(self, path: str, buffer: TextBuffer) -> CsvDialect | None:
        """As `detect_dialect`."""
        buffer.grow(SAMPLE_BYTES + 1)
        text = buffer.text
        if (last := self._last) and text.startswith(last[0]) and self._fits(last[1], text):
            buffer.take(last[1].start)
            return last[1]
        dialect = detect_dialect(path, buffer, self._options, self._names)
        if dialect and self._is_plain(dialect, header := text[: dialect.start]):
            self._last = header, dialect
        return dialect

    def is_shared(self, dialect: CsvDialect) -> bool:
        """Whether other files get this very object, so that it is cheap to keep for each."""
        return bool(self._last and self._last[1] is dialect)

    def _is_plain(self, dialect: CsvDialect, header: bytes) -> bool:
        """Whether the header alone shows the dialect, if rows of its width follow."""
        syntax, cells = dialect.syntax, dialect.header
        return (
            len(self._normalized) > 1
            and self._normalized.issubset(normalized(text_of(cell)) for cell in cells)
            and dialect.line == 1
            and not self._options.verbatim
            and len(header) == dialect.start
            and header.endswith(b"\n")
            and 0 not in header[:_ENCODING_BYTES]
            and b"\\" not in header
            and (self._options.quotes == "backslash" or not syntax.backslash)
            and not self._has_other_delimiters(dialect, header)
            and [(record.cells, record.fault) for record in syntax.records(header)]
            == [(list(cells), "")]
            and len(cells) == len(dialect.names) == dialect.width
            and bool(cells[-1])
        )

    def _fits(self, dialect: CsvDialect, text: bytes) -> bool:
        whole = len(text) <= SAMPLE_BYTES
        rows = text[dialect.start : None if whole else line_start(text, SAMPLE_BYTES)]
        if 0 in text[:_ENCODING_BYTES] or b'\\"' in text[:SAMPLE_BYTES]:
            return False
        # Another delimiter would win only if it too gave a row with all the names.
        if self._has_other_delimiters(dialect, rows) and self._longest in normalized(text_of(rows)):
            return False
        if not (split := dialect.split(rows)):
            return False
        # Detection reads on until it has some rows, and does not count empty ones.
        if not whole and (split[0].rows <= MIN_ROWS or dialect.keeps_empty_rows):
            return False
        return self._options.header != "auto" or _has_only_values(split[0], dialect.width)

    def _has_other_delimiters(self, dialect: CsvDialect, text: bytes) -> bool:
        others = DELIMITERS.encode().replace(dialect.syntax.delimiter, b"")
        return not self._options.delimiter and any(map(text.__contains__, others))


def _has_only_values(cells: Cells, width: int) -> bool:
    """Whether some column has a value in every row, so that no row can be a second header."""
    columns = (
        find_patterns((cells,), [at], [])[0] for at in range(min(width, CHECKED_COLUMNS - 1))
    )
    return any(all(form_of(each) not in ("", "text") for each in found) for found in columns)
