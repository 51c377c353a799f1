"""Delimiter detection for tables, from the first data rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from headrace._formats.table.arguments import WHITESPACE
from headrace._formats.table.sample import NUMBER, Delimiter, Line

Selections = Mapping[Delimiter, Sequence[int] | None]
"""The delimiters that are still possible, and the columns that are wanted under each."""

_SEPARATOR_LINE = re.compile(rb'"?sep=([^\w"+-])"?[,;\t ]*', re.IGNORECASE)
_EMPTY_BETWEEN_TABS = re.compile(rb"[^\t ] *\t *\t[\t ]*[^\t ]")
_QUOTED_DECIMAL = re.compile(rb'"[-+]?\d*,\d[-+\deE]*"')
_COMMA_BETWEEN_DIGITS = re.compile(rb"[-+]?\d+,\d+(?:[ed][-+]?\d+)?", re.IGNORECASE)


def declared(line: bytes) -> str | None:
    """The delimiter that a line such as Excel's `sep=;` names."""
    match = _SEPARATOR_LINE.fullmatch(line)
    return match[1].decode() if match and match[1].isascii() else None


def choose(rows: Sequence[Line], above: Sequence[Line], selections: Selections) -> Delimiter:
    """A delimiter that the rows have wins over spaces, which a cell of text may contain."""
    *guesses, last = selections
    used = [d for d in guesses if _separates(d, rows, above)]
    if not used:
        return last
    return max(used, key=lambda d: sum(row.only_numbers(d, selections[d]) for row in rows))


def _separates(delimiter: Delimiter, rows: Sequence[Line], above: Sequence[Line]) -> bool:
    byte = ord(delimiter or " ")
    having = [row for row in rows if byte in row.text and len(row.cells(delimiter)) > 1]
    if not having:
        return False
    if delimiter == rows[0].options.point:
        # Only quotes or a header can tell a comma between cells from a decimal one.
        quoted = any(_QUOTED_DECIMAL.search(row.text) for row in having)
        named = any(
            len(line.cells(None)) == 1 and line.filled(",") == len(having[0].cells(","))
            for line in above[-1:]
        )
        return (quoted or named) and 2 * len(having) >= len(rows)
    if delimiter == "\t" and any(
        _EMPTY_BETWEEN_TABS.search(row.text) and not all(row.cells("\t")[: row.filled("\t")])
        for row in having
    ):
        return True
    if 2 * len(having) < len(rows):
        return False
    if delimiter == "\t" and _names_cells(above, having[0]):
        return True
    if not any(row.kinds(delimiter).strip("t") for row in having):
        return False
    if not all(row.kinds(None).strip("ng") == "" for row in rows):
        return True
    # Spaces would split the rows too. They win if the delimiter would leave them inside a cell.
    if any(b" " in cell for row in rows for cell in row.cells(delimiter)[:256]):
        return False
    return delimiter != "\t" or not _tabs_indent(rows)


def _names_cells(above: Sequence[Line], row: Line) -> bool:
    """Whether a header fits the row when both are split at tabs, but not at spaces."""
    return any(
        line.filled("\t") == len(row.cells("\t")) and line.cells("\t")[0]
        for line in above[-2:]
        if len(line.cells(None)) != len(row.cells(None)) and NUMBER not in line.kinds("\t")
    )


def _tabs_indent(rows: Sequence[Line]) -> bool:
    indented = [not row.cells("\t")[0] for row in rows]
    by_spaces, by_tabs = (len({len(row.cells(d)) for row in rows}) for d in (None, "\t"))
    declared = "" in rows[0].options.na_values
    return any(indented) and by_spaces == 1 and (by_tabs > 1 or (all(indented) and not declared))


def refuse_aligning_tabs(rows: Sequence[Line]) -> None:
    """Without a header, double tabs in every row may be padding or may be empty cells."""
    counts = {len(row.cells(None)) for row in rows}
    if len(counts) == 1 and all(_EMPTY_BETWEEN_TABS.search(row.text) for row in rows):
        raise rows[0].error(
            "every row has two tabs in a row. If they only align the columns, "
            f'pass delimiter=r"{WHITESPACE}", or delimiter="\\t" if they enclose empty cells'
        )


def is_csv(path: str) -> bool:
    return "csv" in path.lower().rsplit("/", 1)[-1].split(".")[1:][-2:]


def refuse_lone_commas(rows: Sequence[Line], under_text: bool) -> None:
    """Without two names above it, 1,5 may be one number, as spreadsheets save a column."""
    if (under_text or not is_csv(rows[0].splitter.path)) and all(
        _COMMA_BETWEEN_DIGITS.fullmatch(b" ".join(row.cells(None))) for row in rows
    ):
        text = rows[0].cells(None)[0][:40].decode()
        raise rows[0].error(
            f"{text!r} could be two cells or one number. "
            'Pass delimiter="," for two cells, or decimal="," for one number'
        )
