"""Numeric pages: narrowed, as distances from the maximum, or as scaled integers."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._formats.arrow import arrow_array
from headrace._formats.carbon.columns import NUMBERS, CarbonColumn, CarbonType, Encoding
from headrace._formats.carbon.page import EncoderMeta, Page, allocate
from headrace._kernel import carbon as kernel
from headrace._kernel.carbon import PageError

DECIMAL_BYTES = 16

# Types as `encoder_meta` numbers them.
_TIMESTAMP, _FLOAT, _DOUBLE, _DECIMAL, _TRIPLE = 2, 6, 8, 10, 16
_LETTERS = {number.source: number.letter for number in NUMBERS.values()}
_STORES = {n: np.dtype(f"<{letter}") for n, letter in _LETTERS.items() if n != _TIMESTAMP}
_WHOLE_SOURCES = _LETTERS.keys() - {_FLOAT, _DOUBLE}
_DTYPES = {kind: np.dtype(number.letter) for kind, number in NUMBERS.items()}

_SCALED = (Encoding.ADAPTIVE_FLOATING, Encoding.ADAPTIVE_DELTA_FLOATING)
_DELTAS = (Encoding.ADAPTIVE_DELTA_INTEGRAL, Encoding.ADAPTIVE_DELTA_FLOATING)
_WHOLE = (Encoding.DIRECT_COMPRESS, Encoding.ADAPTIVE_INTEGRAL, Encoding.ADAPTIVE_DELTA_INTEGRAL)
_LEAST_LONG, _MOST_LONG = -(1 << 63), (1 << 63) - 1
_MOST_PLACES = 308


def read_numbers(column: CarbonColumn, page: Page, meta: EncoderMeta) -> Any:
    encoder = page.encoders[0] if page.encoders else None
    dtype = _DTYPES.get(column.kind)
    if column.kind == CarbonType.DECIMAL:
        fits = meta.source == _DECIMAL and encoder in _WHOLE and meta.scale == column.scale
    elif dtype is not None and dtype.kind == "f":
        fits = meta.source in (_FLOAT, _DOUBLE) and encoder in _WHOLE + _SCALED
    else:
        fits = dtype is not None and meta.source in _WHOLE_SOURCES and encoder in _WHOLE
    if meta.store in (_FLOAT, _DOUBLE, _DECIMAL):
        fits &= encoder == Encoding.DIRECT_COMPRESS and meta.store == meta.source
    else:
        fits &= meta.store in _STORES or meta.store == _TRIPLE
    if not fits or (meta.source == _DOUBLE and column.kind == CarbonType.FLOAT):
        raise PageError(
            f"encoders {page.encoders} with source type {meta.source}, store type {meta.store} and "
            f"scale {meta.scale} are not a supported way to store {column.arrow_type}"
        )

    page.budget.spend(page.count * (DECIMAL_BYTES if dtype is None else dtype.itemsize))
    nulls = page.nulls()
    if meta.store == _DECIMAL:
        return arrow_array(column.arrow_type, page.count, nulls, _wide(column, page, nulls))
    values = page.by_row(_stored(page, meta.store))
    if encoder in _DELTAS:
        top = np.int64(_top(meta, scaled=encoder in _SCALED))
        values = np.subtract(top, values, out=allocate(page.count, np.int64))

    if dtype is None:
        values = _decimals(values, nulls, column.precision)
    elif encoder in _SCALED:
        out = allocate(page.count, dtype)
        values = np.divide(values, _power(meta), out=out, dtype=np.float64)
    elif column.kind == CarbonType.BOOLEAN:
        _check_range(values, nulls, 0, 1, "a boolean")
        values = np.packbits(values, bitorder="little")
    elif values.dtype != dtype:
        if dtype.kind == "i" and values.itemsize > dtype.itemsize:
            most = (1 << 8 * dtype.itemsize - 1) - 1
            _check_range(values, nulls, -most - 1, most, str(dtype))
        narrow, values = values, allocate(page.count, dtype)
        np.copyto(values, narrow, "unsafe")
    return arrow_array(column.arrow_type, page.count, nulls, values)


def _stored(page: Page, store: int) -> Array:
    if store != _TRIPLE:
        return page.content(_STORES[store].itemsize).view(_STORES[store])
    content = page.content(3)
    values = allocate(page.stored_count, np.int32)
    kernel.widen_triples(content, values)
    return values


def _power(meta: EncoderMeta) -> float:
    if not 0 <= meta.places <= _MOST_PLACES:
        raise PageError(f"a float cannot have {meta.places} decimal places")
    return float(10**meta.places)


def _top(meta: EncoderMeta, scaled: bool) -> int:
    """The integer from which the stored distances are taken."""
    if meta.source == _DECIMAL:
        size = int.from_bytes(meta.rest[:2])
        top = int.from_bytes(meta.rest[3 : 2 + size], signed=True)
        if not (2 <= size <= len(meta.rest) - 2 and _LEAST_LONG <= top <= _MOST_LONG):
            raise PageError("the maximum is out of shape")
        return top
    try:
        (maximum,) = struct.unpack_from(f">{_LETTERS[meta.source]}", meta.rest)
    except struct.error:
        raise PageError("the maximum is cut short") from None
    if scaled and meta.source == _FLOAT:
        with np.errstate(all="ignore"):
            maximum = float(np.float32(_power(meta)) * np.float32(maximum))
    elif scaled:
        maximum *= _power(meta)
    # This saturates and maps NaN to 0, as a cast to long does in Java.
    return 0 if math.isnan(maximum) else int(min(max(maximum, _LEAST_LONG), _MOST_LONG))


def _check_range(values: Array, nulls: Array | None, least: int, most: int, what: str) -> None:
    if not len(values) or (least <= int(values.min()) and int(values.max()) <= most):
        return
    outside = (values < least) | (values > most)
    if nulls is not None:
        outside &= ~nulls  # Their slots may hold anything.
    if outside.any():
        raise PageError(f"the stored value {values[outside.argmax()]} does not fit {what}")


def _decimals(values: Array, nulls: Array | None, precision: int) -> Array:
    most = 10**precision - 1
    _check_range(values, nulls, -most, most, f"a decimal of {precision} digits")
    words = allocate(2 * len(values), np.int64)
    words[::2] = values
    np.right_shift(values, 8 * values.itemsize - 1, out=words[1::2])
    return words


def _wide(column: CarbonColumn, page: Page, nulls: Array | None) -> Array:
    width = (10**column.precision).bit_length() // 8 + 1
    content = page.by_row(page.content(width).reshape(-1, width)).ravel()
    flags = np.zeros(page.count, bool) if nulls is None else nulls
    out = allocate(page.count * DECIMAL_BYTES, np.uint8)
    kernel.fixed_decimals(content, width, column.precision, flags, out)
    return out
