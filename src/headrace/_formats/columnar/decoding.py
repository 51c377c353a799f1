"""Stored cells as rows. Images and arrays come last, so that dropped rows are never decoded."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Failure, Fields, Item, Rows, around, from_columns
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.origins import remember
from headrace._core.specs import Spec
from headrace._formats import arrow
from headrace._formats.columnar import as_json, cells
from headrace._formats.columnar.catalog import Catalog
from headrace._formats.columnar.cells import Column
from headrace._formats.columnar.filters import shown
from headrace._formats.columnar.footers import Group
from headrace._schema import arrow_types
from headrace._schema.codecs import NdarrayCodec, ScalarCodec
from headrace._schema.columns import decode_column, spec_of_field

_PATH, _ROW = "\0path", "\0row"
"""The fields that tell where a row is from, for as long as it is not decoded."""
_UNKNOWN_ROWS = 8
"""How many rows to decode at once where only decoding tells their size."""


class RowDecoder:
    def __init__(
        self, catalog: Catalog, columns: Sequence[str] | None, fill: Any, like_json: bool
    ) -> None:
        self._like_json = like_json
        fields = catalog.unischema.fields if catalog.unischema else {}
        self.columns = list(columns or fields or catalog.schema.names)
        catalog.require(self.columns)
        self._types = {name: catalog.schema.field(name).type for name in self.columns}
        self._fields = {name: fields[name] for name in self.columns if name in fields}
        self.late = [
            name
            for name, field in self._fields.items()
            if not isinstance(field.codec, ScalarCodec | None)
            and arrow_types.is_bytes(arrow_types.plain_type(self._types[name]))
        ]
        self.spec: Spec = {name: self._spec_of(name) for name in self.columns}
        self.names_rows = any(map(cells.is_file, self._types.values()))
        """Whether `early` notes where each row is from, which `block` cannot."""
        self._fills = fill if isinstance(fill, Mapping) else dict.fromkeys(self.columns, fill)
        self._how = cells.Conversion(catalog.nulls_are_nan, catalog.text_as_str)
        self._fillers = {name: self._filler(name) for name in self._fields}
        if isinstance(fill, Mapping):
            catalog.require(fill)
            self._require_fit([name for name in fill if name in self._types])

    def _spec_of(self, name: str) -> Spec:
        kind = self._types[name]
        if name in self._fields:
            return spec_of_field(self._fields[name], arrow_types.plain_type(kind))
        if self._like_json:
            return as_json.spec_of_type(kind)
        return None if pa.types.is_null(kind) else cells.spec_of_type(kind)

    def _require_fit(self, names: list[str]) -> None:
        for name in names:
            fill = self._fills[name]
            if name in self._fields:
                kind, fits = self.spec[name], self._fillers[name] is not None
            else:
                kind, fits = self._types[name], cells.takes(fill, self._types[name])
            if fill is not None and not fits:
                raise ArgumentError(f"fill_value: {name!r} is {kind}, and cannot be {shown(fill)}")

    def _filler(self, name: str) -> Any:
        """The value of a Unischema field where it is null."""
        fill, spec = self._fills.get(name), self.spec[name]
        if fill is None:
            return None
        kind = arrow_types.plain_type(self._types[name])
        if spec.dtype.kind in "biuf":
            kind = pa.from_numpy_dtype(spec.dtype)
        if (cell := cells.fitted(fill, kind)) is None:
            return None
        if isinstance(cell, bytes) and self._fields[name].numpy_dtype in (str, np.str_):
            cell = cell.decode()
        if spec.shape:
            return np.full([size or 0 for size in spec.shape], cell, spec.dtype)
        return cell if spec.dtype.hasobject else cell.astype(spec.dtype)

    def early(self, group: Group, rows: range | Array, stored: Mapping[str, Any]) -> Iterator[Item]:
        """An item for each row. The `late` fields are still bytes."""
        fields: dict[str, Any] = {}
        errors: dict[int, Exception] = {}
        for name, array in stored.items():
            if name in self._fields and name not in self.late:
                values, problems = decode_column(self._fields[name], arrow_types.plain(array))
                fields[name] = self._column(name, values)
                for at, why in problems.items():
                    errors.setdefault(at, _bad(group.path, group.first + rows[at], name, why))
                continue
            try:
                fields[name] = self._plain(name, array)
            except UnicodeDecodeError as error:
                why = f"it is not UTF-8: {error.reason} at byte {error.start}"
                if len(rows) > 1:
                    return self._in_halves(group, rows, stored)
                return iter([Failure(_bad(group.path, group.first + rows[0], name, why))])
            if cells.is_file(array.type):
                files = from_columns(fields[name], len(rows)).elements()
                numbers = (np.asarray(rows) + group.first).tolist()
                contents = [(file or {}).get("bytes") or b"" for file in files]
                remember(contents, repeat(f"{group.path}: row "), numbers)
        if self.late:
            fields[_PATH] = objects([str(group.path)]).repeat(len(rows))
            fields[_ROW] = np.asarray(rows) + group.first
        return around(from_columns(fields, len(rows)), errors)

    def _in_halves(
        self, group: Group, rows: range | Array, stored: Mapping[str, Any]
    ) -> Iterator[Item]:
        for half in slice(len(rows) // 2), slice(len(rows) // 2, None):
            yield from self.early(group, rows[half], {n: a[half] for n, a in stored.items()})

    def block(self, stored: Mapping[str, Any], count: int) -> Block:
        """Rows from anywhere in a table that has no Unischema. Raises `UnicodeDecodeError`."""
        return from_columns({name: self._plain(name, of) for name, of in stored.items()}, count)

    def _plain(self, name: str, array: Any) -> Column:
        if self._like_json and name not in self.late:
            return as_json.column_of(array, self._fills.get(name))
        is_str = self._how.text and arrow_types.is_text(array.type)
        if arrow_types.is_bytes(array.type) and not (is_str or array.null_count):
            return arrow.spans_of(arrow_types.plain(array))
        fill = None if name in self.late else self._fills.get(name)
        return cells.column_of(array, fill, False, self._how)

    def rows_at_once(self, block_bytes: int) -> int:
        size, most = 1, block_bytes
        for name in self.late:
            spec = self.spec[name]
            if spec.shape is not None and None not in spec.shape:
                size += math.prod(spec.shape) * spec.dtype.itemsize
            elif not isinstance(self._fields[name].codec, NdarrayCodec):
                most = _UNKNOWN_ROWS
        return max(min(block_bytes // size, most), 1)

    def finish(self, block: Block, step: int) -> Iterator[Item]:
        """An item for each row of what `early` gave, `step` at a time."""
        for start in range(0, len(block), step):
            piece = block.cut(start, min(start + step, len(block)))
            fields = _fields_of(piece)
            paths, rows = (_flat(fields.pop(name)) for name in (_PATH, _ROW))
            errors: dict[int, Exception] = {}
            for name in self.late:
                values, problems = decode_column(self._fields[name], _binary(_flat(fields[name])))
                fields[name] = self._column(name, values)
                for at, why in problems.items():
                    errors.setdefault(at, _bad(paths[at], rows[at], name, why))
            yield from around(from_columns(fields, len(piece)), errors)

    def _column(self, name: str, values: Array) -> Column:
        if values.ndim > 1 or not values.dtype.hasobject:
            return values
        if (filler := self._fillers[name]) is not None:
            own = filler.copy if isinstance(filler, np.ndarray) else lambda: filler
            values = objects((own() if v is None else v for v in values), len(values))
        spec = self.spec[name]
        alike = spec.shape == () and spec.dtype.hasobject and not any(v is None for v in values)
        return values if alike else Rows(values.tolist())


def _fields_of(block: Block) -> dict[str, Column]:
    """A column for each name, after any stages that only pick and order rows."""
    block = block.owned()
    if block.regular:
        return dict(block.columns())
    if isinstance(block, Fields):
        return dict(block.fields)
    rows = block.elements()
    return {name: Rows([row[name] for row in rows]) for name in rows[0]}


def _flat(column: Column) -> Array:
    flat: Array = objects(column.elements()) if isinstance(column, Block) else column
    return flat


def _binary(strings: Array) -> Any:
    nulls = np.fromiter((each is None for each in strings), bool, len(strings))
    return arrow.binary_array([each or b"" for each in strings], nulls)


def _bad(path: str, row: int, name: str, why: str) -> FormatError:
    return FormatError(f"{path}: row {row}: field {name!r}: {why}")
