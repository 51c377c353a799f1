"""Whether a generator function reads from something that cannot be read twice.

Only reading could prove that, and reading is what loses the rows. So this looks at what the
function can reach: its closure, the globals that it names, its arguments and their attributes.
"""

from __future__ import annotations

import dis
import io
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count, islice, pairwise
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from headrace._core.values import SCALARS
from headrace._plan.functions.code import codes_in, defaults, enclosed

_DEPTH = 4
_WIDTH = 16
_OBJECTS = 256

_REWINDS = frozenset({"execute", "seek", "rewind", "reset"})
_REMOVES = frozenset({"pop", "popleft", "popitem"})
_CONTAINERS = (list, tuple, dict, set, deque)
_PLAIN = SCALARS | {np.ndarray, bytes, str, float, bool, range, type, type(None)}


class Reachable(NamedTuple):
    streams: list[Any]
    """The iterators, open files and queues, and the containers that it takes items out of."""
    counters: list[Any]
    """Its numbers and strings, any of which may say how far it has read, or what to read."""


class _Names(NamedTuple):
    used: tuple[str, ...]
    rewound: frozenset[str]
    emptied: frozenset[str]


_NONE = _Names((), frozenset(), frozenset())


@lru_cache(256)
def _names(code: CodeType) -> _Names:
    calls = [
        (owner.argval, method.argval)
        for each in codes_in(code)
        for owner, method in pairwise(dis.get_instructions(each))
        if method.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(owner.argval, str)
    ]
    return _Names(
        tuple(dict.fromkeys(name for each in codes_in(code) for name in each.co_names)),
        frozenset(owner for owner, method in calls if method in _REWINDS),
        frozenset(owner for owner, method in calls if method in _REMOVES),
    )


def reach(fn: Any, args: tuple[Any, ...]) -> Reachable:
    if not _PLAIN.issuperset(map(type, args)):
        fn = partial(fn, *args)
    found, seen = Reachable([], []), {id(sys.stdout), id(sys.stderr)}
    pending = [("", fn, _NONE, 0)]
    for name, value, names, depth in islice(pending, _OBJECTS):
        if type(value) in (int, float, bool, str):
            found.counters.append(value)
        elif type(value) not in _PLAIN and id(value) not in seen:
            seen.add(id(value))
            if _is_stream(value) or (name in names.emptied and _is(value, _CONTAINERS)):
                if name not in names.rewound:
                    found.streams.append(value)
            elif depth < _DEPTH:
                names = _with_own(names, value)
                pending += [(*part, names, depth + 1) for part in _parts(name, value, names)]
    return found


def places_of(streams: list[Any]) -> list[Any]:
    """Each stream's position, which shows that a file was rewound or a cursor has a new query."""
    places = []
    for stream in streams:
        try:
            if _is(stream, io.IOBase):
                places.append(stream.tell() == 0)
            else:  # SQLite makes this object once for each query. Other drivers may at each look.
                described = getattr(stream, "description", None)
                places.append(described is getattr(stream, "description", None) and described)
        except (OSError, ValueError):  # A text file does not tell while it is iterated over.
            places.append(False)
    return places


def _is(value: Any, kinds: Any) -> bool:
    """Unlike `isinstance`, this wakes no lazy proxy."""
    return issubclass(type(value), kinds)


def _is_stream(value: Any) -> bool:
    kind = type(value)
    if kind is FunctionType:
        return False
    if issubclass(kind, io.IOBase):
        try:
            return bool(value.readable())
        except ValueError:  # It is closed.
            return False
    if kind is not count and hasattr(kind, "__next__"):
        # An `__iter__` that does more than return its object is taken to start it again.
        code = getattr(getattr(kind, "__iter__", None), "__code__", None)
        return not (code and code.co_names)
    return any(hasattr(kind, name) for name in ("get_nowait", "fetchone", "recv"))


def _with_own(names: _Names, value: Any) -> _Names:
    """`names`, with the names that a function, or an object's methods of those names, use."""
    kind = type(value)
    if kind is partial or kind is MethodType:
        return _with_own(names, value.func if kind is partial else value.__func__)
    if kind is FunctionType:
        return _joined(_names(value.__code__), names)
    if (kind.__dictoffset__ or hasattr(kind, "__slots__")) and not issubclass(kind, type):
        methods = ["__call__", "__iter__", *names.used]
        for name in islice(methods, _OBJECTS):
            if type(method := getattr(kind, name, None)) is FunctionType:
                names = _joined(_names(method.__code__), names)
                methods += [name for name in names.used if name not in methods]
    return names


def _joined(one: _Names, other: _Names) -> _Names:
    if other is _NONE:
        return one
    used = tuple(dict.fromkeys(one.used + other.used))
    return _Names(used, one.rewound | other.rewound, one.emptied | other.emptied)


def _parts(name: str, value: Any, names: _Names) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if kind is FunctionType:
        yield from enclosed(value).items()
        yield from defaults(value).items()
        yield from _named(value.__globals__, _names(value.__code__))
    elif kind is partial:
        given = getattr(getattr(value.func, "__code__", None), "co_varnames", ())
        yield "", value.func
        yield from zip((*given, *[""] * len(value.args)), value.args, strict=False)
        yield from value.keywords.items()
    elif issubclass(kind, ModuleType):
        # A library's functions would lead through all of it.
        yield from (part for part in _named(vars(value), names) if not callable(part[1]))
    elif issubclass(kind, _CONTAINERS):
        items = dict.values(value) if issubclass(kind, dict) else value
        yield from ((name, item) for item in list(islice(items, _WIDTH)))
    elif kind in (MethodType, BuiltinMethodType, MethodWrapperType):
        yield "", getattr(value, "__func__", None)
        if value.__name__ not in _REWINDS:
            yield "", value.__self__
    elif kind.__dictoffset__ and not issubclass(kind, type):
        yield from _named(getattr(value, "__dict__", {}), names)
    elif hasattr(kind, "__slots__"):
        for slot, member in _named(vars(kind), names):
            if type(member) is MemberDescriptorType:
                with suppress(AttributeError):
                    yield slot, member.__get__(value)


def _named(space: Any, names: _Names) -> Iterator[tuple[str, Any]]:
    return ((name, space[name]) for name in names.used if name in space)
