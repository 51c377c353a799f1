"""Nested and irregular values, which go through Arrow on their way to fields.

A struct gives a field for each member, named as in `box.width`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._cli.fields import (
    CannotHold,
    DecimalText,
    FieldBatch,
    FieldColumn,
    RawBatch,
    is_regular,
    members_of,
    rows_in,
    stacked,
    widen_half_floats,
)
from headrace._cli.output import Report
from headrace._core.arrays import Array, encode, objects
from headrace._core.errors import SpecError
from headrace._core.ragged import RaggedTensor, splits_of
from headrace._schema.arrow_types import plain


class FieldTypes:
    """One type and shape for each field, which takes a pass over all batches to find.

    A field stays a NumPy array if it is alike in all of them. Any other gets an Arrow type.
    """

    def __init__(self, batches: Iterable[RawBatch]) -> None:
        self.rows = 0
        self._present = Counter[str]()
        """The rows that have a value, by field."""
        self._samples: dict[str, Array] = {}
        self._types: dict[str, Any] = {}
        self._lengths = defaultdict[tuple[str, int], set[int]](set)
        """The lengths of the lists, by field and axis."""
        for batch in batches:
            self.rows += rows_in(batch)
            for name, column in batch.items():
                self._present[name] += len(column)
                if is_regular(column):
                    sample = self._samples.setdefault(name, column[:1].copy())
                    if (sample.dtype, sample.shape[1:]) == (column.dtype, column.shape[1:]):
                        continue
                self._widen(name, to_arrow(name, column))
        for name, sample in self._samples.items():
            if name in self._types or self._present[name] < self.rows:
                self._widen(name, to_arrow(name, sample))

    def _widen(self, name: str, column: Any) -> None:
        self._present[name] -= column.null_count
        if (known := self._types.setdefault(name, column.type)) != column.type:
            both = [pa.schema({name: kind}) for kind in (known, column.type)]
            try:
                self._types[name] = pa.unify_schemas(both, promote_options="permissive")[0].type
            except pa.ArrowException:
                raise _mixed(name, f"{known} and {column.type}") from None
        for path, member in _members(name, column):
            for axis, lists in enumerate(_axes(member)[:-1]):
                sizes = pc.unique(pc.list_value_length(lists)).drop_null()
                self._lengths[path, axis].update(sizes.to_pylist())

    def described(self) -> Iterator[Report]:
        for name, present in self._present.items():
            if name in self._types:
                *axes, cells = _axes(pa.array([], self._types[name]))
                dtype, shape = cells.type, self._shape(name, len(axes))
            else:
                dtype, shape = self._samples[name].dtype, self._samples[name].shape[1:]
            dtype = {"float": "float32", "double": "float64"}.get(str(dtype), str(dtype))
            yield {"column": name, "dtype": dtype, "shape": shape, "nulls": self.rows - present}

    def widened(self, batch: RawBatch) -> RawBatch:
        """With every field, in the type that it has in all batches."""
        columns = {name: batch.get(name) for name in self._present} | batch
        for name, kind in self._types.items():
            column = to_arrow(name, batch[name]) if name in batch else pa.nulls(rows_in(batch))
            # Unlike a cast, this takes structs whose members are in any order.
            columns[name] = column if column.type == kind else _built(name, column.tolist(), kind)
        return columns

    def fields(self, batch: RawBatch, order: Iterable[str] = ()) -> FieldBatch:
        columns, fields = self.widened(batch), dict[str, FieldColumn]()
        for name in order or columns:
            if is_regular(column := columns[name]):
                fields[name] = column
                continue
            for path, member in _members(name, to_arrow(name, column)):
                if path != name and (path in fields or path in columns):
                    raise CannotHold(f"two fields named {path!r}. Parquet can")
                fields[path] = self._field(path, member)
        return fields

    def _shape(self, name: str, axes: int) -> tuple[int | None, ...]:
        lengths = (self._lengths[name, axis] for axis in range(axes))
        return tuple(min(sizes) if len(sizes) == 1 else None for sizes in lengths)

    def _field(self, name: str, column: Any) -> FieldColumn:
        *axes, cells = _axes(column)
        if not axes:
            return _array(column)
        shape = self._shape(name, len(axes))
        if pa.types.is_nested(cells.type):
            raise CannotHold(f"{name!r}, whose lists hold {cells.type}. Parquet can")
        if len(shape) > 1 and not all(shape):
            raise CannotHold(f"{name!r}, whose shape varies. Parquet can")
        if any(part.null_count for part in (*axes, cells)):
            raise CannotHold(f"the nulls in the lists of {name!r}. Parquet can")
        values = _array(next(_members(name, cells))[1])
        if all(shape):
            return values.reshape(len(column), *filter(None, shape))
        return RaggedTensor._of(values, splits_of(pc.list_value_length(column).to_numpy()))


def to_arrow(name: str, column: Any) -> Any:
    """From a NumPy array, or from a list of values that may nest in any way."""
    if isinstance(column, pa.Array):
        return column
    if isinstance(column, np.ndarray) and column.ndim > 1:
        inner = column.reshape(len(column) * column.shape[1], *column.shape[2:])
        offsets = np.arange(len(column) + 1) * column.shape[1]
        return pa.ListArray.from_arrays(offsets, to_arrow(name, inner))
    if is_regular(column):
        return _built(name, widen_half_floats(column))
    if isinstance(column, np.ndarray) and column.dtype.kind in "SU" and not len(column):
        return pa.array([], pa.string())
    cells = [cell[()] if isinstance(cell, np.ndarray) else cell for cell in column]
    present = [cell for cell in cells if cell is not None]
    nulls = pa.array([cell is None for cell in cells], pa.bool_())
    if present and all(isinstance(cell, dict | tuple) for cell in present):
        rows = [{} if cell is None else members_of(cell) for cell in cells]
        keys = list(dict.fromkeys(chain.from_iterable(rows)))
        members = [to_arrow(f"{name}.{key}", [row.get(key) for row in rows]) for key in keys]
        if not keys:
            return to_arrow(name, [None] * len(cells))
        return pa.StructArray.from_arrays(members, keys, mask=nulls)
    if present and all(isinstance(cell, list | np.ndarray) for cell in present):
        kinds = {(c.dtype, c.shape[1:]) if isinstance(c, np.ndarray) else None for c in present}
        joined = np.concatenate(present) if len(kinds) == 1 and all(kinds) else chain(*present)
        offsets = splits_of([0 if cell is None else len(cell) for cell in cells])
        return pa.ListArray.from_arrays(offsets, to_arrow(name, joined), mask=nulls)
    if is_regular(values := stacked(present)):
        places = np.cumsum([cell is not None for cell in cells]) - 1
        return to_arrow(name, values).take(pa.array(places, mask=np.asarray(nulls)))
    # Arrow checks that a Python number keeps its value, and does not check NumPy's.
    try:
        array = _built(name, [c.item() if isinstance(c, np.number) else encode(c) for c in cells])
    except UnicodeEncodeError as error:  # JSON can hold half of a surrogate pair.
        raise _mixed(name, str(error)) from None
    try:
        return array.cast(pa.string()) if array.type == pa.binary() else array
    except pa.ArrowInvalid:
        return array


def _built(name: str, values: Any, kind: Any = None) -> Any:
    try:
        return pa.array(values, kind)
    except (pa.ArrowException, OverflowError) as error:
        raise _mixed(name, str(error)) from None


def _mixed(name: str, why: str) -> SpecError:
    return SpecError(f"no one type holds all of {name!r} ({why}). Leave it out with --columns")


def all_values(name: str, column: Any) -> Iterator[tuple[str, Array]]:
    """For statistics: the values of each leaf at any depth, whatever row they are in."""
    for path, member in _members(name, to_arrow(name, column)):
        *axes, cells = _axes(member)
        if axes:
            yield from all_values(path, cells)
        elif pa.types.is_decimal(cells.type):
            yield path, _array(cells.cast(pa.float64()))
        else:
            yield path, _array(cells)


def _members(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    column = plain(column)
    if pa.types.is_struct(column.type):
        for member, values in zip(column.type, column.flatten(), strict=True):
            yield from _members(f"{name}.{member.name}", values)
    elif pa.types.is_map(column.type):
        yield name, column.cast(pa.list_(column.type.field(0)))
    else:
        yield name, column


def _axes(column: Any) -> list[Any]:
    """The lists at each depth, and last the values in them."""
    if isinstance(column, pa.lib.BaseListArray) and not isinstance(column, pa.MapArray):
        return [column, *_axes(column.flatten())]
    return [column]


def _array(column: Any) -> Array:
    """Masked where it is null. What NumPy has no type for becomes text, with every digit."""
    kind, absent = column.type, column.is_null().to_numpy(zero_copy_only=False)
    if pa.types.is_null(kind):
        values = np.zeros(len(column))
    elif pa.types.is_boolean(kind) or pa.types.is_integer(kind):
        values = column.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
    elif pa.types.is_floating(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        values = column.to_numpy(zero_copy_only=False)
    elif pa.types.is_duration(kind):
        counts = column.cast(pa.int64()).to_pylist()
        values = objects(b"%d %b" % (count or 0, kind.unit.encode()) for count in counts)
    else:
        as_text = pa.types.is_decimal(kind) or pa.types.is_time(kind)
        texts = (column.cast(pa.string()) if as_text else column).cast(pa.large_binary())
        cells = texts.fill_null(b"").to_pylist()
        values = objects(map(_decimal_text, cells) if pa.types.is_decimal(kind) else cells)
    return np.ma.masked_array(values, absent) if absent.any() else values


def _decimal_text(text: bytes) -> DecimalText:
    """Arrow gives small decimals an exponent, as in 0E-10."""
    return DecimalText(format(Decimal(text.decode()), "f").encode() if b"E" in text else text)
