"""Checking rows against a Unischema, and encoding them in parallel."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.blocks import Block, Failure
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.pool import in_order, thread_count
from headrace._core.settings import settings
from headrace._core.values import size_of
from headrace._formats.arrow import number_array
from headrace._formats.columnar.partitions import partition_folders
from headrace._ops.calls import ROWS_AT_ONCE
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import next_run
from headrace._plan.handle import Handle
from headrace._plan.node import Node
from headrace._plan.walks import is_endless
from headrace._schema.columns import UnfitValue, arrow_type, converted, encode_column
from headrace._schema.field import UnischemaField, dtype_of
from headrace._schema.unischema import Unischema

_MOST_ROWS = 4096
# Values that cannot change once they are handed over, and are small.
_IMMUTABLE = frozenset({type(None), bool, int, float})


@dataclass(frozen=True, slots=True)
class EncodedRows:
    cells: Any
    """A `pyarrow.RecordBatch` of the fields that are not in the folders' names."""
    folders: list[str] | None
    """The folder of each row, if the dataset has partitions."""


@dataclass(frozen=True, slots=True)
class _RowBatch:
    first: int
    columns: Sequence[Any]
    error: Exception | None = None
    """The error of the next row. It is raised last, so that the first bad row is reported."""


def encoded(
    rows: Iterable[Any], schema: Unischema, partition_by: Sequence[str], stored: Any
) -> Generator[EncodedRows, None, None]:
    """The rows in order, with cells of the `pyarrow.Schema` `stored`."""
    chunks = _of_plan(rows._node, schema) if isinstance(rows, Handle) else _of_rows(rows, schema)
    with closing(chunks):
        yield from in_order(partial(_encode, schema, partition_by, stored), chunks, thread_count())


def _encode(
    schema: Unischema, partition_by: Sequence[str], stored: Any, chunk: _RowBatch
) -> EncodedRows:
    cells, errors = {}, []
    for field, values in zip(schema.fields.values(), chunk.columns, strict=True):
        try:
            cells[field.name] = column = _column(field, values)
            if field.name in partition_by:
                cells[field.name] = partition_folders(field.name, column)
            elif column.type != (wanted := stored.field(field.name).type):
                why = f"the dataset stores it as {wanted}, which cannot hold this value"
                cells[field.name] = converted(methodcaller("cast", wanted), column, field.name, why)
        except UnfitValue as error:
            errors.append((error.row, str(error)))
    if errors:
        row, why = min(errors)
        raise SpecError(f"row {chunk.first + row}, {why}")
    if chunk.error:
        raise chunk.error
    batch = pa.RecordBatch.from_arrays([cells[name] for name in stored.names], schema=stored)
    levels = [cells[name] for name in partition_by]
    return EncodedRows(batch, list(map("".join, zip(*levels, strict=True))) if levels else None)


def _column(field: UnischemaField, values: Any) -> Any:
    """Numbers that already have the field's and the column's type skip the check of each value."""
    if (
        type(values) is np.ndarray
        and values.ndim == 1
        and values.dtype.kind in "iuf"
        and values.dtype == field.numpy_dtype
        and arrow_type(field) == pa.from_numpy_dtype(values.dtype)
        and not field.shape
    ):
        return number_array(values.copy())
    return encode_column(field, values)


def _field_error(number: int, name: object, why: str) -> SpecError:
    return SpecError(f"row {number}, field {name!r}: {why}")


def _values_of(row: Any, number: int, schema: Unischema) -> list[Any]:
    """The values in the schema's order, with None for a nullable field that is left out."""
    if type(row) is not dict and not isinstance(row, Mapping):
        if not (isinstance(row, tuple) and hasattr(row, "_fields")):
            raise SpecError(
                f"row {number} must be a dict or a namedtuple, not {type(row).__name__}"
            )
        row = dict(zip(row._fields, row, strict=True))
    fields = schema.fields
    if row.keys() != fields.keys():
        for name in row:
            if name not in fields:
                raise _field_error(number, name, f"the schema has only {', '.join(fields)}")
        for name, field in fields.items():
            if name not in row and not field.nullable:
                raise _field_error(number, name, "it is missing, and the field is not nullable")
    return list(map(row.get, fields))


def _of_rows(
    rows: Iterable[Any], schema: Unischema, first: int = 0
) -> Generator[_RowBatch, None, None]:
    held: list[list[Any]] = []
    size, full = 0, settings().block_bytes

    def chunk(error: Exception | None = None) -> _RowBatch:
        columns = list(map(list, zip(*held, strict=True))) or [[] for _ in schema.fields]
        return _RowBatch(first, columns, error)

    for row in rows:
        try:
            values = _values_of(row, first + len(held), schema)
        except SpecError as error:
            yield chunk(error)
            return
        if not _IMMUTABLE.issuperset(map(type, values)):
            size += _detach(values)
        held.append(values)
        if size >= full or len(held) == _MOST_ROWS:
            yield chunk()
            first, held, size = first + len(held), [], 0
    if held:
        yield chunk()


def _detach(values: list[Any]) -> int:
    """Copies the values that a generator might reuse. Returns the row's approximate bytes."""
    size = 0
    for at, value in enumerate(values):
        if isinstance(value, np.generic):
            size += value.nbytes
        elif isinstance(value, str | bytes):
            size += len(value)
        elif isinstance(value, np.ndarray):
            values[at] = value.copy("K")
            size += value.nbytes
        elif hasattr(value, "__array__"):
            values[at] = np.asarray(value).copy()
            size += values[at].nbytes
        elif isinstance(value, list | tuple | bytearray):
            values[at] = deepcopy(value)
            size += size_of(value)
    return size


def _of_plan(node: Node, schema: Unischema) -> Generator[_RowBatch, None, None]:
    if is_endless(node):
        raise ArgumentError("this dataset has no end, so it cannot be written. Put take before it")
    first = 0
    with next_run(node).scope() as run, Cursor(node, run) as source:
        while pulled := source.pull(ROWS_AT_ONCE):
            if isinstance(item := pulled[0], Failure):
                raise item.release()
            for chunk in _of_block(item, schema, first):
                columns = list(map(_with_text, schema.fields.values(), chunk.columns))
                yield replace(chunk, columns=columns)
            first += len(item)


def _with_text(field: UnischemaField, values: Any) -> Any:
    """A dataset holds text as UTF-8. Other bytes are kept, and the field then refuses them."""
    if dtype_of(field).kind != "U":
        return values

    def decoded(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            value = value.tolist()
        if isinstance(value, list):
            return list(map(decoded, value))
        with suppress(UnicodeDecodeError):
            return value.decode() if isinstance(value, bytes) else value
        return value

    return decoded(values)


def _of_block(block: Block, schema: Unischema, first: int) -> Iterator[_RowBatch]:
    if block.regular:
        with suppress(SpecError):  # The loop over rows below reports it with the right row.
            columns = _values_of(block.columns(), first, schema)
            if all(column is None or isinstance(column, np.ndarray) for column in columns):
                nulls = [None] * len(block)
                yield _RowBatch(first, [nulls if column is None else column for column in columns])
                return
    yield from _of_rows(block.elements(), schema, first)
