"""Header detection: which of the first rows has the names, if any has."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from statistics import multimode
from typing import NamedTuple

from headrace._core.properties import cached_property
from headrace._formats.csv.parsing import MISSING, form_of

CHECKED_COLUMNS = 256
_NEAR_ROWS = 10
_DIGITS = re.compile(rb"\d+")
_YEAR = re.compile(rb"(?:1[7-9]|20)\d\d")
# Data often has these and names rarely do: a suffix, a full stop, a path, a code, a sentence.
_DATA_SIGNS = (rb"\.\w{1,4}$", rb"[.!?]$", rb"[/\\@]", rb"\d\D*\d", rb"^(?:\S+ ){3}")


@dataclass
class SampleRow:
    start: int
    end: int
    cells: list[bytes]
    fault: str
    after_gap: bool

    @cached_property
    def filled(self) -> int:
        """Its width without the empty cells at its end."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)

    @cached_property
    def checked(self) -> list[bytes]:
        return self.cells[: CHECKED_COLUMNS - 1] + self.cells[CHECKED_COLUMNS - 1 :][-1:]

    @cached_property
    def forms(self) -> list[str]:
        return list(map(form_of, self.checked))

    @property
    def only_words(self) -> bool:
        return set(self.forms) <= {"", "text"}


class _ColumnSample(NamedTuple):
    """A cell, and the cells below it that are not missing."""

    cell: bytes
    form: str
    below: list[bytes]
    forms: list[str]

    @property
    def above_values(self) -> bool:
        return 2 * self.forms.count("text") < len(self.forms)

    @property
    def is_name(self) -> bool:
        return self.form == "text" and self.above_values

    @property
    def recurs(self) -> bool:
        """Whether the cell is a word that recurs below, perhaps with other digits."""
        # Among many different words, one may be the column's name by chance.
        all_distinct = len(set(self.below)) == len(self.below) > 2 * _NEAR_ROWS
        masked = (_DIGITS.sub(b"9", c) for c in self.below if not (all_distinct and c == self.cell))
        return self.form == "text" and _DIGITS.sub(b"9", self.cell) in masked

    @property
    def looks_like_data(self) -> bool:
        if self.cell.decode(errors="replace") in MISSING:
            return self.above_values
        near = self.below[:_NEAR_ROWS]
        signs = (sign for sign in _DATA_SIGNS if re.search(sign, self.cell))
        return any(_majority(re.search(sign, cell) for cell in near) for sign in signs)


def _majority(flags: Iterable[object]) -> bool:
    counts = Counter(map(bool, flags))
    return counts[True] > counts[False]


def _columns(rows: Sequence[SampleRow]) -> list[_ColumnSample]:
    first, *others = rows
    # The header is repeated where files were joined, and those copies are not data.
    others = [row for row in others if row.cells != first.cells or len(row.cells) == 1]
    columns = []
    for at, (cell, form) in enumerate(zip(first.checked, first.forms, strict=True)):
        below = [row for row in others if at < len(row.forms) and row.forms[at]]
        cells, forms = [row.checked[at] for row in below], [row.forms[at] for row in below]
        columns.append(_ColumnSample(cell, form, cells, forms))
    return columns


def names_in(rows: Sequence[SampleRow], at: int) -> int:
    """In how many columns a row of words stands above what are mostly values."""
    if at >= len(rows) or not rows[at].only_words:
        return 0
    return sum(column.is_name for column in _columns(rows[at : at + _NEAR_ROWS + 1]))


def is_header(rows: Sequence[SampleRow], commas: bool) -> bool | None:
    """Whether the first row has names rather than data. None if it may have either."""
    if names_in(rows, 0):
        return True
    columns = _columns(rows)
    if not rows[0].only_words:
        return _values_are_names(rows, columns, commas)
    recurring = sum(column.recurs for column in columns)
    if recurring > max(len(columns) // 2, 1):
        return False
    # Only an index column has no name. Further right, an empty cell may be a missing value.
    named = dropwhile(lambda column: not column.cell, columns)
    return None if recurring or any(column.looks_like_data for column in named) else True


def _values_are_names(
    rows: Sequence[SampleRow], columns: list[_ColumnSample], commas: bool
) -> bool | None:
    """As `is_header`, for a row with values. Years, dates and column numbers can be names."""
    values = [column for column in columns if column.form not in ("", "text")]
    cells = [column.cell for column in values]
    forms = {form for column in values for form in column.forms}
    unlike = bool(forms) and all(column.form not in column.forms for column in values)
    numbers = [float(cell) for cell in cells[:100] if cell.replace(b".", b"", 1).isdigit()]
    steps = {round(b - a, 6) for a, b in pairwise(numbers)}
    series = len(numbers) == len(cells[:100]) > 2 and len(steps) == 1 and steps != {0}
    rising = len(numbers) > 2 and min(steps) > 0
    counting = all(cell == b"%d" % at for at, cell in enumerate(cells[:100]))
    years = all(map(_YEAR.fullmatch, cells)) and len(set(cells)) == len(cells)
    if any(column.is_name for column in columns):
        # A word amid values may be a stray cell of data.
        outer = columns[0].form == "text" or columns[-1].is_name
        named = all(c.form != "float" for c in values) or rising
        return (outer and named) or series or counting or years or unlike or None
    if years and _majority(_YEAR.fullmatch(cell) for column in values for cell in column.below):
        return None if steps == {1} and columns[0].form == "text" else False
    if not columns[0].cell and len(columns[0].below) == len(rows) - 1 > 0:
        return counting or series or years or unlike or None  # An index often has no name.
    numeric = {values[0].form, *forms} <= {"integer", "float"}
    numbered = counting and len(values) == len(columns)
    if numbered and len(values) > 1 and any(set(column.forms) == {"text"} for column in values):
        return True
    if numbered and numeric:
        if unlike:
            return (commas and len(values) > 2) or None
        floats = _majority(set(column.forms) == {"float"} for column in values)
        return None if floats and len(rows) > _NEAR_ROWS // 2 else False
    if years:
        near = any(len(cell) == 4 and cell.isdigit() for c in values for cell in c.below)
        # One number may look like a year by chance.
        labelled = columns[0].form == "text" and bool(forms) and (unlike or len(cells) > 1)
        sure = series or steps == {1} or (labelled and not near)
    elif unlike and not numeric:
        sure = counting or series or values[0].form in ("date", "percent")
    elif (series and len(values) < len(columns)) or ((counting or rising) and unlike):
        sure = series and unlike and len(values) < len(columns)
    else:
        # In a table of counts, such as `sex,0,1`, the names are unlike every value.
        alone = counting and 1 < len(values) < len(columns) and len(rows) > 2
        return None if alone and all(len(cell) > 1 for c in values for cell in c.below) else False
    return (sure and not any(column.recurs for column in columns)) or None


def first_full(rows: Sequence[SampleRow]) -> int:
    width = usual_width(rows)
    filled = max(multimode(row.filled for row in rows if len(row.cells) == width))
    return next(at for at, row in enumerate(rows) if filled <= row.filled <= width)


def below_titles(rows: Sequence[SampleRow], commas: bool) -> int | None:
    """The first row of the table. None if a title cannot be told from a row."""
    at = first_full(rows)
    wider = next((n for n in range(at, len(rows)) if rows[n].filled > rows[at].filled), at)
    if wider > at and rows[wider].filled <= usual_width(rows) and names_in(rows, wider):
        at = wider
    while (
        (_apart(rows, at + 1) or rows[at].cells[0][:2] == b"# ")
        and names_in(rows, at + 1)
        and rows[at + 1].filled >= max(rows[at].filled, 2)
    ):
        at += 1
    if not at or names_in(rows, at):
        return at
    words = _majority(row.only_words for row in rows[at:])
    short = all(row.filled == 1 for row in rows[:at])
    if (_apart(rows, at) or (short and not words)) and is_header(rows[at:], commas):
        return at
    return None if words or (short and rows[0].only_words and rows[at].filled > 2) else 0


def _apart(rows: Sequence[SampleRow], at: int) -> bool:
    return [row.after_gap for row in rows[at : at + 2]] == [True, False]


def second_header(rows: Sequence[SampleRow], at: int) -> SampleRow | None:
    """A row of units, or the true header below an instrument's settings."""
    first = next((n for n in range(at, len(rows)) if rows[n].forms[0] not in ("", "text")), at)
    for lower in (at + 1, first - 1):
        if lower > at and (count := names_in(rows, lower)) and len(rows[lower].cells) > 1:
            words = {cell for cell in rows[lower].checked if form_of(cell)}
            every, adjacent = count == len(words), lower == at + 1
            if (every and adjacent) or (count > 1 and (every or adjacent)):
                return rows[lower]
    return None


def usual_width(rows: Sequence[SampleRow]) -> int:
    """The commonest width, and the largest if several are equally common."""
    widths = [len(row.cells) for row in rows]
    usual = max(multimode(widths), default=0)
    # A short table may have more lines of title than rows.
    below_title = len(widths) > 2 and widths[0] != widths[-1] == widths[-2]
    return max(usual, widths[-1]) if below_title else usual
