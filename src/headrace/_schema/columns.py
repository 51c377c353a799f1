"""Whole columns of cells to values, and back."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array, objects
from headrace._core.buffers import flags_of, spans_of, values_of
from headrace._core.errors import SpecError
from headrace._core.spans import Spans
from headrace._core.specs import TensorSpec
from headrace._images import png
from headrace._schema import casting, scalars
from headrace._schema.arrow_types import is_array, is_binary
from headrace._schema.casting import exactly, is_of
from headrace._schema.field import UnischemaField, dtype_of, shape_of

Decoded = tuple[Array, dict[int, str]]


class UnfitValue(SpecError):
    """The value at `row` of a batch does not fit the field or column `name`."""

    def __init__(self, row: int, name: str, why: str) -> None:
        super().__init__(f"field {name!r}: {why}")
        self.row, self.name, self.why = row, name, why


def converted(convert: Callable[[Any], Any], values: Any, name: str, why: str = "") -> Any:
    """`convert(values)`. If that raises a ValueError, the first value that causes one is reported
    as an `UnfitValue`, with `why` or else with the error's own message."""

    def error_in(some: Any) -> ValueError | None:
        try:
            convert(some)
        except ValueError as error:
            return error
        return None

    try:
        return convert(values)
    except ValueError as error:
        row = bisect_left(range(1, len(values)), True, key=lambda n: bool(error_in(values[:n])))
        raise UnfitValue(row, name, why or str(error_in(values[row : row + 1]) or error)) from None


def _is_plain(field: UnischemaField) -> bool:
    return field.codec is None or getattr(field.codec, "_is_plain", False)


def _uses_files(field: UnischemaField, method: str) -> bool:
    """Whether the codec is a built-in one for arrays, with this method not overridden."""
    return hasattr(field.codec, "_inherits") and field.codec._inherits(method)


def arrow_type(field: UnischemaField) -> Any:
    return scalars.arrow_type(field) if _is_plain(field) else pa.binary()


def spec_of_field(field: UnischemaField, stored: Any = None) -> TensorSpec:
    """The spec of a value that is not null. The Arrow type `stored` gives the unit of times."""
    dtype = scalars.read_dtype(field, stored) if _is_plain(field) else dtype_of(field)
    return TensorSpec([size or None for size in shape_of(field)], dtype)


def decode_column(field: UnischemaField, cells: Any) -> Decoded:
    """The values, and why each bad row failed.

    Rows that are all alike are one array of the field's dtype. Else the array holds objects, with
    None for a null or bad cell. Scalars that are `str`, `bytes` or `Decimal` are always objects.
    """
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if not len(cells):
        spec = spec_of_field(field, cells.type)
        return np.empty((0, *(size or 0 for size in shape_of(field))), spec.dtype), {}
    if not cells.null_count:
        return _decode(field, cells)
    spread = np.full(len(cells), None, object)
    rows = np.flatnonzero(flags_of(cells.is_valid()))
    if not len(rows):
        return spread, {}
    values, failed = _decode(field, cells.drop_null())
    spread[rows] = objects(values, len(rows))
    return spread, {int(rows[row]): why for row, why in failed.items()}


def _decode(field: UnischemaField, cells: Any) -> Decoded:
    if _is_plain(field) and is_array(cells.type):
        return _lists(field, cells)
    if _is_plain(field):
        try:
            if field.shape:
                raise ValueError(f"expected lists, since there is no codec, got {cells.type}")
            return scalars.decode(field, cells), {}
        except (ValueError, pa.ArrowNotImplementedError) as error:
            if len(cells) == 1:
                return np.full(1, None, object), {0: str(error)}
        # Each half is decoded separately, so that a few bad cells are found quickly.
        half = len(cells) // 2
        (first, failed), (rest, more) = _decode(field, cells[:half]), _decode(field, cells[half:])
        values = objects([*first, *rest], len(cells))
        return values, failed | {half + row: why for row, why in more.items()}
    if not _uses_files(field, "decode"):
        return _each(lambda cell: field.codec.decode(field, cell), cells.to_pylist(), Exception)
    if not is_binary(cells.type):
        why = f"expected binary cells, got {cells.type}"
        return np.full(len(cells), None, object), dict.fromkeys(range(len(cells)), why)
    plain = cells.type in (pa.binary(), pa.large_binary())
    return _files(field, spans_of(cells if plain else cells.cast(pa.large_binary())))


def _files(field: UnischemaField, spans: Spans) -> Decoded:
    dtype, buffer, files = dtype_of(field), memoryview(spans.buffer), field.codec._file_format()
    cells = list(zip(spans.starts.tolist(), spans.ends.tolist(), strict=True))

    def cell_at(bounds: tuple[int, int]) -> memoryview:
        """A PNG of the wrong shape is refused before memory is allocated for it."""
        cell = buffer[bounds[0] : bounds[1]]
        if shape := png.declared_shape(cell):
            casting.check_shape(field, shape)
        return cell

    def fitted(array: Array, shape: tuple[int, ...]) -> Array:
        casting.check_shape(field, shape)
        return array if is_of(array.dtype, dtype) else exactly(array, dtype, rounding=True)

    def one(bounds: tuple[int, int]) -> Any:
        array = files.unpack(cell_at(bounds))
        # WebP, whose files start with RIFF, keeps a grey image as three equal channels.
        if len(shape_of(field)) == 2 and array.ndim == 3 and buffer[bounds[0]] == ord("R"):
            array = array[..., 0].copy() if (array == array[..., :1]).all() else array
        return fitted(array, array.shape)

    try:
        cell_at(cells[0])
        if (stacked := files.unpack_alike(spans)) is not None:
            return fitted(stacked, stacked.shape[1:]), {}
    except ValueError:
        pass  # Decoding the cells one by one finds the bad ones.
    return _each(one, cells)


def _each(
    decode: Callable[[Any], Any], cells: Sequence[Any], caught: type[Exception] = ValueError
) -> Decoded:
    values, failed = np.full(len(cells), None, object), {}
    for row, cell in enumerate(cells):
        try:
            values[row] = decode(cell)
        except caught as error:
            failed[row] = str(error)
    return _stacked(values), failed


def _stacked(values: Array) -> Array:
    arrays = all(isinstance(value, np.ndarray | np.number | np.bool_) for value in values)
    if not arrays or len({(value.dtype, value.shape) for value in values}) > 1:
        return values
    stacked = np.empty((len(values), *values[0].shape), values[0].dtype)
    for row in range(len(values)):
        stacked[row], values[row] = values[row], None
    return stacked


def _lists(field: UnischemaField, cells: Any) -> Decoded:
    """A row's dtype and shape never depend on the rows near it."""
    inner, items = field._replace(shape=shape_of(field)[1:]), cells.flatten()
    (flat, bad), (empty, _) = decode_column(inner, items), decode_column(inner, items[:0])
    sizes = values_of(cells.value_lengths().cast("int64"), np.int64)
    alike = (flat.dtype, flat.ndim) == (empty.dtype, empty.ndim) and not items.null_count
    if alike and not bad and sizes[0] and (sizes == sizes[0]).all():
        return flat.reshape(len(cells), int(sizes[0]), *flat.shape[1:]), {}

    def row(start: int, stop: int) -> Array:
        if start == stop:
            return empty.copy()
        return flat[start:stop] if alike else decode_column(inner, items[start:stop])[0]

    ends = np.cumsum(sizes)
    values = objects((row(*span) for span in pairwise([0, *ends.tolist()])), len(cells))
    failed = {int(np.searchsorted(ends, place, "right")): why for place, why in bad.items()}
    values[list(failed)] = None
    return values, failed


def encode_column(field: UnischemaField, values: Sequence[Any]) -> Any:
    """The cells, as an Arrow array. Raises `UnfitValue` for the first value that does not fit."""
    kind = arrow_type(field)

    def encode(some: Sequence[Any]) -> Any:
        given = [value for value in some if value is not None]
        if len(given) < len(some) and not field.nullable:
            raise ValueError("got None, but the field is not nullable")
        if not given:
            return pa.nulls(len(some), kind)
        if _is_plain(field):
            array = scalars.encode(field, given, kind)
        elif _uses_files(field, "encode"):
            pack = field.codec._file_format().pack
            array = scalars.strings([pack(casting.as_array(field, value)) for value in given], kind)
        else:
            array = scalars.strings([field.codec.encode(field, value) for value in given], kind)
        if len(given) == len(some):
            return array
        return scalars.with_nulls(array, np.array([value is not None for value in some]))

    return converted(encode, values, field.name)


def arrow_schema(fields: Iterable[UnischemaField]) -> Any:
    return pa.schema([(field.name, arrow_type(field)) for field in fields])
