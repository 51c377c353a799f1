"""DataLoader workers within a rank, whose states hold for other counts of workers and ranks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from headrace._core.errors import ArgumentError, StateError
from headrace._plan import state as states
from headrace._plan.adapting import adapted
from headrace._plan.cursor import Cursor
from headrace._plan.indices import EVERY, Strides
from headrace._plan.iterator import States
from headrace._plan.node import Node, Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.ranks import ranked, step_of, stepping
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.traits import Traits
from headrace.bridges._torch.epochs import Seeds


@operator("rank_worker", stored=False)
class RankWorker(Stage):
    """A loader asks worker 0 first, so a position says which step was the loader's `first`."""

    num_workers: int = field(metadata={"elastic": True})
    index: int = field(metadata={"elastic": True})
    instead: Node | None = None
    """A plan with the positions of the input, which is run in its place."""

    def traits(self) -> Traits:
        return Traits(counts=True)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        step, upstream, first = (at["step"], at["at"], at["first"]) if at else (0, None, 0)
        strides = Strides(self.num_workers, (first + self.index) % self.num_workers, 1).since(step)
        done, more = 0, {"first": first}
        if at and "alone" in at:  # The first worker gives every step.
            strides, more = EVERY.since(step), more | {"alone": True}
            if self.index:
                return
        with Cursor(select(self.instead or self.source, strides), run, upstream) as source:
            while chunk := source.pull(demand.want, demand.most):
                yield chunk[0], stepping(chunk[1], strides, done, **more)
                done += len(chunk[0])


def resumed(
    node: Node, given: States, check_files: bool, strict: bool = True
) -> tuple[Seeds, Position]:
    """The start of a new loader's pass."""
    if not ranked(node):
        raise ArgumentError(
            "resume is for a dataset with for_rank, where for_rank(0, 1) will do. "
            "Otherwise use the load_state_dict of a StatefulDataLoader"
        )
    listed = list(map(_latest, given if isinstance(given, list | tuple) else [given]))
    worker = RankWorker(node, 1, 0)
    listed = listed if strict else adapted(worker, listed, check_files)
    seeds, position, _ = states.load(worker, listed, check_files)
    if position:
        position["first"] = position["step"]
    return [list(draw) for draw in seeds.values()], position


def _latest(state: Any) -> Any:
    """Of a loader's workers, the one that gave the last batch knows where all are."""
    if isinstance(state, Mapping) and state.get("_steps_since_snapshot"):
        raise StateError(
            "this loader's state was taken between snapshots. Leave snapshot_every_n_steps at 1, "
            "or save at a multiple of it"
        )
    return max(_within(state), key=lambda own: step_of(own.get("position")), default=state)


def _within(state: Any) -> list[Any]:
    if not isinstance(state, Mapping):
        return []
    return [state] if "format" in state else [s for part in state.values() for s in _within(part)]
