"""The CarbonData columns for an Arrow schema, and their entries in a file's header."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from headrace._core.errors import ArgumentError
from headrace._formats.carbon.columns import NAME_KEY, NUMBERS, ZONE_KEY, Kind
from headrace._formats.carbon.writing import thrift as t
from headrace._schema.arrow_types import is_list, plain_type

MOST_STRING_BYTES = 32000
_MOST_DIGITS = 38
_MOST_NAME_BYTES = 8000
_MOST_DEPTH = 30

_MEASURES = {*NUMBERS, Kind.DECIMAL} - {Kind.TIMESTAMP}
_SIMPLE = {
    given: (kind, stored)
    for kind, stored, *others in [
        (Kind.BOOLEAN, pa.bool_()),
        (Kind.BYTE, pa.int8()),
        (Kind.SHORT, pa.int16(), pa.uint8()),
        (Kind.INT, pa.int32(), pa.uint16()),
        (Kind.LONG, pa.int64(), pa.uint32(), pa.uint64()),
        (Kind.FLOAT, pa.float32(), pa.float16()),
        (Kind.DOUBLE, pa.float64()),
        (Kind.DATE, pa.date32(), pa.date64()),
        (Kind.STRING, pa.large_string(), pa.string(), pa.string_view(), pa.null()),
        (Kind.BINARY, pa.large_binary(), pa.binary(), pa.binary_view()),
    ]
    for given in (stored, *others)
}


@dataclass(frozen=True, slots=True)
class Plan:
    declared: str
    path: str
    """For messages: the declared names from the top down."""
    name: str
    """As stored."""
    kind: Kind
    type: Any
    """That of the arrays which pages are made from."""
    children: tuple[Plan, ...] = ()
    nested: bool = False
    settled: bool = False
    """Whether files of other writes have this column, so that it cannot become a varchar."""

    @property
    def is_measure(self) -> bool:
        return not self.nested and self.kind in _MEASURES

    @property
    def digits(self) -> tuple[int, int]:
        """The scale and the precision."""
        return (self.type.scale, self.type.precision) if self.kind == Kind.DECIMAL else (-1, -1)

    def walk(self) -> Iterator[Plan]:
        yield self
        for child in self.children:
            yield from child.walk()


def plans_of(schema: Any) -> list[Plan]:
    if not len(schema):
        raise ArgumentError("a CarbonData table needs at least one column")
    _check_names(schema.names, "")
    return [_plan(f.name, f.name, f.name.lower(), f.type, 0) for f in schema]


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


def _plan(declared: str, path: str, name: str, given: Any, depth: int) -> Plan:
    if len(name.encode()) > _MOST_NAME_BYTES:
        raise ArgumentError(f"column {path[:50]!r}...: its name is over {_MOST_NAME_BYTES:,} bytes")
    if depth > _MOST_DEPTH:
        raise ArgumentError(f"column {path!r}: it is nested more than {_MOST_DEPTH} deep")
    children: tuple[Plan, ...] = ()
    if pa.types.is_run_end_encoded(given := plain_type(given)):
        return _plan(declared, path, name, given.value_type, depth)
    if isinstance(given, pa.StructType) and given.num_fields:
        _check_names([f.name for f in given], f"{path}.")
        children = tuple(
            _plan(f.name, f"{path}.{f.name}", f"{name}.{f.name}", f.type, depth + 1) for f in given
        )
        kind, stored = Kind.STRUCT, pa.struct([(each.declared, each.type) for each in children])
    elif is_list(given) and not pa.types.is_union(given):
        if isinstance(given, pa.MapType):
            kind, item = Kind.MAP, pa.struct([("key", given.key_type), ("value", given.item_type)])
        else:
            kind, item = Kind.ARRAY, given.value_type
        children = (_plan("val", path, f"{name}.val", item, depth + 1),)
        stored = pa.large_list(children[0].type)
    else:
        kind, stored = _leaf(path, given)
    return Plan(declared, path, name, kind, stored, children, nested=depth > 0)


def _leaf(path: str, given: Any) -> tuple[Kind, Any]:
    if given in _SIMPLE:
        return _SIMPLE[given]
    if pa.types.is_timestamp(given):
        return Kind.TIMESTAMP, pa.timestamp("ms", given.tz)
    if pa.types.is_fixed_size_binary(given):
        return Kind.BINARY, pa.large_binary()
    if pa.types.is_decimal(given) and given.scale <= _MOST_DIGITS:
        scale = max(given.scale, 0)
        precision = min(max(given.precision - given.scale, 0) + scale, _MOST_DIGITS)
        return Kind.DECIMAL, pa.decimal128(precision, scale)
    raise ArgumentError(f"column {path!r}: CarbonData has no type for {given}. Cast it to another")


def as_varchar(plan: Plan) -> Plan:
    return replace(plan, kind=Kind.VARCHAR) if plan.kind == Kind.STRING else plan


def stored_order(plans: Sequence[Plan]) -> list[Plan]:
    return sorted(plans, key=lambda p: (p.is_measure, bool(p.children), p.kind == Kind.VARCHAR))


def column_schemas(plans: Sequence[Plan]) -> t.Value:
    ordinals = {plan.name: ordinal for ordinal, plan in enumerate(plans)}
    columns = (each for plan in stored_order(plans) for each in plan.walk())
    return t.items(t.STRUCT, (_schema(each, ordinals.get(each.name, -1)) for each in columns))


def _schema(plan: Plan, ordinal: int) -> t.Value:
    scale, precision = plan.digits
    properties = {}
    if not plan.nested and plan.declared != plan.name:
        properties[NAME_KEY.decode()] = plan.declared
    if plan.kind == Kind.TIMESTAMP and plan.type.tz:
        properties[ZONE_KEY.decode()] = plan.type.tz
    return t.record(
        {
            1: t.i32(plan.kind),
            2: t.binary(plan.name),
            3: t.binary(plan.name),
            4: t.flag(True),
            5: t.items(
                t.I32, map(t.i32, (5, 0) if plan.kind == Kind.DATE and not plan.nested else ())
            ),
            6: t.flag(not plan.is_measure),
            7: t.i32(-1),
            8: t.i32(scale),
            9: t.i32(precision),
            10: t.i32(len(plan.children)),
            13: t.texts(properties) if properties else None,
            14: t.flag(False),
            15: t.binary(plan.name),
            16: t.i32(ordinal),
        }
    )
