"""Which random stages of a plan must draw alike, and which must not.

Stages with one seed draw alike where a `zip` pairs their rows, as for an image and its mask.
Anywhere else a `random_map` that would repeat another's draws gets a salt as part of its key.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from headrace._core.errors import ArgumentError
from headrace._plan.describe import describe
from headrace._plan.fields import per_node
from headrace._plan.functions.code import function_of, usage
from headrace._plan.node import UNKNOWN, Node
from headrace._plan.random_state import Places, RandomState, Salts, Seeds
from headrace._plan.run import Run
from headrace._plan.walks import unpinned, walk


def random_state_of(node: Node) -> Any:
    """Its own, or else the one for the datasets that its function makes. None if it has neither."""
    return getattr(node, "random_state", None) or getattr(node, "inner_random_state", None)


def _pairing_key(node: Node) -> Hashable:
    random_state: RandomState | None = getattr(node, "random_state", None)
    if not random_state or not random_state.varies:
        return hasattr(node, "inner_random_state") and "inner"
    if not random_state.drawn:
        return node.kind, random_state.seed
    listing = _default_listing(node)
    return listing and listing.cardinality()


def _default_listing(node: Node) -> Node | None:
    """The `list_files` that `node` shuffles, if it does so because no one said otherwise."""
    if node.traits().shuffles and node.inputs[0].traits().shuffled_by_default:
        return node.inputs[0]
    return None


@per_node
def paired(last: Node) -> list[list[Node]]:
    """The groups of random stages that are to have one epoch. Listings also get one seed."""
    nodes = walk(last) if len(last.random_states) > 1 else ()
    return [group for node in nodes if node.traits().zips for group in _paired_by(node)]


@per_node
def _paired_by(zip_: Node) -> list[list[Node]]:
    found: dict[Hashable, dict[Node, Node]] = defaultdict(dict)
    for branch in zip_.inputs:
        for stage in walk(branch) if branch.random_states else ():
            if key := _pairing_key(stage):
                found[key].setdefault(stage, branch)
    return [list(group) for group in found.values() if len({*group.values()}) > 1]


def aligned(groups: list[list[Node]], seeds: Seeds) -> Seeds:
    seeds = dict(seeds)
    for group in groups:
        states = list(map(random_state_of, group))
        epoch, listings = max(seeds[each][1] for each in states), _default_listing(group[0])
        seeds |= {each: (seeds[states[0] if listings else each][0], epoch) for each in states}
    return seeds


@dataclass(frozen=True, slots=True)
class _Salt:
    earlier: int
    """How many stages with its seed the rows have been through."""
    places: Places
    inputs: tuple[int, ...] = ()
    """Wherever streams with the same draws are merged, the merge's level and the input's number."""

    def parts(self) -> tuple[int | str, ...]:
        """The salt as parts of a key. It is empty for the first stage of the first part and
        input."""
        indices = [index for _, index in self.places]
        parts: list[int | str] = ["after", self.earlier] if self.earlier else []
        if any(indices):
            parts += "share", *indices
        if self.inputs:
            parts += "input", *self.inputs
        return tuple(parts)


@per_node
def salts_of(last: Node) -> Salts:
    """For each seeded `random_map`, and for each stage whose function may make one."""
    return _Salter(last).salts() if last.random_states else {}


class _Salter:
    def __init__(self, last: Node) -> None:
        self._salts: dict[RandomState, _Salt] = {}
        self._stages: dict[RandomState, Node] = {}
        self._places: dict[Node, Places] = {}
        self._levels: dict[Node, int] = {}
        for node in walk(last):
            self._visit(node)

    def salts(self) -> Salts:
        return {each: parts for each, salt in self._salts.items() if (parts := salt.parts())}

    def _visit(self, node: Node) -> None:
        traits = node.traits()
        merges = len(node.inputs) > 1 and not traits.zips
        self._levels[node] = max(map(self._levels.__getitem__, node.inputs), default=0) + merges
        above = {self._places[part] for part in node.inputs} - {()}
        places = above.pop() if len(above) == 1 else ()
        self._places[node] = (*places, traits.part) if traits.part else places
        if traits.draws_per_row and not (own := node.random_states[-1]).drawn:
            alike = [r for r in node.random_states if r in self._stages and r.seed == own.seed]
            # An image and its mask are decoded one after the other, and must get the same crop.
            alike = [r for r in alike if node.functions() and self._stages[r].functions()]
            earlier = max((self._salts[other].earlier + 1 for other in alike), default=0)
            self._salts[own], self._stages[own] = _Salt(earlier, places), node
        elif inner := getattr(node, "inner_random_state", None):
            self._salts[inner] = _Salt(0, places)
        elif traits.zips:
            self._pair(node)
        elif merges:
            self._part(node)

    def _own(self, node: Node) -> list[list[RandomState]]:
        """The random states of each input, except those that several share, which need no salt."""
        inputs = [part.random_states for part in node.inputs]
        counts = Counter(chain.from_iterable(inputs))
        return [[r for r in states if r in self._salts and counts[r] == 1] for states in inputs]

    def _part(self, merge: Node) -> None:
        inputs = self._own(merge)
        seeds = Counter(seed for states in inputs for seed in {each.seed for each in states})
        seen = set()
        for number, (part, random_states) in enumerate(zip(merge.inputs, inputs, strict=True)):
            keys = []
            for random_state in random_states:
                salt = self._salts[random_state]
                seed = None if random_state.drawn else random_state.seed
                if merge.traits().lanes and seed is not None and seeds[seed] == 1:
                    # A lane with a seed of its own needs no salt for being a partition.
                    lane = len(inputs), number
                    salt = replace(salt, places=tuple(p for p in salt.places if p != lane))
                if (key := (seed, salt, self._places[part])) in seen:
                    salt = replace(salt, inputs=(*salt.inputs, self._levels[merge], number))
                self._salts[random_state] = salt
                keys.append(key)
            seen.update(keys)

    def _pair(self, zip_: Node) -> None:
        by_seed: dict[int, list[list[RandomState]]] = defaultdict(list)
        for random_states in self._own(zip_):
            for seed in {each.seed for each in random_states if not each.drawn}:
                by_seed[seed].append([each for each in random_states if each.seed == seed])
        for branches in by_seed.values():
            longest = max(branches, key=len)
            for branch in branches:
                self._share_salts(branch, longest)

    def _share_salts(self, branch: list[RandomState], longest: list[RandomState]) -> None:
        """Pairs stages with the same code, and then the others in their order."""
        pairs, own, others = [], [], longest.copy()
        for random_state in branch:
            if alike := [each for each in others if self._code(each) == self._code(random_state)]:
                pairs.append((random_state, alike[0]))
                others.remove(alike[0])
            else:
                own.append(random_state)
        if 0 < len(own) < len(others) and any(self._salts[other].earlier for other in others):
            stage = self._stages[own[0]]
            raise ArgumentError(
                f"{stage.where()}, has the seed of several random_maps in "
                "another branch of the zip, so it is not clear whose draws it is to share. Give "
                "those that belong together one seed, and the rest another"
            )
        for random_state, partner in [*pairs, *zip(own, others, strict=False)]:
            self._salts[random_state] = self._salts[partner]

    def _code(self, random_state: RandomState) -> Hashable:
        if not (functions := (stage := self._stages[random_state]).functions()):
            return stage.kind
        (fn,) = functions
        return usage(function.__code__).outline if (function := function_of(fn)) else id(fn)


def run_of_input(merge: Node, number: int, run: Run) -> Run:
    """A dataset that is merged with itself, as by `ds.concatenate(ds)`, draws anew each time."""
    if not number or not merge.random_states:
        return run
    random_states, copy = _copies(merge)[number]
    salts = {each: (*run.salts.get(each, ()), "copy", copy) for each in random_states if copy}
    return replace(run, salts={**run.salts, **salts}) if salts else run


@per_node
def _copies(merge: Node) -> list[tuple[list[RandomState], int]]:
    """For each input, its `random_map`s, and how many earlier inputs are the same plan."""
    seen: Counter[Hashable] = Counter()
    copies = []
    for part in merge.inputs:
        own = [node.random_states[-1] for node in unpinned(part) if node.traits().draws_per_row]
        stages = [describe(node, exact=False) for node in walk(part)] if own else []
        copies.append((own, seen[key := (*own, *stages)]))
        seen[key] += 1
    return copies


def require_pairs(zip_: Node) -> None:
    """Refuses a `zip` that would put rows side by side in orders that nobody asked to differ."""
    salts_of(zip_)
    orders: set[frozenset[tuple[int, bool]]] = set()
    ordered: list[Node] = []
    for branch in zip_.inputs:
        moving = set(unpinned(branch))
        listings = [(_default_listing(node), node in moving) for node in walk(branch)]
        if found := frozenset((each.cardinality(), moves) for each, moves in listings if each):
            orders.add(found)
        elif not branch.random_states:
            sources = (node for node in walk(branch) if not node.inputs)
            ordered += (node for node in sources if not node.traits().counts)
    sizes = {size for order in orders for size, _ in order}
    if len(orders) > 1:
        what = "a list of another length" if len(sizes) > 1 else "a list that is cached"
    elif sizes and not sizes.union([UNKNOWN]).isdisjoint(node.cardinality() for node in ordered):
        what = "ordered rows"
    else:
        return
    raise ArgumentError(
        f"list_files shuffles by default, so zip cannot keep pairs together with {what}. Pass "
        "shuffle=False to list_files and shuffle after zip, or pass shuffle=True if the rows are "
        "not pairs"
    )
