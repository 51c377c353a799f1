"""Blocks as Arrow tables with a column for each leaf, and tables as blocks."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from ray.data.extensions import (
    ArrowPythonObjectArray,
    ArrowTensorArray,
    ArrowVariableShapedTensorArray,
)

from headrace._core import casts, nests, values
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns, Rows, joined
from headrace._core.errors import SpecError
from headrace._plan.stored.kinds import namedtuple_from

_LAYOUT = b"headrace.layout.1"
"""In a schema's metadata: the nest that the columns came from, as JSON."""

_NUMBERS = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefd")
_TIMES = frozenset(
    np.dtype(f"{kind}8[{unit}]") for kind in "mM" for unit in ("s", "ms", "us", "ns")
)
_SCALARS = _NUMBERS | _TIMES | {np.dtype("M8[D]")}
_TEXTS: dict[type, Any] = {bytes: pa.large_binary(), str: pa.large_string()}


def table_of(blocks: Sequence[Block]) -> Any:
    block = joined(blocks)
    rows = [block.columns()] if block.regular else block.elements()
    columns: dict[str, Any] = {}

    def describe(level: Sequence[Any], keys: tuple[Any, ...]) -> Any:
        """Adds the columns under one part of the elements, and gives that part's JSON form."""
        name = ".".join(map(str, keys)) if keys else "item"
        first = next((part for part in level if part is not None), None)
        if isinstance(first, tuple | dict) and first:
            for part in level:
                nests.check_level(first, part, name if keys else "")
            fields = getattr(first, "_fields", None)
            labels = fields or list(nests.keys_of(first))
            parts = [
                describe([part[key] for part in level], (*keys, label))
                for key, label in zip(nests.keys_of(first), labels, strict=True)
            ]
            if not all(isinstance(label, str | int) for label in labels):
                raise SpecError(f"the keys {labels} cannot name columns. Use strings")
            kind = "dict" if isinstance(first, dict) else "namedtuple" if fields else "tuple"
            return [kind, type(first).__name__, labels, parts]
        if name in columns:
            raise SpecError(f"two fields would both be the column {name!r}. Rename one")
        if not block.regular:
            columns[name] = _from_rows(level, name)
        elif isinstance(first, np.ndarray):
            columns[name] = _from_array(first, name)
        else:
            columns[name] = _from_rows([first] * len(block), name)
        return name

    layout = describe(rows, ())
    return pa.table(columns, metadata={_LAYOUT: json.dumps(layout)})


def _from_array(array: Array, name: str) -> Any:
    if array.ndim == 1 and array.dtype in _SCALARS:
        return pa.array(array)
    if array.dtype in _NUMBERS:
        return ArrowTensorArray.from_numpy(array)
    rows = array.tolist() if array.ndim == 1 and array.dtype == object else list(array)
    return _from_rows(rows, name)


def _from_rows(rows: Sequence[Any], name: str) -> Any:
    kinds = set(map(type, rows))
    gaps = type(None) in kinds
    kinds.discard(type(None))
    if not kinds:
        return pa.nulls(len(rows))
    if any(issubclass(kind, values.DatasetValue) for kind in kinds):
        raise SpecError(f"{name!r} holds datasets, which no column can. Use flat_map first")
    if len(kinds) == 1 and (text := _TEXTS.get(next(iter(kinds)))):
        with suppress(UnicodeError):  # Arrow has no lone surrogates.
            return pa.array(rows, text)
    elif kinds <= values.SCALARS or kinds == {np.ndarray}:
        present = [row for row in rows if row is not None] if gaps else rows
        dtype, shapes = casts.shared_dtype(present), {row.shape for row in present}
        if shapes == {()} and dtype in (_NUMBERS if gaps else _SCALARS):
            if not gaps:
                return pa.array(np.array(rows, dtype))
            filled = np.array([0 if row is None else row for row in rows], dtype)
            return pa.array(filled, mask=np.array([row is None for row in rows]))
        if not gaps and dtype in _NUMBERS and len(set(map(len, shapes))) == 1:
            rows = [row.astype(dtype, copy=False) for row in rows]
            if len(shapes) == 1:
                return ArrowTensorArray.from_numpy(np.stack(rows))
            return ArrowVariableShapedTensorArray.from_numpy(objects(rows))
    return ArrowPythonObjectArray.from_objects(rows)


def layout_of(table: Any) -> Any:
    """A nest of column names: that which `table_of` noted, if those are still the columns."""
    names = table.column_names
    if noted := (table.schema.metadata or {}).get(_LAYOUT):
        layout = _nest(json.loads(noted))
        if set(nests.leaves(layout)) == set(names):
            return layout
    return {name: name for name in names}


def _nest(form: Any) -> Any:
    if isinstance(form, str):
        return form
    kind, name, labels, inner = form
    parts = tuple(map(_nest, inner))
    if kind == "dict":
        return dict(zip(labels, parts, strict=True))
    return parts if kind == "tuple" else namedtuple_from([__name__, name, *labels])._make(parts)


def blocks_of(table: Any, layout: Any) -> Iterator[Block]:
    """Marked as shared, since their memory is that of Ray's object store."""
    for batch in table.to_batches():
        if size := batch.num_rows:
            data = nests.map_leaves(_column, nests.map_leaves(batch.column, layout))
            if all(isinstance(leaf, np.ndarray) for leaf in nests.leaves(data)):
                yield Columns(data, size, shared=True)
            else:
                yield Rows(nests.transpose(data, size, list), shared=True)


def _column(array: Any) -> Any:
    """An array, or a list where the rows are not alike, or a dict of those for a struct."""
    kind, types = array.type, pa.types
    if types.is_null(kind):
        return [None] * len(array)
    if types.is_dictionary(kind):
        return _column(array.dictionary_decode())
    has_nat = types.is_timestamp(kind) or types.is_duration(kind) or types.is_date(kind)
    if array.null_count and not has_nat:
        present = iter(_rows(array.drop_null()))
        return [next(present) if valid else None for valid in array.is_valid().to_pylist()]
    if isinstance(array, ArrowPythonObjectArray):
        return array.to_pylist()
    if isinstance(array, ArrowVariableShapedTensorArray):
        return list(array.to_numpy(zero_copy_only=False))
    if hasattr(array, "to_numpy_ndarray"):
        return array.to_numpy_ndarray()
    if types.is_struct(kind):
        return {
            field.name: _column(part) for field, part in zip(kind, array.flatten(), strict=True)
        }
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _lists(array)
    if types.is_primitive(kind) and not types.is_time(kind):
        return array.to_numpy(zero_copy_only=False)
    return objects(array.to_pylist(), len(array))


def _rows(array: Any) -> list[Any]:
    return nests.transpose(_column(array), len(array), list) if len(array) else []


def _lists(array: Any) -> Any:
    flat = array.flatten()
    items = _column(flat)
    if not isinstance(items, np.ndarray):
        items = objects(nests.transpose(items, len(flat), list), len(flat))
    if pa.types.is_fixed_size_list(array.type):
        return items.reshape(len(array), array.type.list_size, *items.shape[1:])
    offsets = array.offsets.to_numpy()
    return [items[start:stop] for start, stop in pairwise((offsets - offsets[0]).tolist())]
