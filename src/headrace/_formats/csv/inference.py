"""Type inference. A column is converted if all its cells have one reading, and is text otherwise.

Statistics only accumulate, so neither the order of the cells nor the block size can matter.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._core.specs import string
from headrace._formats.arrow import binary_array
from headrace._formats.csv import parsing
from headrace._formats.csv.columns import Converter, cast, holds, without_missing
from headrace._formats.csv.options import CsvOptions, DType
from headrace._formats.csv.parsing import NINES, STYLES, NumberStyle, pattern_of, text_of

_EXACT_IN_FLOAT = 2**53
_NOT_DIGIT = re.compile(r"\D")
_DIGITS, _NANOSECONDS = re.compile(rb"\d+"), re.compile(rb"[.,]\d{7}")
_LONG_INTEGER = re.compile(r"[^\d.,]?(?:\d{16,}|\d{1,3}(?:[^\deE]\d{2,3}){5,})")
_TIME_DIRECTIVE = re.compile("%[HIMSfXcz]")
_MISSING = frozenset(map(str.encode, parsing.MISSING))
_ANSWERS = frozenset((b"None", b"?", b"-", b"--"))
"""In a column of yes and no, these missing-value markers may be a third answer."""


class TypeStats(NamedTuple):
    """What is known about some cells of a column. `a | b` covers the cells of both."""

    kind: str = ""
    """The kind that all its patterns share, or "" if it has seen no value."""
    patterns: frozenset[bytes] = frozenset()
    missing: bool = False
    third_answer: bool = False
    low: int = 0
    high: int = 0
    """The range of those integers that are so long that a float may not hold them."""
    dayfirst: frozenset[bool] = frozenset((True, False))
    """The orders in which all its dates exist."""
    order_matters: bool = False
    formatted: bool = True
    """Whether all its cells are dates in `date_format`."""

    @classmethod
    def of(cls, found: set[bytes], cells: Callable[[], Any], options: CsvOptions) -> TypeStats:
        """`found` are the patterns of `cells`, which are asked for only if their digits matter."""
        patterns = frozenset(found - _MISSING)
        kind = pattern_of(next(iter(patterns))).kind if patterns else ""
        missing, answer = len(patterns) < len(found), not found.isdisjoint(_ANSWERS)
        if kind == "text" or any(pattern_of(pattern).kind != kind for pattern in patterns):
            kind, patterns = "text", frozenset()
        stats = cls(kind, patterns, missing, answer, formatted=not kind)
        long = {pattern.translate(NINES) for pattern in patterns if _is_long_integer(pattern)}
        date_format = options.date_format if isinstance(options.date_format, str) else None
        if not (kind == "date" or long or (kind and date_format)):
            return stats
        values, _ = without_missing(cells(), options.na_values)
        if date_format:
            stats = stats._replace(formatted=_all_in_format(values, date_format))
        if kind == "date":
            return stats._with_dates(values)
        return stats._with_integers(_spelt_as(values, long)) if long else stats

    def covers(self, found: set[bytes]) -> bool:
        """Whether cells with these patterns can add nothing, whichever digits they have."""
        return (
            self.kind == "number"
            and not (self.formatted or self.low or self.high)
            and self.patterns.issuperset(found)
        )

    def _with_integers(self, cells: Any) -> TypeStats:
        if (values := cast(cells, np.dtype(np.int64))) is not None:
            return self._replace(low=min(int(values.min()), 0), high=max(int(values.max()), 0))
        integers = [
            int(_NOT_DIGIT.sub("", text)) * (-1 if text[0] in "-" + parsing.MINUS else 1)
            for text in map(text_of, cells.to_pylist())
        ]
        return self._replace(low=min(0, *integers), high=max(0, *integers))

    def _with_dates(self, cells: Any) -> TypeStats:
        orders, matters = self.dayfirst, False
        if cast(cells, np.dtype("datetime64[us]")) is None:
            for cell in pc.unique(cells).to_pylist():
                parts = parsing.date_parts(text_of(cell))
                times = {o: parsing.nanoseconds(parts, o) if parts else None for o in (True, False)}
                if not (own := {order for order, time in times.items() if time is not None}):
                    return self._replace(kind="text", patterns=frozenset())
                orders, matters = orders & own, matters or times[True] != times[False]
        return self._replace(dayfirst=orders, order_matters=matters)

    def __or__(self, other: TypeStats) -> TypeStats:
        kind = self.kind or other.kind
        kind = kind if other.kind in ("", kind) else "text"
        return TypeStats(
            kind,
            frozenset() if kind == "text" else self.patterns | other.patterns,
            self.missing or other.missing,
            self.third_answer or other.third_answer,
            min(self.low, other.low),
            max(self.high, other.high),
            self.dayfirst & other.dayfirst,
            self.order_matters or other.order_matters,
            self.formatted and other.formatted,
        )

    def reduced(self) -> TypeStats:
        """Gives the same types, alone or with any others, from one of each sort of pattern."""
        if self.kind == "text":
            return TypeStats("text", formatted=self.formatted)

        def sort_of(pattern: bytes) -> object:
            fine = self.kind == "date" and bool(_NANOSECONDS.search(pattern))
            return _DIGITS.sub(b"9", pattern), pattern_of(pattern).styles, fine

        sorts = {sort_of(pattern): pattern for pattern in sorted(self.patterns)}
        return self._replace(patterns=frozenset(sorts.values()))

    @property
    def is_text(self) -> bool:
        """Whether it is text whatever else the column holds."""
        return self.kind == "text" and not self.formatted

    def styles(self, options: CsvOptions) -> list[NumberStyle]:
        """The styles that can read all its numbers, the plainest first."""
        styles = frozenset(STYLES).intersection(*(pattern_of(s).styles for s in self.patterns))
        return [
            style
            for style in STYLES
            if style in styles
            and options.decimal in (None, style.decimal)
            and options.thousands in (None, style.thousands)
        ]

    def has_fraction(self, style: NumberStyle, exponent: bool = False) -> bool:
        matches = (style.match(pattern_of(pattern).number) for pattern in self.patterns)
        return any(m and (m[1] or m[2] or (exponent and m[3])) for m in matches)

    def decimal_shown(self, options: CsvOptions) -> str | None:
        """The decimal sign that this column proves."""
        styles = self.styles(options)
        proved = len({style.decimal for style in styles}) == 1 and self.has_fraction(styles[0])
        return styles[0].decimal if proved else None

    def style(
        self, options: CsvOptions, delimiter: str, proved: set[str | None]
    ) -> NumberStyle | None:
        """None unless just one style fits. `proved` has the other columns' decimal signs."""
        if not (styles := self.styles(options)) or options.thousands:
            return styles[0] if styles else None
        style = styles[0]
        if not options.decimal:
            mark = next((m for m in ".," if any(m.encode() in s for s in self.patterns)), "")
            if mark and len({style.decimal for style in styles}) > 1:
                # A number such as 1.234 has a decimal point unless the file suggests otherwise.
                signs = proved - {None} or ({"."} if mark == "." and delimiter != ";" else set())
                unclear = len(signs) != 1 or (mark, *signs) == (".", ",")
                return None if unclear else next(s for s in styles if s.decimal in signs)
            if style == (",", "") and (delimiter == "," or "." in proved):
                return None  # 1,2 may be a list.
        # IP addresses and telephone numbers also have groups of three digits.
        european = options.decimal == "," or "," in proved
        code = style.thousands in (".", " ") and not european and not self.has_fraction(style)
        return None if code else style


def infer_column(
    column: Converter, parts: Mapping[str, TypeStats], proved: Mapping[str, set[str | None]]
) -> dict[str, Converter]:
    """The column's converter for the files of each delimiter. All have the same dtype."""
    options, whole = column.options, reduce(or_, parts.values())
    dtype, changes = string, {delimiter: dict[str, Any]() for delimiter in parts}
    if whole.formatted and whole.kind:
        return dict.fromkeys(parts, replace(column, dtype=date_dtype(column.date_format or "")))
    if whole.kind == "boolean" and _are_booleans(whole):
        changes = {delimiter: {"words": True} for delimiter in parts}
        dtype = _filled(whole, np.dtype(bool), column.fill)
    elif whole.kind == "date" and options.dayfirst is not None:
        dtype = _date_dtype(whole.patterns)
    elif whole.kind == "date":
        changes = {d: {"dayfirst": True in part.dayfirst} for d, part in parts.items()}
        if all(len(part.dayfirst) == 1 or not part.order_matters for part in parts.values()):
            dtype = _date_dtype(whole.patterns)
    elif whole.kind == "number":
        styles = {d: s for d, part in parts.items() if (s := part.style(options, d, proved[d]))}
        if len(styles) == len(parts):
            changes = {delimiter: {"style": style} for delimiter, style in styles.items()}
            floats = any(parts[d].has_fraction(s, exponent=True) for d, s in styles.items())
            dtype = _number_dtype(whole, floats, column.fill)
    return {d: replace(column, dtype=dtype, date_format=None, **changes[d]) for d in parts}


def _number_dtype(stats: TypeStats, floats: bool, fill: Any) -> DType:
    finite = [pattern for pattern in map(pattern_of, stats.patterns) if pattern.number]
    units = {pattern.unit for pattern in finite}
    negations = {pattern.negation for pattern in finite}
    if not finite or len(units if "%" in units else units - {""}) > 1:
        return string
    # Without a currency, (3.1) may be a standard error and 1990- a range, not negative amounts.
    bare = units == {""} and all(pattern.number.lstrip("+-").isdigit() for pattern in finite)
    if ("(" in negations and units <= {"", "%"}) or ("-" in negations and bare):
        return string
    if floats or "%" in units or len(finite) < len(stats.patterns):
        return _floats(stats)
    if stats.low >= -(2**63) and stats.high < 2**63:
        return _filled(stats, np.dtype(np.int64), fill)
    if stats.high < 2**64 and not any(s.number[0] in "-" + parsing.MINUS for s in finite):
        return _filled(stats, np.dtype(np.uint64), fill)
    return string


def _filled(stats: TypeStats, dtype: DType, fill: Any) -> DType:
    return dtype if not stats.missing or holds(dtype, fill) else _floats(stats)


def _floats(stats: TypeStats) -> DType:
    exact = max(-stats.low, stats.high) <= _EXACT_IN_FLOAT
    return np.dtype(np.float64) if exact else string


def _date_dtype(patterns: Iterable[bytes]) -> DType:
    dates = [parsing.date_parts(text_of(pattern)) or {} for pattern in patterns]
    if len({bool(parts["zone"]) for parts in dates}) > 1:
        return string
    if not any(parts["hour"] for parts in dates):
        return np.dtype("datetime64[D]")
    finest = max(len(parts["fraction"] or "") for parts in dates)
    return np.dtype(f"datetime64[{'ns' if finest > 6 else 'us'}]")


def _is_long_integer(pattern: bytes) -> bool:
    return len(pattern) >= 16 and bool(_LONG_INTEGER.fullmatch(text_of(pattern)))


def _spelt_as(cells: Any, wanted: set[bytes]) -> Any:
    """The cells that are among `wanted` once all their digits are 9."""
    _, bounds, text = cells.buffers()
    buffers = [None, bounds, pa.py_buffer(text.to_pybytes().translate(NINES))]
    nines = pa.Array.from_buffers(pa.binary(), len(cells), buffers, offset=cells.offset)
    return cells.filter(pc.is_in(nines, binary_array(list(wanted))))


def _all_in_format(cells: Any, date_format: str) -> bool:
    return all(
        parsing.formatted_nanoseconds(text_of(cell), date_format) is not None
        for part in (cells[:1], cells)
        for cell in pc.unique(part).to_pylist()
    )


def date_dtype(date_format: str) -> DType:
    return np.dtype(f"datetime64[{'us' if _TIME_DIRECTIVE.search(date_format) else 'D'}]")


def _are_booleans(stats: TypeStats) -> bool:
    """A word such as NO or F means something else unless its opposite is there too."""
    words = {text_of(pattern).lower() for pattern in stats.patterns}
    counts = {len(words.intersection(pair)) for pair in parsing.BOOLEANS[1:]}
    return counts <= ({0} if stats.third_answer else {0, 2})
