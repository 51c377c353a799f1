"""Parquet, a row group at a time, and CarbonData, whose tables are folders."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headrace._cli.arrow import all_values
from headrace._cli.fields import CannotHold, FieldColumn, widen_half_floats
from headrace._cli.targets.conversion import Conversion, as_float32
from headrace._core.ragged import RaggedTensor
from headrace._core.settings import settings
from headrace._sources import writing

_BLOCKS_IN_A_GROUP = 32


def write_parquet(conversion: Conversion) -> None:
    batches = _batches(conversion)
    file = pa.PythonFile(conversion, "w")
    with pq.ParquetWriter(file, batches.schema, compression="zstd") as writer:
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size >= _BLOCKS_IN_A_GROUP * settings().block_bytes:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def write_carbon(conversion: Conversion) -> None:
    writing.write_carbon(conversion.path, _batches(conversion), mode="overwrite")


def _batches(conversion: Conversion) -> Any:
    tables = (_table(conversion, batch) for batch in conversion.view.tables(conversion.notes))
    first = next(tables)
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    return pa.RecordBatchReader.from_batches(first.schema, batches)


def _table(conversion: Conversion, batch: Any) -> Any:
    if isinstance(batch, dict):
        batch = {name: arrow(name, part, conversion.view.utf8) for name, part in batch.items()}
    return _rounded(pa.table(batch)) if conversion.float32 else pa.table(batch)


def _rounded(table: Any) -> Any:
    schema = pa.schema(map(_narrowed, table.schema), table.schema.metadata)
    for field, column in zip(schema, table.columns, strict=True):
        for chunk in column.chunks if field.type != column.type else ():
            for _, values in all_values(field.name, chunk):
                if values.dtype == np.float64:
                    as_float32(np.ma.filled(values, 0))  # Arrow would overflow silently.
    return table.cast(schema)


def _narrowed(field: Any) -> Any:
    """The field with float32 in place of float64, at any depth."""
    kind = field.type
    if kind == pa.float64():
        kind = pa.float32()
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_narrowed, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(kind.key_field, _narrowed(kind.item_field))  # Rounded keys could collide.
    elif pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_narrowed(kind.value_field), kind.list_size)
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_narrowed(kind.value_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_narrowed(kind.value_field))
    return field.with_type(kind)


def arrow(name: str, field: FieldColumn, utf8: bool) -> Any:
    if isinstance(field, pa.Array):
        return field
    values = widen_half_floats((field.values if isinstance(field, RaggedTensor) else field).ravel())
    if values.dtype.kind == "c":
        raise CannotHold("complex numbers. A literal and .npy can")
    try:
        name.encode()
        array = pa.array(values, pa.binary() if values.dtype.hasobject else None)
        if values.dtype.hasobject and utf8:
            array = array.cast(pa.string())
    except (pa.ArrowInvalid, UnicodeEncodeError):
        raise CannotHold(f"{name!r} as text, since it is not UTF-8") from None
    if isinstance(field, RaggedTensor):
        return pa.ListArray.from_arrays(field.row_splits.astype(np.int32), array)
    if 0 in field.shape[1:]:
        raise CannotHold(f"rows of the empty shape {field.shape[1:]}")
    for size in reversed(field.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array
