"""The stored form of an iterator's position, and whether it belongs to a plan."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from copy import deepcopy
from itertools import chain, zip_longest
from types import CodeType
from typing import Any

from headrace._core.errors import StateError
from headrace._plan import details, ranks
from headrace._plan.changes import allows_changes, outlines_of
from headrace._plan.cursor import unrepeatable
from headrace._plan.describe import as_float32, describe
from headrace._plan.fields import per_node
from headrace._plan.node import Node
from headrace._plan.protocol import Position
from headrace._plan.random_state import Seeds
from headrace._plan.run import Run
from headrace._plan.stamps import Files, checksum, files_now, sealed
from headrace._plan.stored.kinds import python_version
from headrace._plan.walks import stored_stages, walk
from headrace._storage.files import File
from headrace._storage.reads import current_digests, describe_stamp

_FORMAT = "headrace-state"
_VERSION = 1
# Past these counts a checksum stands for the rest, to keep the state small.
_LISTED_STAGES = 40
LISTED_READS = 16
_OF_PLAN = ("plan", "python", "lambdas", "files", "details")

COPY_HINT = "If these are a copy of the same data, pass check_files=False to load_state_dict"


def require_resumable(last: Node) -> None:
    if refuse := unrepeatable(last):
        refuse(0)


def stages_of(last: Node) -> list[str]:
    return [describe(node, exact=True) for node in stored_stages(last)]


def float32_stages(last: Node) -> list[str]:
    return [as_float32(node) for node in stored_stages(last)]


def _shortened(stages: list[str]) -> list[str]:
    if not (rest := stages[_LISTED_STAGES:]):
        return stages
    return [*stages[:_LISTED_STAGES], f"{len(rest)} more stages #{checksum(rest)}"]


def _code_digest(code: CodeType) -> str:
    constants = [
        _code_digest(value)
        if isinstance(value, CodeType)
        else sorted(map(repr, value))
        if isinstance(value, frozenset)
        else repr(value)
        for value in code.co_consts
    ]
    return checksum([code.co_code.hex(), constants, code.co_names])


def _lambdas(last: Node) -> list[tuple[Node, str]]:
    """A named function is known by its name, so that it can be edited. A lambda has only code."""
    return [
        (node, _code_digest(getattr(fn, "python_function", fn).__code__))
        for node in walk(last)
        for fn in node.functions()
        if getattr(fn, "__name__", "") == "<lambda>"
    ][:_LISTED_STAGES]


def stamp_of(file: File) -> str:
    return describe_stamp(file.stamp or "pipe")


@per_node
def _outline(last: Node) -> tuple[list[str], list[str], str, list[dict[str, str]], list[str]]:
    """Kept, since a loader asks at every step, and lanes are many."""
    stages = stages_of(last)
    rest = stages[_LISTED_STAGES:]
    return (
        _shortened(stages),
        [digest for _, digest in _lambdas(last)],
        details.stage_digests(rest, details.group_size(len(rest))),
        [digests for _, digests in details.bound_arguments(last)],
        [identity for _, identity in details.identities(last)],
    )


def dump(last: Node, run: Run, files: Files, position: Position) -> dict[str, Any]:
    plan, lambdas, later, arguments, sources = _outline(last)
    more = {
        "stages": later,
        "arguments": arguments if any(arguments) else None,
        "sources": sources,
        "parts": {name: [*own, files.parts[name]] for name, own in outlines_of(last).items()},
        "listed": files.listed,
        "unlisted": files.unlisted,
        "unseen": files.unseen,
        "read": run.reads and run.reads.unchanged(files.paths),
    }
    state = {
        "format": _FORMAT,
        "version": _VERSION,
        "plan": plan,
        "python": python_version(),
        "lambdas": lambdas,
        "files": files.read,
        "draws": [run.seeds[random_state] for random_state in last.random_states],
        "position": position,
    }
    if any(more.values()):
        state["details"] = {key: value for key, value in more.items() if value}
    if place := ranks.place_of(last):
        state["rank"] = place
    return sealed(json.loads(json.dumps(state)))


def of_all(states: list[dict[str, Any]]) -> dict[str, Any]:
    """One state with the lanes of all ranks, as one process would have it."""
    return sealed(ranks.with_lanes(deepcopy(states[0]), states) | {"rank": [0, 1]})


def load(last: Node, state: Any, check_files: bool) -> tuple[Seeds, Position, dict[str, str]]:
    """The seeds, the position, and the digests of the files that functions have read. `state` may
    be a list of the states of several ranks."""
    several = isinstance(state, list | tuple)
    if several and not ranks.place_of(last):
        raise StateError(
            "a list is not a state. Only a dataset with for_rank takes the states of all ranks, "
            "so in one process add for_rank(0, 1)"
        )
    given = [intact(each) for each in (state if several else [state])]
    require_resumable(last)
    # Many ranks' states have one plan, which takes long to describe where it has many lanes.
    for each in {checksum([s.get(key) for key in _OF_PLAN]): s for s in given}.values():
        require_same_plan(last, each, check_files)
    try:
        state = ranks.joined(last, given)
    except (TypeError, LookupError, AttributeError) as error:
        raise StateError("the state is damaged: its position is not that of a rank") from error
    pairs = zip(last.random_states, state["draws"], strict=True)
    seeds = {random_state: (seed, epoch) for random_state, (seed, epoch) in pairs}
    return seeds, state["position"], state.get("details", {}).get("read", {})


def _same_stages(last: Node, plan: list[Any], later: str) -> None:
    stages = stages_of(last)
    if plan in map(_shortened, chain([stages], details.earlier_forms(stages))):
        return
    if plan == _shortened(float32_stages(last)):
        return
    pairs = enumerate(zip_longest(plan, _shortened(stages)))
    at, (then, now) = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
    if at < _LISTED_STAGES or not (count := re.match(r"\d+", str(then))):
        raise StateError(
            f"the state is from another plan. Its stage {at + 1} is {then or 'absent'}, "
            f"and this dataset's is {stages[at] if now else 'absent'}"
            + ". To change a mixture or a size, pass strict=False"
            * allows_changes(last)
        )
    size = details.group_size(int(count[0])) if later else len(stages)
    at += details.first_difference(later, stages[at:], size)
    nodes = stored_stages(last)[at : at + size]
    found = [f"{describe(node, exact=True)}, added at {node.origin}" for node in nodes]
    raise StateError(
        f"the state is from another plan. It has {_LISTED_STAGES + int(count[0])} stages and this "
        f"dataset has {len(stages)}. They first differ at stage {at + 1}"
        + f" or within the next {len(found) - 1}" * (len(found) > 1)
        + f", which in this dataset is {'; '.join(found[:4]) or 'absent'}"
    )


def _same_arguments(last: Node, arguments: list[dict[str, str]]) -> None:
    for then, (node, now) in zip(arguments, details.bound_arguments(last), strict=False):
        for name in then:
            if now.get(name, then[name]) != then[name]:
                raise StateError(
                    f"the state is from another plan: partial or a default gives {node.label()}, "
                    f"added at {node.origin}, another value for its argument {name}. If that "
                    "changes no element, pass check_files=False to load_state_dict"
                )


def _same_sources(last: Node, sources: list[str]) -> None:
    for then, (node, now) in zip(sources, details.identities(last), strict=False):
        if then != now:
            raise StateError(
                f"the state is from another source: that of {node.where()}, was {then}, and is "
                f"now {now}. If it has the same items, pass check_files=False to load_state_dict"
            )


def require_same_plan(last: Node, state: dict[str, Any], check_files: bool) -> None:
    more = state.get("details", {})
    _same_stages(last, state["plan"], more.get("stages", ""))
    if state["python"] == python_version():  # Each version compiles differently.
        for then, (node, now) in zip(state["lambdas"], _lambdas(last), strict=False):
            if then != now:
                raise StateError(
                    f"the state is from another plan: the lambda of {node.kind}, added at "
                    f"{node.origin}, has other code. A function with a name may be edited"
                )
    if len(state["draws"]) != len(last.random_states):
        raise StateError("the state is from another plan, which shares its random stages otherwise")
    if check_files:
        files = files_now(last, more.get("unlisted", ()), more.get("unseen", 0))
        if state["files"] != files.versionless:
            _same_files(state["files"], files.read)
        _same_files(more.get("listed", files.listed), files.listed)
        _same_sources(last, more.get("sources", []))
        if "arguments" in more:
            _same_arguments(last, more["arguments"])
        _same_files(more.get("read", {}), current_digests(more.get("read", {})))


def intact(state: Any) -> dict[str, Any]:
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise StateError("this is not a state that a headrace iterator's state_dict() gave")
    if state.get("version") != _VERSION:
        raise StateError(
            f"the state has version {state.get('version')!r}, and this headrace reads version "
            f"{_VERSION}. Upgrade headrace"
        )
    try:
        plain: dict[str, Any] = json.loads(json.dumps(dict(state)))
    except (TypeError, ValueError, RecursionError) as error:
        raise StateError(f"the state is not plain JSON any more: {error}") from None
    if plain.pop("checksum", None) != checksum(plain):
        raise StateError("the state was damaged or edited: its checksum does not match")
    if not _laid_out(plain):
        raise StateError("the state is damaged: it does not have the parts that state_dict() gives")
    return plain


def _laid_out(state: dict[str, Any]) -> bool:
    if not isinstance(more := state.get("details", {}), dict):
        return False
    empty = {"stages": "", "arguments": [], "listed": {}, "unlisted": [], "unseen": 0, "read": {}}
    empty |= {"sources": [], "parts": {}}
    if not all(isinstance(more.get(key, value), type(value)) for key, value in empty.items()):
        return False
    if not all(isinstance(each, dict) for each in more.get("arguments", ())):
        return False
    match {"rank": [0, 1]} | state:
        case {
            "plan": list(),
            "python": str(),
            "lambdas": list(),
            "files": dict(),
            "draws": list(seeds),
            "position": position,
            "rank": [int(rank), int(world_size)],
        }:
            return 0 <= rank < world_size and all(map(_is_draw, seeds)) and _counts(position)
    return False


def _counts(position: Position) -> bool:
    """Whether its numbers could be counts, or -1 for none. Others can keep a stage looping."""
    pending = [position]
    for part in pending:
        if isinstance(part, list | dict):
            pending += part.values() if isinstance(part, dict) else part
        elif isinstance(part, float) or (isinstance(part, int) and part < -1):
            return False
    return True


def _is_draw(draw: Any) -> bool:
    match draw:
        case [int(), int(epoch)]:
            return epoch >= 0
    return False


def _same_files(then: dict[str, str], now: dict[str, str]) -> None:
    for path in then | now:
        if then.get(path) != now.get(path):
            raise changed_file(path, then.get(path, "not there"), now.get(path, "not there"))


def differs(then: str, now: str) -> bool:
    """The first release could not tell the versions of files on the Hugging Face Hub."""
    return then not in (now, re.sub(r"(?<=version )\w+", "unknown", now))


def changed_file(path: str, then: str, now: str) -> StateError:
    return StateError(
        f"the files have changed since the state was saved: {path} was {then}, and is now {now}. "
        + COPY_HINT
    )
