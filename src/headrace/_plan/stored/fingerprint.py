"""A digest of all that decides a plan's output, as far as that can be seen from outside.

It is the same in every process. Where it errs, it tells equal plans apart, which only costs time.
"""

from __future__ import annotations

import copyreg
import dis
import hashlib
import io
import json
import os
import re
import sys
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import Field
from functools import (
    cached_property,  # noqa: TID251 - it is found in users' classes.
    partial,
)
from itertools import filterfalse, pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from headrace._core.tensors import is_tensor, on_host_if_possible
from headrace._plan.functions.code import codes_in, enclosed, is_library
from headrace._plan.functions.traced import is_tf_function, python_of
from headrace._plan.handle import Handle
from headrace._plan.node import Node
from headrace._plan.random_state import RandomState
from headrace._plan.stored.encoding import Encoder
from headrace._storage.files import File, stamps_of
from headrace._storage.urls import address_of, is_url

_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"})
_ADDING = frozenset({"append", "extend", "add"})


class Fingerprint(Encoder):
    """Of the plan as it is when this is made, and of its files as they are when `key` is asked."""

    def __init__(self, plan: Any) -> None:
        super().__init__()
        self._files: list[str] = []
        self.named: list[str] = []
        """Files that a `str` or `Path` in it names. They may be outputs, so are not in the key."""
        self._own = os.urandom(16).hex()
        """What a pipe or an iterator holds is never the same as for another plan."""
        self.sources = ""
        """Tells apart the open files and the iterators, which the key knows only by type."""
        self._objects: list[Any] = []
        """Each is described once and in turn, so that cycles and depth do no harm."""
        self._places: dict[int, int] = {}
        forms = [self.value(plan)]
        for found in self._objects:
            forms.append(super().value(self._outline(found)))
        self.digest = self.buffer(json.dumps([self.parts, forms]).encode())
        del self.parts, self._objects, self._numbers, self._seen

    def key(self) -> str:
        stamps = [(path, self._stamp(path)) for path in filterfalse(is_url, self._files)]
        key = self.buffer(json.dumps([self.digest, stamps]).encode())[:32]
        # Remote files are known by their listing, so as not to open each.
        if urls := list(filter(is_url, self._files)):
            known = key, list(map(address_of, urls)), stamps_of(urls)
            key = self.buffer(ascii(known).encode())[:32]
        return key

    def _stamp(self, path: str) -> Any:
        try:
            return File(path).stamp or self._own
        except (OSError, ValueError):
            return None

    def paths(self) -> list[str]:
        return list(map(str, self._files))

    def buffer(self, data: bytes | memoryview) -> str:
        return hashlib.sha256(data).hexdigest()

    def value(self, value: Any) -> Any:
        if not hasattr(value, "__class__"):  # A proxy that would make `isinstance` raise.
            return type(value).__name__
        if _names_a_file(value):
            self._files.append(os.fsdecode(value))
        elif _may_be_a_path(value) and os.path.isfile(value):
            self.named.append(os.fsdecode(value))
        mutable = isinstance(value, list | dict)
        return self.foreign(value) if mutable else super().value(value)

    def foreign(self, value: Any) -> Any:
        if id(value) not in self._places:
            self._places[id(value)] = len(self._objects)
            self._objects.append(value)
        return {"object": self._places[id(value)]}

    def needs(self, item: Any) -> Sequence[Any]:
        return (item._node,) if isinstance(item, Handle) else super().needs(item)

    def part(self, item: Any) -> Any:
        if isinstance(item, RandomState):  # A seed that was drawn is as good as any other.
            return [None if item.drawn else self.value(item.seed), item.varies]
        if isinstance(item, Handle):
            return self.value(item._node)
        self._files += item.files()
        return [super().part(item), len(self._files)]

    def keeps(self, field: Field[Any], value: Any) -> bool:
        counts = not field.metadata.get("tuning") or isinstance(value, Node)
        return counts and super().keeps(field, value)

    def column(self, items: Sequence[Any]) -> Any:
        if items and _names_a_file(items[0]):
            self._files += (os.fsdecode(item) for item in items if type(item) is bytes)
        return super().column(items)

    def _outline(self, value: Any) -> Any:
        """What tells `value` from others, as a value that holds the next objects to describe."""
        if type(value) in (list, dict):
            return value
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, FunctionType):
            return _function(value)
        if isinstance(value, CodeType):
            return _code(value)
        if isinstance(value, ModuleType):
            return value.__name__, _version(value.__name__)
        if isinstance(value, type):
            return _class(value)
        if isinstance(value, property):
            return value.fget
        if isinstance(value, cached_property):
            return value.func
        if hasattr(type(value), "_fingerprinted"):
            return (value._fingerprinted(),)
        if is_tf_function(value) and not isinstance(value, partial):  # Tracing changes it.
            return python_of(value), repr(value.input_signature)
        if weights := _weights(value):
            return type(value), weights
        described = _instance(value)
        if described[1] is None:
            self._note_source(value)
        return described

    def _note_source(self, value: Any) -> None:
        if isinstance(value, io.IOBase):
            if isinstance(name := getattr(value, "name", None), str | PurePath):
                self.named.append(os.fspath(name))
                self.sources += f"{name}\n"
        elif any(hasattr(type(value), name) for name in ("__next__", "iter_batches")):
            self.sources += self._own


def _weights(value: Any) -> Any:
    """The frameworks' tensors and layers pickle differently in each process."""
    kind = type(value)
    if hasattr(kind, "__torch_function__") and is_tensor(value):
        return [on_host_if_possible(value)]
    if hasattr(kind, "get_weights") and hasattr(kind, "get_config"):
        config = re.sub(r"_\d+\b|\d{12,}", "", repr(value.get_config()))  # Names and addresses.
        words = value.get_vocabulary() if hasattr(kind, "get_vocabulary") else ()
        return config, value.get_weights(), list(map(str, words))
    return None


def _names_a_file(value: Any) -> bool:
    """Paths may be data to a plan, as in `from_tensor_slices(paths).interleave(...)`."""
    return type(value) is bytes and os.path.isfile(value)


def _may_be_a_path(value: Any) -> bool:
    return isinstance(value, PurePath) or (type(value) is str and ("." in value or "/" in value))


def _is_users(module: Any) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return module is sys.modules["__main__"] or bool(file and not is_library(file))


def _version(module: str | None) -> str:
    package = sys.modules.get((module or "").partition(".")[0])
    return str(getattr(package, "__dict__", {}).get("__version__"))


def _code(code: CodeType) -> tuple[Any, ...]:
    """Without its file and lines, so that it can be moved."""
    counts = code.co_argcount, code.co_kwonlyargcount, code.co_varnames
    return code.co_code, code.co_consts, code.co_names, code.co_exceptiontable, counts


def _function(fn: FunctionType) -> tuple[Any, ...]:
    code = fn.__code__
    own = code, fn.__defaults__, fn.__kwdefaults__, vars(fn).get("__wrapped__")
    cells = enclosed(fn)
    if is_library(code.co_filename):
        return own, cells, _version(fn.__module__)
    followers: defaultdict[str, set[Any]] = defaultdict(set)
    for inner in codes_in(code):
        for step, after in pairwise(dis.get_instructions(inner)):
            if step.opname in _LOADS:
                is_attribute = after.opname in ("LOAD_ATTR", "LOAD_METHOD")
                followers[step.argval].add(after.argval if is_attribute else None)
    names = sorted({name for inner in codes_in(code) for name in inner.co_names})
    used = {}
    for name, attributes in followers.items():
        value = cells[name] if name in cells else fn.__globals__.get(name)
        # A log that the function only adds to cannot change what it returns.
        if not (type(value) in (list, set, deque) and attributes <= _ADDING):
            used[name] = _reached(value, names, ())
    return own, used, vars(fn)


def _reached(value: Any, names: list[str], within: tuple[ModuleType, ...]) -> Any:
    """Of a user's own module, the members that the code may be naming."""
    if not isinstance(value, ModuleType) or value in within or not _is_users(value):
        return value
    members = vars(value)
    return {n: _reached(members[n], names, (*within, value)) for n in names if n in members}


def _class(cls: type) -> tuple[Any, ...]:
    module = sys.modules.get(cls.__module__)
    if module is not None and not _is_users(module):
        return cls.__module__, cls.__qualname__, _version(cls.__module__)
    members = {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith(("__", "_abc_")) or isinstance(member, FunctionType)
    }
    return cls.__qualname__, cls.__bases__, members


def _instance(value: Any) -> tuple[Any, ...]:
    """What pickle would keep. A lock or a connection, which it cannot, is known by its type."""
    kind = type(value)
    state: Any = None
    with suppress(Exception):
        reducer = copyreg.dispatch_table.get(kind)
        state = reducer(value) if reducer else value.__reduce_ex__(4)
        if not isinstance(state, str):
            state = (*state[:3], *(list(items or ()) for items in state[3:5]))
    if isinstance(state, tuple):
        return kind, state
    wrapped = value.__func__ if isinstance(value, staticmethod | classmethod) else None
    return kind, state, wrapped, getattr(value, "__dict__", {}).get("__wrapped__")
