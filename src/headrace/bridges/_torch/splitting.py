"""Which rows of a plan are this rank's."""

from __future__ import annotations

from torch import distributed

from headrace._core.errors import ArgumentError
from headrace._ops.ranks.for_rank import ForRank
from headrace._plan.cursor import unrepeatable
from headrace._plan.handle import wrap
from headrace._plan.indices import Strides
from headrace._plan.node import Node, operator
from headrace._plan.ranks import Ranked, ranked
from headrace._plan.selecting import select
from headrace._plan.walks import walk


def job() -> tuple[int, int]:
    """This process's rank, and the world size."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def is_sharded(last: Node, world_size: int) -> bool:
    """Whether `shard` or `partition` gives it one of as many parts as there are ranks."""
    traits = [node.traits() for node in walk(last)]
    parts = {each.part for each in traits if each.part and each.part[0] == world_size}
    return len(parts) == 1 or any(each.sharded for each in traits)


def is_split(last: Node, world_size: int) -> bool:
    return bool(ranked(last)) or is_sharded(last, world_size)


@operator("for_rank", stored=False)
class Unsplit(ForRank):
    """`for_rank(0, 1)`, with its states, of a plan that need not suit several ranks."""

    def __post_init__(self) -> None:
        Ranked.__post_init__(self)

    def select(self, indices: Strides | Node) -> Node:
        # The rewritten plan asks for positions, which a pipe or deterministic=False cannot give.
        return select(self.source if unrepeatable(self.source) else self.lowered, indices)


def for_rank(last: Node, rank: int, world_size: int, pad: bool) -> Node:
    if is_split(last, world_size):
        if pad:
            raise ArgumentError(
                "pad=True is for batches that to_dataloader splits, and these are split by rank "
                "already. Leave that stage out"
            )
        return last if ranked(last) else Unsplit(last, 0, 1)
    if (rank, world_size, pad) == (0, 1, False):
        return Unsplit(last, 0, 1)
    try:
        node: Node = wrap(last).for_rank(rank, world_size, pad)._node
    except ArgumentError as error:
        error.add_note(f"to_dataloader splits the batches with for_rank({rank}, {world_size}).")
        raise
    return node
