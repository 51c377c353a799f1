"""A user's function as a stage holds it."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType, FunctionType
from typing import Any

from headrace._plan.functions.arguments import Arguments
from headrace._plan.functions.captures import Capture, captures_of
from headrace._plan.functions.code import function_of
from headrace._plan.functions.pinning import Pinned
from headrace._plan.functions.text import Comparing, comparing_text, strings_in
from headrace._plan.random_state import nesting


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

    def ready(self, row: Any = None) -> Callable[..., Any]:
        """The plain callable for rows like this one, so that a loop has no further overhead."""
        if self._changes != (changes := Capture.changes):
            if self._kept != (kept := [each for each in self._captures.values() if each.kept]):
                self._pinned.append(pinned := Pinned(self.given, self._top, self._captures, True))
                self._plain = pinned.function if kept else self.given
                self._kept, self._comparing = kept, ...
            self._changes = changes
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


def held(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn` for a stage to keep. One of headrace's own stays as it is."""
    if type(fn) is UserFunction:
        return fn
    function = function_of(fn)
    ours = function and function.__globals__.get("__name__", "").startswith("headrace.")
    return fn if ours else UserFunction(fn, function)


def ready(fn: Callable[..., Any], row: Any = None) -> Callable[..., Any]:
    return fn.ready(row) if type(fn) is UserFunction else fn


def given(fn: Any) -> Any:
    return fn.given if type(fn) is UserFunction else fn


def stored(fn: Any) -> Any:
    return fn.stored() if type(fn) is UserFunction else fn
