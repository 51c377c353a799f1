"""Hugging Face's datasets. Plain columns are gathered straight from their Arrow buffers."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, from_columns
from headrace._core.errors import FormatError
from headrace._core.properties import cached_property
from headrace._core.spans import Lists, Spans
from headrace._ops.source.base import ByColumn, ByItem, Source, sampled

_TABLE_FORMATS = ("arrow", "pandas", "polars")
_FLOATS = {None: np.float64, "numpy": np.float32, "torch": np.float32}
"""What each format makes of floats. All make int64 of integers."""


def hugging_face_source(data: Any) -> Source:
    data = copy(data)  # `set_format` changes a dataset in place.
    if data.format["type"] in _TABLE_FORMATS:  # Its items would be tables of one row.
        data = data.with_format(None, data.format["columns"])
    form = data.format
    plain = form["type"] in _FLOATS and not form["format_kwargs"] and not form["output_all_columns"]
    names = [name for name in data.column_names if name in form["columns"]]
    table, features = data.data.table, data.features
    if plain and names and all(_is_plain(table[name], features[name]) for name in names):
        return _ByColumn(data, names, _FLOATS[form["type"]])
    return _ByItem(data)


def _is_plain(column: Any, feature: Any) -> bool:
    """Whether it has numbers, lists of numbers or text, with no null and nothing to decode."""
    import pyarrow as pa

    def is_number(kind: Any) -> bool:
        return kind != pa.uint64() and any([pa.types.is_floating(kind), pa.types.is_integer(kind)])

    kind = column.type
    if column.null_count or hasattr(feature, "decode_example"):
        return False
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return is_number(kind.value_type) and not any(c.values.null_count for c in column.chunks)
    return bool(is_number(kind) or kind in (pa.bool_(), pa.string(), pa.large_string()))


class _Stored(Source):
    def identity(self) -> str:
        """Not its fingerprint, which holds the times of its cache files, and is random after a
        function that cannot be hashed. These rows are as stored, with no decoding or transform."""

        def stored(rows: Array) -> list[Any]:
            if (mapping := self.data._indices) is not None:
                rows = np.array(mapping.fast_gather(rows).column(0).to_pylist())
            found: list[Any] = self.data.data.fast_gather(rows).to_pylist()
            return found

        return f"Hugging Face dataset {sampled(len(self.data), stored)}"

    def _fingerprinted(self) -> Any:
        return self.data._fingerprint, self.data.format


class _ByItem(_Stored, ByItem):
    pass


class _ByColumn(_Stored, ByColumn):
    def __init__(self, data: Any, names: list[str], floats: Any) -> None:
        super().__init__(data)
        self._names, self._floats = names, floats

    @cached_property
    def _columns(self) -> dict[str, _Column]:
        return {name: _Column(self.data.data.table[name], self._floats) for name in self._names}

    @cached_property
    def _mapping(self) -> _Column | None:
        """What `shuffle`, `select` and `filter` leave."""
        mapping = self.data._indices
        return None if mapping is None else _Column(mapping.table.column(0), None)

    def take(self, rows: Array) -> Block:
        if self._mapping:
            rows = self._mapping.take(rows)
        return from_columns({name: c.take(rows) for name, c in self._columns.items()}, len(rows))


class _Buffers:
    """One buffer of each chunk. A shuffled batch has a row in each of many chunks, so all are
    indexed as one array that spans their addresses. What lies between them is never read."""

    def __init__(self, buffers: Sequence[Any], dtype: Any) -> None:
        import pyarrow as pa

        size = np.dtype(dtype).itemsize
        # An empty buffer may have any address, and one that is not aligned is copied.
        self._held = [_aligned(buffer, size) for buffer in buffers]
        starts = np.array([buffer.address for buffer in self._held], np.int64)
        self.sizes = np.array([buffer.size // size for buffer in self._held], np.int64)
        self.firsts = (starts - starts.min()) // size
        count = int((self.firsts + self.sizes).max())
        whole = pa.foreign_buffer(int(starts.min()), count * size, self._held)
        self.items = np.frombuffer(whole, dtype)

    def places(self, chunks: Array, within: Array, beyond: Array | int = 1) -> Array:
        """Where these items of these chunks are. `beyond` items must lie at each place."""
        if (within < 0).any() or (within + beyond > self.sizes[chunks]).any():
            raise FormatError("the source's Arrow data is damaged: an offset leaves its buffer")
        places: Array = self.firsts[chunks] + within
        return places


def _aligned(buffer: Any, size: int) -> Any:
    import pyarrow as pa

    if buffer is not None and buffer.size and buffer.address % size == 0:
        return buffer
    return pa.py_buffer(np.frombuffer((bytes(buffer or b"") or bytes(size)), np.uint8).copy())


class _Column:
    """A chunked array. Its own `take` would first join the chunks."""

    def __init__(self, column: Any, floats: Any) -> None:
        import pyarrow as pa

        chunks, kind = [chunk for chunk in column.chunks if len(chunk)], column.type
        self._firsts = np.cumsum([0, *map(len, chunks[:-1])])
        self._shifts = np.array([chunk.offset for chunk in chunks]) - self._firsts
        self._width = getattr(kind, "list_size", None)
        self._offsets: _Buffers | None = None
        text, lists = kind in (pa.string(), pa.large_string()), pa.types.is_nested(kind)
        if text or (lists and self._width is None):
            large = pa.types.is_large_string(kind) or pa.types.is_large_list(kind)
            offsets = [chunk.buffers()[1] for chunk in chunks]
            self._offsets = _Buffers(offsets, np.int64 if large else np.int32)
        self._text, self._bits = text, kind == pa.bool_()
        self._item_shifts = np.array([chunk.values.offset if lists else 0 for chunk in chunks])
        item = pa.uint8() if text or self._bits else kind.value_type if lists else kind
        self._values = _Buffers([chunk.buffers()[-1] for chunk in chunks], item.to_pandas_dtype())
        self._dtype = floats if pa.types.is_floating(item) else np.int64

    def take(self, rows: Array) -> Any:
        chunks = np.searchsorted(self._firsts, rows, "right") - 1
        within, values = rows + self._shifts[chunks], self._values
        if self._bits:
            return (values.items[values.places(chunks, within >> 3)] >> (within & 7) & 1) == 1
        if self._offsets:
            at = self._offsets.places(chunks, within, 2)
            starts = self._offsets.items[at].astype(np.int64)
            lengths = np.maximum(self._offsets.items[at + 1] - starts, 0)
        elif self._width is not None:
            starts, lengths = within * self._width, np.full(len(rows), self._width)
        else:
            return values.items[values.places(chunks, within)].astype(self._dtype, copy=False)
        starts = values.places(chunks, starts + self._item_shifts[chunks], lengths)
        if self._text:
            strings = Spans(values.items, starts, starts + lengths).elements()
            return objects(map(bytes.decode, strings), len(rows))
        own = Lists(values.items, starts, starts + lengths).copied()
        numbers = own.buffer.astype(self._dtype, copy=False)
        if (lengths == lengths[0]).all():
            return numbers.reshape(len(rows), lengths[0])
        return Lists(numbers, own.starts, own.ends)
