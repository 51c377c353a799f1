"""Columns of plain Arrow values, to and from the dtype of their field."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array, objects
from headrace._core.buffers import spans_of
from headrace._core.errors import ArgumentError
from headrace._schema import casting, spark
from headrace._schema.arrow_types import is_bytes, is_text, stored_dtype, to_numpy
from headrace._schema.casting import exactly
from headrace._schema.field import UnischemaField, dtype_of


def read_dtype(field: UnischemaField, kind: Any = None) -> np.dtype[Any]:
    """The field's dtype, with a unit for times, given the type of the column if that is known."""
    dtype = dtype_of(field)
    if dtype.kind not in "Mm" or np.datetime_data(dtype)[0] != "generic":
        return dtype
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    declared = field.codec and field.codec.spark_type
    if isinstance(declared, spark.DateType) or (kind is not None and pa.types.is_date(kind)):
        return np.dtype("M8[D]")
    # Spark's timestamps are microseconds, though INT96 shows them as nanoseconds.
    unit = "ns" if declared is None and getattr(kind, "unit", None) == "ns" else "us"
    return np.dtype(f"{dtype.char}8[{unit}]")


def arrow_type(field: UnischemaField) -> Any:
    declared, dtype = field.codec and field.codec.spark_type, read_dtype(field)
    if field.shape:
        raise ArgumentError(
            f"field {field.name!r} has the shape {field.shape}, so it needs a codec for arrays, "
            "such as NdarrayCodec()"
        )
    if isinstance(declared, spark.DecimalType):
        return pa.decimal128(declared.precision, declared.scale)
    if declared is not None:
        return pa.type_for_alias(declared._arrow)
    if field.numpy_dtype is Decimal:
        return pa.decimal128(38, 18)
    if dtype.kind in "Mm":
        unit = np.datetime_data(dtype)[0]
        if dtype.kind == "M" and unit in "YMWD":
            return pa.date32()
        return (pa.timestamp if dtype.kind == "M" else pa.duration)("ns" if unit == "ns" else "us")
    if dtype.kind in "biufSU":
        # pyarrow 14, which petastorm needs, reads no half floats.
        return pa.float32() if dtype == np.float16 else pa.from_numpy_dtype(dtype)
    raise ArgumentError(f"field {field.name!r}: Parquet has no type for {dtype}")


def decode(field: UnischemaField, cells: Any) -> Array:
    """Decodes cells that are not null. Raises a ValueError if any of them does not fit."""
    kind, dtype = cells.type, read_dtype(field, cells.type)
    if field.numpy_dtype is Decimal:
        return objects(map(_decimal, cells.to_pylist()), len(cells))
    if dtype.kind == "O":
        return objects(cells.to_pylist(), len(cells))
    if dtype.kind == "U" and not is_bytes(kind):
        return objects(map(str, cells.to_pylist()), len(cells))
    if dtype.kind in "SU":
        raw = spans_of(cells.cast(pa.large_binary())).columns()
        return raw if dtype.kind == "S" else objects(map(bytes.decode, raw.tolist()), len(raw))
    if pa.types.is_decimal(kind) and dtype.kind in "iu":
        cells = cells.cast(pa.from_numpy_dtype(dtype))
    elif pa.types.is_decimal(kind) or is_text(kind):  # Folder names are text too.
        return _parsed(cells.cast(pa.string()), dtype)
    if stored_dtype(cells.type) is None:
        raise ValueError(f"expected {dtype.name}, got {kind}")
    values = to_numpy(cells.cast(pa.date32()) if pa.types.is_date(kind) else cells)
    made = exactly(values, dtype, rounding=True)
    return made.copy() if made is values else made


def _decimal(value: Any) -> Decimal:
    try:
        return Decimal(value)
    except (ArithmeticError, TypeError):
        raise casting.type_error("a Decimal", value) from None


def _parsed(cells: Any, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "M":
        return exactly(np.array(cells.to_pylist(), "M8"), dtype)
    wide = np.dtype(np.float64) if dtype.kind in "fc" else dtype
    values = to_numpy(cells.cast(pa.from_numpy_dtype(wide)))
    return exactly(values, dtype, rounding=True).copy()


def encode(field: UnischemaField, values: Sequence[Any], kind: Any) -> Any:
    """Encodes values that are not None. Raises a ValueError if any of them does not fit."""
    dtype = read_dtype(field)
    if dtype.kind in "SU":
        if not is_bytes(kind):
            raise ValueError(f"a string cannot be stored as {kind}")
        return strings([_bytes(value, dtype.kind, kind) for value in values], kind)
    if field.numpy_dtype is Decimal:
        items = list(map(_given_decimal, values))
    else:
        made = casting.scalars(values, dtype)
        if dtype.kind in "Mm" and np.isnat(made).any():
            raise ValueError("NaT would be read back as None. Write None in a nullable field")
        if (stored := stored_dtype(kind)) is not None:
            made = exactly(made, stored)
            if pa.types.is_date(kind):
                made = exactly(made.view(np.int64), np.int32)
            data = np.packbits(made, bitorder="little") if stored.kind == "b" else made
            return pa.Array.from_buffers(kind, len(made), [None, pa.py_buffer(data.view("u1"))])
        items = list(made) if is_text(kind) else list(map(_decimal, made.tolist()))
    if is_text(kind):
        return strings([str(item).encode() for item in items], kind)
    if not pa.types.is_decimal(kind):
        raise ValueError(f"{field.numpy_dtype} cannot be stored as {kind}")
    digits = b"".join(_unscaled(item, kind).to_bytes(16, "little", signed=True) for item in items)
    return pa.Array.from_buffers(kind, len(items), [None, pa.py_buffer(digits)])


def _bytes(value: Any, letter: str, kind: Any) -> bytes:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, str) and letter == "U":
        return value.encode()
    if letter == "U" or not isinstance(value, str | bytes | bytearray):
        raise casting.type_error("str" if letter == "U" else "bytes", value)
    if not value.isascii() and (isinstance(value, str) or is_text(kind)):
        raise ValueError("a field of bytes takes only ASCII as a str, or in a StringType column")
    return value.encode() if isinstance(value, str) else bytes(value)


def _given_decimal(value: Any) -> Decimal:
    if isinstance(value, float | np.floating):
        return Decimal(str(value))
    if isinstance(value, Decimal | int | np.integer):
        return value if isinstance(value, Decimal) else Decimal(int(value))
    raise casting.type_error("a Decimal", value)


def _unscaled(number: Decimal, kind: Any) -> int:
    """It computes in integers, since Decimal's own arithmetic rounds."""
    if number.is_zero():
        return 0
    if number.is_finite() and -kind.scale <= number.adjusted() < kind.precision - kind.scale:
        top, bottom = number.as_integer_ratio()
        whole, rest = divmod(top * 10**kind.scale, bottom)
        if not rest:
            return int(whole)
    raise ValueError(f"{number} does not fit in decimal({kind.precision},{kind.scale})")


def strings(items: Sequence[bytes], kind: Any) -> Any:
    offsets = np.cumsum([0, *map(len, items)])
    if offsets[-1] >= 2**31:
        raise ValueError("a column of one row group can hold at most 2 GiB")
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(b"".join(items))]
    return pa.Array.from_buffers(kind, len(items), buffers)


def with_nulls(array: Any, valid: Array) -> Any:
    """`array` spread over the rows that are valid."""
    bits = pa.py_buffer(np.packbits(valid, bitorder="little"))
    places = pa.py_buffer(np.maximum(np.cumsum(valid) - 1, 0))
    return array.take(pa.Array.from_buffers(pa.int64(), len(valid), [bits, places]))
