"""Which rows of a plan are this rank's."""

from __future__ import annotations

from torch import distributed

from headrace._core.errors import ArgumentError
from headrace._ops.ranks.for_rank import ForRank
from headrace._plan.cursor import unrepeatable
from headrace._plan.handle import wrap
from headrace._plan.node import Node, operator
from headrace._plan.ranks import Ranked, ranked
from headrace._plan.walks import walk


def job() -> tuple[int, int]:
    """This process's rank, and the world size."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def is_sharded(last: Node, rank: int, world_size: int) -> bool:
    """Whether `shard` or `partition` gives it this rank's of as many parts as there are ranks."""
    split: set[Node] = set()
    for node in walk(last):
        traits, inputs = node.traits(), [part in split for part in node.inputs]
        if traits.lanes:
            return False
        if traits.part and traits.part[0] == world_size and traits.part[1] != rank:
            raise _repeating(f"{node.where()}, gives part {traits.part[1]} to rank {rank}")
        if any(inputs) and not all(inputs) and traits.exact_partitions:
            raise _repeating(f"{node.where()}, joins a split dataset with one that is not")
        if any(inputs) or traits.sharded or traits.part == (world_size, rank):
            split.add(node)
    return last in split


def _repeating(cause: str) -> ArgumentError:
    return ArgumentError(
        f"{cause}, so several ranks may get the same rows. Leave the splitting to to_dataloader(). "
        "If each rank is meant to read just this, pass it rank=0, world_size=1, or pass "
        "replicated=True to to_torch"
    )


def is_split(last: Node, rank: int, world_size: int) -> bool:
    return bool(ranked(last)) or is_sharded(last, rank, world_size)


@operator("for_rank", stored=False)
class Unsplit(ForRank):
    """`for_rank(0, 1)`, with its states, of a plan that need not suit several ranks."""

    def __post_init__(self) -> None:
        Ranked.__post_init__(self)

    def expanded(self) -> Node:
        # The rewritten plan asks for positions, which a pipe or deterministic=False cannot give.
        return self.source if unrepeatable(self.source) else self.lowered


def for_rank(last: Node, rank: int, world_size: int, pad: bool) -> Node:
    if is_split(last, rank, world_size):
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
