"""Which epoch a pass is.

Each random stage counts the passes over it. Ranks count on their own, so they agree only while all
make the same passes. One that was broken off is the usual sign that they have not.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from headrace._plan.fields import per_node
from headrace._plan.node import Node
from headrace._plan.random_state import Epoch, Pass, Places, RandomState, Seeds, counting
from headrace._plan.ranks import Ranked
from headrace._plan.run import Run
from headrace._plan.seeding import aligned, paired, random_state_of, salts_of
from headrace._plan.traits import Resume
from headrace._plan.walks import unpinned, walk


def run_of(last: Node, seeds: Seeds, **options: Any) -> Run:
    return _fitted(Run(aligned(paired(last), seeds), salts=salts_of(last), **options), last)


def _fitted(run: Run, last: Node) -> Run:
    if threads := _most_threads(last):
        run = replace(run, settings=replace(run.settings, threads=threads, most_threads=threads))
    return run.divided(_saving(last))


@per_node
def _most_threads(last: Node) -> int:
    given = (node.most_threads for node in reversed(walk(last)) if node.most_threads is not None)
    return next(given, 0)


@per_node
def _saving(last: Node) -> int:
    """How many stages save values in a position. One that is read twice counts twice."""
    counts: dict[Node, int] = {}
    for node in walk(last):
        counts[node] = node.traits().saves_values + sum(map(counts.__getitem__, node.inputs))
    return counts[last]


def named_run(last: Node, epoch: int) -> Run:
    return run_of(last, {each: (each.seed, epoch) for each in last.random_states})


def dry_run(last: Node) -> Run:
    """A run of the next epoch that does not use it up, as for learning a spec."""
    return run_of(last, {each: (each.seed, each.epoch) for each in last.random_states}, dry=True)


def shared_random_states(last: Node) -> tuple[list[tuple[int, int]], list[RandomState]]:
    """The shares that this plan cuts by position, and the random stages that those depend on."""
    places, random_states = [], dict[RandomState, None]()
    for node in walk(last):
        if (traits := node.traits()).by_position and (place := traits.part):
            # Ranks slice the same batches, where a shard only needs the same order.
            stages = unpinned(node.inputs[0])
            if not isinstance(node, Ranked):
                stages = (stage for stage in stages if not stage.traits().draws_per_row)
            places.append(place)
            for stage in stages:
                random_state = random_state_of(stage)
                if random_state and (random_state.varies or random_state.seeds_others):
                    random_states[random_state] = None
    return places, list(random_states)


def next_run(last: Node) -> Run:
    """The next epoch, which is used up."""
    if not last.random_states:
        return _fitted(Run({}), last)
    places, shared = shared_random_states(last)
    takes = frozenset(n for node in walk(last) if (n := node.traits().limit) is not None)
    share, this = tuple(places), Pass(takes)
    with counting():
        seeds = {each: (each.seed, each.epoch) for each in last.random_states}
        joined = shared[0].latest if shared else None
        if joined and all(each.latest is joined for each in shared) and _lacks(joined, share):
            seeds |= {each: (each.seed, each.epoch - 1) for each in shared}
            this.out_of_step = any(other.out_of_step for other in joined.values())
            joined[share] = this
        else:
            joined = None
            before = [p for each in shared if each.latest for p in each.latest.values()]
            this.out_of_step = any(not p.is_whole() or p.takes - this.takes for p in before)
        this.broken_off = this.out_of_step
        run = run_of(last, seeds, counted=this)
        _move_on(run.seeds, joined or {share: this})
    return run


def _lacks(epoch: Epoch, share: Places) -> bool:
    """Whether only other parts of the same whole have read this epoch."""
    counts = {tuple(count for count, _ in places) for places in [share, *epoch]}
    return len(counts) == 1 and share not in epoch


def _move_on(seeds: Seeds, latest: Epoch) -> None:
    for random_state, (_, epoch) in seeds.items():
        random_state.epoch, random_state.latest = epoch + 1, latest


def resumed_run(last: Node, seeds: Seeds, **options: Any) -> Run:
    """For the pass that a state is of. The dataset's next pass is the epoch after it, as it is for
    all ranks that load a state, however far they read."""
    # Another order under the other stages would leave their positions without meaning.
    groups = [group for group in paired(last) if _only_counts(last, group)]
    run = _fitted(Run(aligned(groups, seeds), salts=salts_of(last), **options), last)
    places, shared = shared_random_states(last)
    with counting():
        _move_on(run.seeds, {tuple(places): Pass()})
        for random_state, (seed, _) in seeds.items():
            if random_state.drawn or random_state not in shared:
                random_state.seed = seed
    return run


def _only_counts(last: Node, group: list[Node]) -> bool:
    """Whether the branches that these stages are in have a count of rows for their position."""
    branches = [part for node in walk(last) if node.traits().zips for part in node.inputs]
    return all(
        not node.inputs
        or (traits := node.traits()).elementwise
        or (traits.resume is Resume.SEEK and (traits.counts or traits.keeps_rows or traits.batches))
        for branch in branches
        if set(group).intersection(unpinned(branch))
        for node in walk(branch)
    )
