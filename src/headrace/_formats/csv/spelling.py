"""The ways in which numbers, booleans and dates are written, one cell at a time."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from headrace._formats.csv.options import THOUSANDS
from headrace._formats.table.doubts import MARKER, TOTALS

MISSING = ("", " ", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "NULL", "null", "None", "\\N")
"""These mark a missing value in a column that is not text."""

BOOLEANS = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("wahr", "falsch"))
TRUTH = {word: word == pair[0] for pair in BOOLEANS for word in pair}

MINUS = "\N{MINUS SIGN}"
SPECIAL_NUMBER = re.compile(r"[-+]?(?:inf(?:inity)?|nan(?:\(\w*\))?)", re.IGNORECASE | re.ASCII)


class Style(NamedTuple):
    decimal: str
    thousands: str

    def pattern(self) -> str:
        """For both Python's and Arrow's engine. Its groups are the fraction and the exponent."""
        whole, point = "[0-9]+", f"[{self.decimal}]"
        if self.thousands:
            indian = "(?:,[0-9]{2})*" * (self.thousands == ",")
            whole = f"(?:[1-9][0-9]{{0,2}}{indian}(?:[{self.thousands}][0-9]{{3}})+|[0-9]+)"
        return f"[-+{MINUS}]?(?:{whole}({point}[0-9]*)?|({point}[0-9]+))([eE][-+]?[0-9]+)?"

    def match(self, text: str) -> re.Match[str] | None:
        return _compiled(self).fullmatch(text)

    def plain(self, text: str) -> str:
        """A number in this style as programs write it."""
        return text.replace(self.thousands, "").replace(self.decimal, ".").replace(MINUS, "-")


STYLES = tuple(Style(d, t) for t in ("", *THOUSANDS) for d in ".," if d != t)


@cache
def _compiled(style: Style) -> re.Pattern[str]:
    return re.compile(style.pattern())


class Amount(NamedTuple):
    """A number as a spreadsheet shows it."""

    number: str
    """With a minus in the place of an accountant's brackets."""
    unit: str
    """A currency's sign, a percent sign, or nothing."""
    booked: bool
    """Whether it is negative by brackets, or by a minus at its end."""


_CURRENCY = "[$\N{CENT SIGN}\N{POUND SIGN}\N{YEN SIGN}\N{EURO-CURRENCY SIGN}-\N{BITCOIN SIGN}]"
_UNIT = re.compile(
    rf"(?<![\d.,])({_CURRENCY})\s*(?=[-(\d.,])|(?<=[\d)])\s?({_CURRENCY}|%)(?=[-)]?$)"
)
_BOOKED_ZERO = re.compile(rf"({_CURRENCY})\s*-|-\s*({_CURRENCY})")
_BOOKED = re.compile(r"\(([\d.,][^()]*)\)|([\d.,].*)-")


def amount_of(text: str) -> Amount:
    if zero := _BOOKED_ZERO.fullmatch(text):
        return Amount("0", zero[1] or zero[2], booked=False)
    unit = ""
    if found := _UNIT.search(text):
        unit, text = found[1] or found[2], text[: found.start()] + text[found.end() :]
    booked = _BOOKED.fullmatch(text)
    return Amount("-" + (booked[1] or booked[2]) if booked else text, unit, bool(booked))


def text_of(cell: bytes) -> str:
    return cell.decode(errors="replace").strip()


# Not those of `calendar`, which go by the locale.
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
SHORT_YEAR = re.compile(
    rf"(?:\d\d?/\d\d?/|\d\d\.\d\d\.|\d\d-\d\d-|\d\d?[- ]{_MONTH}[- ])\d\d{_TIME}",
    re.IGNORECASE | re.ASCII,
)
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def date_parts(text: str) -> dict[str, str] | None:
    """With `first` and `next` in the place of `day` and `month` if their order is open."""
    return next((found.groupdict() for date in _DATES if (found := date.fullmatch(text))), None)


def nanoseconds(parts: dict[str, str], dayfirst: bool) -> int | None:
    """Since 1970, in UTC if the date has a zone. None if there is no such date."""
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


class Shape(NamedTuple):
    """What a cell may be, whichever digits it has."""

    kind: str
    """One of "number", "date", "boolean" and "text"."""
    styles: frozenset[Style] = frozenset()


_IDENTIFIER = re.compile(r"[-+]?0\d|\+\d{8,}$")
_NOT_AN_AMOUNT = re.compile(r"[eE]|^\D?(?:\d[^\d.]?){16}")
_LONGEST_VALUE = 400
_BOUND = re.compile(rb"[<>]=? ?-?[\d.,]+")
_LONGEST_STRAY = 32


def shape_of(cell: bytes) -> Shape:
    return _shape_of(cell) if len(cell) <= _LONGEST_VALUE else Shape("text")


@lru_cache(maxsize=1 << 12)
def _shape_of(cell: bytes) -> Shape:
    text = text_of(cell)
    if text.lower() in TRUTH:
        return Shape("boolean")
    if SPECIAL_NUMBER.fullmatch(text):
        return Shape("number", frozenset(STYLES))
    if date_parts(text) or SHORT_YEAR.fullmatch(text):
        return Shape("date")
    number, unit, booked = amount_of(text)
    if (unit or booked) and (_IDENTIFIER.match(number) or _NOT_AN_AMOUNT.search(number)):
        return Shape("text")
    styles = frozenset(style for style in STYLES if style.match(number))
    # A number would lose the zeros of 007, and the plus of a telephone number.
    return Shape("number", styles) if styles and not _IDENTIFIER.match(text) else Shape("text")


NINES = bytes.maketrans(b"012345678", b"9" * 9)
"""Cells that differ only in their digits are alike after this."""


def is_stray(cell: bytes) -> bool:
    """Whether it stands in the place of a value: a bad row, and no sign of a column of text."""
    return len(cell) <= _LONGEST_STRAY and bool(
        cell.lower() in TOTALS or MARKER.fullmatch(cell) or _BOUND.fullmatch(cell)
    )


def is_value(cell: bytes) -> bool:
    """Whether a cell is a number, a date or a boolean, which names rarely are."""
    kind = shape_of(cell.translate(NINES)).kind
    if kind == "number" and cell.endswith((b"%", b")", b"-")):  # As in 25%, 50% and (1), (2).
        return False
    return cell.lower() in (b"true", b"false") if kind == "boolean" else kind != "text"
