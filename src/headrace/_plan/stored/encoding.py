"""Values as JSON values. `decoding` is the way back.

None, booleans, strings and numbers that JSON holds exactly stand for themselves, and an array for
a tuple. Anything else is an object whose one key names its form. What has an identity (a stage, a
seed, a dataset) is written once, to a flat list of parts, and is referred to by its number there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, fields
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.arrays import Array
from headrace._core.blocks import Block
from headrace._core.composite import Composite
from headrace._core.errors import ArgumentError
from headrace._core.values import Optional
from headrace._plan import functions
from headrace._plan.handle import Handle
from headrace._plan.node import Node
from headrace._plan.random_state import RandomState
from headrace._plan.stored import kinds
from headrace._plan.walks import inputs_first

_EXACT = 2**53
_FEW = 4
"""Up to this many values are not worth packing."""


def made_from(item: Any) -> Sequence[Any]:
    """The stages and datasets that a stage or a dataset refers to."""
    return (item._node, *item._inputs) if isinstance(item, Handle) else item.inputs


def attributes(dataset: Handle) -> dict[str, Any]:
    """What a subclass has added, such as `class_names`."""
    return {name: v for name, v in vars(dataset).items() if name not in ("_node", "_inputs")}


class Encoder:
    """A subclass says where bytes go, and what becomes of an object that is not data."""

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self._numbers: dict[Any, int] = {}
        self._seen: set[Any] = set()
        self._depth = 0

    def buffer(self, data: bytes | memoryview) -> Any:
        raise NotImplementedError

    def foreign(self, value: Any) -> Any:
        raise NotImplementedError

    def value(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is bool or (kind is str and _is_unicode(value)):
            return value
        if (kind is int and abs(value) <= _EXACT) or (kind is float and math.isfinite(value)):
            return value
        return self._deeper(self._compound, value)

    def _deeper(self, encode: Callable[[Any], Any], value: Any) -> Any:
        if self._depth == kinds.MAX_DEPTH:
            raise ArgumentError(
                f"a value is nested more than {kinds.MAX_DEPTH} levels deep, which is the most "
                "that can be stored. Flatten it"
            )
        self._depth += 1
        try:
            return encode(value)
        finally:
            self._depth -= 1

    def _compound(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray or kind is np.memmap:
            return self._array(value)
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value))}
        if callable(value):
            return self.foreign(functions.stored(value))
        if isinstance(value, tuple):
            return self._tuple(value)
        if isinstance(value, dict):
            return {"dict": [[self.value(key), self.value(part)] for key, part in value.items()]}
        if isinstance(value, Node | Handle | RandomState):
            return {"part": self._number(value)}
        if isinstance(value, Block):
            if value.regular:
                return {"columns": [self.value(value.columns()), len(value)]}
            return {"rows": self.column(value.elements())}
        if isinstance(value, np.dtype):
            return {"dtype": kinds.dtype_form(value)}
        if kind in kinds.RECORD_NAMES:
            return self._record(value)
        if kind is bytes:
            return {"bytes": self.buffer(value)}
        if kind is str:
            return {"text": self.buffer(value.encode("utf-8", "surrogatepass"))}
        if kind is int:
            return {"int": hex(value)}
        if kind is float:
            return {"float": repr(value)}
        if kind is complex:
            return {"complex": self.value((value.real, value.imag))}
        if kind is range:
            return {"range": self.value((value.start, value.stop, value.step))}
        if kind is list:
            return {"list": self.column(value)}
        if isinstance(value, Composite):
            return {value._form: self.value(value._components())}
        if kind is Optional:
            if value.has_value():
                return {"optional": self.value(value.get_value())}
            return {"empty_optional": self.value(value.element_spec)}
        return self.foreign(value)

    def _tuple(self, value: tuple[Any, ...]) -> Any:
        if len(value) > _FEW and isinstance(value[0], Node) and self._seen.issuperset(value):
            # Each stage in a chain of `concatenate` lists all the parts before it.
            numbers = np.fromiter(map(self._numbers.__getitem__, value), np.int64, len(value))
            runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
            return {"parts": [[int(run[0]), int(run[-1]) + 1] for run in runs]}
        parts = list(map(self.value, value))
        if hasattr(value, "_fields"):
            return {"namedtuple": [kinds.namedtuple_form(type(value)), parts]}
        return parts

    def _array(self, array: Array) -> Any:
        dtype, shape = kinds.dtype_form(array.dtype), list(array.shape)
        if array.dtype.hasobject:
            return {"objects": [dtype, shape, self.column(array.ravel().tolist())]}
        flat = np.ascontiguousarray(array).reshape(-1)
        data = flat.view(np.uint8).data if flat.nbytes else b""
        return {"array": [dtype, shape, self.buffer(data)]}

    def column(self, items: Sequence[Any]) -> Any:
        """Many values. Those of one kind are packed, so that they read back at array speed."""
        if len(items) > _FEW and len(types := set(map(type, items))) == 1:
            first, kind = items[0], types.pop()
            if kind is bytes:
                sizes = np.fromiter(map(len, items), "<i8", len(items))
                return {"strings": [self._array(sizes), self.buffer(b"".join(items))]}
            if kind is np.ndarray and first.ndim and _alike(items, lambda a: (a.dtype, a.ndim)):
                shapes = np.array([item.shape for item in items], "<i8")
                cells = np.concatenate(items, axis=None, dtype=first.dtype)
                return {"ragged": [self._array(shapes), self._array(cells)]}
            if issubclass(kind, np.number | np.bool_) and _alike(items, lambda a: a.dtype):
                return {"scalars": self._array(np.array(items, first.dtype))}
            if nests.is_nest(first) and first and _alike(items, _outline):
                return self._deeper(self._nests, items)
        return list(map(self.value, items))

    def _nests(self, items: Sequence[Any]) -> Any:
        outline = nests.rebuild(items[0], [None] * len(items[0]))
        columns = zip(*map(nests.parts_of, items), strict=True)
        return {"nests": [self.value(outline), list(map(self.column, columns))]}

    def _number(self, last: Any) -> int:
        if last not in self._numbers:
            for item in inputs_first(last, self.needs, self._seen):
                self.parts.append(self.part(item))
                self._numbers[item] = len(self.parts) - 1
        return self._numbers[last]

    def needs(self, item: Any) -> Sequence[Any]:
        return () if isinstance(item, RandomState) else made_from(item)

    def part(self, item: Any) -> Any:
        if isinstance(item, RandomState):
            return self._record(RandomState(item.seed, item.drawn, item.varies))
        if isinstance(item, Handle):
            numbers = [self._numbers[part] for part in made_from(item)]
            name = kinds.dataset_class_name(type(item))
            return {"dataset": [name, numbers, self._named(attributes(item))]}
        try:
            return {"stage": [item.kind, self._fields(item)]}
        except Exception as error:
            item.annotate_error(error)
            raise

    def _record(self, record: Any) -> Any:
        return {"record": [kinds.RECORD_NAMES[type(record)], self._fields(record)]}

    def _fields(self, record: Any) -> dict[str, Any]:
        given = ((field, getattr(record, field.name)) for field in fields(record) if field.init)
        kept = ((field.name, value) for field, value in given if self.keeps(field, value))
        return self._named({kinds.STORED_NAMES.get(name, name): value for name, value in kept})

    def keeps(self, field: Field[Any], value: Any) -> bool:
        """Defaults are left out, so that an older release reads a plan that uses no new option."""
        default = field.default
        # By repr, since NaN is not equal to itself, and an array does not give one answer.
        return (
            default is MISSING or type(value) is not type(default) or repr(value) != repr(default)
        )

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in values.items()}


def _is_unicode(text: str) -> bool:
    """Whether it has no surrogates, as the name of a file may."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeError:
        return False


def _alike(items: Sequence[Any], key: Callable[[Any], Any]) -> bool:
    return len(set(map(key, items))) == 1


def _outline(nest: Any) -> Any:
    return tuple(nest) if isinstance(nest, dict) else len(nest)
