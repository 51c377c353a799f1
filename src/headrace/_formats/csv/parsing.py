"""Parsing one cell as a number, a boolean or a date, in each of the ways that they are written."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from headrace._formats.csv.options import THOUSANDS

MISSING = (
    *("", " ", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "NULL", "null", "None", "\\N"),
    *("?", "-", "--"),
)
"""These mark a missing value in a column that is not text."""

BOOLEANS = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("wahr", "falsch"))
TRUTH = {word: word == pair[0] for pair in BOOLEANS for word in pair}

MINUS = "\N{MINUS SIGN}"
SPECIAL_NUMBER = re.compile(r"[-+]?(?:inf(?:inity)?|nan(?:\(\w*\))?)", re.IGNORECASE | re.ASCII)


class NumberStyle(NamedTuple):
    decimal: str
    thousands: str

    def pattern(self) -> str:
        """A pattern for both Python and Arrow. Its groups are the fraction and the exponent."""
        whole, point = "[0-9]+", f"[{self.decimal}]"
        if self.thousands:
            indian = "(?:,[0-9]{2})*" * (self.thousands == ",")
            whole = f"(?:[1-9][0-9]{{0,2}}{indian}(?:[{self.thousands}][0-9]{{3}})+|[0-9]+)"
        return f"[-+{MINUS}]?(?:{whole}({point}[0-9]*)?|({point}[0-9]+))([eE][-+]?[0-9]+)?"

    def match(self, text: str) -> re.Match[str] | None:
        return _compiled(self).fullmatch(text)

    def plain(self, text: str) -> str:
        """Rewrites a number in this style with a decimal point and no grouping."""
        return text.replace(self.thousands, "").replace(self.decimal, ".").replace(MINUS, "-")


STYLES = tuple(NumberStyle(d, t) for t in ("", *THOUSANDS) for d in ".," if d != t)


@cache
def _compiled(style: NumberStyle) -> re.Pattern[str]:
    return re.compile(style.pattern())


_CURRENCY = "[$\N{CENT SIGN}\N{POUND SIGN}\N{YEN SIGN}\N{EURO-CURRENCY SIGN}-\N{BITCOIN SIGN}]"
_UNIT = re.compile(
    rf"(?<![\d.,])({_CURRENCY})\s*(?=[-(\d.,])|(?<=[\d)])\s?({_CURRENCY}|%)(?=[-)]?$)"
)
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY})\s*-|-\s*({_CURRENCY})")
_ACCOUNTING_NEGATIVE = re.compile(r"\(([\d.,][^()]*)\)|([\d.,].*)-")
# Without a point or the two digits that Fortran writes, it is a code such as 3D2.
_FORTRAN = re.compile(r"(\.\d*)[dD](?=[-+]?\d+$)|[dD](?=[-+]\d\d+$)")


def amount_of(text: str) -> tuple[str, str, str]:
    """Splits an amount into its number, its unit, and the bracket or dash that negates it."""
    if zero := _ACCOUNTING_ZERO.fullmatch(text):
        return "0", zero[1] or zero[2], ""
    unit = ""
    if found := _UNIT.search(text):
        unit, text = found[1] or found[2], text[: found.start()] + text[found.end() :]
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        return "-" + (negative[1] or negative[2]), unit, "(" if negative[1] else "-"
    return _FORTRAN.sub(r"\1e", text) if "d" in text.lower() else text, unit, ""


def text_of(cell: bytes) -> str:
    return cell.decode(errors="replace").strip()


# The names in `calendar` depend on the locale, so they are not used.
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:size]: at for at, name in enumerate(_MONTH_NAMES, 1) for size in (3, 4, None)}
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d{1,9}))?)?)? ?(?P<half>[AP]M)?"
    r" ?(?P<zone>Z|UTC|GMT|(?P<sign>[-+])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?)?"
)
_DATES = [
    re.compile(date + _TIME, re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<year>\d{4})(?P<gap>[-/]|\.(?=\d\d\.\d\d))(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?P<gap>[-/.])(?P<next>\d\d?)(?P=gap)(?P<year>\d{4})",
        rf"(?P<day>\d\d?)\.?[-/ ]{_MONTH}\.?,?[-/ ](?P<year>\d{{4}})",
        rf"{_MONTH}\.? (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def date_parts(text: str) -> dict[str, str] | None:
    """The parts of a date. If it may start with day or month, they are `first` and `next`."""
    return next((found.groupdict() for date in _DATES if (found := date.fullmatch(text))), None)


def nanoseconds(parts: dict[str, str], dayfirst: bool) -> int | None:
    """Nanoseconds since 1970, in UTC if the date has a zone. None if there is no such date."""
    if "first" in parts:
        day, month = (parts["first"], parts["next"])[:: 1 if dayfirst else -1]
    else:
        day, month = parts["day"], parts["month"]
    days = _days(parts["year"], month, day)
    if days is None or parts["hour"] is None:
        return days and days * NANOSECONDS["D"]
    hour, minute, second, hours, minutes = (
        int(parts[part] or 0) for part in ("hour", "minute", "second", "hours", "minutes")
    )
    if max(hour, hours) > 23 or max(minute, second, minutes) > 59 or (parts["half"] and hour > 12):
        return None
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    ahead = (hours * 60 + minutes) * (-1 if parts["sign"] == "-" else 1)
    seconds = ((days * 24 + hour) * 60 + minute - ahead) * 60 + second
    return seconds * 10**9 + int((parts["fraction"] or "").ljust(9, "0"))


@lru_cache(maxsize=1 << 14)
def _days(year: str, month: str, day: str) -> int | None:
    number = _MONTHS.get(month.lower()) or int(month)
    try:
        return int(np.datetime64(f"{year}-{number:02}-{int(day):02}").astype(np.int64))
    except ValueError:
        return None


def formatted_nanoseconds(text: str, date_format: str) -> int | None:
    try:
        time = datetime.strptime(text, date_format)
    except ValueError:
        return None
    since = time.replace(tzinfo=None) - datetime(1970, 1, 1) - (time.utcoffset() or timedelta())
    return since // timedelta(microseconds=1) * 1000


class CellPattern(NamedTuple):
    """What a cell may be, whichever digits it has."""

    kind: str
    """One of "number", "date", "boolean" and "text"."""
    styles: frozenset[NumberStyle] = frozenset()
    number: str = ""
    """This and the rest are as `amount_of` gives them, and empty for NaN and infinity."""
    unit: str = ""
    negation: str = ""


_IDENTIFIER = re.compile(r"[-+]?0\d|\+\d{8,}$")
_NOT_AN_AMOUNT = re.compile(r"[eE]|^\D?(?:\d[^\d.]?){16}")
_MAX_VALUE_BYTES = 400
NINES = bytes.maketrans(b"012345678", b"9" * 9)
_NO_VALUE = re.compile(rb"[-?*. ]*|#\S+[!?]|ERR|N[./]?[AD]\.?|n[./][ad]\.?")


def pattern_of(cell: bytes) -> CellPattern:
    return _pattern_of(cell) if len(cell) <= _MAX_VALUE_BYTES else CellPattern("text")


@lru_cache(maxsize=1 << 12)
def _pattern_of(cell: bytes) -> CellPattern:
    text = text_of(cell)
    if text.lower() in TRUTH:
        return CellPattern("boolean")
    if SPECIAL_NUMBER.fullmatch(text):
        return CellPattern("number", frozenset(STYLES))
    if date_parts(text):
        return CellPattern("date")
    number, unit, negation = amount_of(text)
    styles = frozenset(style for style in STYLES if style.match(number))
    # A number would lose the zeros of 007, and the plus of a telephone number.
    if not styles or _IDENTIFIER.match(number):
        return CellPattern("text")
    if (unit or negation) and _NOT_AN_AMOUNT.search(number):
        return CellPattern("text")
    return CellPattern("number", styles, number, unit, negation)


def form_of(cell: bytes) -> str:
    """What a cell looks like, to tell names from data. It is empty if the cell has no value."""
    if _NO_VALUE.fullmatch(cell) or text_of(cell) in MISSING:
        return ""
    pattern = pattern_of(cell.translate(NINES))
    if pattern.kind == "boolean":
        return "boolean" if cell.lower() in (b"true", b"false") else "text"
    if pattern.kind != "number" or (pattern.negation and not pattern.unit):
        return "date" if pattern.kind == "date" else "text"
    if pattern.unit == "%":
        return "percent"
    return "integer" if cell.lstrip(b"+-").isdigit() else "float"
