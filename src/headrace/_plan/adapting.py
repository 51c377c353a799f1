"""Making a state one of a changed plan, for `load_state_dict(strict=False)`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from headrace._core.errors import StateError
from headrace._plan import state as states
from headrace._plan.changes import outlines_of, parts_of
from headrace._plan.node import Node
from headrace._plan.run import Run
from headrace._plan.stamps import Files, files_now, sealed

State = dict[str, Any]


def adapted(last: Node, given: Sequence[Any], check_files: bool) -> list[State]:
    """For each of these states, one with the same position that belongs to `last`."""
    intact = list(map(states.intact, given))
    with suppress(StateError):
        for state in intact[:1]:
            states.require_same_plan(last, state, check_files)
        return list(given)
    files = files_now(last, (), 0)
    return [_adapted(last, state, files, check_files) for state in intact]


def _adapted(last: Node, state: State, files: Files, check_files: bool) -> State:
    parts, draws = state.get("details", {}).get("parts", {}), state["draws"]
    if not (parts and parts_of(last)):
        raise StateError(
            "the state is from another plan or other files. strict=False takes changes only to "
            "mix and pack, and to take and batch after those"
        )
    epoch = max((epoch for _, epoch in draws), default=0)
    seeds = {each: (each.seed, epoch) for each in last.random_states}
    for name, (stages, numbers) in outlines_of(last).items():
        if name not in parts:
            continue
        what = f"the source {name[1:]!r}" if name else "the plan outside the mixture's sources"
        anew = " Give it another name to read it from its start." * bool(name)
        try:
            (stages_then, numbers_then), data_then = parts[name][:2], parts[name][2]
            drawn = [tuple(draws[number]) for number in numbers_then]
        except (TypeError, ValueError, LookupError):
            raise StateError("the state is damaged: its parts are not those of a plan") from None
        if stages != stages_then or len(drawn) != len(numbers):
            raise StateError(
                f"{what} has other stages than when the state was saved.{anew} Only the arguments "
                "of mix, and the sizes of pack and of take and batch after those, may change"
            )
        if check_files and data_then not in (None, files.parts[name]):
            raise StateError(f"the files of {what} have changed.{anew} {states.COPY_HINT}")
        seeds |= {last.random_states[at]: draw for at, draw in zip(numbers, drawn, strict=True)}
    made = states.dump(last, Run(seeds), files, state["position"])
    return sealed(made | {key: state[key] for key in state.keys() & {"rank"}})
