"""The arguments that `partial` or a default has bound to a function, which a state compares."""

from __future__ import annotations

from functools import partial
from itertools import chain, count, islice
from typing import Any

import numpy as np

from headrace._plan.functions.code import defaults, function_of

_GLANCED_AT = 64


def _summary(value: Any) -> Any:
    """A summary of a value, which changes when a log, a counter or a cache is written to."""
    if isinstance(value, np.ndarray):
        return value.flat[:_GLANCED_AT].tobytes()
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return len(value), list(map(id, islice(items, _GLANCED_AT)))
    return len(value) if isinstance(value, set) else None


class Arguments:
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
