"""The numbers of types and encodings, and a file's columns as a tree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import pyarrow as pa

from headrace._formats.columnar.thrift import Damage, Struct, field, items, mapping

MOST_DEPTH = 48
DAY_ZERO = (1 << 30) - 1
"""The key that stands for 1970-01-01 in a column of dates."""
NAME_KEY = b"headrace.name.v1"
"""The property that keeps a name's capitals, since the format stores it in lower case."""
ZONE_KEY = b"headrace.zone.v1"
"""The property that keeps a timestamp's zone, since the format stores only the instant."""


class CarbonType(IntEnum):
    """The types, numbered as in the Thrift schema. A page's `encoder_meta` has other numbers."""

    STRING = 0
    SHORT = 1
    INT = 2
    LONG = 3
    DOUBLE = 4
    DECIMAL = 5
    TIMESTAMP = 6
    DATE = 7
    BOOLEAN = 8
    ARRAY = 20
    STRUCT = 21
    VARCHAR = 22
    MAP = 23
    FLOAT = 24
    BYTE = 25
    BINARY = 26


class Encoding(IntEnum):
    DICTIONARY = 0
    DELTA = 1
    RLE = 2
    INVERTED_INDEX = 3
    BIT_PACKED = 4
    DIRECT_DICTIONARY = 5
    DIRECT_COMPRESS = 6
    ADAPTIVE_INTEGRAL = 7
    ADAPTIVE_DELTA_INTEGRAL = 8
    RLE_INTEGRAL = 9
    DIRECT_STRING = 10
    ADAPTIVE_FLOATING = 11
    BOOL_BYTE = 12
    ADAPTIVE_DELTA_FLOATING = 13
    DIRECT_COMPRESS_VARCHAR = 14
    INT_LENGTH_COMPLEX_CHILD_BYTE_ARRAY = 15


class NumberFormat(NamedTuple):
    source: int
    """The type's number in a page's `encoder_meta`."""
    letter: str
    """Its format character for `struct` and NumPy."""
    statistic: str
    """The `struct` format of a minimum or a maximum in the statistics."""


NUMBERS = {
    CarbonType.BOOLEAN: NumberFormat(3, "b", ">b"),
    CarbonType.BYTE: NumberFormat(14, "b", ">b"),
    CarbonType.SHORT: NumberFormat(4, "h", ">q"),
    CarbonType.INT: NumberFormat(5, "i", ">q"),
    CarbonType.LONG: NumberFormat(7, "q", ">q"),
    CarbonType.TIMESTAMP: NumberFormat(2, "q", ""),
    CarbonType.FLOAT: NumberFormat(6, "f", ">f4x"),
    CarbonType.DOUBLE: NumberFormat(8, "d", ">d"),
}
STRINGS = (CarbonType.STRING, CarbonType.VARCHAR, CarbonType.BINARY)
NESTED_AS_STRINGS = (*STRINGS, CarbonType.DECIMAL, CarbonType.DATE)
"""Within a list or a struct, these are stored as byte strings."""

_TYPES = {int(kind): kind for kind in CarbonType}
_SCALARS = {
    CarbonType.STRING: pa.string(),
    CarbonType.SHORT: pa.int16(),
    CarbonType.INT: pa.int32(),
    CarbonType.LONG: pa.int64(),
    CarbonType.DOUBLE: pa.float64(),
    CarbonType.DATE: pa.date32(),
    CarbonType.BOOLEAN: pa.bool_(),
    CarbonType.VARCHAR: pa.string(),
    CarbonType.FLOAT: pa.float32(),
    CarbonType.BYTE: pa.int8(),
    CarbonType.BINARY: pa.binary(),
}


@dataclass(frozen=True, slots=True)
class CarbonColumn:
    name: str
    """The stored name, which for a child starts with the name of its parent."""
    kind: CarbonType
    scale: int
    precision: int
    dimension: bool
    children: tuple[CarbonColumn, ...]
    index: int
    """Its place in the stored list."""
    arrow_type: Any
    id: bytes = b""
    """It stays the same when a table's column is renamed."""
    refusal: str = ""
    """Why it cannot be read, or empty if it can."""

    @property
    def stop(self) -> int:
        """The index after those of its descendants."""
        return self.children[-1].stop if self.children else self.index + 1


def columns_of(stored: list[Struct], offset: int) -> list[CarbonColumn]:
    """The visible top-level columns of a list of ColumnSchema, in declared order."""
    found = []
    entries = enumerate(stored)
    for index, entry in entries:
        column = _column(index, entry, entries, offset, 0)
        if not field(entry, 14, bool, offset, "a column's visibility", False):
            found.append((field(entry, 16, int, offset, "a column's position", -1), column))
    if len({column.name for _, column in found}) < len(found):
        raise Damage(offset, "several columns have the same name")
    found.sort(key=lambda pair: (pair[0] < 0, max(pair[0], 0)))
    return [column for _, column in found]


def _column(
    index: int, entry: Struct, rest: Iterator[tuple[int, Struct]], offset: int, depth: int
) -> CarbonColumn:
    try:
        name = field(entry, 2, bytes, offset, "a column's name").decode()
    except UnicodeDecodeError:
        raise Damage(offset, "a column's name is not UTF-8") from None
    number = field(entry, 1, int, offset, "a column's type")
    if (kind := _TYPES.get(number)) is None:
        raise Damage(offset, f"column {name!r} has type {number}, which is not supported")
    scale = field(entry, 8, int, offset, "a column's scale", -1)
    precision = field(entry, 9, int, offset, "a column's precision", -1)
    children: list[CarbonColumn] = []
    refusal = ""
    properties = mapping(entry, 13, offset, "a column's properties")
    if kind == CarbonType.TIMESTAMP:
        arrow_type = pa.timestamp("ms", properties.get(ZONE_KEY, b"").decode(errors="replace"))
    elif kind in _SCALARS:
        arrow_type = _SCALARS[kind]
    elif kind == CarbonType.DECIMAL:
        if not (0 < precision <= 38 and 0 <= scale <= precision):
            raise Damage(offset, f"column {name!r} is an impossible decimal({precision}, {scale})")
        arrow_type = pa.decimal128(precision, scale)
    else:
        if depth == MOST_DEPTH:
            raise Damage(offset, f"columns nest over {MOST_DEPTH} deep, which is not supported")
        for _ in range(field(entry, 10, int, offset, "a column's count of children")):
            if (child := next(rest, None)) is None:
                raise Damage(offset, f"the list of columns ends within {name!r}")
            children.append(_column(*child, rest, offset, depth + 1))
            refusal = refusal or children[-1].refusal
        arrow_type = _nested_type(name, kind, children, offset)
    encoders = items(entry, 5, int, offset, "a column's list of encoders", [])
    if Encoding.DICTIONARY in encoders and kind != CarbonType.DATE and not children:
        refusal = f"column {name!r} has a global dictionary, which is not supported"
    dimension = field(entry, 6, bool, offset, "whether a column is a dimension")
    declared = properties.get(NAME_KEY, b"").decode(errors="replace")
    name = declared if declared.lower() == name else name
    id = field(entry, 3, bytes, offset, "a column's id")
    return CarbonColumn(
        name, kind, scale, precision, dimension, (*children,), index, arrow_type, id, refusal
    )


def _nested_type(name: str, kind: CarbonType, children: list[CarbonColumn], offset: int) -> Any:
    if kind == CarbonType.STRUCT and children:
        names = [child.name.removeprefix(f"{name}.") for child in children]
        return pa.struct([(n, c.arrow_type) for n, c in zip(names, children, strict=True)])
    if len(children) == 1:
        (child,) = children
        if kind == CarbonType.ARRAY:
            return pa.list_(child.arrow_type)
        if child.kind == CarbonType.STRUCT and len(child.children) == 2:
            return pa.map_(*(part.arrow_type for part in child.children))
    raise Damage(offset, f"the children of column {name!r} do not fit its type, {kind.name}")
