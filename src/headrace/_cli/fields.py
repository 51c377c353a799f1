"""Rows with named fields, which is how one format hands its content to another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from headrace._core import casts, nests
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block
from headrace._core.errors import ArgumentError
from headrace._core.ragged import RaggedTensor

FieldColumn: TypeAlias = Array | RaggedTensor
"""Text is `bytes` in an object array. A column with nulls is a masked array."""
FieldBatch: TypeAlias = dict[str, FieldColumn]
RawBatch: TypeAlias = dict[str, Any]
"""Columns as they were read: NumPy arrays, whose objects may be of any kind, or Arrow arrays."""

VALUES = "values"
"""The name of rows that are kept whole, because their columns have none."""
RECORD = "record"


class DecimalText(bytes):
    """A decimal with all its digits. It is text that a spreadsheet is to take for a number."""


class CannotHold(ArgumentError):
    """The target would lose something. The message continues "it cannot hold"."""


def members_of(record: Any) -> dict[str, Any]:
    """The top level of a nest by name. A tuple's parts are numbered."""
    if names := getattr(getattr(record, "dtype", None), "names", None):
        record = {name: record[name] for name in names}
    if isinstance(record, tuple):
        record = dict(zip(getattr(record, "_fields", range(len(record))), record, strict=True))
    if isinstance(record, dict):
        return {str(json_value(key)): value for key, value in record.items()}
    return {RECORD if isinstance(record, bytes | str) else VALUES: record}


def raw_batch(block: Block) -> RawBatch:
    """A column for each member of the records. It is None in those that lack it."""
    batch = members_of(block.columns()) if block.regular else {}
    if batch and all(is_regular(column) and column.size for column in batch.values()):
        return batch
    rows = [nests.map_leaves(_untyped, members_of(record)) for record in block.elements()]
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: stacked([row.get(name) for row in rows]) for name in names}


def _untyped(leaf: Any) -> Any:
    """An empty list has no type of its own, and is to take that of the other rows."""
    return [] if casts.is_blank(leaf) and leaf.ndim == 1 else leaf


def stacked(cells: list[Any]) -> Array:
    """One array if they are alike, and else an array of these objects."""
    layouts = {is_regular(cell) and (cell.dtype, cell.shape) for cell in cells}
    return np.array(cells) if len(layouts) == 1 and all(layouts) else objects(cells)


def is_regular(values: Any) -> bool:
    """Whether these are numbers or dates in NumPy."""
    numpy = isinstance(values, np.ndarray | np.generic)
    return numpy and values.dtype.kind not in "OSUT" and not values.dtype.names


def is_text(values: Any) -> bool:
    array = isinstance(values, np.ndarray) and values.dtype.hasobject
    return array and set(map(type, values.flat)) <= {bytes}


def with_values(field: FieldColumn, change: Callable[[Array], Array]) -> FieldColumn:
    """The same rows with `change` applied to their values."""
    if isinstance(field, RaggedTensor):
        return field._with_values(change(field.values))
    return change(field)


def rows_in(batch: FieldBatch) -> int:
    return len(next(iter(batch.values()), ()))


def without_nulls(name: str, field: FieldColumn) -> FieldColumn:
    if isinstance(field, np.ma.MaskedArray):
        raise CannotHold(f"the nulls in {name!r}. Parquet and CSV can")
    return field


def dense(name: str, field: FieldColumn) -> Array:
    return _rectangular(name, without_nulls(name, field))


def _rectangular(name: str, field: FieldColumn) -> Array:
    if isinstance(field, RaggedTensor):
        raise CannotHold(f"{name!r}, whose length varies. Parquet and TFRecord can")
    return field


def is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "OMm"


def widen_half_floats(array: Array) -> Array:
    """float32 holds every 16-bit float, and all formats know it."""
    return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array


def columns_of(batch: FieldBatch) -> Iterator[tuple[str, Array]]:
    """A field of several values gives a column for each, named as in `box[0]`."""
    for name, field in batch.items():
        array = _rectangular(name, field)
        for place in np.ndindex(array.shape[1:]):
            yield name + (str(list(place)).replace(" ", "") if place else ""), array[:, *place]


def batch_of(rows: Array, names: Sequence[str] | None = None) -> FieldBatch:
    """The columns of a table. A repeated name gets a number, as in `x.2`, from its place."""
    if rows.ndim != 2:
        return single_field(rows)
    batch: FieldBatch = {}
    for index, column in enumerate(rows.T):
        name = names[index] if names else str(index)
        while name in batch:
            name += f".{index}"
        batch[name] = column
    return batch


def single_field(rows: Array) -> FieldBatch:
    return {VALUES: np.atleast_1d(rows)}


def array_of(batch: FieldBatch) -> Array:
    """The fields side by side, in a dtype that changes none of their values."""
    arrays = {name: dense(name, field) for name, field in batch.items()}
    for name, array in arrays.items():
        if not is_number(array.dtype):
            raise CannotHold(
                f"{name!r}, which is not numbers. Leave it out with --columns, or write Parquet"
            )
    if len(arrays) < 2:
        only = next(iter(arrays.values()), np.empty((0, 0)))
        return only[:, None] if only.ndim == 1 else only
    dtype = np.result_type(*arrays.values())
    for name, array in arrays.items():
        if array.ndim > 2:
            raise CannotHold(f"the tables in {name!r} beside other fields. Write .npz or Parquet")
        if array.dtype.kind in "iu" and dtype.kind == "f":
            for value in array[(array > 2**53) | (array < -(2**53))].tolist():
                if float(value) != value:
                    raise CannotHold(
                        f"{value} of {name!r} beside floats, since one array has one dtype. "
                        "Write .npz or Parquet"
                    )
    return np.column_stack([array.astype(dtype) for array in arrays.values()])


def json_value(values: Any) -> Any:
    """An array or one of its items as JSON would have it."""
    if isinstance(values, bytes):
        return values.decode(errors="backslashreplace")
    if values is None or isinstance(values, str | int | float):
        return values if type(values) is not np.float64 else float(values)
    if isinstance(values, dict):
        return {str(json_value(key)): json_value(part) for key, part in values.items()}
    if isinstance(values, list | tuple):
        return list(map(json_value, values))
    if not isinstance(values, np.ndarray | np.generic):
        return format(values, "f") if isinstance(values, Decimal) else str(values)
    kind = values.dtype.kind
    if kind in "iub":
        return values.tolist()
    if isinstance(values, np.ndarray):
        return list(map(json_value, values))
    if kind == "c":
        return [json_value(values.real), json_value(values.imag)]
    if kind in "mM":
        return None if np.isnat(values) else str(values)
    # It goes through text, so that a float32 shows as 0.1 and not as 0.10000000149011612.
    return float(str(values))
