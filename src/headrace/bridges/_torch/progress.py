"""Where a loader's pass starts, and how far it has come."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from headrace._plan.protocol import Position
from headrace._plan.ranks import State

_MOST_UNUSED = 2
"""A trainer may have read one batch ahead, and be at work on another."""


@dataclass(frozen=True)
class Checkpoint:
    epoch: int
    step: int = 0
    ended: bool = False
    states: list[State] = field(default_factory=list)
    """The iterator states for this rank. Without any, a pass finds its step by counting."""

    def position(self) -> Position:
        return {"step": self.step, "at": None, "first": self.step} if self.step else None


class Progress:
    """A loader keeps this and not its iterator, so that leaving a loop frees the workers."""

    def __init__(self, start: Checkpoint, unused: Callable[[bool], int] | None) -> None:
        self.start, self.steps, self.ended = start, start.step, False
        self.states: deque[Callable[[], State] | None] = deque([None], _MOST_UNUSED + 1)
        """After each of the latest steps. None stands for the start."""
        self._unused = unused
        self.is_open = unused is not None
        """Whether a loop may still be reading it. A trainer's pass is so from the start."""

    def latest(self) -> tuple[Callable[[], State] | None, bool]:
        """The state after the last batch that was used, and whether the pass had ended."""
        unused = min(self._unused(self.ended), len(self.states) - 1) if self._unused else 0
        return self.states[-1 - unused], self.ended and not unused


class History:
    """The latest pass, and the one whose loop it may be inside, as validation is in training's."""

    def __init__(self) -> None:
        self._latest: Progress | None = None
        self._outer: Progress | None = None

    def current(self) -> Progress | None:
        latest, outer = self._latest, self._outer
        return outer if outer and outer.is_open and not (latest and latest.is_open) else latest

    def move_to(self, progress: Progress) -> None:
        if progress is not self._latest:
            self._outer, self._latest = self.current(), progress

    def leave(self) -> None:
        """Says that no loop is reading, though an iterator may have been kept."""
        self._latest, self._outer = self.current(), None
        if self._latest:
            self._latest.is_open = False
