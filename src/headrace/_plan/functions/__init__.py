"""A user's function as a stage holds it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, count, islice
from types import EllipsisType, FunctionType
from typing import Any

import numpy as np

from headrace._core.specs import UNSEEN, Spec
from headrace._plan.functions.captures import Capture, Pinned, captures_of
from headrace._plan.functions.code import defaults, function_of
from headrace._plan.functions.text import Comparing, comparing_text, strings_in
from headrace._plan.functions.traced import Graphs, is_tf_function, needs_tensors, owning, untraced
from headrace._plan.random_state import nesting

_GLANCED_AT = 64


class UserFunction:
    """Plan JSON and fingerprints have the plain function that `stored` gives."""

    def __init__(self, given: Callable[..., Any], top: FunctionType | None) -> None:
        self.given, self._top, self._plain = given, top, given
        self._captures = captures_of(given, top)
        self._changes = -1
        self._kept: list[Capture] = []
        self._pinned: list[Pinned] = []
        """Earlier copies are kept too, since a pass may still be calling them."""
        self._comparing: Comparing | EllipsisType | None = ...
        # A state does not describe the stages of an inner dataset.
        self.arguments = None if nesting.call else Arguments(given)

    def stored(self) -> Callable[..., Any]:
        if not any(capture.kept for capture in self._captures.values()):
            return self.given
        fn: Callable[..., Any] = Pinned(self.given, self._top, self._captures, False).function
        return fn

    def _with_captures(self) -> Callable[..., Any]:
        if self._changes != (changes := Capture.changes):
            if self._kept != (kept := [each for each in self._captures.values() if each.kept]):
                self._pinned.append(pinned := Pinned(self.given, self._top, self._captures, True))
                self._plain = pinned.function if kept else self.given
                self._kept, self._comparing = kept, ...
            self._changes = changes
        return self._plain

    def ready(self, row: Any = None) -> Callable[..., Any]:
        """The plain callable for rows like this one, so that a loop has no further overhead."""
        self._with_captures()
        if (comparing := self._comparing) is ...:
            # An inner dataset's function is soon gone, and reading its code takes longer than it.
            if self.arguments is None and not strings_in(row):
                return self._plain
            comparing = self._comparing = comparing_text(self._plain, self.stored())
        return comparing if comparing and comparing.bases & strings_in(row) else self._plain

    def __call__(self, *args: Any) -> Any:
        if self._changes == Capture.changes and self._comparing is None:
            return self._plain(*args)
        return self.ready(args)(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return held, (self.stored(),)


class Traced(UserFunction):
    """A `tf.function`, which gets tensors."""

    def __init__(self, given: Callable[..., Any], top: FunctionType | None, takes: Spec) -> None:
        super().__init__(given, top)
        self._takes, self._graphs = takes, Graphs(given, takes)

    def stored(self) -> Callable[..., Any]:
        fn: Callable[..., Any] = untraced(super().stored())
        return fn

    def ready(self, row: Any = None) -> Graphs:
        graphs, plain = self._graphs, self._with_captures()
        # A graph has kept the values of the variables. In a fork, it would repeat its draws.
        if graphs.process != os.getpid() or not (plain is graphs.fn or graphs.is_traced):
            self._graphs = Graphs(plain, self._takes)
        return self._graphs


def held(fn: Callable[..., Any], source: Any = None) -> Callable[..., Any]:
    """`fn` for a stage to keep, whose input is the node `source`. One of headrace's own stays as it
    is."""
    if isinstance(fn, UserFunction):
        return fn
    function = function_of(fn)
    if is_tf_function(fn):
        return Traced(owning(fn), function, source.spec(guess=False) if source else UNSEEN)
    ours = function and function.__globals__.get("__name__", "").startswith("headrace.")
    return fn if ours else UserFunction(fn, function)


def ready(fn: Callable[..., Any], row: Any = None) -> Callable[..., Any]:
    return fn.ready(row) if isinstance(fn, UserFunction) else fn


def for_any_row(fn: Callable[..., Any], row: Any) -> Callable[..., Any]:
    """As `ready`, but a function that may compare text is still shown each row."""
    plain = ready(fn, row)
    return fn if isinstance(fn, UserFunction) and fn._comparing is not None else plain


def given(fn: Any) -> Any:
    return fn.given if isinstance(fn, UserFunction) else fn


def stored(fn: Any) -> Any:
    return fn.stored() if isinstance(fn, UserFunction) else fn


def trace(fn: Any) -> None:
    """Traces a `tf.function` of an element now, as tf.data would, if its input's spec is known."""
    if isinstance(fn, Traced):
        fn.ready().output_spec()


def advice(error: Exception, stage_values: Iterable[Any]) -> str:
    """What to tell the user about an error in a stage that holds these values."""
    if not (any(type(value) is UserFunction for value in stage_values) and needs_tensors(error)):
        return ""
    return "A plain function gets NumPy values. To give it tensors, decorate it with @tf.function."


def _summary(value: Any) -> Any:
    """A summary of a value, which changes when a log, a counter or a cache is written to."""
    if isinstance(value, np.ndarray):
        return value.flat[:_GLANCED_AT].tobytes()
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return len(value), list(map(id, islice(items, _GLANCED_AT)))
    return len(value) if isinstance(value, set) else None


class Arguments:
    """Those that `partial` or a default has bound to a function, which a state compares."""

    def __init__(self, fn: Any) -> None:
        function = function_of(fn)
        self._bound = defaults(function) if function else {}
        if isinstance(fn, partial):
            code = function.__code__ if function and function is fn.func else None
            names = chain(code.co_varnames[: code.co_argcount] if code else (), map(str, count(1)))
            self._bound |= dict(zip(names, fn.args, strict=False)) | fn.keywords
        self._glances = list(map(_summary, self._bound.values()))

    def settled(self) -> dict[str, Any]:
        """The arguments, except those that the function may be writing to: any that was empty when
        the stage was added, or has changed since."""
        return {
            name: value
            for (name, value), then in zip(self._bound.items(), self._glances, strict=True)
            if then == _summary(value) and not (isinstance(value, list | dict | set) and not value)
        }
