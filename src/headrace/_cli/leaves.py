"""Arrow columns as fields. A struct gives one for each member, named as in `box.width`."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._cli.fields import CannotHold, Field, Numeral, Ragged
from headrace._core.arrays import Array, objects


def is_list(kind: Any) -> bool:
    return bool(pa.types.is_nested(kind) and kind.num_fields == 1 and not pa.types.is_struct(kind))


def members(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(column, pa.ExtensionArray):
        yield from members(name, column.storage)
    elif pa.types.is_dictionary(column.type):
        yield from members(name, column.dictionary_decode())
    elif pa.types.is_struct(column.type):
        for member, values in zip(column.type, column.flatten(), strict=True):
            yield from members(f"{name}.{member.name}", values)
    elif pa.types.is_map(column.type):
        yield name, column.cast(pa.list_(column.type.field(0)))
    else:
        yield name, column


def all_values(name: str, column: Any) -> Iterator[tuple[str, Array]]:
    """For statistics: the values of each leaf at any depth, whatever row they are in."""
    for path, member in members(name, column):
        if is_list(member.type):
            yield from all_values(path, member.flatten())
        elif pa.types.is_decimal(member.type):
            yield path, _array(member.cast(pa.float64()))
        else:
            yield path, _array(member)


def lengths(column: Any) -> set[int | None]:
    return set(pc.unique(pc.list_value_length(column)).to_pylist())


def field_of(name: str, column: Any, length: int | None) -> Field:
    """`length` is that of every list in the column, in all batches, if they have one."""
    if not is_list(column.type):
        return _array(column)
    cells = column.flatten()
    shape = [len(column), length]
    while pa.types.is_fixed_size_list(cells.type) and length and not cells.null_count:
        shape.append(cells.type.list_size)
        cells = cells.flatten()
    if pa.types.is_nested(cells.type):
        raise CannotHold(f"{name!r}, whose lists hold {cells.type}. Parquet can")
    if column.null_count or cells.null_count:
        raise CannotHold(f"the nulls in the lists of {name!r}. Parquet can")
    values = _array(next(members(name, cells))[1])
    if length:
        return values.reshape(shape)
    return Ragged(values, np.cumsum([0, *pc.list_value_length(column).to_numpy()]))


def _array(column: Any) -> Array:
    """Masked where it is null. What NumPy has no type for becomes text, with every digit."""
    kind, absent = column.type, column.is_null().to_numpy(zero_copy_only=False)
    if pa.types.is_null(kind):
        values = np.zeros(len(column))
    elif pa.types.is_boolean(kind):
        values = column.fill_null(False).to_numpy(zero_copy_only=False)
    elif pa.types.is_integer(kind):
        values = column.fill_null(0).to_numpy()
    elif pa.types.is_floating(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        values = column.to_numpy(zero_copy_only=False)
    elif pa.types.is_duration(kind):
        values = objects(b"%d %b" % (n or 0, kind.unit.encode()) for n in _counts(column))
    else:
        spelled = pa.types.is_decimal(kind) or pa.types.is_time(kind)
        texts = (column.cast(pa.string()) if spelled else column).cast(pa.large_binary())
        cells = texts.fill_null(b"").to_pylist()
        values = objects(map(_numeral, cells) if pa.types.is_decimal(kind) else cells)
    return np.ma.masked_array(values, absent) if absent.any() else values


def _numeral(text: bytes) -> Numeral:
    """Arrow gives small decimals an exponent, as in 0E-10."""
    return Numeral(format(Decimal(text.decode()), "f").encode() if b"E" in text else text)


def _counts(durations: Any) -> list[int | None]:
    counts: list[int | None] = durations.cast(pa.int64()).to_pylist()
    return counts
