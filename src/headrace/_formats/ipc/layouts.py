"""How a column of each type is stored, and the type that it is read as."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import pyarrow as pa

from headrace._core.properties import cached_property
from headrace._formats.ipc.flatbuffers import Damage, Table
from headrace._schema import arrow_types

_is = pa.types
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class Form(Enum):
    NULL = auto()
    BOOL = auto()
    FIXED = auto()
    BYTES = auto()
    VIEW = auto()
    LIST = auto()
    LIST_VIEW = auto()
    FIXED_LIST = auto()
    STRUCT = auto()
    DICTIONARY = auto()
    UNSUPPORTED = auto()


@dataclass(frozen=True)
class Layout:
    """A column, or a part of one. A record batch has a node for each, with parents first."""

    form: Form
    type: Any
    """As it is read: with no dictionaries or views, and no extension but tensors. So it does not
    depend on the extensions that other libraries have registered."""
    buffers: int
    """A `VIEW` has as many more as each batch says."""
    bits: int = 0
    """Of each value, offset or index in its second buffer."""
    children: tuple[Layout, ...] = ()
    values: Layout | None = None
    """Those of a dictionary."""
    signed: bool = True
    dictionary: int = field(default=0, compare=False)

    @cached_property
    def nodes(self) -> int:
        return 1 + sum(child.nodes for child in self.children)

    @cached_property
    def storage(self) -> Any:
        return arrow_types.plain_type(self.type)

    def walk(self, values: bool = False) -> Iterator[Layout]:
        """In the order of their nodes. With `values`, those of dictionaries too."""
        yield self
        for child in (self.values,) if values and self.values else self.children:
            yield from child.walk(values)


def layout_of(kind: Any, stored: Table, version: int) -> Layout:
    """`kind` is pyarrow's reading of the field `stored`, which has the ids of the dictionaries."""
    if isinstance(kind, pa.BaseExtensionType):
        layout = layout_of(kind.storage_type, stored, version)
        is_tensor = isinstance(kind, pa.FixedShapeTensorType) and layout.type == kind.storage_type
        return replace(layout, type=kind) if is_tensor else layout
    if _is.is_dictionary(kind):
        values, index = layout_of(kind.value_type, stored, version), kind.index_type
        id, signed = stored.required(4).number(0, "<q"), _is.is_signed_integer(index)
        return Layout(Form.DICTIONARY, values.type, 2, index.bit_width, (), values, signed, id)
    if not kind.num_fields and not _is.is_nested(kind):
        return _flat(kind)
    if len(members := stored.tables(5)) != kind.num_fields:
        raise Damage("a type has the wrong number of members")
    children = tuple(layout_of(kind.field(n).type, of, version) for n, of in enumerate(members))
    return replace(_nested(kind, [child.type for child in children], version), children=children)


def _flat(kind: Any) -> Layout:
    if _is.is_null(kind):
        return Layout(Form.NULL, kind, 0)
    if _is.is_boolean(kind):
        return Layout(Form.BOOL, kind, 2, 1)
    if kind in _VIEWS:
        return Layout(Form.VIEW, _VIEWS[kind], 2, 128)
    if arrow_types.is_bytes(kind) and not _is.is_fixed_size_binary(kind):
        return Layout(Form.BYTES, kind, 3, 64 if kind in _VIEWS.values() else 32)
    if "interval" in str(kind).partition("[")[0]:
        return Layout(Form.UNSUPPORTED, kind, 2)
    if _is.is_fixed_size_binary(kind) and not 0 <= kind.bit_width // 8 == kind.byte_width:
        raise Damage("a type has an impossible width")
    return Layout(Form.FIXED, kind, 2, kind.bit_width)


def _nested(kind: Any, types: list[Any], version: int) -> Layout:
    if _is.is_struct(kind):
        names = [member.name for member in kind]
        if len(set(names)) < len(names):
            return Layout(Form.UNSUPPORTED, kind, 1)
        return Layout(Form.STRUCT, pa.struct(zip(names, types, strict=True)), 1)
    if _is.is_union(kind):  # Before version 5, a union had a buffer of nulls too.
        return Layout(Form.UNSUPPORTED, kind, 1 + (kind.mode == "dense") + (version < 5))
    if _is.is_run_end_encoded(kind):
        return Layout(Form.UNSUPPORTED, kind, 0)
    if _is.is_fixed_size_list(kind):
        if kind.list_size < 0:
            raise Damage("a list has a negative size")
        return Layout(Form.FIXED_LIST, pa.list_(types[0], kind.list_size), 1)
    if _is.is_map(kind):
        key, value = types[0].field(0).type, types[0].field(1).type
        if _is.is_null(key):
            return Layout(Form.UNSUPPORTED, kind, 2)
        return Layout(Form.LIST, pa.map_(key, value), 2, 32)
    if _is.is_list(kind):
        return Layout(Form.LIST, pa.list_(types[0]), 2, 32)
    if _is.is_large_list(kind):
        return Layout(Form.LIST, pa.large_list(types[0]), 2, 64)
    return Layout(Form.LIST_VIEW, pa.large_list(types[0]), 3, 32 if _is.is_list_view(kind) else 64)
