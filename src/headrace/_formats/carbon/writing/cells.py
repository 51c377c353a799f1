"""Arrow columns as the types that CarbonData has, refusing each value that would not come back.

The results have large strings and lists, so that no offset overflows, and maps are lists.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._core.arrays import Array
from headrace._core.errors import SpecError
from headrace._core.ragged import splits_of
from headrace._formats import arrow
from headrace._formats.carbon.columns import DAY_ZERO, NESTED_AS_STRINGS, STRINGS, CarbonType
from headrace._formats.carbon.writing.columns import MOST_STRING_BYTES, OutputColumn
from headrace._formats.writing.groups import row_sizes
from headrace._schema.arrow_types import to_numpy
from headrace._schema.columns import UnfitValue, converted

NULL_MARK = arrow.binary_array([b"@NU#LL$!"]).cast(pa.large_binary())[0]
_FIRST_DAY, _LAST_DAY = 2 - DAY_ZERO, 2**31 - 1 - DAY_ZERO
# A page with one such value stays below the size that the reader allows for any page.
_MOST_VALUE_BYTES = 128 << 20
_STRING_BYTES = 24
"""The most that reading takes for a nested byte string, beyond its size in Arrow."""


def to_carbon_types(batch: Any, columns: Sequence[OutputColumn], first: int, noun: str) -> Any:
    """`first` is the number of the batch's first row, and `noun` the word for a column."""
    arrays, found = [], None
    for column in columns:
        cells = batch.column(column.declared)[: found.row if found else None]
        while True:
            try:
                arrays.append(_top_column(column, cells))
                break
            except UnfitValue as unfit:  # An earlier row may yet fail a later check.
                found, cells = unfit, cells[: unfit.row]
    if found:
        raise SpecError(f"row {first + found.row}, {noun} {found.name!r}: {found.why}")
    return pa.RecordBatch.from_arrays(arrays, [column.declared for column in columns])


def _top_column(column: OutputColumn, cells: Any) -> Any:
    cells = _converted(column, cells)
    # A bool grows from a bit to a byte, and by two more for each struct around it.
    growth = 8 + 16 * sum(c.kind == CarbonType.STRUCT for c in column.walk())
    if cells.nbytes > _MOST_VALUE_BYTES // growth:
        sizes = row_sizes([cells]) + _STRING_BYTES * _string_counts(column, cells)
        why = f"it is over {_MOST_VALUE_BYTES >> 20} MiB, which is the most for one value"
        _refuse(column, sizes > _MOST_VALUE_BYTES, why)
    return cells


def _string_counts(column: OutputColumn, cells: Any) -> Any:
    """How many nested byte strings each row has. One number stands for all rows."""
    if column.kind == CarbonType.STRUCT:
        return sum(map(_string_counts, column.children, cells.flatten()))
    if not column.children:
        return int(column.nested and column.kind in NESTED_AS_STRINGS)
    bounds = arrow.values_of(cells.offsets, np.int64)
    inner = _string_counts(column.children[0], cells.values)
    before = splits_of(inner)[bounds] if np.ndim(inner) else bounds * inner
    return np.diff(before)


def nulls_of(cells: Any) -> Array:
    return arrow.flags_of(cells.is_null()) if cells.null_count else np.zeros(len(cells), bool)


def _plain(cells: Any) -> Any:
    while True:
        if isinstance(cells, pa.ExtensionArray):
            cells = cells.storage
        elif pa.types.is_run_end_encoded(cells.type):
            ends = to_numpy(cells.run_ends)
            runs = ends.searchsorted(np.arange(len(cells)) + cells.offset, "right")
            cells = _plain(cells.values).take(arrow.number_array(runs))
        elif pa.types.is_dictionary(cells.type):
            cells = _plain(cells.dictionary).take(cells.indices)
        elif cells.type in (pa.string(), pa.string_view()):
            return cells.cast(pa.large_string())
        elif cells.type in (pa.binary(), pa.binary_view()):
            return cells.cast(pa.large_binary())
        else:
            return cells


def _converted(column: OutputColumn, cells: Any) -> Any:
    cells = _plain(cells)
    if column.children:
        return _struct(column, cells) if column.kind == CarbonType.STRUCT else _list(column, cells)
    cells = _cast(column, cells)
    valid = ~nulls_of(cells)
    for bad, why in _invalid_values(column, cells):
        _refuse(column, bad & valid, why)
    return cells


def _refuse(column: OutputColumn, bad: Array, why: str) -> None:
    if bad.any():
        raise UnfitValue(int(bad.argmax()), column.path, why)


def _invalid_values(column: OutputColumn, cells: Any) -> Iterator[tuple[Array, str]]:
    if column.kind == CarbonType.DATE:
        days = arrow.values_of(cells, np.int32)
        why = "CarbonData has no key for a date so far from 1970"
        yield (days < _FIRST_DAY) | (days > _LAST_DAY), why
    elif column.kind in STRINGS:
        lengths = np.diff(arrow.bounds_of(cells))
        marked = arrow.flags_of(pc.equal(cells.view(pa.large_binary()), NULL_MARK))
        yield marked, "CarbonData spells null as @NU#LL$!, so this value would be read as null"
        if column.kind == CarbonType.BINARY:
            yield lengths == 0, "CarbonData would read empty binary as null"
        if column.kind == CarbonType.STRING and column.is_stored and not column.nested:
            why = f"the table stores it as string, which holds {MOST_STRING_BYTES:,} bytes"
            yield lengths > MOST_STRING_BYTES, why


def _cast(column: OutputColumn, cells: Any) -> Any:
    if not len(cells):
        return pa.nulls(0, column.type)
    text = column.kind in (CarbonType.STRING, CarbonType.VARCHAR)

    def cast(some: Any) -> Any:
        result = some.cast(column.type)
        if text or column.kind == CarbonType.DECIMAL:
            result.validate(full=True)  # Arrow lets in any bytes as text, and too many digits.
        return result

    why = f"CarbonData stores {cells.type} as {column.type}, which cannot hold this value"
    return converted(cast, cells, column.path, "this text is not UTF-8" if text else why)


def _struct(column: OutputColumn, cells: Any) -> Any:
    fields, nulls = list(map(_converted, column.children, cells.flatten())), nulls_of(cells)
    ambiguous = np.logical_and.reduce([~nulls, *map(nulls_of, fields)])
    _refuse(column, ambiguous, "CarbonData would read a struct whose fields are all null as null")
    mask = arrow.flag_array(nulls)
    return pa.StructArray.from_arrays(fields, fields=list(column.type), mask=mask)


def _list(column: OutputColumn, cells: Any) -> Any:
    nulls = nulls_of(cells)
    if column.kind == CarbonType.MAP:
        kind = pa.list_(cells.type.field(0))
        buffers = cells.buffers()[:2]
        cells = pa.Array.from_buffers(kind, len(cells), buffers, -1, cells.offset, [cells.values])
    counts = np.where(nulls, 0, to_numpy(pc.list_value_length(cells)))
    bounds = splits_of(counts)
    try:
        items = _converted(column.children[0], cells.flatten())
    except UnfitValue as unfit:
        unfit.row = int(bounds.searchsorted(unfit.row, "right")) - 1
        raise
    if items.null_count:
        ambiguous = counts == 1
        ambiguous[ambiguous] = nulls_of(items)[bounds[:-1][ambiguous]]
        _refuse(column, ambiguous, "CarbonData would read a list of one null as null")
    mask = arrow.flag_array(nulls)
    return pa.LargeListArray.from_arrays(arrow.number_array(bounds), items, mask=mask)
