"""What the stages of one iteration have in common."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from headrace._core.settings import Settings, settings
from headrace._plan.chance import Chance, key_of

if TYPE_CHECKING:
    from headrace._plan.node import Node
    from headrace._plan.profile import Recorder


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)
R = TypeVar("R")

_counting = threading.RLock()


def _forget_holder() -> None:
    global _counting
    _counting = threading.RLock()


# Not a hook before and one after: a fork that waits for this import would run only the second.
os.register_at_fork(after_in_child=_forget_holder)


@dataclass(frozen=True, slots=True)
class Run:
    draws: Mapping[Chance, tuple[int, int]]
    """The seed and epoch of each random stage."""
    settings: Settings = field(default_factory=settings)
    passes: tuple[int, ...] = ()
    """How far each enclosing `repeat` is."""
    stops: tuple[list[bool], ...] = ()
    """The work is to be given up once any of these lists is not empty."""
    trial: bool = False
    """Whether this only looks, and so must use up no pipe and write no file."""
    resumed: bool = False
    """Whether this goes on where another run stopped."""
    twinned: bool = False
    """Whether other processes make the same rows, and so none may use up a pipe."""
    check_files: bool = True
    recorder: Recorder | None = None
    kept: dict[object, Any] | None = None
    vets: tuple[Callable[[Node], None], ...] = ()
    """Shown each dataset that is made from an element, which no check of the plan could see."""

    @staticmethod
    def counted(chances: Sequence[Chance]) -> Run:
        """The next epoch."""
        with _counting:
            run = Run({chance: (chance.seed, chance.epoch) for chance in chances})
            for chance in chances:
                chance.epoch += 1
        return run

    @staticmethod
    def looking(chances: Sequence[Chance]) -> Run:
        return Run({chance: (chance.seed, chance.epoch) for chance in chances}, trial=True)

    def key(self, chance: Chance, *salt: int | str) -> int:
        seed, epoch = self.draws[chance]
        if not chance.varies:
            return key_of(seed, *salt)
        return key_of(seed, *salt, "epoch", epoch, *self.passes)

    def repeating(self, done: int) -> Run:
        return replace(self, passes=(*self.passes, done)) if self.draws else self

    def pinned(self) -> Run:
        """Always the first epoch: what a cache holds must not depend on when it was filled."""
        first = {chance: (seed, 0) for chance, (seed, _) in self.draws.items()}
        return replace(self, draws=first, passes=(), vets=())

    def vetted_by(self, vet: Callable[[Node], None]) -> Run:
        return replace(self, vets=(*self.vets, vet))

    def stopped_by(self, stop: list[bool]) -> Run:
        return replace(self, stops=(*self.stops, stop))

    def inside(self, owner: Chance, chances: Sequence[Chance], number: int) -> Run:
        """For a dataset made from element `number`. It is made anew on resuming, with other
        drawn seeds, so those are derived from `owner`, whose seed the state holds.

        A stage that was made for the element has a seed of its own. One that serves every element
        keeps its seed, as a cache after it needs, and has another epoch for each."""
        seed, epoch = self.draws[owner]
        draws = {}
        for at, chance in enumerate(chances):
            own = chance.per_element
            draws[chance] = (
                key_of(seed, at, number if own else 0) if chance.drawn else chance.seed,
                epoch if own else key_of(epoch, number),
            )
        return replace(self, draws=draws)

    def timer(self) -> Callable[[Callable[[], R]], R]:
        """Runs a call on another thread, where a profile counts it toward the running stage."""
        return partial(self.recorder.timed, self.recorder.current()) if self.recorder else call

    def wait(self, block: Callable[[], R]) -> R:
        """Runs a call that waits for another thread, which a profile counts toward no stage."""
        return self.recorder.timed(None, block) if self.recorder else block()

    @contextmanager
    def keep(self, owner: object, make: Callable[[], C]) -> Iterator[C]:
        """Something costly. Within a scope, `owner` gets the same one in each pass."""
        if self.kept is None:
            with closing(make()) as made:
                yield made
        else:
            if owner not in self.kept:
                self.kept[owner] = make()
            yield self.kept[owner]

    @contextmanager
    def scope(self) -> Iterator[Run]:
        kept: dict[object, Any] = {}
        try:
            yield replace(self, kept=kept)
        finally:
            for resource in list(kept.values()):
                resource.close()
