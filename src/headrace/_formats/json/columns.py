"""The kernel's output as blocks."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns, Rows
from headrace._core.spans import Lists, Texts
from headrace._formats.json.values import as_dtype, cast_numbers, converted


class Kind:
    """As in native/json/records.h."""

    NULL, BOOL, INTEGER, FLOAT, INTEGERS, FLOATS, TEXT, LIST, OTHER = range(9)


class JsonTexts(Texts):
    """Each row is a Python value, which stays JSON until it is needed."""

    __slots__ = ()

    def columns(self) -> Array:
        # The free places of a shuffle's buffer are empty.
        items = ",".join([text or "null" for text in super().columns().tolist()])
        return objects(json.loads(f"[{items}]"), len(self))


class Cells(NamedTuple):
    """A `Column` of native/json/records.h, with the buffer of texts."""

    seen: list[int]
    kinds: Array
    cells: Array
    ends: Array
    numbers: Array
    texts: Array

    def block(self, key: str, dtype: np.dtype[Any] | None, fill: Any) -> Block:
        """Raises `ValueError` or `OverflowError` if a row does not fit `dtype`."""
        if len(kinds := self.seen) == 1:
            return self._of_kind(kinds[0], slice(None), key, dtype, fill)
        masks = [self.kinds == kind for kind in kinds]
        parts = [self._of_kind(k, m, key, dtype, fill) for k, m in zip(kinds, masks, strict=True)]
        if all(part.regular for part in parts):
            arrays = [part.columns() for part in parts]
            if len({(array.dtype, array.shape[1:]) for array in arrays}) == 1:
                return Columns(_merged(masks, arrays), len(self.kinds))
            parts = list(map(Columns, arrays))
        return Rows(_merged(masks, [objects(p.elements(), len(p)) for p in parts]).tolist())

    def _of_kind(
        self, kind: int, rows: Array | slice, key: str, dtype: np.dtype[Any] | None, fill: Any
    ) -> Block:
        cells = self.cells[rows]
        numeric = dtype is not None and not dtype.hasobject
        if kind == Kind.NULL:
            return filled(len(cells), fill)
        if kind < Kind.TEXT and dtype is not None and not numeric:
            raise ValueError(key)
        bits = np.float64 if kind in (Kind.FLOAT, Kind.FLOATS) else np.int64
        if kind < Kind.INTEGERS:
            found = cells.astype(bool) if kind == Kind.BOOL else cells.view(bits)
            return Columns(found if dtype is None else cast_numbers(found, dtype), len(cells))
        if kind < Kind.TEXT:
            found = self.numbers.view(bits)
            lists = Lists(found, cells, self.ends[rows])
            return _arrays(lists if isinstance(rows, slice) else lists.copied(), dtype)
        texts = (Texts if kind == Kind.TEXT else JsonTexts)(self.texts, cells, self.ends[rows])
        if kind != Kind.OTHER and not numeric:
            return texts
        made = map(converted, texts.elements())
        return Rows([value if dtype is None else as_dtype(key, value, dtype) for value in made])


def filled(count: int, fill: Any) -> Block:
    if isinstance(fill, str):
        return Columns(objects([fill]).repeat(count))
    if isinstance(fill, np.generic):
        return Columns(np.full(count, fill))
    return Rows([fill] * count, shared=fill is not None).owned()


def _arrays(lists: Lists, dtype: np.dtype[Any] | None) -> Block:
    """`lists` fill their buffer."""
    buffer = lists.buffer if dtype is None else cast_numbers(lists.buffer, dtype)
    lengths = lists.lengths()
    if (lengths == lengths[0]).all():
        return Columns(buffer.reshape(len(lists), -1), len(lists))
    return Lists(buffer, lists.starts, lists.ends)


def _merged(masks: list[Array], parts: list[Array]) -> Array:
    whole = np.empty((len(masks[0]), *parts[0].shape[1:]), parts[0].dtype)
    for mask, part in zip(masks, parts, strict=True):
        whole[mask] = part
    return whole
