"""Telling a loop's variable from a setting that a function is meant to follow.

tf.data traces a function at once, so a lambda in a loop keeps that round's values. Python would
give every round the last. Here a variable stays live until the same code is added with another
value of it. From then on the earlier stages keep theirs, and so does the new one while they exist.
"""

from __future__ import annotations

import copy
import dis
import sys
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import count
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakSet, WeakValueDictionary, finalize

from headrace._plan.functions.code import function_of, is_helper, usage, variables
from headrace._plan.functions.traced import is_tf_function
from headrace._plan.random_state import nesting

_COMPARED_BY_VALUE = (int, float, str, bytes)
_DEPTH = 4
_WIDTH = 64
_numbers = count()


class Capture:
    """A value that a variable had, shared by the stages with one code that were added meanwhile."""

    __slots__ = ("__weakref__", "siblings", "superseded", "value")

    changes = 0
    """Takes a new value whenever one may have become `kept`, or ceased to be."""
    _ticks = count(1)

    def __init__(self, value: Any, before: Capture | None) -> None:
        self.value, self.superseded = value, False
        self.siblings: WeakSet[Capture] | None = None
        """All captures of this variable and code, once there are several."""
        if before:
            self.siblings = before.siblings = before.siblings or WeakSet([before])
            self.siblings.add(self)
            before.superseded = True
            Capture.changes = next(self._ticks)

    @property
    def kept(self) -> bool:
        return self.superseded or len(self.siblings or ()) > 1

    def has(self, value: Any) -> bool:
        alike = type(value) is type(self.value) and type(value) in _COMPARED_BY_VALUE
        return value is self.value or (alike and value == self.value)

    def __del__(self) -> None:
        if self.superseded:
            type(self).changes = next(self._ticks)


Captures = dict[Hashable, Capture]
"""The key is the address of the variable."""

_latest: WeakValueDictionary[Hashable, Capture] = WeakValueDictionary()
# A stage that is dropped at once must not hide the earlier ones from those that follow it.
_earliest: WeakValueDictionary[Hashable, Capture] = WeakValueDictionary()


def _address(fn: FunctionType, name: str) -> Hashable:
    enclosed = fn.__code__.co_freevars
    if fn.__closure__ and name in enclosed:
        return id(fn.__closure__[enclosed.index(name)])
    return id(fn.__globals__), name


def _parts_of(fn: Any) -> dict[Any, Any]:
    """What a function's wrapper holds: a `partial`, a method, or an object such as a `Compose`."""
    if isinstance(fn, partial):
        return {"": fn.func, **dict(enumerate(fn.args)), **fn.keywords}
    if type(fn) in (list, tuple):
        return dict(enumerate(fn)) if len(fn) <= _WIDTH else {}
    if isinstance(fn, MethodType):
        return {"": fn.__func__}
    if type(fn) is FunctionType or isinstance(fn, type) or not callable(fn):
        return {}
    if is_tf_function(fn):
        return {"": fn.python_function}
    return {"": function_of(fn), **getattr(fn, "__dict__", {})}


def _functions_in(fn: Any, top: FunctionType | None, depth: int = _DEPTH) -> Iterator[FunctionType]:
    if type(fn) is FunctionType:
        yield from [fn] * (fn is top or is_helper(fn, top))
    for part in _parts_of(fn).values() if depth else ():
        yield from _functions_in(part, top, depth - 1)


def captures_of(fn: Any, top: FunctionType | None) -> Captures:
    """What a function and its helpers read and never assign to."""
    own = type(fn) is FunctionType
    if not own and top and not is_helper(top, None):  # It is a library's wrapper.
        top = None
    functions = [fn] if own else list(_functions_in(fn, top))
    values, assigned = {}, set[Hashable]()
    # The stages that a `flat_map` makes of one element have no bearing on any others.
    code = nesting.call, *(usage(function.__code__).outline for function in functions)
    for function in functions:
        assigned.update(_address(function, name) for name in usage(function.__code__).assigned)
        for name, value in variables(function).items():
            values[_address(function, name)] = value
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


class Pinned:
    """With `live`, the copy shares all other variables with the original, and works for as long as
    this object exists. Without, it has a copy of the globals, and is for storing."""

    def __init__(self, fn: Any, top: FunctionType | None, captures: Captures, live: bool) -> None:
        self._top, self._captures, self._live = top, captures, live
        self._copies: dict[FunctionType, FunctionType] = {}
        self.function = self._rewrapped(fn, top)

    def _rewrapped(self, fn: Any, own: FunctionType | None, depth: int = _DEPTH) -> Any:
        if not any(_functions_in(fn, self._top, depth)):
            return fn
        if type(fn) is FunctionType:
            return self._copy(fn)
        parts = {key: self._rewrapped(part, None, depth - 1) for key, part in _parts_of(fn).items()}
        if type(fn) in (list, tuple):
            return type(fn)(parts.values())
        inner = parts.pop("")
        if isinstance(fn, partial):
            return partial(inner, *map(parts.pop, range(len(fn.args))), **parts)
        if isinstance(fn, MethodType):
            return MethodType(inner, fn.__self__)
        if is_tf_function(fn):
            return sys.modules["tensorflow"].function(inner, fn.input_signature)
        if is_helper(own, None):  # Unpickling its class here may have replaced the method since.
            inner = self._copy(own)
        if any(part is not vars(fn)[name] for name, part in parts.items()):
            vars(fn := copy.copy(fn)).update(parts)
        return MethodType(inner, fn) if inner in self._copies.values() else fn

    def _copy(self, fn: FunctionType) -> FunctionType:
        if fn in self._copies:
            return self._copies[fn]
        code, own = fn.__code__, {}
        for name in (*usage(code).globals, *code.co_freevars):
            capture = self._captures.get(_address(fn, name))
            if capture and (capture.kept or is_helper(capture.value, self._top)):
                own[name] = capture.value
        cells = {
            name: CellType() if name in own else cell
            for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True)
        }
        names, scope = {name: name for name in own if name not in cells}, fn.__globals__
        if self._live:
            # Python stores to a global only in a true module's dict, so the values go there too.
            names = {name: f"_{name}, as stage {next(_numbers)} has it" for name in names}
            code = _renamed(code, names)
            for name in names.values():
                finalize(self, scope.pop, name, None).atexit = False
        else:
            scope = dict(scope)
        made = FunctionType(code, scope, fn.__name__, fn.__defaults__, tuple(cells.values()))
        made.__kwdefaults__, made.__dict__ = fn.__kwdefaults__, fn.__dict__
        self._copies[fn] = made
        for name, value in own.items():
            value = self._copy(value) if is_helper(value, self._top) else value
            if name in cells:
                cells[name].cell_contents = value
            else:
                scope[names[name]] = value
        return made


def _renamed(code: CodeType, new: dict[str, str]) -> CodeType:
    """It reads these globals by other names. An attribute with such a name keeps it."""
    names, steps = list(code.co_names), bytearray(code.co_code)
    uses = [step for step in dis.get_instructions(code) if step.opcode in dis.hasname]
    for name in new.keys() & names:
        loads = [step for step in uses if step.argval == name and step.opname == "LOAD_GLOBAL"]
        if len(loads) == sum(step.argval == name for step in uses):
            names[names.index(name)] = new[name]
            continue
        for step in loads:  # The lowest bit of its argument is a flag.
            steps[step.offset + 1] = len(names) << 1 | steps[step.offset + 1] & 1
        names.append(new[name])
    constants = (_renamed(c, new) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_code=bytes(steps), co_names=tuple(names), co_consts=tuple(constants))
