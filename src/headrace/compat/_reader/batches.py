"""A batch reader's columns, and the DataFrames that its transforms and predicates get."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array, objects
from headrace._core.errors import ArgumentError
from headrace._core.packages import needing
from headrace._schema import arrow_types
from headrace._schema.columns import decode_column
from headrace._schema.field import UnischemaField
from headrace._schema.unischema import Unischema
from headrace.compat._reader.errors import DecodeFieldError, ReaderError


def columns_of(batch: Any) -> dict[str, Array]:
    return {name: _dense(name, column) for name, column in _columns(batch).items()}


def frame_of(batch: Any) -> Any:
    with needing("pandas", "a function in a batch reader"):
        import pandas

    series = {}
    for name, column in _columns(batch).items():
        cells = objects(column, len(column)) if column.ndim > 1 else column
        # Left to itself, pandas makes NaN of a missing string.
        series[name] = pandas.Series(cells, dtype=object if cells.dtype.hasobject else None)
    return pandas.DataFrame(series)


def _columns(batch: Any) -> dict[str, Array]:
    """The stored values, with no codec applied."""
    fields = Unischema.from_arrow_schema(batch.schema).fields
    return {name: _column(field, batch.column(name)) for name, field in fields.items()}


def _column(field: UnischemaField, cells: Any) -> Array:
    column, reasons = decode_column(field._replace(nullable=True), cells)
    for reason in reasons.values():
        raise DecodeFieldError(f"field {field.name!r} cannot be decoded: {reason}")
    kind = cells.type
    if pa.types.is_date(kind):
        return column.astype("M8[D]").astype(object)  # A null is NaT, and then None again.
    if cells.null_count and (pa.types.is_floating(kind) or pa.types.is_timestamp(kind)):
        return column.astype(arrow_types.dtype_of(kind))  # A null becomes NaN, or NaT.
    return column


def _dense(name: str, column: Array) -> Array:
    """Text as `<U`, and lists as a matrix, unless there is a null."""
    if column.dtype.kind == "U" and column.ndim > 1:
        return column.astype(object)
    if not column.dtype.hasobject or column.ndim > 1:
        return column
    items = column.tolist()
    found = set(map(type, items))
    if found and found <= {str, np.str_}:
        text = np.array(items, np.str_)
        # NumPy would drop a NUL from the end.
        return text if np.strings.str_len(text).sum() == sum(map(len, items)) else column
    if found != {np.ndarray}:
        return column
    if len(sizes := set(map(len, items))) > 1:
        raise ReaderError(
            f"the lists in {name!r} have from {min(sizes)} to {max(sizes)} items, and a batch "
            "needs one length. Pad them in a TransformSpec, or use padded_batch on a "
            "ParquetDataset or CarbonDataset"
        )
    if len({item.shape for item in items}) > 1:
        return column
    stacked = np.stack(items)
    return stacked.astype(object) if stacked.dtype.kind == "U" else stacked


def columns_from(frame: Any, schema: Unischema) -> dict[str, Array]:
    return {name: _from_series(field, frame[name]) for name, field in schema.fields.items()}


def _from_series(field: UnischemaField, series: Any) -> Array:
    column: Array
    if isinstance(series.dtype, np.dtype) or not series.hasnans:
        column = series.to_numpy(copy=True)
    else:  # pandas would make floats of its own integers.
        column = series.to_numpy(object, copy=True, na_value=None)
    shape = tuple(field.shape or ())
    if not shape or not column.dtype.hasobject:
        return _dense(field.name, column)
    rows = [np.asarray(cell) if isinstance(cell, list | tuple) else cell for cell in column]
    for row in rows:
        if len(shape) > 1 and isinstance(row, np.ndarray) and row.shape != shape:
            raise ArgumentError(
                f"field {field.name!r} is declared with the shape {shape}, and the transform gave "
                f"{row.shape}. In a batch, a field of rank 2 or more needs one fixed shape"
            )
    return _dense(field.name, objects(rows, len(rows)))
