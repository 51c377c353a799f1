"""What may differ between a plan and that of a state, under `load_state_dict(strict=False)`.

A plan is seen as parts: each source of a mixture, and the rest. A state has a digest of each part's
stages, without the sizes and weights that may change. The positions need no translation, since
those of `mix` and `pack` say what they were taken under, and later ones do not depend on a size.
"""

from __future__ import annotations

from collections.abc import Iterator

from headrace._plan.cursor import passed_on
from headrace._plan.describe import crc_of, describe, unchangeable
from headrace._plan.fields import per_node
from headrace._plan.node import Node, Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.ranks import ranked
from headrace._plan.run import Run
from headrace._plan.walks import inputs_first


@per_node
def allows_changes(last: Node) -> bool:
    return last.traits().allows_changes or any(map(allows_changes, last.inputs))


@operator("unselected", stored=False)
class _Unselected(Stage):
    def cardinality(self) -> int:
        return self.source.cardinality()

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return passed_on(self.source, run, at, demand)


def counted_in_batches(batches: Node) -> Node:
    """For selecting from. A position below `batch` would count rows, of which another size would
    expect another number."""
    return _Unselected(batches, origin=batches.origin) if allows_changes(batches) else batches


def _parts(name: str, last: Node) -> Iterator[tuple[str, list[Node]]]:
    stages = list(inputs_first(last, lambda n: () if n.traits().names else n.inputs, set()))
    yield name, [stage for stage in stages if not stage.traits().transparent]
    for number, mix in enumerate(stage for stage in stages if stage.traits().names):
        for key, source in zip(mix.traits().names, mix.inputs, strict=True):
            yield from _parts(f"{name}{number or ''}/{key}", source)


@per_node
def parts_of(last: Node) -> dict[str, list[Node]]:
    """The stages of each part, by a name that does not depend on the other sources."""
    return dict(_parts("", last)) if allows_changes(last) else {}


def _outline(stage: Node) -> str:
    # After `for_rank`, a batch is made of steps, which its position counts.
    free = allows_changes(stage) and not (stage.traits().batches and ranked(stage))
    return unchangeable(stage) if free else describe(stage, exact=True)


@per_node
def outlines_of(last: Node) -> dict[str, tuple[str, list[int]]]:
    """For each part, the digest of its stages, and the places of its random states in a state."""
    places = {each: at for at, each in enumerate(last.random_states)}

    def own(stage: Node) -> Iterator[int]:
        return (places[value] for value in stage.arguments().values() if type(value) is RandomState)

    return {
        name: (crc_of(repr(list(map(_outline, stages)))), [at for s in stages for at in own(s)])
        for name, stages in parts_of(last).items()
    }
