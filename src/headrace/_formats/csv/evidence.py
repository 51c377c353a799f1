"""What the cells of a column have shown, and the type and spelling that follow from it.

Evidence only adds up, so neither the order of the cells nor their cut into blocks can matter.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._core.specs import string
from headrace._formats.arrow import binary_array, spans_of, values_of
from headrace._formats.csv import spelling
from headrace._formats.csv.columns import cast, end_to_end, holds, without_missing
from headrace._formats.csv.options import DType, Options
from headrace._formats.csv.spelling import (
    SPECIAL_NUMBER,
    STYLES,
    Style,
    amount_of,
    shape_of,
    text_of,
)

_EXACT_IN_FLOAT = 2**53
_NOT_DIGIT = re.compile(r"\D")
_LONG_INTEGER = re.compile(r"\D?(?:\d{16,}|\d{1,3}(?:[^\deE]\d{2,3}){5,})")
_TIME_DIRECTIVE = re.compile("%[HIMSfXcz]")


class Unclear(Exception):
    """Cells of this shape can be read in two ways. The text goes on from one of them."""

    def __init__(self, path: str, shape: bytes, cause: str) -> None:
        super().__init__(cause)
        self.path, self.shape = path, shape


def shapes_of(cells: Any) -> Any:
    """Each cell with 9 for every digit but leading zeros, which leaves few that differ."""
    spans = spans_of(cells)
    data = np.frombuffer(spans.buffer, np.uint8)
    digits = data - np.uint8(ord("0")) < 10
    after_digit = np.concatenate([[False], digits])
    after_digit[spans.starts] = False
    digits &= after_digit[:-1] | (data != ord("0"))
    nines = np.maximum(data, digits * np.uint8(ord("9")))
    buffers = [None, cells.buffers()[1], pa.py_buffer(nines)]
    return pa.Array.from_buffers(pa.binary(), len(cells), buffers, offset=cells.offset)


@dataclass(slots=True)
class Evidence:
    shapes: dict[bytes, str] = field(default_factory=dict)
    """Each with the first file that has it. Empty once the column is known to be `text`."""
    text: bool = False
    missing: bool = False
    low: int = 0
    high: int = 0
    """The range of its integers, as far as they are too long to be sure to fit a float."""
    dayfirst: frozenset[bool] = frozenset((True, False))
    """The orders in which all its dates exist."""
    order_matters: bool = False
    formatted: bool = True
    """Whether all its cells are dates in `date_format`."""

    @classmethod
    def of(cls, columns: Sequence[Any], path: str, options: Options) -> list[Evidence]:
        """The columns are as long as each other, and are looked at as one array."""
        rows = len(columns[0])
        cells, present = without_missing(end_to_end(columns), options.na_values)
        counts = [rows] * len(columns) if present is None else present.reshape(-1, rows).sum(1)
        shapes = shapes_of(cells)
        coded = pc.dictionary_encode(shapes)
        distinct, codes = coded.dictionary.to_pylist(), values_of(coded.indices, np.int32)
        found, stop = [], 0
        for count in map(int, counts):
            start, stop = stop, stop + count
            own = distinct
            if len(columns) > 1:
                own = [distinct[code] for code in set(codes[start:stop].tolist())]
            evidence = cls(_telling(own, path), missing=count < rows)
            evidence._drop_if_text()
            if evidence.kind == "date":
                evidence._try_dates(cells[start:stop])
            elif long := [s for s in evidence.shapes if _is_long_integer(s)]:
                rows_with = pc.is_in(shapes[start:stop], binary_array(long))
                evidence._measure(cells[start:stop].filter(rows_with))
            evidence.formatted = not count or _all_in_format(
                cells, start, stop, options.date_format
            )
            found.append(evidence)
        return found

    @property
    def kind(self) -> str:
        return shape_of(next(iter(self.shapes))).kind if self.shapes else "text"

    def _drop_if_text(self) -> None:
        kind = self.kind
        if self.text or any(kind == "text" or shape_of(s).kind != kind for s in self.shapes):
            self.text, self.shapes = True, {}

    def _measure(self, integers: Any) -> None:
        if (values := cast(integers, np.dtype(np.int64))) is not None:
            self.low, self.high = min(int(values.min()), 0), max(int(values.max()), 0)
            return
        for text in map(text_of, integers.to_pylist()):
            value = int(_NOT_DIGIT.sub("", text)) * (-1 if text[0] in "-" + spelling.MINUS else 1)
            self.low, self.high = min(self.low, value), max(self.high, value)

    def _try_dates(self, cells: Any) -> None:
        if cast(cells, np.dtype("datetime64[us]")) is not None:
            return
        for cell in pc.unique(cells).to_pylist():
            if parts := spelling.date_parts(text_of(cell)):
                times = {order: spelling.nanoseconds(parts, order) for order in (True, False)}
                orders = {order for order, time in times.items() if time is not None}
                if not orders:
                    self.text, self.shapes = True, {}
                    return
                self.dayfirst &= orders
                self.order_matters |= times[True] != times[False]

    def add(self, other: Evidence) -> None:
        new = {shape: path for shape, path in other.shapes.items() if shape not in self.shapes}
        self.shapes |= new
        self.text |= other.text
        self.missing |= other.missing
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.dayfirst &= other.dayfirst
        self.order_matters |= other.order_matters
        self.formatted &= other.formatted
        if new or other.text:
            self._drop_if_text()

    @property
    def in_format(self) -> bool:
        return self.formatted and (self.text or bool(self.shapes))

    def dtype(self, fill: Any, styles: Iterable[tuple[Evidence, Style]]) -> DType:
        """`styles` has the evidence of each part that shares a style."""
        texts = list(map(text_of, self.shapes))
        if self.kind == "boolean":
            return self._filled(np.dtype(bool), fill) if _are_booleans(texts) else string
        if self.kind == "date":
            return self._date_dtype()
        if all(map(SPECIAL_NUMBER.fullmatch, texts)):
            return string
        amounts = {shape: amount_of(text_of(shape)) for shape in self.shapes}
        finite = [a for a in amounts.values() if not SPECIAL_NUMBER.fullmatch(a.number)]
        # No unit or separator tells an account from the footnote (3) or the years 1990-.
        if all(not a.unit and a.number.lstrip("+-").isdigit() for a in finite):
            if all(a.booked for a in finite):
                return string
            self._refuse(
                lambda shape: amounts[shape].booked,
                "may be a negative number or a label. For a number, put int in dtypes",
            )
        if self._unit(amounts) == "%":
            return self._floats()
        if any(map(SPECIAL_NUMBER.fullmatch, texts)) or any(
            part.has_fraction(style, exponent=True) for part, style in styles
        ):
            return self._floats()
        if self.low >= -(2**63) and self.high < 2**63:
            return self._filled(np.dtype(np.int64), fill)
        if (
            self.low == 0
            and self.high < 2**64
            and not any(a.number[0] in "-" + spelling.MINUS for a in amounts.values())
        ):
            return self._filled(np.dtype(np.uint64), fill)
        return string

    def _unit(self, amounts: dict[bytes, spelling.Amount]) -> str:
        """The one that its numbers have. An amount of money may lack it."""
        units = {a.unit for a in amounts.values() if not SPECIAL_NUMBER.fullmatch(a.number)}
        unit = "%" if "%" in units else max(units)
        if units - {unit, unit if unit == "%" else ""}:
            self._refuse(
                lambda shape: amounts[shape].unit == unit,
                f"has the sign {unit}, and other numbers have another or none. A float in dtypes "
                "drops the signs of currencies, and reads 5% as 0.05",
            )
        return unit

    def _filled(self, dtype: DType, fill: Any) -> DType:
        return dtype if not self.missing or holds(dtype, fill) else self._floats()

    def _floats(self) -> DType:
        return np.dtype(np.float64) if max(-self.low, self.high) <= _EXACT_IN_FLOAT else string

    def _date_dtype(self) -> DType:
        dates = {shape: spelling.date_parts(text_of(shape)) or {} for shape in self.shapes}
        self._refuse(
            lambda shape: not dates[shape],
            "looks like a date with a year of two digits, which leaves its order and century "
            'open. Pass a date_format such as "%d/%m/%y"',
        )
        if not all(parts["zone"] for parts in dates.values()):
            self._refuse(
                lambda shape: bool(dates[shape]["zone"]),
                "has a time zone, and other cells have none. To take those as UTC, "
                'pass "datetime64[us]" in dtypes',
            )
        if not any(parts["hour"] for parts in dates.values()):
            return np.dtype("datetime64[D]")
        finest = max(len(parts["fraction"] or "") for parts in dates.values())
        return np.dtype(f"datetime64[{'ns' if finest > 6 else 'us'}]")

    def order(self, options: Options) -> bool | None:
        """Whether its dates start with the day."""
        if options.dayfirst is not None or self.kind != "date":
            return options.dayfirst
        if self.order_matters and len(self.dayfirst) != 1:
            cause = "no day is above 12" if self.dayfirst else "the column has dates of both kinds"
            self._refuse(
                lambda shape: "first" in (spelling.date_parts(text_of(shape)) or ()),
                f"may start with the day or with the month: {cause}. "
                "Pass dayfirst=True or dayfirst=False",
            )
        return True in self.dayfirst

    def styles(self, options: Options) -> list[Style]:
        """Those that read all its numbers, the plainest first."""
        styles = [
            style
            for style in STYLES
            if options.decimal in (None, style.decimal)
            and options.thousands in (None, style.thousands)
        ]
        for shape in sorted(self.shapes) if self.kind == "number" else ():
            styles = [style for style in styles if style in shape_of(shape).styles]
            if not styles:
                self._refuse(
                    shape.__eq__,
                    "has another decimal sign or thousands separator than the options or the "
                    "column's other numbers. Pass decimal and thousands with a number in dtypes, "
                    "and the others are bad rows",
                )
        return styles

    def has_fraction(self, style: Style, exponent: bool = False) -> bool:
        matches = (style.match(amount_of(text_of(shape)).number) for shape in self.shapes)
        return any(m and (m[1] or m[2] or (exponent and m[3])) for m in matches)

    def decimal_shown(self, options: Options) -> str | None:
        """The decimal sign that this column proves."""
        styles = self.styles(options)
        proved = len({style.decimal for style in styles}) == 1 and self.has_fraction(styles[0])
        return styles[0].decimal if proved else None

    def style(self, options: Options, delimiter: str, proved: set[str | None]) -> Style:
        """`proved` has the decimal signs that other columns prove."""
        styles = self.styles(options)
        style = styles[0]
        if self.kind != "number" or options.thousands:
            return style
        if not options.decimal:
            mark = next((m for m in ".," if any(m.encode() in s for s in self.shapes)), "")
            if mark and len({style.decimal for style in styles}) > 1:
                # Such as 1.234, which has a decimal point unless something speaks against it.
                signs = proved - {None} or ({"."} if mark == "." and delimiter != ";" else set())
                if len(signs) != 1 or (mark, *signs) == (".", ","):
                    self._refuse(
                        lambda shape: mark.encode() in shape,
                        f"may have a decimal sign or a thousands separator. Pass decimal={mark!r} "
                        f"or thousands={mark!r}",
                    )
                return next(style for style in styles if style.decimal in signs)
            if style.decimal == "," and not style.thousands and (delimiter == "," or "." in proved):
                self._refuse(
                    lambda shape: b"," in shape,
                    "may be a number or a list. Pass decimal=',' for a number",
                )
        # Addresses and telephone numbers come in threes as well.
        european = options.decimal == "," or "," in proved
        if style.thousands in (".", " ") and not european and not self.has_fraction(style):
            self._refuse(
                lambda shape: style.thousands in text_of(shape),
                f"may be a number or a code. Pass thousands={style.thousands!r} for a number",
            )
        return style

    def _refuse(self, unclear: Callable[[bytes], bool], cause: str) -> None:
        if shape := min(filter(unclear, self.shapes), default=None):
            raise Unclear(self.shapes[shape], shape, cause)


def _telling(shapes: Iterable[bytes], path: str) -> dict[bytes, str]:
    """Those that say something of the column's type. One of text says it all."""
    telling = {}
    for shape in shapes:
        if shape_of(shape).kind != "text":
            telling[shape] = path
        elif not spelling.is_stray(shape):
            return {shape: path}
    return telling


def _is_long_integer(shape: bytes) -> bool:
    return len(shape) >= 16 and bool(_LONG_INTEGER.fullmatch(text_of(shape)))


def _all_in_format(cells: Any, start: int, stop: int, date_format: object) -> bool:
    return isinstance(date_format, str) and all(
        spelling.formatted_nanoseconds(text_of(cell), date_format) is not None
        for part in (cells[start : start + 1], cells[start:stop])
        for cell in pc.unique(part).to_pylist()
    )


def date_dtype(date_format: str) -> DType:
    return np.dtype(f"datetime64[{'us' if _TIME_DIRECTIVE.search(date_format) else 'D'}]")


def _are_booleans(texts: Iterable[str]) -> bool:
    """A word such as NO or F means something else unless its opposite is there too."""
    words = {text.lower() for text in texts}
    return all(len(words.intersection(pair)) != 1 for pair in spelling.BOOLEANS[1:])
