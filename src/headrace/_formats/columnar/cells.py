"""Arrow arrays of every type as NumPy values. A row's value never depends on the rows near it."""

from __future__ import annotations

from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._core import nests
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Rows, from_columns
from headrace._core.ragged import splits_of
from headrace._core.spans import Lists
from headrace._core.specs import Spec, TensorSpec
from headrace._formats import arrow
from headrace._formats.columnar.matching import key_of
from headrace._kernel.lines import make_texts
from headrace._schema import arrow_types

Column = Any
"""An array with a leading axis of rows, a block, or a dict of columns. A null is None."""


class Conversion(NamedTuple):
    nan: bool
    """Whether a null among floats or times is NaN or NaT, where nothing fills it."""
    text: bool
    """Whether text is `str`, and not `bytes`."""


def _axes(tensor: Any) -> list[int]:
    """For each axis of a tensor, the one that it is stored as."""
    return tensor.permutation or list(range(len(tensor.shape)))


def spec_of_type(kind: Any) -> Spec:
    """A list of structs is a dict of lists, and a map is a list of `key` and `value`."""
    if isinstance(kind, pa.FixedShapeTensorType):
        shape = [kind.shape[at] for at in _axes(kind)]
        return TensorSpec(shape, arrow_types.dtype_of(kind.value_type))
    kind = arrow_types.plain_type(kind)
    if pa.types.is_null(kind):
        return TensorSpec((), object)
    if pa.types.is_struct(kind):
        return {field.name: spec_of_type(field.type) for field in kind}
    if not arrow_types.is_list(kind):
        return TensorSpec((), arrow_types.dtype_of(kind))
    inner = spec_of_type(kind.field(0).type)
    return nests.map_leaves(lambda leaf: leaf._batched(getattr(kind, "list_size", None)), inner)


def fitted(fill: Any, kind: Any) -> Any:
    """A packed value as a cell of a type that is not nested. None if that cannot hold it."""
    if fill is None or (isinstance(fill, str) and not arrow_types.is_bytes(kind)):
        return None
    dtype, key = arrow_types.dtype_of(kind), key_of(fill, kind)
    if dtype.kind in "Mm" and fill != fill:
        return np.array("NaT", dtype)[()]
    if key is None or isinstance(key, bytes):
        return key
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            cell = dtype.type(key)
        return None if np.isinf(cell) and np.isfinite(key) else cell
    if not isinstance(key, Fraction) or key.denominator != 1:
        return None
    if dtype.kind == "O":
        return Decimal(f"{key}E{-kind.scale}")
    limits = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
    fits = key in (0, 1) if dtype.kind == "b" else limits.min <= key <= limits.max
    return np.array(int(key), dtype)[()] if fits else None


def takes(fill: Any, kind: Any) -> bool:
    """Whether some part of this type can hold `fill`."""
    kind = arrow_types.plain_type(kind)
    if pa.types.is_nested(kind):
        return any(takes(fill, kind.field(at).type) for at in range(kind.num_fields))
    return fitted(fill, kind) is not None


def column_of(array: Any, fill: Any, in_list: bool, how: Conversion) -> Column:
    """`fill` takes the place of each null that can hold it. A null list then becomes empty."""
    if _repeats_strings(array):  # Equal strings are then one object.
        return column_of(array.dictionary, None, False, how)[arrow_types.to_numpy(array.indices)]
    declared, array = array.type, arrow_types.plain(array)
    kind = array.type
    if pa.types.is_null(kind):
        return Rows([None] * len(array))
    filled = array.null_count and fill is not None and takes(fill, kind)
    if pa.types.is_struct(kind):
        if array.null_count and not (filled or in_list):
            return _with_nulls(array, _struct(array.drop_null(), fill, False, how), rows=True)
        return _struct(array, fill, in_list, how)
    if arrow_types.is_list(kind):
        if array.null_count and not filled:
            lists = _lists(array.drop_null(), declared, fill, how)
            return _with_nulls(array, lists, rows=not in_list)
        return _lists(array, declared, fill, how)
    is_str = how.text and arrow_types.is_text(kind)
    values = _texts(array) if is_str else _scalars(array)
    if not array.null_count:
        return values
    valid = arrow.flags_of(array.is_valid())
    if not filled and how.nan and values.dtype.kind in "fMm":
        fill = float("nan")
    elif not filled:
        return _with_nulls(array, values[valid], rows=True)
    values, cell = values.copy(), fitted(fill, kind)
    cell = cell.decode(errors="surrogateescape") if is_str else cell
    values[~valid] = objects([cell]) if values.dtype.hasobject else cell
    return values


def _repeats_strings(array: Any) -> bool:
    if not pa.types.is_dictionary(array.type) or not arrow_types.is_bytes(array.type.value_type):
        return False
    return len(array.dictionary) < len(array) and not array.null_count + array.dictionary.null_count


def _with_nulls(array: Any, others: Column, rows: bool) -> Column:
    """Within a list, a dict stays a dict, and each of its parts has the nulls."""
    valid, count = arrow.flags_of(array.is_valid()), len(array) - array.null_count

    def scattered(column: Column) -> Rows:
        cells = np.full(len(valid), None)
        cells[valid] = objects(from_columns(column, count).elements(), count)
        return Rows(cells.tolist())

    return scattered(others) if rows else nests.map_leaves(scattered, others)


def _texts(array: Any) -> Array:
    texts = np.empty(len(array), object)
    if len(array):
        spans = arrow.spans_of(array)
        ends = spans.ends
        if array.null_count:  # A null may hold any bytes.
            ends = np.where(arrow.flags_of(array.is_valid()), ends, spans.starts)
        make_texts(spans.buffer, spans.starts, ends, texts)
    return texts


def _scalars(array: Any) -> Array:
    if arrow_types.is_bytes(array.type):
        return arrow.spans_of(array).columns() if len(array) else objects(())
    if arrow_types.dtype_of(array.type).hasobject:
        return objects(array.to_pylist(), len(array))
    values = arrow_types.to_numpy(array)
    return values if values.flags.writeable else values.copy()


def is_file(struct: Any) -> bool:
    """Hugging Face stores an image or a sound as its bytes or its path, and the other is null."""
    names = {field.name for field in struct} if pa.types.is_struct(struct) else None
    return names == {"bytes", "path"} and all(
        arrow_types.is_bytes(arrow_types.plain_type(field.type)) for field in struct
    )


def _struct(array: Any, fill: Any, in_list: bool, how: Conversion) -> Column:
    parts = zip(array.type, array.flatten(), strict=True)
    if fill is None and is_file(array.type):
        fill = b""
    return {field.name: column_of(part, fill, in_list, how) for field, part in parts}


def _lists(array: Any, declared: Any, fill: Any, how: Conversion) -> Column:
    """Any nulls that are left are to be filled."""
    kind = array.type
    if pa.types.is_map(kind):
        array = array.view(pa.list_(kind.field(0)))
    items = array.flatten()
    if pa.types.is_fixed_size_list(kind):
        sizes = np.full(len(array), kind.list_size)
        if array.null_count:
            valid = np.repeat(arrow.flags_of(array.is_valid()), kind.list_size)
            padded = pa.concat_arrays([pa.nulls(1, items.type), items])
            items = padded.take(arrow.number_array(np.cumsum(valid) * valid))
    else:
        sizes = arrow_types.to_numpy(pc.list_value_length(array))
        sizes = sizes * arrow.flags_of(array.is_valid()) if array.null_count else sizes

    def cut(parts: Any, path: str) -> Column:
        return _cut(parts[0], sizes, parts[1])

    column = nests.combine(cut, [column_of(items, fill, True, how), spec_of_type(items.type)])
    return _tensors(column, declared) if isinstance(declared, pa.FixedShapeTensorType) else column


def _cut(items: Column, sizes: Array, spec: TensorSpec) -> Column:
    splits = splits_of(sizes)
    if isinstance(items, np.ndarray) and len(items):
        if (sizes == sizes[0]).all():
            return items.reshape(len(sizes), sizes[0], *items.shape[1:])
        if items.shape[1:] == spec.shape and not items.dtype.hasobject:
            return Lists(np.ascontiguousarray(items), splits[:-1], splits[1:])
    empty = (0, *(size or 0 for size in spec.shape or ()))
    cells = items.elements() if isinstance(items, Block) else items
    rows = (cells[start:stop] for start, stop in pairwise(splits.tolist()))
    return Rows([_stacked(row) if len(row) else np.empty(empty, spec.dtype) for row in rows])


def _stacked(items: Array | list[Any]) -> Array:
    """One array if the items are alike, and otherwise an array of them."""
    if isinstance(items, np.ndarray):
        return items
    layouts = {(getattr(item, "shape", None), getattr(item, "dtype", None)) for item in items}
    shape, dtype = next(iter(layouts))
    if len(layouts) > 1 or shape is None:
        return objects(items, len(items))
    return np.stack(items) if shape else np.array(items, dtype)


def _tensors(column: Column, kind: Any) -> Column:
    def shaped(rows: Array) -> Array:
        stored = rows.reshape(len(rows), *kind.shape)
        return np.ascontiguousarray(stored.transpose(0, *(at + 1 for at in _axes(kind))))

    if isinstance(column, Block):
        return Rows([shaped(row[None])[0] for row in column.elements()])
    return shaped(column)
