"""Telling a loop's variable from a setting that a function is meant to follow.

tf.data traces a function at once, so a lambda in a loop keeps that round's values. Python would
give every round the last. Here a variable stays live until the same code is added with another
value of it. From then on the earlier stages keep theirs, and so does the new one while they exist.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from headrace._plan.functions.code import function_of, is_helper, usage, variables
from headrace._plan.random_state import nesting

_COMPARED_BY_VALUE = (int, float, str, bytes)
_DEPTH = 4
_WIDTH = 64


class Capture:
    """A value that a variable had, shared by the stages with one code that were added meanwhile."""

    __slots__ = ("__weakref__", "siblings", "superseded", "value")

    changes = 0
    """Rises whenever one may have become `kept`, or ceased to be."""

    def __init__(self, value: Any, before: Capture | None) -> None:
        self.value, self.superseded = value, False
        self.siblings: WeakSet[Capture] | None = None
        """All captures of this variable and code, once there are several."""
        if before:
            self.siblings = before.siblings = before.siblings or WeakSet([before])
            self.siblings.add(self)
            before.superseded = True
            Capture.changes += 1

    @property
    def kept(self) -> bool:
        return self.superseded or len(self.siblings or ()) > 1

    def has(self, value: Any) -> bool:
        alike = type(value) is type(self.value) and type(value) in _COMPARED_BY_VALUE
        return value is self.value or (alike and value == self.value)

    def __del__(self) -> None:
        if self.superseded:
            type(self).changes += 1


Captures = dict[Hashable, Capture]
"""The key is the address of the variable."""

_latest: WeakValueDictionary[Hashable, Capture] = WeakValueDictionary()
# A stage that is dropped at once must not hide the earlier ones from those that follow it.
_earliest: WeakValueDictionary[Hashable, Capture] = WeakValueDictionary()


def address(fn: FunctionType, name: str) -> Hashable:
    enclosed = fn.__code__.co_freevars
    if fn.__closure__ and name in enclosed:
        return id(fn.__closure__[enclosed.index(name)])
    return id(fn.__globals__), name


def parts_of(fn: Any) -> dict[Any, Any]:
    """What a function's wrapper holds: a `partial`, a method, or an object such as a `Compose`."""
    if isinstance(fn, partial):
        return {"": fn.func, **dict(enumerate(fn.args)), **fn.keywords}
    if type(fn) in (list, tuple):
        return dict(enumerate(fn)) if len(fn) <= _WIDTH else {}
    if isinstance(fn, MethodType):
        return {"": fn.__func__}
    if type(fn) is FunctionType or isinstance(fn, type) or not callable(fn):
        return {}
    if hasattr(type(fn), "get_concrete_function"):  # A `tf.function`.
        return {"": getattr(fn, "python_function", None)}
    return {"": function_of(fn), **getattr(fn, "__dict__", {})}


def functions_in(fn: Any, top: FunctionType | None, depth: int = _DEPTH) -> Iterator[FunctionType]:
    if type(fn) is FunctionType:
        yield from [fn] * (fn is top or is_helper(fn, top))
    for part in parts_of(fn).values() if depth else ():
        yield from functions_in(part, top, depth - 1)


def captures_of(fn: Any, top: FunctionType | None) -> Captures:
    """What a function and its helpers read and never assign to."""
    own = type(fn) is FunctionType
    if not own and top and not is_helper(top, None):  # It is a library's wrapper.
        top = None
    functions = [fn] if own else list(functions_in(fn, top))
    values, assigned = {}, set[Hashable]()
    # The stages that a `flat_map` makes of one element have no bearing on any others.
    code = nesting.call, *(usage(function.__code__).outline for function in functions)
    for function in functions:
        assigned.update(address(function, name) for name in usage(function.__code__).assigned)
        for name, value in variables(function).items():
            values[address(function, name)] = value
            if is_helper(value, top) and value not in functions:
                functions.append(value)
    captures = {}
    for place, value in values.items():
        if place not in assigned:
            key = code, place
            capture = _latest.get(key) or _earliest.get(key)
            if capture is None or capture.superseded or not capture.has(value):
                if capture:
                    _earliest.setdefault(key, capture)
                capture = _latest[key] = Capture(value, capture)
            captures[place] = capture
    return captures
