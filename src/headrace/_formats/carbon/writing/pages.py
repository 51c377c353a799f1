"""Arrays as the pages of a column and of its descendants."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._core.arrays import Array
from headrace._core.buffers import bounds_of, values_of
from headrace._formats.arrow import arrow_array, binary_array, bytes_of
from headrace._formats.carbon.columns import DAY_ZERO, NUMBERS, CarbonType, Encoding
from headrace._formats.carbon.writing.cells import NULL_MARK, nulls_of
from headrace._formats.carbon.writing.columns import OutputColumn
from headrace._schema.arrow_types import to_numpy
from headrace._schema.scalars import with_nulls

_DIRECT, _INTEGRAL = Encoding.DIRECT_COMPRESS, Encoding.ADAPTIVE_INTEGRAL
_VARCHAR = Encoding.DIRECT_COMPRESS_VARCHAR
_LONG_LENGTHS = Encoding.INT_LENGTH_COMPLEX_CHILD_BYTE_ARRAY
_DIMENSION, _MEASURE, _STRUCT, _ARRAY, _LEAF = 2, 4, 5, 6, 7
_INT, _LONG, _DECIMAL, _BYTES = 5, 7, 10, 15
_STORED_AS = {CarbonType.BOOLEAN: CarbonType.BYTE, CarbonType.TIMESTAMP: CarbonType.LONG}
_MOST_BOUND_BYTES = 200
_NOTHING = binary_array([b""]).cast(pa.large_binary())[0]


@dataclass(frozen=True, slots=True)
class EncodedPage:
    """Nothing in it is compressed yet."""

    rows: int
    encoders: Sequence[int]
    data: Array
    meta: bytes = b""
    """`encoder_meta`, up to the compressor's name."""
    nulls: bytes = b""
    bounds: tuple[Any, Any] | None = None


def pages_of(column: OutputColumn, cells: Any) -> Iterator[EncodedPage]:
    """One page for each of `column.walk()`."""
    if column.kind == CarbonType.STRUCT:
        yield _nested(column, _STRUCT, len(cells), np.full(len(cells), len(column.children), ">i2"))
        for child, field in zip(column.children, cells.flatten(), strict=True):
            yield from pages_of(child, field)
    elif column.children:
        entries, items = _entries(cells)
        yield _nested(column, _ARRAY, len(cells), entries)
        yield from pages_of(column.children[0], items)
    elif column.kind in NUMBERS:
        yield _numbers(column, cells)
    elif column.kind == CarbonType.DECIMAL:
        yield _decimals(column, cells)
    elif column.kind == CarbonType.DATE:
        yield _dates(column, cells)
    else:
        yield _strings(column, cells)


def bound_bytes(column: OutputColumn, bound: Any) -> bytes:
    """A minimum or a maximum, in the encoding of the statistics."""
    if column.kind == CarbonType.DECIMAL:
        return _tagged(bound, column.type.scale)
    if column.kind == CarbonType.TIMESTAMP:
        return struct.pack(">Q", bound + 2**63)
    if isinstance(bound, bytes):
        return bound
    layout = ">i" if column.kind == CarbonType.DATE else NUMBERS[column.kind].statistic
    return struct.pack(layout, bound)


def _meta(column: OutputColumn, role: int, source: int, store: int, extremes: bytes = b"") -> bytes:
    # Java's UTF-8 encodes each half of a surrogate pair separately.
    units = np.frombuffer(column.name.encode("utf-16-le"), "<u2").tolist()
    name = "".join(map(chr, units)).encode("utf-8", "surrogatepass")
    digits = column.digits if source == _DECIMAL else (-1, -1)
    return sized(name) + struct.pack(">bbiibix", source, role, *digits, store, 0) + extremes


def sized(data: bytes) -> bytes:
    return struct.pack(">H", len(data)) + data


def _nested(column: OutputColumn, role: int, rows: int, data: Array) -> EncodedPage:
    return EncodedPage(rows, (_DIRECT, _LONG_LENGTHS), data, _meta(column, role, _BYTES, _BYTES))


def _entries(cells: Any) -> tuple[Array, Any]:
    """A null list is stored as a list of one null."""
    counts, items = np.diff(values_of(cells.offsets, np.int64)), cells.flatten()
    nulls = nulls_of(cells)
    if cells.null_count:
        counts[nulls] = 1
        items = with_nulls(items, ~nulls.repeat(counts))
    entries = np.stack([counts, np.where(counts, counts.cumsum() - counts, 0)], axis=1)
    return entries.astype(">i4"), items


def _zeroed(values: Array, cells: Any) -> tuple[Array, bytes]:
    """The values with zeros for nulls, which the statistics include, and the bitmap of nulls."""
    if not cells.null_count:
        return values, b""
    nulls, values = nulls_of(cells), values.copy()
    values[nulls] = 0
    return values, np.packbits(nulls, bitorder="little").tobytes().rstrip(b"\0")


def _extremes(values: Array) -> tuple[Any, Any]:
    if not len(values):
        return 0, 0
    low, high = values.min().item(), values.max().item()
    if high != high:  # To Java and Spark, NaN is above every number.
        low, high = np.fmin.reduce(values, initial=np.inf).item(), np.inf
    if values.dtype.kind == "f" and low == 0:  # And -0.0 is below 0.0.
        low = -0.0 if np.signbit(values).any() else 0.0
    return low, high + 0


def _numbers(column: OutputColumn, cells: Any) -> EncodedPage:
    source, letter, _ = NUMBERS[column.kind]
    store = NUMBERS[_STORED_AS.get(column.kind, column.kind)].source
    values, nulls = _zeroed(to_numpy(cells).view(letter), cells)
    low, high = _extremes(values)
    extremes = struct.pack(f">2{letter}{4 if letter == 'f' else 8}x", high, low)
    if not column.nested:
        meta = _meta(column, _MEASURE if column.is_measure else _DIMENSION, source, store, extremes)
        return EncodedPage(len(cells), (_DIRECT,), values, meta, nulls, (low, high))
    encoders = _DIRECT if letter in "fd" else _INTEGRAL, _LONG_LENGTHS
    meta = _meta(column, _LEAF, source, store, extremes)
    return EncodedPage(len(cells), encoders, values, meta, nulls)


def _tagged(unscaled: int, scale: int) -> bytes:
    size = max(unscaled, ~unscaled).bit_length() // 8 + 1
    return bytes([scale]) + unscaled.to_bytes(size, "big", signed=True)


def _decimals(column: OutputColumn, cells: Any) -> EncodedPage:
    scale, precision = column.digits
    words, nulls = _zeroed(values_of(cells, "V16").view("<i8").reshape(-1, 2), cells)
    if column.nested:
        return _nested(column, _LEAF, len(cells), _all_tagged(words, scale, nulls_of(cells)))
    if precision <= 18:
        encoder, store = _INTEGRAL, _INT if precision <= 9 else _LONG
        data = words[:, 0].astype("<i4" if store == _INT else "<i8")
        low, high = _extremes(data)
    else:
        encoder, store = _DIRECT, _DECIMAL
        width = (10**precision).bit_length() // 8 + 1
        data = np.ascontiguousarray(words.view(np.uint8)[:, width - 1 :: -1])
        bottoms, tops = words[:, 0].view("<u8"), words[:, 1]
        low, high = (
            (int(top := pick(tops)) << 64) + int(pick(bottoms[tops == top]))
            for pick in (np.min, np.max)
        )
    extremes = b"".join(map(sized, (_tagged(high, scale), _tagged(low, scale), _tagged(0, 0))))
    meta = _meta(column, _MEASURE, _DECIMAL, store, extremes + struct.pack(">ii", scale, precision))
    return EncodedPage(len(cells), (encoder,), data, meta, nulls, (low, high))


def _all_tagged(words: Array, scale: int, nulls: Array) -> Array:
    """Each decimal after its length, without the bytes that only repeat its sign."""
    digits = words.view(np.int8)[:, ::-1]
    spare = np.logical_and.accumulate(digits[:, :-1] == digits[:, 1:] >> 7, axis=1)
    slots, kept = np.zeros((len(words), 21), np.int8), np.ones((len(words), 21), bool)
    slots[:, 3], slots[:, 4], slots[:, 5:] = np.where(nulls, 0, 17 - spare.sum(1)), scale, digits
    kept[:, 5:20] = ~spare
    kept[nulls, 4:] = False
    return slots[kept]


def _dates(column: OutputColumn, cells: Any) -> EncodedPage:
    keys = np.where(nulls_of(cells), 1, values_of(cells, np.int32).astype(np.int64) + DAY_ZERO)
    if not column.nested:
        bounds = _extremes(keys)
        return EncodedPage(len(cells), (Encoding.DICTIONARY,), keys.astype(">i4"), bounds=bounds)
    slots = np.stack([np.full_like(keys, 4), keys + 2**31], axis=1)
    return _nested(column, _LEAF, len(cells), slots.astype(">u4"))


def _strings(column: OutputColumn, cells: Any) -> EncodedPage:
    cells = cells.view(pa.large_binary())
    if cells.null_count:
        cells = pc.coalesce(cells, NULL_MARK)
    width = 2 if column.kind == CarbonType.STRING and not column.nested else 4
    lengths = np.diff(bounds_of(cells)).astype(f">u{width}")
    starts = np.arange(0, width * len(cells) + 1, width, dtype=np.int64)
    prefixes = arrow_array(pa.large_binary(), len(cells), None, starts, lengths)
    data = bytes_of(pc.binary_join_element_wise(prefixes, cells, _NOTHING))
    if column.nested:
        return _nested(column, _LEAF, len(cells), data)
    bounds = None
    if lengths.max() <= _MOST_BOUND_BYTES:
        found = pc.min_max(cells)
        bounds = found["min"].as_py(), found["max"].as_py()
    return EncodedPage(len(cells), () if width == 2 else (_VARCHAR,), data, bounds=bounds)
