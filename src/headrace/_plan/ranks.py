"""What a state knows of ranks, and how the states of one world become a position in another.

Two kinds of dict may stand in a position. `{"step": n, "at": ...}` follows `n` global batches, and
any rank can go on from it. `{"lanes": {index: ...}}` has the position of each lane that was run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from typing import Any, cast

from headrace._core.errors import ArgumentError, StateError
from headrace._plan import checks
from headrace._plan.indices import Strides
from headrace._plan.node import Node, Stage, abstract
from headrace._plan.protocol import After, Position
from headrace._plan.traits import Traits
from headrace._plan.walks import finder, walk

State = dict[str, Any]

_NAMED_RANKS = 8


@abstract
class Ranked(Stage):
    """Its `elastic` fields change the output, and yet a state holds for other values of them."""

    rank: int = field(metadata={"check": checks.whole, "elastic": True})
    world_size: int = field(metadata={"check": checks.positive, "elastic": True})

    def traits(self) -> Traits:
        part = (self.world_size, self.rank) if self.world_size > 1 else None
        return Traits(part=part, by_position=True)


ranked = cast(Callable[[Node], Ranked | None], finder(lambda node: isinstance(node, Ranked)))


def place_of(last: Node) -> list[int] | None:
    node = ranked(last)
    return None if node is None else [node.rank, node.world_size]


def dropping(stage: Stage) -> Stage:
    """Refuses `stage`, which leaves out elements, if those would be steps of one rank."""
    if (node := ranked(stage.source)) and node.world_size > 1:
        raise ArgumentError(
            f"{stage.kind} after for_rank can leave one rank with fewer steps than the others, "
            "which hangs the job. Put it before batch"
            + ", or after it with within_batch=True"
            * (stage.kind == "ignore_errors")
        )
    return stage


def stepping(after: After, strides: Strides, done: int, **more: int) -> After:
    """For a chunk that follows `done` of these strides."""
    return lambda rows: {"step": strides.position(done + rows - 1) + 1, "at": after(rows), **more}


def joined(last: Node, states: Sequence[State]) -> State:
    """The state that this rank goes on from. All are intact, and of this plan."""
    if (node := ranked(last)) is None:
        return states[0]
    if not states:
        raise StateError("the list of states is empty")
    by_rank, world_size = _by_rank(states)
    own = by_rank.get(node.rank) if world_size == node.world_size else None
    if bound := binding(last):
        if own is None:
            raise StateError(
                f"{bound.where()}, comes after for_rank, so rank "
                f"{node.rank} of {node.world_size} resumes only from its own state, and not from "
                f"that of {_named(list(by_rank))} of {world_size}"
            )
        return own
    _same_step(by_rank)
    if not has_lanes(last):
        return own or states[0]
    if len(by_rank) < world_size and (own is None or len(by_rank) > 1):
        missing = [rank for rank in range(world_size) if rank not in by_rank]
        raise StateError(
            f"the state of {_named(missing)} of {world_size} is missing. Each rank knows only its "
            "own lanes, so give load_state_dict the list of all ranks' states"
        )
    return with_lanes(own or states[0], states)


def has_lanes(last: Node) -> bool:
    return any(stage.traits().lanes for stage in walk(last))


def with_lanes(chosen: State, states: Sequence[State]) -> State:
    for lanes, *others in zip(*(_lanes(s["position"]) for s in [chosen, *states]), strict=True):
        for other in others:
            lanes.update(other)
    return chosen


def _by_rank(states: Sequence[State]) -> tuple[dict[int, State], int]:
    sizes = sorted({state["rank"][1] for state in states})
    if len(sizes) > 1:
        raise StateError(f"the states are from different runs, with the world sizes {sizes}")
    by_rank: dict[int, State] = {}
    for state in states:
        if by_rank.setdefault(rank := state["rank"][0], state) is not state:
            missing = sorted(set(range(sizes[0])) - {each["rank"][0] for each in states})
            raise StateError(
                f"the state of rank {rank} is in the list twice"
                + (f", and that of {_named(missing)} is missing" if missing else "")
            )
    return by_rank, sizes[0]


def binding(last: Node) -> Node | None:
    """A stage whose position depends on the rows that this rank was given."""
    after: set[Node] = set()
    for node in walk(last):
        if isinstance(node, Ranked):
            after.add(node)
        elif after.intersection(node.inputs):
            if not node.traits().counts:
                return node
            after.add(node)
    return None


def _same_step(by_rank: dict[int, State]) -> None:
    (first, one), *rest = by_rank.items()
    for rank, other in rest:
        for (_, then), (_, now) in zip(one["draws"], other["draws"], strict=True):
            if then != now:
                raise StateError(
                    f"the states are from different epochs: rank {first} is in epoch {then}, and "
                    f"rank {rank} in epoch {now}. Name the epoch, by iterator(epoch=) or set_epoch"
                )
        if _outline(one["position"]) != _outline(other["position"]):
            then, now = step_of(one["position"]), step_of(other["position"])
            raise StateError(
                f"the states are from different steps: rank {first} has taken {then}, and rank "
                f"{rank} has taken {now}{' in another pass' * (then == now)}. "
                "Save them all after the same batch"
            )


def _outline(position: Position) -> Any:
    """Without what differs among ranks at one step."""
    if isinstance(position, list):
        return list(map(_outline, position))
    return position["step"] if isinstance(position, dict) else position


def step_of(position: Position) -> int:
    if isinstance(position, list):
        return max(map(step_of, position), default=0)
    return position["step"] if isinstance(position, dict) else 0


def _lanes(position: Position) -> Iterator[dict[str, Position]]:
    if isinstance(position, dict) and "lanes" in position:
        yield position["lanes"]
    elif isinstance(position, dict | list):
        for part in position.values() if isinstance(position, dict) else position:
            yield from _lanes(part)


def _named(ranks: Sequence[int]) -> str:
    listed = ", ".join(map(str, ranks[:_NAMED_RANKS]))
    more = f" and {len(ranks) - _NAMED_RANKS} more" * (len(ranks) > _NAMED_RANKS)
    return f"rank{'s' * (len(ranks) > 1)} {listed}{more}"
