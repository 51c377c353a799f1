"""The error for a bad row of a table, with the one option that would read it."""

from __future__ import annotations

import re

import numpy as np

from headrace._core.errors import FormatError
from headrace._formats.table.arguments import WHITESPACE
from headrace._formats.table.dialect import Dialect, counted
from headrace._formats.table.markers import MARKER
from headrace._formats.table.options import SHOWN_BYTES, TableOptions
from headrace._formats.table.sample import MISSING, NUMBER, TEXT, Line
from headrace._kernel import table as kernel

_COMMENT = re.compile(r"\s*(//|--|[@%!;$&>]|#(?![A-Z]))")
_NOTATIONS = {
    r"[-+]?\d*\.\d*[-+]\d+": "If it is an exponent without E, pass fortran=True",
    r"[-+]?\d{1,3}([,._' \xa0]\d{3})+([.,]\d+)?|.?[$£€].*\d.?|[-\d.,]+ ?[%€]": (
        "Thousands separators, currencies and percentages need CsvDataset"
    ),
    r"[-+]?\d*\.\d*([EeDd][-+]?\d+)?[-+]?\d*\.[-+\d.EeDd]*": "If fields touch, pass widths=",
    r'"[-+\d.Ee]+"': 'Quotes count only with a delimiter of one character: pass delimiter=" "',
}


class RoundingError(FormatError):
    """No dtype was given, and float32 is too narrow for a cell."""

    ignorable = False
    """The row itself is good, so `ignore_errors` must not drop it."""


def bad_row(dialect: Dialect, line: Line, fault: kernel.Fault, at: int) -> FormatError:
    options, cells = line.options, line.cells(dialect.delimiter)
    if fault is kernel.Fault.NUL:
        return line.nul_error()
    if len(cells) > kernel.MOST_COLUMNS:
        return line.too_wide_error()
    shown = options.shown(line.text)
    if fault is kernel.Fault.QUOTE or (dialect.delimiter and line.text.count(b'"') % 2):
        return line.error(f"a quote is not closed in {shown}. A cell cannot span lines")
    if fault is kernel.Fault.WIDTH:
        expected = f"{dialect.width + dialect.trailing} as on line {dialect.width_line}"
        found = f"found {counted(len(cells), 'field')}, expected {expected}"
        return line.error(f"{found}, in {shown}. {_width_remedy(dialect, line)}")
    cell = cells[at] if cells else b""
    name = f", {dialect.names[at][:SHOWN_BYTES]!r}" if dialect.names else ""
    found = f"field {at + 1} (column {at}{name}) is {options.shown(cell)}"
    if fault is kernel.Fault.ROUNDED:
        why = "which float32 would change. Pass dtype=np.float64"
        return line.error(f"{found}, {why}", RoundingError)
    if fault is kernel.Fault.TOTALS:
        why = f"which marks a row of totals. To leave it out, pass {_comments(options, cell)}"
    elif fault is kernel.Fault.AMBIGUOUS_POINT:
        why = 'whose point may separate thousands. If it is a decimal sign, pass decimal="."'
    elif fault is kernel.Fault.NOT_WHOLE:
        why = f"not the whole number that {options.dtype} needs. Pass dtype=np.float64"
    elif fault is kernel.Fault.OVERFLOW:
        wider = "int64" if options.dtype.kind in "iu" and options.dtype != np.int64 else "float64"
        why = f"an overflow of {options.dtype}"
        why += f". Pass dtype=np.{wider}" * (options.dtype != wider)
    else:
        why = f"which is not a number. {_cell_remedy(dialect, line, cell)}"
    return line.error(f"{found}, {why}")


def _width_remedy(dialect: Dialect, line: Line) -> str:
    if dialect.trailing and line.filled(dialect.delimiter) > dialect.width:
        return 'If the empty cells that end the rows above are missing values, pass na_values=[""]'
    cells = line.selected(dialect.delimiter, dialect.columns)[:1000]
    if advice := next(filter(None, (_notation(dialect, line, cell) for cell in cells)), ""):
        return advice
    if dialect.delimiter in (" ", "\t") and b"" in cells:
        return f'If the blanks only align the columns, pass delimiter=r"{WHITESPACE}"'
    return _not_a_row(dialect, line) or "Fix it, or use `TableDataset(...).ignore_errors()`"


def _cell_remedy(dialect: Dialect, line: Line, cell: bytes) -> str:
    options, kinds = line.options, line.kinds(dialect.delimiter)
    if cell in (b"", b"NA") and not options.fills:
        return f"{options.dtype} has no NaN, so pass a fill_value for missing values"
    advice, kind = _notation(dialect, line, cell), line.splitter.kinds([cell])
    if kind == NUMBER:
        return advice or "Write it as a plain number"
    if not (advice or kind == MISSING or MARKER.fullmatch(cell)):
        if line.number == dialect.width_line and TEXT in kinds and NUMBER in kinds:
            return f"Leave out text with columns={[n for n, k in enumerate(kinds) if k != TEXT]}"
        advice = _not_a_row(dialect, line)
    missing = [*options.na_values, options.decode(cell[:SHOWN_BYTES])]
    return advice or f"If it marks a missing value, pass na_values={missing!a}"


def _not_a_row(dialect: Dialect, line: Line) -> str:
    options, cells = line.options, line.cells(dialect.delimiter)
    marker = _COMMENT.match(options.decode(line.text[:SHOWN_BYTES]))
    if marker and marker[1] != dialect.delimiter:
        return f"If it is a comment, pass {_comments(options, marker[1].encode())}"
    half, start = line.half_numbers(dialect.delimiter, dialect.columns), dialect.width_line
    if line.number < start and not (half and (dialect.header_line or start) < line.number):
        return f"If the rows start on line {start}, pass skip_rows={start - 1}"
    if tuple(map(options.decode, cells)) == dialect.names:
        return f"It repeats the header: pass {_comments(options, line.text.strip())}"
    is_row = half or len(cells) == dialect.width == 1
    return "" if is_row else "If the table ends above this line, pass max_rows"


def _notation(dialect: Dialect, line: Line, cell: bytes) -> str:
    """The remedy for a cell that is a number in some other notation."""
    options, is_number = line.options, line.splitter.syntax(dialect.delimiter).is_number
    if is_number(cell):
        return ""
    other = "," if options.point == "." else "."
    if is_number(cell.replace(other.encode(), options.point.encode())):
        return f'If {other!r} is the decimal sign, pass decimal="{other}"'
    text = options.decode(cell[:200])
    return next((advice for form, advice in _NOTATIONS.items() if re.fullmatch(form, text)), "")


def _comments(options: TableOptions, marker: bytes) -> str:
    return f"comments={[*options.comments, options.decode(marker[:SHOWN_BYTES])]}"
