"""Comparing `bytes` with `str` in a user's function, which tf.data does and Python does not.

A function whose code might make such a comparison gets its strings as subclasses that are equal to
both forms. Any other function, and everything outside functions, has plain strings at full speed.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from itertools import islice
from types import BuiltinFunctionType, MethodWrapperType
from typing import Any, ClassVar

import numpy as np

from headrace._core import nests
from headrace._core.arrays import encode, objects
from headrace._core.values import SCALARS
from headrace._plan.functions.code import defaults, reached, usage, variables

_COMPARING = frozenset(
    {"get", "index", "count", "isin", "equal", "not_equal", "array_equal", "eq", "ne", "contains"}
    | {"__eq__", "__ne__", "__contains__", "intersection", "isdisjoint", "query"}
)
_GIVING_TEXT = (
    *("__getitem__", "__add__", "lower", "upper", "title", "capitalize", "replace"),
    *("strip", "lstrip", "rstrip", "removeprefix", "removesuffix"),
    *("split", "rsplit", "splitlines", "partition", "rpartition"),
)
_HASHED = (dict, set, frozenset)
_FEATURES = ("FixedLenFeature", "VarLenFeature", "FixedLenSequenceFeature", "RaggedFeature")
_BUILT_IN = (BuiltinFunctionType, MethodWrapperType)
_NUMBERS = SCALARS | {int, float, bool}
_KINDS: set[type] = set()
_LOOKED_AT = 16
_OF_INSTANCES = ("__dict__", "__weakref__")


class _Call(threading.local):
    lookups: Sequence[Container[Any]] = ()
    """The sets, dicts and constants of the function that this thread is in."""


_call = _Call()


class _Text:
    """The members of a subclass of `str` or of `np.bytes_`, as NumPy reads any other subclass of
    bytes as a number. They are copied in, since NumPy crashes on a scalar with another first base.
    """

    # So that an array leaves a comparison to this.
    __array_priority__ = 1000

    plain: ClassVar[Callable[[Any], Any]]

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, bytes | str):
            return bool(encode(self) == encode(other))
        if isinstance(other, np.ndarray) and other.dtype.kind in "OSUT":
            return self._as_array() == other.astype(object)
        return self.plain() == other

    def __ne__(self, other: Any) -> Any:
        equal = self == other
        return not equal if type(equal) is bool else ~equal

    def __hash__(self) -> int:
        """ASCII has one hash in both forms. Other text has its own, unless the function holds this
        very text as a key in the other form alone."""
        plain = self.plain()
        if plain.isascii() or any(plain in keys for keys in _call.lookups):
            return hash(plain)
        other = encode(plain) if type(plain) is str else plain.decode("utf-8", "surrogateescape")
        return hash(other if any(other in keys for keys in _call.lookups) else plain)

    def _as_array(self) -> Any:
        return objects([self], 1).reshape(())

    def __array_function__(self, fn: Any, _: Any, args: Any, options: Any) -> Any:
        as_given = _Text._as_array if fn.__name__ in _COMPARING else _plain
        return fn(*(as_given(a) if type(a) in _KINDS else _plain(a) for a in args), **options)

    def __repr__(self) -> str:
        return repr(self.plain())

    def __str__(self) -> str:
        return str(self.plain())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(plain := self.plain()), (plain,)


@cache
def _converter(base: type) -> Callable[[Any], Any]:
    def convert(text: Any) -> Any:
        # NumPy would cut these zeros off, and only binary data ends in one.
        return text if text[-1:] == zero else kind(text)

    def giving_text(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **options: Any) -> Any:
            result = method(*args, **options)
            if isinstance(result, list | tuple):
                return type(result)(map(convert, result))
            return convert(result) if type(result) is base else result

        return call

    zero = b"\0" if base is bytes else "\0"
    members: dict[str, Any] = {name: giving_text(getattr(base, name)) for name in _GIVING_TEXT}
    members |= {"plain": bytes.__bytes__ if base is bytes else str.__str__}
    members |= {name: v for name, v in vars(_Text).items() if name not in _OF_INSTANCES}
    kind = type(base.__name__, (np.bytes_ if base is bytes else str,), members | {"__slots__": ()})
    _KINDS.add(kind)
    return convert


def _swapped(value: Any, converters: dict[type, Callable[[Any], Any]]) -> Any:
    kind = type(value)
    if kind in converters:
        return converters[kind](value)
    if kind is dict:
        return {k: v if type(v) in _NUMBERS else _swapped(v, converters) for k, v in value.items()}
    if isinstance(value, tuple):
        return nests.rebuild(value, [_swapped(part, converters) for part in value])
    if kind is np.ndarray and value.dtype == object:
        cells = [_swapped(cell, converters) for cell in value.flat]
        return objects(cells, value.size).reshape(value.shape)
    return value


def _plain(value: Any) -> Any:
    """A function's result, with plain strings in place of those subclasses."""
    kind = type(value)
    if kind in _NUMBERS:
        return value
    if kind in _KINDS:
        return value.plain()
    if kind is list:
        return value if _NUMBERS.issuperset(map(type, value)) else list(map(_plain, value))
    if kind is tuple or isinstance(value, dict) or hasattr(kind, "_make"):
        return nests.rebuild(value, list(map(_plain, nests.parts_of(value))))
    if kind is np.ndarray and value.dtype == object:
        return objects(map(_plain, value.flat), value.size).reshape(value.shape)
    return value


def strings_in(element: Any) -> set[type]:
    """Which of `bytes` and `str` the elements beside this one hold."""
    kind = type(element)
    if kind is np.ndarray:
        if element.dtype != object:
            return set()
        return strings_in(element.flat[0] if element.size else None)
    if kind is bytes or kind is str:
        return {kind}
    if element is None:
        return {bytes, str}
    if kind in _NUMBERS or not nests.is_nest(element):
        return set()
    return set().union(*map(strings_in, nests.parts_of(element)))


class Comparing:
    """Calls a function with strings of the types `bases` that are equal to both forms."""

    def __init__(self, fn: Callable[..., Any], bases: set[type], lookups: list[Any]) -> None:
        self._fn, self.bases, self._lookups = fn, bases, lookups
        self._converters = {base: _converter(base) for base in bases}

    def __call__(self, *args: Any) -> Any:
        converters, outer = self._converters, _call.lookups
        _call.lookups = self._lookups
        try:
            return _plain(self._fn(*[_swapped(arg, converters) for arg in args]))
        finally:
            _call.lookups = outer


def _within(values: Iterable[Any], depth: int = 3) -> Iterable[Any]:
    """These values, and the first few items, keys and values of the containers among them."""
    for value in values:
        yield value
        if isinstance(value, np.ndarray) and value.dtype.kind in "OSUT":
            yield from value.flat[:_LOOKED_AT].tolist()
        elif isinstance(value, (list, tuple, *_HASHED)) and depth:
            parts = [value, value.values()] if isinstance(value, dict) else [value]
            yield from _within([x for part in parts for x in islice(part, _LOOKED_AT)], depth - 1)


def _kinds(values: Iterable[Any]) -> set[type]:
    strings = (value for value in _within(values) if isinstance(value, bytes | str))
    return {bytes if isinstance(value, bytes) else str for value in strings}


def _is_lookup(value: Any) -> bool:
    """A parser's dict of features is none, and its records would all be copied for nothing."""
    first = next(iter(value.values()), None) if isinstance(value, dict) else None
    return isinstance(value, _HASHED) and type(first).__name__ not in _FEATURES


def comparing_text(fn: Callable[..., Any], code: Any) -> Comparing | None:
    """What to call in place of `fn`, if the function `code`, which it runs, might compare text."""
    functions, values = reached(code)
    usages = [usage(function.__code__) for function in functions]
    constants = [constant for used in usages for constant in used.constants]
    built_in = [value for value in values if isinstance(value, _BUILT_IN)]
    names = {value.__name__ for value in built_in}.union(*(used.names for used in usages))
    values += (getattr(value, "__self__", None) for value in built_in)
    lookups = [value for value in _within(values) if _is_lookup(value)]
    # The types of string that the rows may be compared with. An unknown value may be a str.
    met = _kinds(key for keys in lookups for key in islice(keys, _LOOKED_AT))
    unseen = names & _COMPARING and not (met and names & _COMPARING == {"get"})
    for function, used in zip(functions, usages, strict=True):
        met |= _kinds(used.compared)
        known = variables(function) | defaults(function)
        for value in map(known.get, used.compared_with):
            met |= (found := _kinds([value]))
            unseen = unseen or not (found or type(value) in _NUMBERS)
    if unseen:
        met |= {str, *_kinds([*values, *constants])}
    if not met:
        return None
    # A set may also be built as the function runs, from its strings or from their encodings.
    loose = [each for each in _within([*constants, *values], 1) if isinstance(each, bytes | str)]
    lookups += [c for c in constants if type(c) is frozenset]
    lookups.append({encode(text) if "encode" in names else text for text in loose})
    return Comparing(fn, {bytes if kind is str else str for kind in met}, lookups)
