"""The CarbonData columns for an Arrow schema, and their entries in a file's header."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from headrace._core.errors import ArgumentError
from headrace._formats.carbon.columns import NAME_KEY, NUMBERS, ZONE_KEY, CarbonType, Encoding
from headrace._formats.carbon.writing import thrift as t
from headrace._schema.arrow_types import is_list, plain_type

MOST_STRING_BYTES = 32000
_MOST_DIGITS = 38
_MOST_NAME_BYTES = 8000
_MOST_DEPTH = 30

_MEASURES = {*NUMBERS, CarbonType.DECIMAL} - {CarbonType.TIMESTAMP}
_SIMPLE = {
    given: (kind, stored)
    for kind, stored, *others in [
        (CarbonType.BOOLEAN, pa.bool_()),
        (CarbonType.BYTE, pa.int8()),
        (CarbonType.SHORT, pa.int16(), pa.uint8()),
        (CarbonType.INT, pa.int32(), pa.uint16()),
        (CarbonType.LONG, pa.int64(), pa.uint32(), pa.uint64()),
        (CarbonType.FLOAT, pa.float32(), pa.float16()),
        (CarbonType.DOUBLE, pa.float64()),
        (CarbonType.DATE, pa.date32(), pa.date64()),
        (CarbonType.STRING, pa.large_string(), pa.string(), pa.string_view(), pa.null()),
        (CarbonType.BINARY, pa.large_binary(), pa.binary(), pa.binary_view()),
    ]
    for given in (stored, *others)
}


@dataclass(frozen=True, slots=True)
class OutputColumn:
    """How one column of the user's schema, or one of its children, is stored."""

    declared: str
    path: str
    """For messages: the declared names from the top down."""
    name: str
    """The name in the file."""
    kind: CarbonType
    type: Any
    """The Arrow type of the arrays that pages are made from."""
    children: tuple[OutputColumn, ...] = ()
    nested: bool = False
    is_stored: bool = False
    """Whether files of other writes have this column, so that it cannot become a varchar."""

    @property
    def is_measure(self) -> bool:
        return not self.nested and self.kind in _MEASURES

    @property
    def digits(self) -> tuple[int, int]:
        """The scale and the precision."""
        decimal = self.kind == CarbonType.DECIMAL
        return (self.type.scale, self.type.precision) if decimal else (-1, -1)

    def as_varchar(self) -> OutputColumn:
        return replace(self, kind=CarbonType.VARCHAR) if self.kind == CarbonType.STRING else self

    def walk(self) -> Iterator[OutputColumn]:
        yield self
        for child in self.children:
            yield from child.walk()


def output_columns(schema: Any) -> list[OutputColumn]:
    if not len(schema):
        raise ArgumentError("a CarbonData table needs at least one column")
    _check_names(schema.names, "")
    return [_output_column(f.name, f.name, f.name.lower(), f.type, 0) for f in schema]


def _check_names(names: Sequence[str], inside: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name or "." in name or "\0" in name:
            raise ArgumentError(
                f"the column {inside + name!r} needs another name: in CarbonData it cannot be "
                "empty or hold a NUL, and a dot sets a column apart from its children"
            )
        if name.lower() in seen:
            raise ArgumentError(
                f"the columns {inside + seen[name.lower()]!r} and {inside + name!r} need other "
                "names: CarbonData ignores case, and would take them for one"
            )
        seen[name.lower()] = name


def _output_column(declared: str, path: str, name: str, given: Any, depth: int) -> OutputColumn:
    if len(name.encode()) > _MOST_NAME_BYTES:
        raise ArgumentError(f"column {path[:50]!r}...: its name is over {_MOST_NAME_BYTES:,} bytes")
    if depth > _MOST_DEPTH:
        raise ArgumentError(f"column {path!r}: it is nested more than {_MOST_DEPTH} deep")
    children: tuple[OutputColumn, ...] = ()
    if pa.types.is_run_end_encoded(given := plain_type(given)):
        return _output_column(declared, path, name, given.value_type, depth)
    if isinstance(given, pa.StructType) and given.num_fields:
        _check_names([f.name for f in given], f"{path}.")
        children = tuple(
            _output_column(f.name, f"{path}.{f.name}", f"{name}.{f.name}", f.type, depth + 1)
            for f in given
        )
        kind = CarbonType.STRUCT
        stored = pa.struct([(each.declared, each.type) for each in children])
    elif is_list(given) and not pa.types.is_union(given):
        kind, item = CarbonType.ARRAY, given.field(0).type
        if isinstance(given, pa.MapType):
            kind = CarbonType.MAP
            item = pa.struct([("key", given.key_type), ("value", given.item_type)])
        children = (_output_column("val", path, f"{name}.val", item, depth + 1),)
        stored = pa.large_list(children[0].type)
    else:
        kind, stored = _leaf(path, given)
    return OutputColumn(declared, path, name, kind, stored, children, nested=depth > 0)


def _leaf(path: str, given: Any) -> tuple[CarbonType, Any]:
    if given in _SIMPLE:
        return _SIMPLE[given]
    if pa.types.is_timestamp(given):
        return CarbonType.TIMESTAMP, pa.timestamp("ms", given.tz)
    if pa.types.is_fixed_size_binary(given):
        return CarbonType.BINARY, pa.large_binary()
    if pa.types.is_decimal(given) and given.scale <= _MOST_DIGITS:
        scale = max(given.scale, 0)
        precision = min(max(given.precision - given.scale, 0) + scale, _MOST_DIGITS)
        return CarbonType.DECIMAL, pa.decimal128(precision, scale)
    raise ArgumentError(f"column {path!r}: CarbonData has no type for {given}. Cast it to another")


def stored_order(columns: Sequence[OutputColumn]) -> list[OutputColumn]:
    return sorted(
        columns, key=lambda c: (c.is_measure, bool(c.children), c.kind == CarbonType.VARCHAR)
    )


def column_schemas(columns: Sequence[OutputColumn]) -> t.Value:
    ordinals = {column.name: ordinal for ordinal, column in enumerate(columns)}
    stored = (each for column in stored_order(columns) for each in column.walk())
    return t.items(t.STRUCT, (_schema(each, ordinals.get(each.name, -1)) for each in stored))


def _schema(column: OutputColumn, ordinal: int) -> t.Value:
    scale, precision = column.digits
    is_key = column.kind == CarbonType.DATE and not column.nested
    encoders = (Encoding.DIRECT_DICTIONARY, Encoding.DICTIONARY) if is_key else ()
    properties = {}
    if not column.nested and column.declared != column.name:
        properties[NAME_KEY.decode()] = column.declared
    if column.kind == CarbonType.TIMESTAMP and column.type.tz:
        properties[ZONE_KEY.decode()] = column.type.tz
    return t.record(
        {
            1: t.i32(column.kind),
            2: t.binary(column.name),
            3: t.binary(column.name),
            4: t.flag(True),
            5: t.items(t.I32, map(t.i32, encoders)),
            6: t.flag(not column.is_measure),
            7: t.i32(-1),
            8: t.i32(scale),
            9: t.i32(precision),
            10: t.i32(len(column.children)),
            13: t.texts(properties) if properties else None,
            14: t.flag(False),
            15: t.binary(column.name),
            16: t.i32(ordinal),
        }
    )
