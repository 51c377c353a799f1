"""One stored page: its header checked, and the parts that all kinds of page have."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._formats.carbon import codecs
from headrace._formats.carbon.columns import Encoding
from headrace._formats.columnar.thrift import Struct, field, items
from headrace._kernel import carbon as kernel
from headrace._kernel.carbon import PageError

# A page of a column, its children included, may always decode to `FREE_BYTES`, and beyond that to
# `MOST_RATIO` times its stored size. Java's arrays and Arrow's offsets both end at `MOST_BYTES`.
FREE_BYTES = 256 << 20
MOST_RATIO = 256
MOST_BYTES = (1 << 31) - 1

_NAMES = {int(encoding): encoding.name for encoding in Encoding}
_HANDLED = frozenset(_NAMES) - {
    Encoding.DELTA,
    Encoding.BIT_PACKED,
    Encoding.RLE_INTEGRAL,
    Encoding.DIRECT_STRING,
    Encoding.BOOL_BYTE,
}
_META = struct.Struct(">BBiiBix")
_RUN_BYTES = 4
_POOLED_COUNT = 1 << 13


@dataclass(frozen=True, slots=True)
class ColumnChunk:
    """The pages of one stored column in one blocklet."""

    header: Struct
    """The DataChunk3."""
    data: memoryview
    """The bytes after it."""
    offset: int
    """Where `data` starts in the file."""


class EncoderMeta(NamedTuple):
    source: int
    role: int
    scale: int
    precision: int
    store: int
    places: int
    rest: bytes
    """The remaining bytes, which start with the maximum."""


def meta_of(metas: list[bytes]) -> EncoderMeta | None:
    if not metas:
        return None
    stored = metas[0]
    at = 2 + int.from_bytes(stored[:2])
    if len(metas) > 1 or at + _META.size > len(stored):
        raise PageError("the description of the encoding is out of shape")
    return EncoderMeta(*_META.unpack_from(stored, at), stored[at + _META.size :])  # type: ignore[call-arg]


@dataclass(slots=True)
class SizeBudget:
    """Limits the decoded size of a page by its stored size."""

    stored: int = 0
    spent: int = 0

    def check(self, size: int) -> None:
        total = self.spent + size
        if total > FREE_BYTES and total > min(MOST_RATIO * self.stored, MOST_BYTES):
            raise PageError(
                f"{self.stored:,} stored bytes would expand to {total:,}, past the "
                f"limit of {FREE_BYTES >> 20} MiB or {MOST_RATIO} times their size (2 GiB at most)"
            )

    def spend(self, size: int) -> None:
        self.check(size)
        self.spent += size


def allocate(count: int, dtype: Any) -> Array:
    """Like `np.empty`. Large arrays come from Arrow's pool, which saves page faults."""
    if count < _POOLED_COUNT:
        return np.empty(count, dtype)
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def either(nulls: Array, more: Array | None) -> Array:
    return nulls if more is None else nulls | more


class Page:
    """`count` values, which are rows or the elements of a nested column."""

    def __init__(self, header: Struct, stored: memoryview, at: int, count: int, budget: SizeBudget):
        self.count, self.budget = count, budget
        self.codec = codec_of(header, at)
        self.encoders = items(header, 8, int, at, "a page's list of encoders")
        if not _HANDLED.issuperset(self.encoders):
            number = min(set(self.encoders) - _HANDLED)
            raise PageError(f"the encoding {_NAMES.get(number, number)} is not supported")
        if header.get(2):
            raise PageError("row-major pages are not supported")
        self.meta = meta_of(items(header, 9, bytes, at, "a page's encoder_meta", []))
        presence = field(header, 6, dict, at, "a page's null bitmap")
        if presence.get(1):
            raise PageError("a bitmap of present values, in place of nulls, is not supported")
        self._bitmap = field(presence, 2, bytes, at, "a page's null bitmap")

        data = field(header, 3, int, at, "the length of a page's data")
        row_ids = field(header, 4, int, at, "the length of a page's row ids", 0)
        runs = field(header, 5, int, at, "the length of a page's runs", 0)
        if min(data, row_ids, runs) < 0 or data + row_ids + runs != len(stored):
            raise PageError(
                f"parts of {data}, {row_ids} and {runs} bytes do not make a page of {len(stored)}"
            )
        if runs % _RUN_BYTES:
            raise PageError("the run lengths are cut short")
        if count and bool(row_ids) != (Encoding.INVERTED_INDEX in self.encoders):
            raise PageError("the encoders and the lengths disagree about an inverted index")
        self._data = stored[:data]
        self._row_ids = stored[data : data + row_ids]
        self._runs = stored[data + row_ids :]
        self.in_row_order = not (runs or row_ids)
        self.stored_count = runs // _RUN_BYTES if runs else count
        """How many values the data holds: one for each run, if there are runs."""
        budget.stored += data

    def content(self, width: int = 0) -> Array:
        """The data decompressed. With a `width`, every value must take that many bytes."""
        size = codecs.size_of(self.codec, self._data)
        if width and size != width * self.stored_count:
            raise PageError(
                f"expected {self.stored_count} values of {width} bytes, but found {size} bytes"
            )
        self.budget.check(size)
        return codecs.decompress(self.codec, self._data, size)

    def nulls(self) -> Array | None:
        """The rows that the bitmap flags, if it is not empty."""
        if self._bitmap == codecs.EMPTY.get(self.codec):
            return None
        size = codecs.size_of(self.codec, self._bitmap)
        # Java may write a bitmap in whole words.
        if size > (self.count + 63) // 64 * 8:
            raise PageError(f"the null bitmap has {size} bytes, for {self.count} values")
        bits = codecs.decompress(self.codec, self._bitmap, size)
        if not size:
            return None
        flags = np.unpackbits(bits, count=max(self.count, 8 * size), bitorder="little").view(bool)
        if np.count_nonzero(flags[self.count :]):
            raise PageError(f"the null bitmap goes past the last of {self.count} values")
        return flags[: self.count]

    def by_row(self, values: Array) -> Array:
        """The stored `values`, with runs expanded and the sorting of an inverted index undone."""
        if self._runs:
            values = self._expanded(values)
        if self._row_ids:
            places = allocate(self.count, np.int32)
            kernel.row_places(np.frombuffer(self._row_ids, np.uint8), places)
            values = values.take(places, axis=0)
        return values

    def _expanded(self, values: Array) -> Array:
        if values.dtype != np.int32:
            return values.take(self._expanded(np.arange(len(values), dtype=np.int32)), axis=0)
        out = allocate(self.count, np.int32)
        kernel.expand_runs(np.frombuffer(self._runs, np.uint8), values, out)
        return out


def codec_of(header: Struct, at: int) -> str:
    """The compressor of the page that has this DataChunk2."""
    compression = field(header, 1, dict, at, "a page's compression")
    return field(compression, 4, bytes, at, "a page's compressor", b"snappy").decode("latin-1")
