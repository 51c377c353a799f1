"""What a user's function refers to, read from its bytecode. Nothing of the user's is run."""

from __future__ import annotations

import dis
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from inspect import getattr_static
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeGuard

_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_VARIABLES = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_FAST_BORROW")
_BOOKKEEPING = ("EXTENDED_ARG", "PRECALL", "PUSH_NULL")
_MISSING = object()


class Usage(NamedTuple):
    """Of a function's code, and of the lambdas and comprehensions within it."""

    outline: int
    """Equal for the same code on another line."""
    names: frozenset[str]
    """The globals, attributes and imports that it names."""
    chains: tuple[tuple[str, ...], ...]
    """Each variable that it reads, followed by the attributes that it takes of it."""
    globals: tuple[str, ...]
    assigned: frozenset[str]
    """The globals and enclosing variables that it assigns to."""
    constants: tuple[Any, ...]
    compared: tuple[Any, ...]
    """The constants on the right of `==`, `!=` and `in`."""
    compared_with: frozenset[str]
    """The variables there. An empty name stands for any other expression."""


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


@lru_cache(maxsize=4096)
def usage(code: CodeType) -> Usage:
    codes = list(codes_in(code))
    chains: list[list[str]] = []
    globals_, assigned, compared, compared_with = set(), set(), [], set()
    for inner in codes:
        chain, before = None, None
        for step in dis.get_instructions(inner):
            op, name = step.opname, step.argval
            if op in _BOOKKEEPING:
                continue
            if op in _VARIABLES or op.startswith("LOAD_FAST"):
                # Newer versions of Python load two locals in one step.
                *others, chain = ([each] for each in (name if type(name) is tuple else [name]))
                chains += *others, chain
            elif op in _ATTRIBUTES and chain:
                chain.append(name)
            else:
                chain = None
            if op == "LOAD_GLOBAL":
                globals_.add(name)
            elif op == "STORE_GLOBAL" or (op == "STORE_DEREF" and name in code.co_freevars):
                assigned.add(name)
            elif op == "CONTAINS_OP" or (op == "COMPARE_OP" and name in ("==", "!=")):
                assert before
                if before.opname in _CONSTANTS:
                    compared.append(before.argval)
                else:
                    compared_with.add(before.argval if before.opname in _VARIABLES else "")
            before = step
    constants = tuple(c for inner in codes for c in inner.co_consts if not isinstance(c, CodeType))
    return Usage(
        hash((constants, *((inner.co_code, inner.co_names, inner.co_freevars) for inner in codes))),
        frozenset(name for inner in codes for name in inner.co_names),
        tuple(dict.fromkeys(map(tuple, chains))),
        tuple(sorted(globals_)),
        frozenset(assigned),
        constants,
        tuple(compared),
        frozenset(compared_with),
    )


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders += sys.modules["headrace"].__path__
    return ("<frozen", *(os.path.join(folder, "") for folder in folders))


def is_library(file: str) -> bool:
    return file.startswith(_library_folders()) or "site-packages" in file


def function_of(fn: Any) -> FunctionType | None:
    """The Python function that calling `fn` runs."""
    while type(fn) is not FunctionType:
        if isinstance(fn, partial):
            fn = fn.func
        elif isinstance(fn, MethodType):
            fn = fn.__func__
        elif type(fn := getattr(type(fn), "__call__", None)) is not FunctionType:  # noqa: B004
            return None
    return fn


def is_helper(fn: Any, of: FunctionType | None) -> TypeGuard[FunctionType]:
    """Whether it is a function of the user's, who may have installed their code as a package."""
    if type(fn) is not FunctionType:
        return False
    return bool(of and fn.__globals__ is of.__globals__) or not is_library(fn.__code__.co_filename)


def enclosed(fn: FunctionType) -> dict[str, Any]:
    """The variables of enclosing functions that it reads, as they are now."""
    found = {}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has not been assigned yet.
            found[name] = cell.cell_contents
    return found


def variables(fn: FunctionType) -> dict[str, Any]:
    """Those and its globals."""
    names, scope = usage(fn.__code__).globals, fn.__globals__
    return {name: scope[name] for name in names if name in scope} | enclosed(fn)


def defaults(fn: FunctionType) -> dict[str, Any]:
    names = fn.__code__.co_varnames[: fn.__code__.co_argcount]
    given = zip(reversed(names), reversed(fn.__defaults__ or ()), strict=False)
    return dict(given) | (fn.__kwdefaults__ or {})


def reached(fn: Any) -> tuple[list[FunctionType], list[Any]]:
    """The user's functions that calling `fn` may run, and the values that those name."""
    top, functions = function_of(fn), []
    values: dict[int, Any] = {}
    bound: dict[tuple[int, str], MethodType] = {}
    pending = [fn]
    methods: list[Any]
    for value in pending:
        if id(value) in values:
            continue
        values[id(value)] = value
        if isinstance(value, partial):
            pending += value.func, *value.args, *value.keywords.values()
            continue
        if isinstance(value, MethodType):
            pending.append(owner := value.__self__)
            methods = [value.__func__]
        elif type(value) is FunctionType:
            owner, methods = None, [value]
        else:
            owner, kind = value, value if isinstance(value, type) else type(value)
            if isinstance(value, ModuleType) or kind.__module__ in ("builtins", "numpy"):
                continue
            methods = [getattr(kind, name, None) for name in ("__call__", "__init__", "__iter__")]
        for method in methods:
            if is_helper(method, top):
                functions.append(method)
                pending += _named_by(method, owner, bound)
    return functions, list(values.values())


def _named_by(
    fn: FunctionType, owner: Any, bound: dict[tuple[int, str], MethodType]
) -> Iterator[Any]:
    known = variables(fn) | defaults(fn)
    if owner is not None and fn.__code__.co_argcount:
        known[fn.__code__.co_varnames[0]] = owner
    for root, *attributes in usage(fn.__code__).chains:
        value = known.get(root, _MISSING)
        for name in attributes:
            if value is _MISSING:
                break
            yield value
            holder, value = value, _attribute(value, name)
            if type(value) is FunctionType and not isinstance(holder, ModuleType):
                # One object for each method, so that methods which call each other end the search.
                value = bound.setdefault((id(holder), name), MethodType(value, holder))
        if value is not _MISSING:
            yield value


def _attribute(value: Any, name: str) -> Any:
    if isinstance(value, ModuleType):
        return vars(value).get(name, _MISSING)
    return getattr_static(value, name, _MISSING)
