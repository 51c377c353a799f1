"""Asking a source for some of its items."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from headrace._core.errors import SpecError


def fetcher(source: Any, rows: list[int]) -> Callable[[int], Any]:
    """A function that gives each of these rows, when it is called for them in turn."""
    if not getattr(source, "__getitems__", None):
        return source.__getitem__  # type: ignore[no-any-return]
    try:
        fetched = source.__getitems__(rows.copy())
        fetched = fetched if isinstance(fetched, Mapping) else list(fetched)
    except Exception:  # One by one, only the rows at fault fail.
        return lambda row: source.__getitems__([row])[0]
    if isinstance(fetched, Mapping):
        raise SpecError("__getitems__ must return a list with an item for each index, not a dict")
    if len(fetched) != len(rows):
        raise SpecError(
            f"__getitems__ must return one item for each index, but it got {len(rows)} and "
            f"returned {len(fetched)}"
        )
    remaining = iter(fetched)
    return lambda _: next(remaining)
