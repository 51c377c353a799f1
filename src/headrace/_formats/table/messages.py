"""What to tell a user about a line that cannot be read, and which option would read it."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING

import numpy as np

from headrace._core.errors import FormatError
from headrace._formats.table.arguments import BLANKS
from headrace._formats.table.lines import GUESSED, NUMBER, TEXT, Line, Splitter
from headrace._formats.table.options import Options
from headrace._formats.table.top import MOST_TITLE_LINES
from headrace._kernel import table as kernel

if TYPE_CHECKING:
    from headrace._formats.table.dialect import Dialect

_SHOWN_BYTES = 60
_MANTISSA = r"[-+]?\d*\.\d*"
_BARE_EXPONENT = re.compile(rf"{_MANTISSA}[-+]\d+")
_TOUCHING = re.compile(rf"{_MANTISSA}(?:[ed][-+]?\d+)?[-+]?\d*\.[-+\d.ed]*", re.IGNORECASE)
_AMOUNT = re.compile(r"\([$£€]?[\d.,]+\)|-?[$£€] ?[\d.,]+|-?[\d.,]+ ?[-%€]")
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:[,._' ]\d{3})+(?:[.,]\d+)?")
_MARKER = re.compile(r"//|--|[@%!;$&>]|#(?![A-Z])")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def too_wide(where: str) -> FormatError:
    return FormatError(
        f"{where}: this row has more than the limit of {kernel.MOST_COLUMNS:,} columns"
    )


def nul(where: str, line: bytes) -> FormatError:
    wide = re.search(rb"[^\0]\0[^\0]\0|\0[^\0]\0", line[:_SHOWN_BYTES])
    cause = (
        'If the file is UTF-16, pass encoding="utf-16-le" or "utf-16-be"'
        if wide
        else "The file is not text, or it was damaged while being written"
    )
    return FormatError(f"{where}: found a NUL byte in {line[:20]!r}. {cause}")


def no_data(path: str, line: Line, cut_short: bool) -> FormatError:
    where = f"{path}:{line.number}"
    if b"\0" in line.text:
        return nul(where, line.text)
    options = line.splitter.options
    below = f"the {MOST_TITLE_LINES} lines from here" if cut_short else "the file"
    advice = "If some columns hold text, choose the others with columns"
    if options.columns:
        advice = "Check that columns, which counts from 0, chooses only columns of numbers"
    if cut_short:
        advice += "; if the rows start further down, pass skip_rows"
    if options.delimiter is None and options.widths is None:
        advice += "; if cells are separated in another way, pass delimiter or widths"
    else:
        advice += f"; check {'widths' if options.widths else 'delimiter'} too"
    return FormatError(
        f"{where}: found {_shown(options, line.text)}, and no row of numbers in {below}. {advice}"
    )


def bad_row(
    path: str, splitter: Splitter, dialect: Dialect, line: Line, fault: kernel.Fault, column: int
) -> FormatError:
    where = f"{path}:{line.number}"
    if fault is kernel.Fault.NUL:
        return nul(where, line.text)
    if fault is kernel.Fault.QUOTE:
        return FormatError(
            f"{where}: a quote is not closed in {_shown(splitter.options, line.text)}. "
            "A cell of a table cannot span lines"
        )
    if len(line.cells(dialect.delimiter)) > kernel.MOST_COLUMNS:
        return too_wide(where)
    if fault in (kernel.Fault.TOTALS, kernel.Fault.DOUBTFUL_POINT):
        cell = line.cells(dialect.delimiter)[column]
        return FormatError(f"{where}: {_doubted(splitter.options, fault, cell, column)}")
    if fault is kernel.Fault.WIDTH:
        parts = _wrong_width(splitter, dialect, line)
    else:
        parts = _bad_cell(splitter, dialect, line, fault, column)
    if line.number == dialect.first_line and fault in (
        kernel.Fault.WIDTH,
        kernel.Fault.NOT_A_NUMBER,
    ):
        header = "header=True or " if fault is not kernel.Fault.WIDTH else ""
        parts.append(f"If this line is not data, pass {header}skip_rows={line.number}")
        if dialect.width_line > line.number + 1:
            start = dialect.width_line
            parts[-1] += f"; if the rows start on line {start}, skip_rows={start - 1}"
    return FormatError(f"{where}: {'. '.join(filter(None, parts))}")


def _doubted(options: Options, fault: kernel.Fault, cell: bytes, column: int) -> str:
    """For a row that could be read, but may not mean what it says."""
    shown = _shown(options, cell)
    if fault is kernel.Fault.TOTALS:
        markers = [*options.comments, options.decode(cell)]
        return (
            f"{shown} marks a row of totals. Leave it out with comments={markers} or max_rows. "
            "If it is a row like any other, pass comments=None"
        )
    return (
        f"field {column + 1} (column {column}) is {shown}, which may have a decimal sign or a "
        'thousands separator. Pass decimal=".", or read it with CsvDataset and thousands="."'
    )


def _wrong_width(splitter: Splitter, dialect: Dialect, line: Line) -> list[str]:
    options = splitter.options
    cells = line.cells(dialect.delimiter)
    if options.widths is not None:
        extra = f"{_shown(options, cells[-1])} after the last of {len(options.widths)} widths"
        short = f"{counted(len(cells), 'field')}, expected the {dialect.width} of widths"
        return [f"found {extra if len(cells) > dialect.width else short}", _stray(dialect, line)]
    model = f"line {dialect.width_line}"
    filled = line.filled(dialect.delimiter)
    if filled <= dialect.width <= len(cells):
        found, expected = len(cells) - dialect.width, dialect.trailing
        return [
            f"found {counted(found, 'trailing delimiter')} after "
            f"{counted(dialect.width, 'field')}, expected {expected} as on {model}",
            "Every row must end in the same way",
        ]
    count = max(filled, len(cells) - dialect.trailing) if filled > dialect.width else len(cells)
    parts = [f"found {counted(count, 'field')}, expected {dialect.width} as on {model}"]
    if dialect.trailing and filled > dialect.width:
        parts.append(
            f"{model.capitalize()} has a trailing delimiter. If that is an empty cell, "
            'pass na_values=[""]'
        )
    elif len(cells) > filled:
        parts.append("This row has a trailing delimiter")
    if dialect.delimiter and line.text.count(b'"') % 2:
        return [*parts, "It has an unpaired quote, and a cell of a table cannot span lines"]
    if stray := _stray(dialect, line):
        return [*parts, f"The line is {_shown(options, line.text)}", stray]
    syntax = splitter.syntax(dialect.delimiter)
    odd = (c for c in cells[:1000] if c and not syntax.is_number(c) and not syntax.is_missing(c))
    for cell in odd:
        if advice := _form_advice(splitter, dialect, cell):
            return [*parts, f"It has {_shown(options, cell)}", advice]
    if dialect.width_line == dialect.first_line == line.number - 1 and dialect.width < count:
        parts.append(f"If {model} is not data, pass skip_rows={dialect.first_line}")
    return parts


def _bad_cell(
    splitter: Splitter, dialect: Dialect, line: Line, fault: kernel.Fault, column: int
) -> list[str]:
    options = splitter.options
    cell = line.cells(dialect.delimiter)[column]
    name = f", {dialect.names[column][:_SHOWN_BYTES]!r}" if dialect.names else ""
    place = f"field {column + 1} (column {column}{name})"
    shown = _shown(options, cell)
    if fault is kernel.Fault.OVERFLOW:
        return [f"{place} is {shown}: overflow of {options.dtype}", _wider(options.dtype)]
    if fault is kernel.Fault.NOT_WHOLE:
        return [f"{place} is {shown}, not the whole number that {options.dtype} needs",
                "Pass a float dtype"]  # fmt: skip
    if not cell:
        parts = [f"{place} is empty", 'Pass na_values=[""] to read empty cells as fill_value']
        if column == dialect.width - 1 and dialect.delimiter:
            parts[0] += ", after a trailing delimiter that not every line has"
        if dialect.delimiter in (" ", "\t"):
            parts.append(f'If the blanks only align the columns, pass delimiter=r"{BLANKS}"')
        return parts
    advice = _form_advice(splitter, dialect, cell)
    if not advice:
        advice = f"If it marks a missing value, pass na_values=[{shown}]"
        if line.number == dialect.first_line:
            advice += "; if the column holds text, leave it out of columns"
        advice = ". ".join(filter(None, [_stray(dialect, line), advice]))
    return [f"{place} is {shown}, which is not a number", advice]


def _wider(dtype: np.dtype[np.generic]) -> str:
    if dtype == np.float64:
        return ""
    wider = "int64" if dtype.kind in "iu" and dtype != np.int64 else "float64"
    return f"Pass a dtype that holds it, such as {wider}"


def _stray(dialect: Dialect, line: Line) -> str:
    """Advice for a line that does not seem to be a row at all."""
    text = line.text.lstrip()
    marker = _MARKER.match(text[:2].decode("latin-1"))
    if marker and marker[0] != dialect.delimiter:
        return f"If {marker[0]!r} starts a comment, add it to comments"
    kinds = line.kinds(dialect.delimiter)
    if TEXT in kinds and not line.half_numbers(dialect.delimiter, dialect.columns):
        if dialect.delimiter and line.kinds(None).count(NUMBER) > 1 and len(kinds) == 1:
            return f"Its cells are not separated by {dialect.delimiter!r}, as those above are"
        if line.number != dialect.first_line:
            return (
                "If this is a footer or a repeated header, stop above it with max_rows, "
                "or add its first word to comments"
            )
    return ""


def _form_advice(splitter: Splitter, dialect: Dialect, cell: bytes) -> str:
    """Advice for a cell that is a number in some other notation."""
    options = splitter.options
    syntax = splitter.syntax(dialect.delimiter)
    text = options.decode(cell[:200])
    other = "," if options.point == "." else "."
    if re.fullmatch(r"\*+", text):
        return f"Fortran writes stars on a field overflow. Pass na_values=[{text!r}] to fill it in"
    if syntax.is_number(cell.replace(other.encode(), options.point.encode())):
        grouped = ". Thousands separators need CsvDataset" * bool(_GROUPED.fullmatch(text))
        return f'If {other!r} is its decimal sign, pass decimal="{other}"{grouped}'
    if _BARE_EXPONENT.fullmatch(text):
        return "Pass fortran=True if it is an exponent without E, or widths if two fields touch"
    if _GROUPED.fullmatch(text):
        return "Thousands separators need CsvDataset"
    if _AMOUNT.fullmatch(text):
        return "Currencies, percentages and the negatives of accounts need CsvDataset"
    if _TOUCHING.fullmatch(text):
        return "If fields of fixed width touch here, pass widths"
    if dialect.delimiter is None and syntax.is_number(cell.strip(b'"')):
        return 'Quotes count only with a delimiter of one character, such as delimiter=" "'
    if any(c.isdigit() for c in text):
        for c in text:
            if not (c.isascii() and c.isprintable()) and not c.isalpha() and c != "\t":
                return f"It has U+{ord(c):04X} {unicodedata.name(c, '')}".strip()
        for inner in (*GUESSED, " "):
            pieces = cell.replace(inner.encode(), b" ").split()
            if len(pieces) > 1 and all(map(syntax.is_number, pieces[:8])):
                spelt = f'r"{BLANKS}"' if inner == " " else repr(inner)
                return f"If it is several cells, pass delimiter={spelt}"
    return ""


def _shown(options: Options, text: bytes) -> str:
    """Escaped, so that look-alikes can be seen and control characters do nothing."""
    return ascii(options.decode(text[:_SHOWN_BYTES])) + "..." * (len(text) > _SHOWN_BYTES)
