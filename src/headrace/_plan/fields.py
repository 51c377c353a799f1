"""A node as data: its checked fields, its inputs, its copies and its name in errors."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from copy import copy
from dataclasses import (
    KW_ONLY,
    MISSING,
    FrozenInstanceError,
    dataclass,
    field,
    fields,
    make_dataclass,
    replace,
)
from functools import wraps
from itertools import chain
from typing import Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

from headrace._core import maps
from headrace._core.blocks import Failure, Item
from headrace._core.errors import ArgumentError
from headrace._plan import checks, functions
from headrace._plan.random_state import RandomState

T = TypeVar("T")
R = TypeVar("R", bound="Frozen")

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_set = object.__setattr__

# Each stage of a chain takes frames of the stack as it calls the one before.
MOST_STAGES = 500
_SHALLOW = 32
"""Python's usual stack has room for this many."""
_FRAMES_A_STAGE = 16
_OTHER_FRAMES = 1000


def arg(check: checks.Check[T], default: Any = MISSING, **metadata: bool) -> T:
    """A field that is checked when the node is made. A `tuning` one cannot change the output. A
    `changeable` one may differ from a state's, as `changes.py` says."""
    made: T = field(default=default, metadata={"check": check, **metadata})
    return made


def link(*, kw_only: Any = MISSING, default_factory: Any = MISSING, **metadata: Any) -> Any:
    """A field that holds an input, a tuple of inputs, or the stage's `RandomState`."""
    metadata["link"] = True
    return field(kw_only=kw_only, default_factory=default_factory, metadata=metadata)


def state(factory: Callable[[], T], *, init: Literal[False] = False) -> T:
    """A field for what the stage learns as it runs. It is never stored or copied."""
    return field(init=init, default_factory=factory)


def per_node(compute: Callable[[R], T]) -> Callable[[R], T]:
    """Keeps a function's result with the node, as `cached_property` does for a method."""

    @wraps(compute)
    def cached(node: R) -> T:
        memo: dict[Any, T] = node.memo
        return memo[compute] if compute in memo else memo.setdefault(compute, compute(node))

    return cached


def _make_room(depth: int) -> None:
    # `for_rank` and loaders' workers run longer plans than the user's, but of plainer stages.
    needed = _OTHER_FRAMES + _FRAMES_A_STAGE * min(depth, MOST_STAGES)
    if sys.getrecursionlimit() < needed:
        sys.setrecursionlimit(needed)


def require_allowed(depth: int) -> None:
    if depth > MOST_STAGES:
        raise ArgumentError(
            f"a chain may have {MOST_STAGES} stages, and this one would be longer. If a loop adds "
            "them, put the loop in one function, or give a list to zip or sample_from_datasets"
        )


def _users_line() -> str:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith((_PACKAGE, "<string>")):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition(os.sep)[2]}:{frame.f_lineno}"


def function_name(fn: Any) -> str:
    fn = functions.given(fn)
    fn = getattr(fn, "func", fn)  # As `functools.partial` has it.
    return str(getattr(fn, "__name__", type(fn).__name__))


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field, link, state))
def abstract(cls: type[T]) -> type[T]:
    """Makes a dataclass of a base of operators. Compiling its methods would be most of the time of
    an import, so `Frozen` has those that freeze it, and `__init__` waits for its first call."""
    made: Any = dataclass(init=False, eq=False, repr=False, match_args=False)(cls)

    def compile_init(self: Any, /, *args: Any, **named: Any) -> None:
        own = [(each.name, each.type, copy(each)) for each in fields(made)]
        methods = {"__post_init__": None}  # Its presence has `__init__` call that of `self`.
        twin = make_dataclass(
            cls.__name__, own, namespace=methods, frozen=True, eq=False, repr=False
        )
        made.__init__ = vars(twin)["__init__"]
        made.__init__(self, *args, **named)

    made.__init__ = compile_init
    return cls


@abstract
class Frozen:
    """No operator overrides any of this but `label`."""

    _: KW_ONLY
    name: str | None = field(default=None, metadata={"tuning": True})
    origin: str = field(default_factory=_users_line, metadata={"tuning": True})
    most_threads: int | None = field(default=None, metadata={"tuning": True})
    """From `with_options`. The last stage that has one sets it for the plan, and 0 for none."""

    kind: ClassVar[str]
    _checks: ClassVar[tuple[tuple[str, checks.Check[Any]], ...]]
    _links: ClassVar[tuple[str, ...]]

    inputs: tuple[Any, ...] = field(init=False)
    random_states: tuple[RandomState, ...] = field(init=False)
    """Those of this stage and all before it."""
    depth: int = field(init=False)
    """The stages of the longest chain that ends in this one."""
    memo: dict[Any, Any] = field(init=False)
    """What has been worked out for it, by the function that did so. See `per_node`."""
    _original: Any = field(init=False, default=None)
    _principal: Frozen | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        own = vars(self)
        if self.name is not None:
            checks.text("name", self.name)
        for name, check in self._checks:
            value = check(name, own[name])
            own[name] = functions.held(value, own.get("source")) if callable(value) else value
        inputs: tuple[Frozen, ...] = ()
        random: tuple[RandomState, ...] = ()
        for name in self._links:
            value = own[name]
            if isinstance(value, Frozen):
                inputs += (value,)
            elif isinstance(value, RandomState):
                random += (value,)
            elif isinstance(value, tuple):
                inputs += tuple(part for part in value if isinstance(part, Frozen))
        if len(inputs) == 1 and not random:
            random = inputs[0].random_states
        elif inputs:
            random = tuple(dict.fromkeys(chain(*[node.random_states for node in inputs], random)))
        own["inputs"], own["random_states"], own["memo"] = inputs, random, {}
        own["depth"] = depth = 1 + max([node.depth for node in inputs]) if inputs else 1
        if depth > _SHALLOW:
            _make_room(depth)

    def __setattr__(self, name: str, value: object = None) -> None:
        raise FrozenInstanceError(f"cannot change {name!r} of a stage")

    __delattr__ = __setattr__

    @property
    def original(self) -> Self:
        """The stage in the user's plan that this is a copy of, or this itself."""
        return self._original or self

    def altered(self, **changes: Any) -> Self:
        """A copy that a profile counts as this stage."""
        return self.copied_as(replace(self, **changes))

    def copied_as(self, other: R) -> R:
        _set(other, "_original", self.original)
        return other

    def with_inputs(self, new: Mapping[Any, Any]) -> dict[str, Any]:
        """The changes that exchange each input which is a key of `new`."""

        def swapped(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(swapped, value))
            return new.get(value, value) if isinstance(value, Frozen) else value

        return {name: swapped(getattr(self, name)) for name in self._links}

    def stand_in(self, helper: R) -> R:
        """Marks a node that does part of this stage's work, so that its errors name this one."""
        _set(helper, "_principal", self)
        return helper

    def arguments(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.init}

    def functions(self) -> list[Callable[..., Any]]:
        return [functions.given(value) for value in self.arguments().values() if callable(value)]

    def label(self) -> str:
        names = ", ".join(map(function_name, self.functions()))
        return self.kind + f"({names})" * bool(names) + f" {self.name!r}" * bool(self.name)

    def where(self) -> str:
        return f"{self.label()}, added at {self.origin}"

    def annotate_error(self, error: Exception) -> Exception:
        """`error`, with a note that says where in the pipeline it arose."""
        if isinstance(error, StopIteration):  # It would pass for the end of the data.
            cause, error = error, RuntimeError("the function raised StopIteration")
            error.__cause__ = cause
        note = f"Raised in {(self._principal or self).where()}."
        if note not in getattr(error, "__notes__", ()):
            if not hasattr(error, "__notes__") and (
                advice := functions.advice(error, vars(self).values())
            ):
                error.add_note(advice)
            error.add_note(note)
        return error

    def annotate_errors(self, items: Iterator[Item]) -> Generator[Item, None, None]:
        try:
            for item in items:
                if isinstance(item, Failure):
                    item.error = self.annotate_error(item.error)
                yield item
        except Exception as error:
            self.annotate_error(error)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        # A function's memory map is copied, since it may be going to a machine without the file.
        dumps = cloudpickle.dumps if self.functions() else maps.dumps
        # Inputs stay with the outer pickler, which keeps a shared one shared.
        given = self.arguments()
        links = {name: given.pop(name) for name in self._links}
        return _unpickle, (type(self), links, dumps(given))


def _unpickle(cls: type[Frozen], links: dict[str, Any], pickled: bytes) -> Frozen:
    _ = sys.modules["headrace"].Dataset  # A stage may give datasets as its elements.
    return cls(**links, **pickle.loads(pickled))
