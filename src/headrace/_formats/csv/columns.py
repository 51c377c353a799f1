"""Converting cells that the kernel leaves. Arrow casts a column of plain ones, and Python the rest.

Python accepts all that the kernel and Arrow do, with the same value. So a cell's value does not
depend on which cells share its block.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._core.arrays import Array
from headrace._core.equality import same_fields
from headrace._core.spans import Spans
from headrace._formats import arrow
from headrace._formats.csv import parsing
from headrace._formats.csv.options import CsvOptions, DType
from headrace._formats.csv.parsing import NANOSECONDS, SPECIAL_NUMBER, STYLES, NumberStyle, text_of
from headrace._formats.csv.syntax import not_encoded, shown
from headrace._formats.table import arguments
from headrace._schema.arrow_types import to_numpy

Faults: TypeAlias = dict[int, str]
"""What is wrong with the cells of some rows."""

_DECLARED_TRUTH = parsing.TRUTH | {"1": True, "0": False, "on": True, "off": False}
_BAD_CELL_ADVICE = (
    "If it marks a missing value, list it in na_values; for text, put bytes in dtypes"
)


class _BadCell(Exception):
    """Its message continues a sentence that starts with the cell: "is not a number"."""


def as_arrow(text: bytes, bounds: Array) -> Any:
    return arrow.arrow_array(pa.binary(), len(bounds) - 1, None, bounds.astype(np.int32), text)


@lru_cache(maxsize=64)
def _cells(words: tuple[str, ...]) -> Any:
    return arrow.binary_array([word.encode() for word in words])


def among(cells: Any, words: tuple[str, ...]) -> Array:
    return arrow.flags_of(pc.is_in(cells, value_set=_cells(words)))


def without_missing(cells: Any, na_values: tuple[str, ...]) -> tuple[Any, Array | None]:
    """The cells that hold a value, and a mask of their rows, which is None if all do."""
    text, bounds = arrow.bytes_of(cells), arrow.bounds_of(cells)
    sizes = bounds[1:] - bounds[:-1]
    present = sizes != 0
    # The only markers made of the characters of numbers are - and --, so numbers skip the search.
    if (
        na_values
        or text.max(initial=0) > ord("9")
        or (least := text.min(initial=255)) <= ord(" ")
        or (least <= ord("-") and (text[bounds[1:][sizes < 3] - bounds[0] - 1] == ord("-")).any())
    ):
        present = ~among(cells, parsing.MISSING + na_values)
    return (cells, None) if present.all() else (cells.filter(arrow.flag_array(present)), present)


def cast(cells: Any, dtype: DType) -> Array | None:
    """None unless Arrow reads every cell."""
    if dtype.kind in "iu" and arrow.bytes_of(cells).max(initial=0) > ord("9"):
        return None  # Arrow would read 0x10 as a number.
    if dtype.kind != "M":
        kinds = [pa.from_numpy_dtype(dtype)]
    elif (unit := np.datetime_data(dtype)[0]) == "D":
        kinds = [pa.date32()]
    else:
        kinds = [pa.timestamp(unit), pa.timestamp(unit, "UTC")]
    if dtype == "M8[ns]" and len(cells):
        # An older pyarrow wraps a time that is out of range.
        ends = pc.min_max(cells.view(pa.binary()))
        if not b"1678" <= (ends["min"].as_py() or b"") <= (ends["max"].as_py() or b"") < b"2262":
            return None
    text = cells.view(pa.string())
    for kind in kinds:
        # A failing cast builds an error for every bad cell, so one cell is tried first.
        with suppress(pa.ArrowInvalid, UnicodeDecodeError):
            if dtype.kind == "M":
                text[:1].cast(kind)
            return to_numpy(text.cast(kind))
    return None


def holds(dtype: DType, fill: Any) -> bool:
    if isinstance(fill, bytes) or dtype.kind == "b":
        return fill in (0, 1)
    return arguments.fits(fill, dtype)


@dataclass(frozen=True)
class Converter:
    """Converts the cells of one column. Two are equal if they convert cells in the same way."""

    key: str = field(compare=False)
    dtype: DType
    options: CsvOptions = field(compare=False)
    fill: float | bytes | None
    """None if every cell needs a value."""
    style: NumberStyle = STYLES[0]
    dayfirst: bool | None = None
    date_format: str | None = None
    words: bool = False
    """Whether its cells are booleans, though its dtype may be a number's, to hold NaN."""

    __eq__ = same_fields

    @property
    def keeps_cells(self) -> bool:
        """For text: whether a cell that marks a missing value stays as it is."""
        if self.options.verbatim:
            return self.fill == b"" and not self.options.na_values
        return not isinstance(self.fill, bytes)

    def convert(self, cells: Any) -> tuple[Array | Spans, Faults]:
        if self.options.verbatim:
            return self._verbatim(cells)
        if self.dtype.hasobject:
            return self._text(cells)
        count = len(cells)
        given, present = without_missing(cells, self.options.na_values)
        values, faults = self._values(given)
        if present is None:
            return values, faults
        filled = np.zeros(count, self.dtype)
        filled[present] = values
        rows = np.flatnonzero(present)[list(faults)].tolist()
        faults = dict(zip(rows, faults.values(), strict=True))
        if self.dtype.kind == "M":
            filled[~present] = np.array("NaT", self.dtype)
        elif holds(self.dtype, self.fill):
            filled[~present] = self.fill
        else:
            advice = (
                f"marks a missing value, and {self.dtype} cannot hold fill_value={self.fill!r}. "
                "Pass a fill_value that it can hold, or a float in dtypes"
            )
            for row in np.flatnonzero(~present).tolist():
                cell = cells[row].as_py()
                faults[row] = f"{shown(cell) if cell else 'the empty cell'} {advice}"
        return filled, faults

    def _verbatim(self, cells: Any) -> tuple[Array | Spans, Faults]:
        markers, fill = ("", *self.options.na_values), self.fill
        faults: Faults = {}
        bounds = arrow.bounds_of(cells)
        absent = among(cells, markers) if len(markers) > 1 else bounds[1:] == bounds[:-1]
        if absent.any() and (isinstance(fill, bytes) or not self.dtype.hasobject):
            text = fill if isinstance(fill, bytes) else repr(0 if fill is None else fill).encode()
            cells = pc.if_else(arrow.flag_array(absent), arrow.binary_array([text])[0], cells)
        values: Array | Spans
        if self.dtype.hasobject:
            values = arrow.spans_of(cells)
        else:
            if arrow.bytes_of(cells).min(initial=255) <= ord(" "):
                cells = pc.ascii_trim_whitespace(cells.view(pa.string())).view(pa.binary())
            values, faults = self._values(cells)
            advice = f"is no {self.dtype}. Give its column another default, or set na_value"
            faults = {row: f"{shown(cells[row].as_py())} {advice}" for row in faults}
        for row in np.flatnonzero(absent).tolist() if fill is None else ():
            faults[row] = "the cell is missing, and its column has no default"
        return values, faults

    def _text(self, cells: Any) -> tuple[Spans, Faults]:
        if isinstance(self.fill, bytes):
            absent = _cells(("", *self.options.na_values))
            cells = pc.if_else(pc.is_in(cells, absent), arrow.binary_array([self.fill])[0], cells)
        spans, faults = arrow.spans_of(cells), {}
        try:
            if arrow.bytes_of(cells).max(initial=0) > 127:
                cells.cast(pa.string())
        except pa.ArrowInvalid:
            for row, cell in enumerate(spans.elements()):
                try:
                    cell.decode()
                except UnicodeDecodeError:
                    faults[row] = not_encoded(cell, self.options.encoding)
        return spans, faults

    def _values(self, cells: Any) -> tuple[Array, Faults]:
        if self.words or self.dtype.kind == "b":
            return self._each(cells, self._boolean, self.dtype)
        if self.dtype.kind == "M":
            values = None if self.date_format else cast(cells, self.dtype)
            if values is not None:
                return values, {}
            ticks, faults = self._each(cells, self._date, np.dtype(np.int64))
            return ticks.view(self.dtype), faults
        if self.dtype.kind in "iu":
            values = self._cast_numbers(cells, self.dtype)
            return self._each(cells, self._integer, self.dtype) if values is None else (values, {})
        return self._floats(cells)

    def _cast_numbers(self, cells: Any, dtype: DType) -> Array | None:
        """As `cast`, for numbers in this column's style. None if one has another style."""
        decimal, thousands = self.style
        if thousands:
            matches = pc.match_substring_regex(cells.view(pa.string()), f"^{self.style.pattern()}$")
            if not arrow.flags_of(matches).all():
                return None
            cells = pc.replace_substring(cells, thousands, "")
        if decimal == ",":
            if (arrow.bytes_of(cells) == ord(".")).any():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        return cast(cells, dtype)

    def _floats(self, cells: Any) -> tuple[Array, Faults]:
        wide = self.dtype if self.dtype.itemsize >= 4 else np.dtype(np.float64)
        values = self._cast_numbers(cells, wide)
        faults: Faults = {}
        if values is None:
            texts, faults = self._each(cells, self._number, np.dtype(object))
            rewritten = arrow.binary_array([(text or "0").encode() for text in texts.tolist()])
            values = cast(rewritten, wide)
            assert values is not None
        with np.errstate(over="ignore"):
            values = values.astype(self.dtype, copy=False)
        for row in np.flatnonzero(np.isinf(values)).tolist():
            if not SPECIAL_NUMBER.fullmatch(text_of(cell := cells[row].as_py())):
                faults[row] = f"{shown(cell)} is too large for {self.dtype}. Change it in dtypes"
        return values, faults

    def _each(self, cells: Any, read: Callable[[str], Any], dtype: DType) -> tuple[Array, Faults]:
        coded = pc.dictionary_encode(cells)
        distinct, codes = coded.dictionary.to_pylist(), to_numpy(coded.indices)
        values, causes = np.zeros(len(distinct), dtype), {}
        for code, cell in enumerate(distinct):
            try:
                values[code] = read(text_of(cell))
            except _BadCell as bad:
                causes[code] = f"{shown(cell)} {bad}"
        rows = np.flatnonzero(np.isin(codes, list(causes))).tolist() if causes else []
        return values[codes], {row: causes[int(codes[row])] for row in rows}

    def _integer(self, text: str) -> int:
        limits = np.iinfo(self.dtype)
        with suppress(InvalidOperation):
            number = Decimal(self._number(text))
            if number.is_finite() and number == number.to_integral_value():
                if limits.min <= number <= limits.max:
                    return int(number)
                raise _BadCell(f"does not fit in {self.dtype}. Change it in dtypes")
        raise _BadCell(f"is not a whole number, as {self.dtype} needs. Change it in dtypes")

    def _number(self, text: str) -> str:
        if SPECIAL_NUMBER.fullmatch(text):
            return text
        text, unit, _ = parsing.amount_of(text)
        if found := self.style.match(text):
            if unit == "%" and found[3]:
                raise _BadCell("has both an exponent and a percent sign")
            return self.style.plain(text) + "e-2" * (unit == "%")
        styles = [style for style in STYLES if style.match(text)]
        if not styles:
            raise _BadCell(f"is not a number. {_BAD_CELL_ADVICE}")
        decimal, thousands = styles[0]
        options = f"decimal={decimal!r}" + f" and thousands={thousands!r}" * bool(thousands)
        either = next((f", or thousands={t!r}" for d, t in styles if d != decimal), "")
        raise _BadCell(f"is a number only with {options}{either * (not thousands)}")

    def _boolean(self, text: str) -> bool:
        if (truth := _DECLARED_TRUTH.get(text.lower())) is None:
            raise _BadCell(f"is not a boolean. {_BAD_CELL_ADVICE}")
        return truth

    def _date(self, text: str) -> int:
        if self.date_format:
            time = parsing.formatted_nanoseconds(text, self.date_format)
            if time is None:
                raise _BadCell(f"is not a date in date_format={self.date_format!r}")
        elif (parts := parsing.date_parts(text)) is None:
            raise _BadCell("is not a date in a known spelling. Pass its date_format")
        elif "first" in parts and self.dayfirst is None:
            raise _BadCell("may start with the day or the month. Pass dayfirst=True or False")
        elif (time := parsing.nanoseconds(parts, bool(self.dayfirst))) is None:
            order = f" with dayfirst={self.dayfirst}" * ("first" in parts)
            raise _BadCell(f"is no day or time that exists{order}")
        ticks, rest = divmod(time, NANOSECONDS[np.datetime_data(self.dtype)[0]])
        if rest or abs(ticks) >= 2**63:
            raise _BadCell(f"does not fit in {self.dtype}. Choose another unit in dtypes")
        return ticks
