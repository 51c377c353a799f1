"""Which rows of a global batch are a rank's, and how they are cut from one that is made in full."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Block, Failure, Item, Rows, batch_of, slices_of
from headrace._core.errors import SpecError
from headrace._core.specs import Spec, TensorSpec
from headrace._ops.elementwise import Elementwise
from headrace._ops.parallel import placed
from headrace._plan.cursor import Cursor
from headrace._plan.indices import EVERY
from headrace._plan.node import INFINITE, UNKNOWN, Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import select

DROPPED = Rows([None])
"""Stands for a batch of fewer rows than ranks, until the stages that count batches have seen it."""


@dataclass(frozen=True, slots=True)
class RankInfo:
    rank: int
    world_size: int
    pad: bool
    fewest: int
    """The rows that a global batch needs to be a step."""

    @staticmethod
    def of(rank: int, world_size: int, pad: bool) -> RankInfo:
        return RankInfo(rank, world_size, pad, 1 if pad else world_size)

    def whole(self) -> RankInfo:
        """The rank of a process that makes whole batches, and drops the same ones as this."""
        return RankInfo(0, 1, False, self.fewest)

    def keeps(self, rows: int) -> bool:
        return rows >= self.fewest

    def span(self, rows: int, full: int) -> tuple[int, int, int]:
        """In a batch of `rows` that should have had `full`: the start and stop of the rows to
        read, and how many of them count. The first ranks get the rows that do not divide. A slice
        that is all padding borrows the last row."""
        size, more = divmod(full if self.pad else rows, self.world_size)
        start, stop = (min(at * size + min(at, more), rows) for at in (self.rank, self.rank + 1))
        return (start, stop, stop - start) if start < stop else (rows - 1, rows, 0)

    def filled(self, blocks: list[Block], size: int) -> list[Block]:
        """Padding repeats a real row, which any function or model can take."""
        missing = size - sum(map(len, blocks)) if self.pad else 0
        if missing <= 0:
            return blocks
        return [*blocks, blocks[-1].take(np.full(missing, len(blocks[-1]) - 1))]

    def element(self, batch: Any, real: int, size: int) -> Block:
        return Rows([(batch, np.arange(size) < real) if self.pad else batch])

    def spec(self, batch: Spec, size: int | None) -> Spec:
        """The spec of slices of this size from batches of that spec."""
        sliced = specs.batched(specs.unbatched(batch)[1], size)
        return (sliced, TensorSpec((size,), np.bool_)) if self.pad else sliced


ALONE = RankInfo.of(0, 1, False)


@operator("sliced", stored=False)
class Sliced(Elementwise):
    """A rank's slice of global batches that it makes in full."""

    rank_info: RankInfo
    sizes: Sequence[int]
    """The sizes that a batch has unless it is short, in rising order."""
    short: int
    """How many batches of fewer rows than ranks a pass may leave out. More are an error."""

    def spec(self, guess: bool) -> Spec:
        whole = self.source.spec(guess)
        size, _ = specs.unbatched(whole)
        if size is None and self.rank_info.pad and len(self.sizes) == 1:
            size = self.sizes[0]
        if size and not self.rank_info.pad:
            return self.rank_info.spec(whole, self.rank_info.span(size, size)[2])
        return self.rank_info.spec(whole, size and -(-size // self.rank_info.world_size))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        dropped = 0
        with Cursor(self.source, run, at) as source:
            while chunk := source.pull(demand.want, demand.most):
                item, after = chunk
                if isinstance(item, Failure) or self.rank_info == ALONE:
                    yield chunk
                    continue
                for made, after_it in placed(self.annotate_errors(self._slices(item)), after):
                    if made is DROPPED and (dropped := dropped + 1) > self.short:
                        made = Failure(self.annotate_error(self._too_few()))
                    yield made, after_it

    def _too_few(self) -> SpecError:
        return SpecError(
            f"a batch has fewer rows than there are ranks, which are {self.rank_info.fewest}. "
            "Put rebatch before for_rank"
        )

    def _slices(self, batches: Block) -> Iterator[Item]:
        for batch in batches.elements():
            try:
                yield self._slice(slices_of(batch, batches.shared))
            except SpecError as error:
                error.add_note("A function that does not keep the rows belongs after for_rank.")
                yield Failure(error)

    def _slice(self, rows: Block) -> Block:
        rank_info, count = self.rank_info, len(rows)
        if not rank_info.keeps(count):
            return DROPPED
        full = next((size for size in self.sizes if size >= count), None)
        full = full or count + -count % rank_info.world_size
        start, stop, real = rank_info.span(count, full)
        size = full // rank_info.world_size
        return rank_info.element(
            batch_of(rank_info.filled([rows.cut(start, stop)], size)), real, size
        )


@operator("kept", stored=False)
class DropShort(Stage):
    """Leaves out the batches that are `DROPPED`."""

    def cardinality(self) -> int:
        return INFINITE if self.source.cardinality() == INFINITE else UNKNOWN

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with Cursor(select(self.source, EVERY), run, at) as source:
            while chunk := source.pull(demand.want):
                if chunk[0] is not DROPPED:
                    yield chunk
