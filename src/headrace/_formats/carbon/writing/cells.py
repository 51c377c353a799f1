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
from headrace._formats import arrow
from headrace._formats.carbon.columns import DAY_ZERO, NESTED_AS_STRINGS, STRINGS, Kind
from headrace._formats.carbon.writing.columns import MOST_STRING_BYTES, Plan
from headrace._formats.writing.groups import row_sizes
from headrace._schema.columns import UnfitValue, converted

NULL_MARK = arrow.binary_array([b"@NU#LL$!"]).cast(pa.large_binary())[0]
_FIRST_DAY, _LAST_DAY = 2 - DAY_ZERO, 2**31 - 1 - DAY_ZERO
# Its page stays below what the reader lets any page expand to.
_MOST_VALUE_BYTES = 128 << 20
_STRING_BYTES = 24
"""The most that reading takes for a nested byte string, beyond its size in Arrow."""


def fitted(batch: Any, plans: Sequence[Plan], first: int, noun: str) -> Any:
    """`first` is the number of the batch's first row, and `noun` the word for a column."""
    columns, found = [], None
    for plan in plans:
        cells = batch.column(plan.declared)[: found.row if found else None]
        while True:
            try:
                columns.append(_column(plan, cells))
                break
            except UnfitValue as unfit:  # An earlier row may yet fail a later check.
                found, cells = unfit, cells[: unfit.row]
    if found:
        raise SpecError(f"row {first + found.row}, {noun} {found.name!r}: {found.why}")
    return pa.RecordBatch.from_arrays(columns, [plan.declared for plan in plans])


def _column(plan: Plan, cells: Any) -> Any:
    cells = _fitted(plan, cells)
    # A bool grows from a bit to a byte, and by two more for each struct around it.
    if cells.nbytes > _MOST_VALUE_BYTES // (
        8 + 16 * sum(p.kind == Kind.STRUCT for p in plan.walk())
    ):
        sizes = row_sizes([cells]) + _STRING_BYTES * _string_counts(plan, cells)
        why = f"it is over {_MOST_VALUE_BYTES >> 20} MiB, which is the most for one value"
        _refuse(plan, sizes > _MOST_VALUE_BYTES, why)
    return cells


def _string_counts(plan: Plan, cells: Any) -> Any:
    """How many nested byte strings each row has. One number stands for all rows."""
    if plan.kind == Kind.STRUCT:
        return sum(map(_string_counts, plan.children, cells.flatten()))
    if not plan.children:
        return int(plan.nested and plan.kind in NESTED_AS_STRINGS)
    bounds = arrow.values_of(cells.offsets, np.int64)
    inner = _string_counts(plan.children[0], cells.values)
    return np.diff(
        np.concatenate([[0], inner.cumsum()])[bounds] if np.ndim(inner) else bounds * inner
    )


def nulls_of(cells: Any) -> Array:
    return arrow.flags_of(cells.is_null()) if cells.null_count else np.zeros(len(cells), bool)


def _plain(cells: Any) -> Any:
    while True:
        if isinstance(cells, pa.ExtensionArray):
            cells = cells.storage
        elif pa.types.is_run_end_encoded(cells.type):
            ends = arrow.values_of(cells.run_ends.cast(pa.int64()), np.int64)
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


def _fitted(plan: Plan, cells: Any) -> Any:
    cells = _plain(cells)
    if plan.children:
        return _struct(plan, cells) if plan.kind == Kind.STRUCT else _list(plan, cells)
    cells = _cast(plan, cells)
    valid = ~nulls_of(cells)
    for bad, why in _faults(plan, cells):
        _refuse(plan, bad & valid, why)
    return cells


def _refuse(plan: Plan, bad: Array, why: str) -> None:
    if bad.any():
        raise UnfitValue(int(bad.argmax()), plan.path, why)


def _faults(plan: Plan, cells: Any) -> Iterator[tuple[Array, str]]:
    if plan.kind == Kind.DATE:
        days = arrow.values_of(cells, np.int32)
        why = "CarbonData has no key for a date so far from 1970"
        yield (days < _FIRST_DAY) | (days > _LAST_DAY), why
    elif plan.kind in STRINGS:
        lengths = np.diff(arrow.bounds_of(cells))
        marked = arrow.flags_of(pc.equal(cells.view(pa.large_binary()), NULL_MARK))
        yield marked, "CarbonData spells null as @NU#LL$!, so this value would be read as null"
        if plan.kind == Kind.BINARY:
            yield lengths == 0, "CarbonData would read empty binary as null"
        if plan.kind == Kind.STRING and plan.settled and not plan.nested:
            why = f"the table stores it as string, which holds {MOST_STRING_BYTES:,} bytes"
            yield lengths > MOST_STRING_BYTES, why


def _cast(plan: Plan, cells: Any) -> Any:
    if not len(cells):
        return pa.nulls(0, plan.type)
    text = plan.kind in (Kind.STRING, Kind.VARCHAR)

    def cast(some: Any) -> Any:
        result = some.cast(plan.type)
        if text or plan.kind == Kind.DECIMAL:
            result.validate(full=True)  # Arrow lets in any bytes as text, and too many digits.
        return result

    why = f"CarbonData stores {cells.type} as {plan.type}, which cannot hold this value"
    return converted(cast, cells, plan.path, "this text is not UTF-8" if text else why)


def _struct(plan: Plan, cells: Any) -> Any:
    fields, nulls = list(map(_fitted, plan.children, cells.flatten())), nulls_of(cells)
    hollow = np.logical_and.reduce([~nulls, *map(nulls_of, fields)])
    _refuse(plan, hollow, "CarbonData would read a struct whose fields are all null as null")
    return pa.StructArray.from_arrays(fields, fields=list(plan.type), mask=arrow.flag_array(nulls))


def _list(plan: Plan, cells: Any) -> Any:
    nulls = nulls_of(cells)
    if plan.kind == Kind.MAP:
        kind = pa.list_(cells.type.field(0))
        buffers = cells.buffers()[:2]
        cells = pa.Array.from_buffers(kind, len(cells), buffers, -1, cells.offset, [cells.values])
    counts = np.where(
        nulls, 0, arrow.values_of(pc.list_value_length(cells).cast(pa.int64()), np.int64)
    )
    bounds = np.concatenate([[0], counts.cumsum()])
    try:
        items = _fitted(plan.children[0], cells.flatten())
    except UnfitValue as unfit:
        unfit.row = int(bounds.searchsorted(unfit.row, "right")) - 1
        raise
    if items.null_count:
        hollow = counts == 1
        hollow[hollow] = nulls_of(items)[bounds[:-1][hollow]]
        _refuse(plan, hollow, "CarbonData would read a list of one null as null")
    return pa.LargeListArray.from_arrays(
        arrow.number_array(bounds), items, mask=arrow.flag_array(nulls)
    )
