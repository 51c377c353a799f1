"""A cache of detected dialects, since detection costs more than parsing a small file.

An entry holds the conditions under which detection would give the same dialect. The kernel reads
each file that meets them, and leaves the others to Python.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Hashable, Iterable
from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace._core.errors import HeadraceError
from headrace._formats.table import text
from headrace._formats.table.dialect import PLAIN_ROWS, Detection
from headrace._formats.table.markers import POINT_ROWS
from headrace._formats.table.options import TableOptions
from headrace._formats.table.sample import GUESSED
from headrace._kernel import table as kernel
from headrace._storage.files import File

_ENTRIES = 4
_IN_A_WORD = re.compile(r"[\w.-]")
# Text seldom compresses better than this, so a larger file is not decompressed in vain.
_COMPRESSION_RATIO = 4


class CachedDialect(NamedTuple):
    rules: kernel.DialectRules
    names: tuple[str, ...] | None


@lru_cache(maxsize=64)
def entries_for(options: str, csv: bool, stack: Hashable = None) -> deque[CachedDialect]:
    """The cached dialects, the latest first. Each `stack` has a cache of its own."""
    # The options are text, since those that compare equal may differ, as 0.0 and -0.0 do.
    return deque(maxlen=_ENTRIES)


def small_content(file: File, options: TableOptions, max_bytes: int) -> bytes | None:
    """The whole text as the kernel needs it. None if it is over `max_bytes` or unreadable."""
    if file.size is None or file.size * (_COMPRESSION_RATIO if file.compression else 1) > max_bytes:
        return None
    try:
        if file.ranged and not options.transcoded:
            return file.read(0, file.size).removesuffix(text.CTRL_Z)
        parts = []
        with closing(text.chunks(file, options, max_bytes)) as chunks:
            for chunk in chunks:
                if chunk.text is None or chunk.offset + len(chunk.text) > max_bytes:
                    return None
                parts.append(chunk.text)
        return b"".join(parts)
    except (HeadraceError, OSError):
        return None


def read_cached(
    content: bytes, options: TableOptions, entries: Iterable[CachedDialect]
) -> tuple[NDArray[Any], tuple[str, ...] | None] | None:
    """The rows and the header's names. None unless one of `entries` reads all of it."""
    lines = kernel.count_line_ends(content) + 1
    for rules, names in tuple(entries):
        capacity = min(lines, len(content) // rules.row_length + 1, options.max_rows or lines)
        table = np.empty((capacity, rules.row_length), options.dtype)
        if rows := rules.read(content, table.view(np.uint8)):
            table.resize((rows, rules.row_length), refcheck=False)
            return table, names
    return None


def cache_entry(
    found: Detection, layout: kernel.Layout, csv: bool, stops_early: bool
) -> CachedDialect | None:
    """None if the dialect cannot be reused, so that each file needs its own detection."""
    dialect, first, skipped, comment, numbered_at = found
    options = first.options
    empty_cells = len(first.cells(dialect.delimiter)) - first.filled(dialect.delimiter)
    from_left = all(isinstance(c, str) or c >= 0 for c in options.columns or [-1])
    blank_rows = dialect.width == 1 and options.skip_empty_rows is False
    if options.max_rows == 0 or blank_rows or (empty_cells != dialect.trailing and not from_left):
        return None
    # A comma could be the delimiter or the decimal sign, which only detection can tell.
    if options.decimal == "," and options.delimiter is None:
        above = b"".join(line.text for line in skipped[-1:])
        if dialect.delimiter == "," or b"," in above:
            return None
    # Each file has to show that its points are decimal ones.
    shown = dialect.delimiter == ";" and options.decimal is None and not dialect.ambiguous_points
    all_read = dialect.columns is None or len(set(dialect.columns)) == dialect.width
    # Detection would look at rows past max_rows, which the kernel does not read.
    if (options.max_rows or PLAIN_ROWS) < PLAIN_ROWS and (options.na_values or not all_read):
        return None
    absent = present = ""
    if options.delimiter is None and options.widths is None:
        # An unparsed cell could hold a character that detection would take for the delimiter.
        others = set(" ".join(GUESSED)) - {dialect.delimiter or " ", options.point}
        if options.decimal == ",":
            others.add('"')
        if all_read:
            others &= set("\t" + "".join(options.na_values))
        absent = "".join(others)
        plain_csv = csv and not skipped
        if dialect.delimiter == "," and dialect.width == 2 and not (dialect.names or plain_csv):
            present = "."
    rules = kernel.DialectRules(
        layout.with_even_ends(),  # Uneven ends could have led to another width.
        options.skip_rows,
        [line.text for line in skipped],
        next((n for n, line in enumerate(skipped) if line.number == dialect.header_line), None),
        not options.names and options.widths is None,
        _titles_may_differ(found, options),
        comment,
        absent.encode(),
        present.encode(),
        empty_cells,
        stops_early,
        POINT_ROWS if shown else 0,
        numbered_at,
    )
    return CachedDialect(rules, dialect.names)


def _titles_may_differ(found: Detection, options: TableOptions) -> bool:
    """Whether files may have other words in their titles, and still share this dialect.

    They may not if an option gives words a meaning, or a line below the names is as wide as a row.
    """
    delimiter, header_line = found.dialect.delimiter, found.dialect.header_line or 0
    widths = [len(line.cells(delimiter)) for line in found.skipped if line.number > header_line]
    return (
        delimiter in (None, " ", *GUESSED)
        and not any(map(_IN_A_WORD.search, options.comments))
        and not any(c.isalpha() for missing in options.na_values for c in missing)
        and all(width < found.first.filled(delimiter) for width in widths)
    )
