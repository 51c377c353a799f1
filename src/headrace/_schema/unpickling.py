"""Reads a pickle as a description of the calls that it asks for. None of them is made.

Nothing is imported, hashed or copied, so time and memory follow the pickle's length, whatever it
says. The caller interprets the description, and looks only as deep as it expects.
"""

from __future__ import annotations

import pickletools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

Name = tuple[str, str]


@dataclass(slots=True, eq=False, repr=False)
class Global:
    name: Name


@dataclass(slots=True, eq=False, repr=False)
class Instance:
    """The result of a call, with what was then put in it. A dict's keys and values alternate."""

    name: Name
    arguments: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] = field(default_factory=list)


DICT, SET = ("builtins", "dict"), ("builtins", "set")

_VALUES = frozenset(
    {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT", "NONE"}
    | {"STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"}
    | {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}
)
_TAKEN = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
_MARKED = frozenset(
    {"TUPLE", "LIST", "DICT", "FROZENSET", "APPENDS", "SETITEMS", "ADDITEMS", "POP_MARK"}
)


def describe(pickled: bytes, allowed: Callable[[str, str], Name]) -> Any:
    """`allowed` gives the canonical name of a global, or raises. Bad input is a ValueError."""
    try:
        return _run(pickletools.genops(pickled), allowed, len(pickled))
    except (IndexError, KeyError, OverflowError, DeprecationWarning):
        raise ValueError("the pickle is damaged") from None


def _run(steps: Iterator[Any], allowed: Callable[[str, str], Name], size: int) -> Any:
    stack: list[Any] = []
    below: list[list[Any]] = []
    memo: dict[int, Any] = {}
    for opcode, given, _ in steps:
        step, taken = opcode.name, []
        if step in _MARKED:
            taken, stack = stack, below.pop()
        elif step in _TAKEN:
            taken = [stack.pop() for _ in range(_TAKEN[step])][::-1]
        match step:
            case _ if step in _VALUES:
                stack.append(given)
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                place = len(memo) if given is None else given
                if not 0 <= place <= size:
                    raise ValueError("the pickle numbers more objects than it could hold")
                memo[place] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[given])
            case "MARK":
                below.append(stack)
                stack = []
            case "NEWTRUE" | "NEWFALSE":
                stack.append(step == "NEWTRUE")
            case "EMPTY_TUPLE" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(taken))
            case "EMPTY_LIST" | "LIST":
                stack.append(taken)
            case "EMPTY_DICT" | "DICT":
                stack.append(Instance(DICT, items=taken))
            case "EMPTY_SET" | "FROZENSET":
                stack.append(Instance(SET, items=taken))
            case "APPEND" | "APPENDS":
                expect(stack[-1], list).extend(taken)
            case "SETITEM" | "SETITEMS" | "ADDITEMS":
                expect(stack[-1], Instance).items.extend(taken)
            case "GLOBAL" | "INST":
                module, _, name = given.partition(" ")
                stack.append(Global(allowed(module, name)))
                if step == "INST":
                    raise ValueError("the pickle holds an instance of an old-style class")
            case "STACK_GLOBAL":
                name, module = expect(stack.pop(), str), expect(stack.pop(), str)
                stack.append(Global(allowed(module, name)))
            case "REDUCE" | "NEWOBJ":
                arguments = expect(stack.pop(), tuple)
                stack.append(Instance(expect(stack.pop(), Global).name, arguments))
            case "BUILD":
                state = stack.pop()
                expect(stack[-1], Instance).state = state
            case "POP":
                stack.pop()
            case "PROTO" | "FRAME" | "POP_MARK" | "STOP":
                pass
            case _:
                raise ValueError(f"the pickle has the instruction {step}, which is not allowed")
    return stack.pop()


def expect(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        wanted = {Instance: "an object", Global: "a class"}.get(kind, kind.__name__)
        raise ValueError(f"the pickle has {type_name(value)} in place of {wanted}")
    return value


def type_name(value: Any) -> str:
    """It leaves out the contents, which may be nested without end."""
    return ".".join(value.name) if isinstance(value, Global | Instance) else type(value).__name__
