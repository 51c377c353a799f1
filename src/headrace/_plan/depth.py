"""How long a chain of stages may be. Each takes frames of the stack as it calls the one before."""

from __future__ import annotations

import sys

from headrace._core.errors import ArgumentError

MOST_STAGES = 500
SHALLOW = 32
"""Python's usual stack has room for this many."""
_FRAMES_A_STAGE = 16
_OTHER_FRAMES = 1000


def make_room(depth: int) -> None:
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
