"""The shell's braces, with which WebDataset's users name their shards."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from itertools import product

from headrace._core.errors import ArgumentError

_BRACES = re.compile(r"\{([0-9]{1,18}\.\.[0-9]{1,18}|[^{},]*,[^{}]*)\}")
_MOST_PATHS = 1_000_000


def expand_braces(pattern: str) -> list[str]:
    """`{008..011}` counts, with its zeros, and `{a,b}` lists. A file of that very name wins."""
    if os.path.lexists(pattern):
        return [pattern]
    texts = _BRACES.split(pattern)
    choices = [_choices(text) if at % 2 else [text] for at, text in enumerate(texts)]
    if math.prod(map(len, choices)) > _MOST_PATHS:
        raise ArgumentError(f"the braces give more than the limit of {_MOST_PATHS:,} paths")
    return list(map("".join, product(*choices)))


def _choices(text: str) -> Sequence[str]:
    if "," in text:
        return text.split(",")
    bounds = text.split("..")
    width = max(map(len, bounds)) if any(re.match("0.", bound) for bound in bounds) else 0
    first, last = map(int, bounds)
    step = 1 if first <= last else -1
    return [str(n).zfill(width) for n in range(first, last + step, step)[: _MOST_PATHS + 1]]
