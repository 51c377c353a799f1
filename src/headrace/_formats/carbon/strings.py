"""Pages of byte strings, plain or by a local dictionary, and the values that are stored so."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._formats.arrow import arrow_array
from headrace._formats.carbon import codecs
from headrace._formats.carbon.columns import DAY_ZERO, CarbonColumn, CarbonType, Encoding
from headrace._formats.carbon.numbers import DECIMAL_BYTES
from headrace._formats.carbon.page import Page, SizeBudget, allocate, either, meta_of
from headrace._formats.columnar.thrift import Struct, field, items
from headrace._kernel import carbon as kernel
from headrace._kernel.carbon import PageError

_TEXT = (CarbonType.STRING, CarbonType.VARCHAR)
_LONG_LENGTHS = frozenset(
    (Encoding.DIRECT_COMPRESS_VARCHAR, Encoding.INT_LENGTH_COMPLEX_CHILD_BYTE_ARRAY)
)
_LENGTH_BYTES_BY_ROLE = {2: 2, 8: 4}
_KEY_BYTES = 3
_NULL_KEY = 1


class _StringBuffer(NamedTuple):
    text: Array
    """The strings end to end, and then the padding that the kernel needs."""
    bounds: Array
    nulls: Array


class LocalDictionary(NamedTuple):
    entries: _StringBuffer
    table: Array
    """By key: 0 if it is not used, 1 if it is null, or else 2 more than its entry's place."""
    stored: int
    """Its size in the file."""


def dictionary_of(column: CarbonColumn, stored: Struct, codec: str, at: int) -> LocalDictionary:
    """Decodes a LocalDictionaryChunk."""
    description = field(stored, 1, dict, at, "the description of a local dictionary")
    meta = meta_of(items(description, 2, bytes, at, "a local dictionary's encoder_meta"))
    if meta is None or meta.role not in _LENGTH_BYTES_BY_ROLE:
        raise PageError("the local dictionary is of a kind that is not supported")
    data = field(stored, 2, bytes, at, "the list of a local dictionary's entries")
    bitmap = field(stored, 3, bytes, at, "the list of a local dictionary's keys")

    if (size := codecs.size_of(codec, bitmap)) > 1 << 8 * _KEY_BYTES - 3:
        raise PageError(f"the local dictionary has keys of more than {_KEY_BYTES} bytes")
    bits = np.append(codecs.decompress(codec, bitmap, size), np.uint8(0))  # Null always has a key.
    used = np.unpackbits(bits, bitorder="little").view(bool)
    count = int(np.count_nonzero(used))
    budget = SizeBudget(stored=len(data))
    # Each entry takes a bound, a flag and a place in the table.
    budget.spend((size := codecs.size_of(codec, data)) + 9 * count)
    content = codecs.decompress(codec, data, size)
    entries = _split(column, content, count, _LENGTH_BYTES_BY_ROLE[meta.role])

    table = np.zeros(len(used), np.int32)
    table[used] = np.where(entries.nulls, 1, np.arange(2, count + 2, dtype=np.int32))
    table[_NULL_KEY] = 1
    return LocalDictionary(entries, table, len(data))


def read_strings(column: CarbonColumn, page: Page, dictionary: LocalDictionary | None) -> Any:
    """Text or binary, or the decimals or dates of a nested column."""
    page.budget.spend(page.count * (DECIMAL_BYTES if column.kind == CarbonType.DECIMAL else 8))
    if dictionary is not None:
        page.budget.stored += dictionary.stored
        keys = page.content(_KEY_BYTES)
        picks = allocate(page.stored_count, np.int32)
        kernel.look_up(keys, dictionary.table, picks)
        strings = _gather(dictionary.entries, page.by_row(picks), page.budget)
    else:
        length_bytes = 2 if _LONG_LENGTHS.isdisjoint(page.encoders) else 4
        strings = _split(column, page.content(), page.stored_count, length_bytes)
        if page.in_row_order:
            page.budget.spend(int(strings.bounds[-1]))
        else:
            picks = np.where(strings.nulls, -1, np.arange(page.stored_count, dtype=np.int32))
            strings = _gather(strings, page.by_row(picks), page.budget)

    text, bounds, nulls = strings
    text, nulls = text[: bounds[-1]], either(nulls, page.nulls())
    if column.kind == CarbonType.DECIMAL:
        out = allocate(page.count * DECIMAL_BYTES, np.uint8)
        kernel.tagged_decimals(text, bounds, column.precision, column.scale, nulls, out)
        return arrow_array(column.arrow_type, page.count, nulls, out)
    if column.kind == CarbonType.DATE:
        return _dates(_nested_keys(text, bounds), nulls)
    return arrow_array(column.arrow_type, page.count, nulls, bounds, text)


def read_dates(page: Page) -> Any:
    page.budget.spend(4 * page.count)
    return _dates(page.by_row(page.content(4).view(">i4")), page.nulls())


def _split(column: CarbonColumn, content: Array, count: int, length_bytes: int) -> _StringBuffer:
    size = len(content) - count * length_bytes
    if size < 0:
        raise PageError(f"{len(content)} bytes cannot hold {count} values")
    text, bounds = allocate(size + kernel.SLACK, np.uint8), allocate(count + 1, np.int32)
    nulls = np.empty(count, bool)
    kernel.split(content, length_bytes, bounds, nulls, text)
    if column.kind not in _TEXT:
        nulls |= bounds[1:] == bounds[:-1]
    elif not kernel.is_ascii(text[: bounds[-1]]):
        try:
            arrow_array(pa.string(), count, None, bounds, text).validate(full=True)
        except pa.ArrowInvalid:
            raise PageError("the text is not UTF-8") from None
    return _StringBuffer(text, bounds, nulls)


def _gather(entries: _StringBuffer, picks: Array, budget: SizeBudget) -> _StringBuffer:
    """The entries at `picks`, where -1 is null."""
    bounds = allocate(len(picks) + 1, np.int32)
    size = kernel.measure(entries.bounds, picks, bounds)
    budget.spend(size)
    text = allocate(size + kernel.SLACK, np.uint8)
    kernel.gather(entries.text, entries.bounds, picks, text)
    return _StringBuffer(text, bounds, picks < 0)


def _nested_keys(text: Array, bounds: Array) -> Array:
    sizes = np.diff(bounds)
    present = sizes != 0
    if (sizes[present] != 4).any():
        raise PageError("a date does not have 4 bytes")
    keys = np.full(len(sizes), _NULL_KEY, np.int32)
    keys[present] = text.view(">i4") ^ np.int32(-1 << 31)
    return keys


def _dates(keys: Array, nulls: Array | None) -> Any:
    days = np.subtract(keys, DAY_ZERO, out=allocate(len(keys), np.int32))
    # A key whose top bit is set has wrapped round, or lies below that of null.
    if len(days) and not _NULL_KEY - DAY_ZERO < days.min() <= days.max() <= DAY_ZERO + 1:
        nulls = either(keys == _NULL_KEY, nulls)
        if ((keys < _NULL_KEY) & ~nulls).any():
            raise PageError("a date is out of range")
    return arrow_array(pa.date32(), len(days), nulls, days)
