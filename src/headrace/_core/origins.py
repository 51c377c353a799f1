"""Where the images that were read last came from, so that an error can name one after any stages.

A `bytes` keeps its identity on its way, so no element has to carry a name. An id is used again once
its object is gone, so the size must agree too.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

_KEPT = 1 << 14
_generations: list[dict[int, tuple[int, Any, Any]]] = [{}, {}]


def remember(contents: Sequence[bytes], starts: Iterable[Any], ends: Iterable[Any]) -> None:
    """Each one's name is its start and its end, which are joined only when it is needed."""
    if len(_generations[0]) >= _KEPT:
        _generations[:] = {}, _generations[0]
    names = zip(map(len, contents), starts, ends, strict=False)
    _generations[0].update(zip(map(id, contents), names, strict=True))


def origin_of(content: bytes | memoryview) -> str:
    """It is "" if that is not known."""
    for known in list(_generations):
        if (found := known.get(id(content))) and found[0] == len(content) > 1:
            return f"{found[1]}{found[2]}"
    return ""
