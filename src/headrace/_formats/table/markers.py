"""Markers in tables: missing values such as ERR, rows of totals, and decimal points."""

from __future__ import annotations

import re
from collections.abc import Sequence

from headrace._formats.table.sample import CHECKED_CELLS, NUMBER, TEXT, Delimiter, Line

MARKER = re.compile(
    rb"""[<\[(*]* (?:
        n\ ?[./]?\ ?[ad]\.? | k\.\ ?a\. | none | null | nil | missing
        | no[ _-]?(?:data|value|signal)
        | err(?:or)? (?:[ _:-]*\d+)? | fail(?:ed|ure)? | fault | invalid | time[ _-]?out
        | [-+]? (?: over[ _-]?(?:load|flow|range) | under[ _-]?(?:flow|range) | ovf | ovld
            | (?-i: OVER | UNDER | OVR | OVL | O\.?L\.? | LO[DQ] | BDL ) )
    ) [>\])*!]*
    | \?+ | \*+ | -{1,3} | \xe2\x80[\x93\x94] | \#{4,}
    | (?-i: \#N/[A-Z].* | \#N[VB] | \#[^\sa-z\#]{2,14}[!?] )""",
    re.IGNORECASE | re.VERBOSE,
)
"""What instruments, spreadsheets and people write in the place of a value."""

_ALSO_A_NAME = re.compile(rb"[Ee]rr(?:or)?_?\d*|[Ff]ault|[Mm]issing|[Ff]ail\w*|N[Aa]|N[Dd]")
_WORD = re.compile(rb"[A-Z]?[a-z][a-z_]{2,}")
_DIGITS = re.compile(rb"\d+")
_TIME_STAMP = re.compile(rb"9(?:[-/:.]9){2}|9:9")

_TOTALS = (
    *(b"total", b"totals", b"subtotal", b"grand total", b"sum", b"average", b"mean"),
    *(b"summe", b"gesamt", b"gesamtergebnis"),
)
_CASES = (bytes.capitalize, bytes.title, bytes.upper)
LABELS = [b"total", *{case(w) + end for w in _TOTALS for case in _CASES for end in (b"", b":")}]
"""These start a row of sums. In lower case, most of them label the rows of ordinary tables too."""

POINT_ROWS = 100
"""How many rows are searched for a point that cannot separate thousands."""


def is_failed_row(
    line: Line, model: Line, delimiter: Delimiter, columns: Sequence[int] | None
) -> bool:
    """Whether a line of words is a row like `model` with no values, rather than a header."""
    pairs = list(zip(line.cells(delimiter)[:CHECKED_CELLS], model.cells(delimiter), strict=False))
    for own, other in pairs:
        stamp = _DIGITS.sub(b"9", own)
        if _TIME_STAMP.search(stamp) and stamp == _DIGITS.sub(b"9", other):
            return True
    # Dashes between spaces or bars underline a header, and mark no missing value.
    rule = delimiter in (None, " ", "|")

    def is_marker(cell: bytes) -> bool:
        return bool(MARKER.fullmatch(cell)) and not (rule and cell.startswith(b"-"))

    chosen = line.selected(delimiter, columns)[:CHECKED_CELLS]
    kinds = line.splitter.kinds(chosen)
    words = [cell for cell, kind in zip(chosen, kinds, strict=True) if kind == TEXT]
    if not words or not all(map(is_marker, words)):
        return False
    # A marker is repeated or in capitals. Distinct words such as timeout may be column names.
    named = (_ALSO_A_NAME.fullmatch(c) or (len(chosen) > 1 and _WORD.fullmatch(c)) for c in chosen)
    if len(set(chosen)) == len(chosen) and all(named):
        return False
    cells = zip(line.kinds(delimiter), model.kinds(delimiter), pairs, strict=False)
    return all(
        kind != TEXT or is_marker(cell) for kind, wanted, (cell, _) in cells if wanted == NUMBER
    )
