"""What the stages of one iteration have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from headrace._core.errors import ArgumentError
from headrace._core.settings import Settings, settings
from headrace._plan.random_state import Pass, RandomState, Salts, Seeds, key_of
from headrace._plan.recorder import Drops, Recorder

if TYPE_CHECKING:
    from headrace._storage.reads import Reads


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)
R = TypeVar("R")

POSITION_BYTES = 24_000


@dataclass(frozen=True, slots=True)
class Run:
    seeds: Seeds
    settings: Settings = field(default_factory=settings)
    salts: Salts = field(default_factory=dict)
    counted: Pass | None = None
    """What the random stages know of this pass, unless its epoch was named."""
    lane: tuple[int, int] | None = None
    """The count and index of the lane that this is in, where each lane is that partition."""
    passes: tuple[int, ...] = ()
    """How far each enclosing `repeat` is."""
    stops: tuple[list[bool], ...] = ()
    """The work is to be given up once any of these lists is not empty."""
    dry: bool = False
    """Whether this is a dry run, which must use up no pipe and write no file."""
    replicated: bool = False
    """Whether other processes make the same rows, and so none may use up a pipe."""
    check_files: bool = True
    position_bytes: int = POSITION_BYTES
    """What one stage may add to its position, to resume with less work."""
    recorder: Recorder | None = None
    drops: Drops | None = None
    reads: Reads | None = None
    """Told of the files that the user's functions read."""
    kept: dict[object, Any] | None = None
    delegate: Callable[[Any], Any] | None = None
    """Gives what runs in a stage's place, so that other processes can call its function."""
    carried: dict[object, Any] | None = None
    """Where stages are started anew for each piece of a pass: what they keep between those."""
    validators: tuple[Callable[[Any], None], ...] = ()
    """These check each dataset that is made from an element, which a check of the plan cannot
    see."""

    def key(self, random_state: RandomState, *salt: int | str) -> int:
        seed, epoch = self.seeds[random_state]
        if not random_state.varies:
            return key_of(seed, *salt)
        return key_of(seed, *salt, "epoch", epoch, *self.passes)

    def repeating(self, done: int) -> Run:
        return replace(self, passes=(*self.passes, done)) if self.seeds else self

    def divided(self, positions: int) -> Run:
        """For stages of which a state holds this many positions. Each may save a few numbers."""
        if positions < 2:
            return self
        return replace(self, position_bytes=max(self.position_bytes // positions, 256))

    def pinned(self) -> Run:
        """Always the first epoch: what a cache holds must not depend on when it was filled."""
        first = {random_state: (seed, 0) for random_state, (seed, _) in self.seeds.items()}
        return replace(self, seeds=first, passes=(), validators=())

    def validated_by(self, validate: Callable[[Any], None]) -> Run:
        return replace(self, validators=(*self.validators, validate))

    def stopped_by(self, stop: list[bool]) -> Run:
        return replace(self, stops=(*self.stops, stop))

    def inside(
        self, owner: RandomState, random_states: Sequence[RandomState], number: int
    ) -> Seeds:
        """For a dataset made from element `number`. It is made anew on resuming, with other
        drawn seeds, so those are derived from `owner`, whose seed the state holds.

        A stage that was made for the element has a seed of its own. One that serves every element
        keeps its seed, as a cache after it needs, and has another epoch for each."""
        seed, epoch = self.seeds[owner]
        seeds = {}
        for at, random_state in enumerate(random_states):
            own = random_state.per_element
            seeds[random_state] = (
                key_of(seed, at, number if own else 0) if random_state.drawn else random_state.seed,
                epoch if own else key_of(epoch, number),
            )
            if random_state.varies:
                owner.seeds_others = True
        return seeds

    def timer(self) -> Callable[[Callable[[], R]], R]:
        """Runs a call on another thread, where a profile counts it toward the running stage."""
        timed = partial(self.recorder.timed, self.recorder.current()) if self.recorder else call
        reads = self.reads
        return (lambda work: timed(partial(reads.during, work))) if reads else timed

    def wait(self, block: Callable[[], R]) -> R:
        """Runs a call that waits for another thread, which a profile counts toward no stage."""
        return self.recorder.timed(None, block) if self.recorder else block()

    @contextmanager
    def keep(self, owner: object, make: Callable[[], C]) -> Iterator[C]:
        """A costly resource, such as processes. Within a scope, `owner` gets the same one in each
        pass."""
        if self.kept is None:
            with closing(make()) as made:
                yield made
        else:
            if owner not in self.kept:
                self.kept[owner] = make()
            yield self.kept[owner]

    @contextmanager
    def reporting_drops(self) -> Iterator[Run]:
        """Logs them as a pass ends or is broken off. An inner dataset's count toward the outer."""
        if self.drops:
            yield self
        else:
            with closing(Drops()) as drops:
                yield replace(self, drops=drops)

    @contextmanager
    def scope(self) -> Iterator[Run]:
        if self.counted and self.counted.out_of_step:
            raise ArgumentError(
                "an earlier pass over this dataset was broken off, as by next(iter(ds)) or take, "
                "so this process may be an epoch ahead of those that read the other shares, and "
                "rows would be lost. Name the epoch, with iterator(epoch=n) or with set_epoch(n) "
                "after to_torch, or look at a dataset that is built separately"
            )
        kept: dict[object, Any] = {}
        try:
            yield replace(self, kept=kept)
        finally:
            for resource in list(kept.values()):
                resource.close()
