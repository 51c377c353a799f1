"""`take`, `skip`, `repeat` and `concatenate`: stages that only count."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import accumulate, islice

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Block, Failure
from headrace._core.specs import Spec
from headrace._ops.bases import Picking, Renumbering
from headrace._ops.gathering import Agreement, FromParts
from headrace._ops.grouped import FromGroupedParts
from headrace._ops.indexed import Indexed
from headrace._ops.shard import partitioned
from headrace._plan import checks
from headrace._plan.cursor import Cursor, counting, tagged
from headrace._plan.fields import arg, link
from headrace._plan.groups import RowGroups
from headrace._plan.indices import Share, Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, kept_if_known, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.ranks import ranked
from headrace._plan.run import Run
from headrace._plan.seeding import run_of_input
from headrace._plan.selecting import count_rows, select
from headrace._plan.traits import Traits


@operator("take")
class Take(Renumbering):
    """A failure is not counted, here or in `skip`, unless it is a step that other ranks take."""

    count: int = arg(checks.whole, changeable=True)

    def kept(self) -> range:
        return range(ALL if self.count < 0 else min(self.count, ALL - 1))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, taken = at or (None, 0)
        limit = ALL if self.count < 0 else self.count
        with Cursor(self.source, run, upstream) as source:
            while taken < limit and (
                chunk := source.pull(demand.want, min(demand.most, limit - taken))
            ):
                item, after = chunk
                if isinstance(item, Failure) and not ranked(self):
                    yield item, tagged(after, taken)
                else:
                    yield item, counting(after, taken)
                    taken += len(item)


@operator("skip")
class Skip(Renumbering):
    count: int = arg(checks.whole)

    def kept(self) -> range:
        return range(ALL if self.count < 0 else min(self.count, ALL), ALL)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if self.count < 0:
            return
        upstream, left = at or (
            (self.count, 0) if isinstance(self.source, Indexed) else (None, self.count)
        )
        with Cursor(self.source, run, upstream) as source:
            while chunk := source.pull(
                left or demand.want, min(left + demand.most, ALL), left or ALL
            ):
                item, after = chunk
                if left and (isinstance(item, Block) or ranked(self)):
                    left -= len(item)
                else:
                    yield item, tagged(after, left)


@operator("repeat")
class Repeat(Picking):
    count: int | None = arg(checks.optional(checks.whole), None)

    @property
    def _passes(self) -> int:
        return ALL if self.count is None or self.count < 0 else self.count

    def cardinality(self) -> int:
        rows = self.source.cardinality()
        if rows == 0 or self.count == 0:
            return 0
        if self._passes == ALL:
            return INFINITE
        return rows if rows < 0 else rows * self._passes

    def traits(self) -> Traits:
        return Traits(only_picks=True, counts=True, exact_partitions=True)

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share)

    def select(self, indices: Strides | Node) -> Node:
        assert isinstance(indices, Strides)
        return Rounds(self, indices)

    def hoisted(self) -> Stage | None:
        """A stage that draws anew in each pass stays within it."""
        last = super().hoisted()
        return None if last and last.traits().draws_per_row else last

    def rounds(self, run: Run, first: int) -> Iterable[tuple[Node, Run]]:
        return ((self.source, run.repeating(done)) for done in range(first, self._passes))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, first, had_rows = at or (None, 0, False)
        for done in range(first, self._passes):
            with Cursor(self.source, run.repeating(done), upstream) as source:
                while chunk := source.pull(demand.want, demand.most):
                    # A failure on one rank is a step on the others, and all must agree.
                    had_rows = had_rows or isinstance(chunk[0], Block) or bool(ranked(self))
                    yield chunk[0], tagged(chunk[1], done, had_rows)
            if not had_rows and self._passes == ALL:
                return
            upstream, had_rows = None, False


@operator("concatenate")
class Concatenate(Node):
    parts: tuple[Node, ...] = link()

    def __post_init__(self) -> None:
        super().__post_init__()
        specs.widened(self.parts[0].spec(guess=False), self.parts[-1].spec(guess=False))

    def extended(self, part: Node, name: str | None) -> Concatenate:
        """One stage for a whole chain, which may be longer than Python's stack is deep. It does
        not look at each of the earlier parts again."""
        made, known = Concatenate((self.parts[0], part), name=name), self.random_states
        parts, added = (*self.parts, part), (r for r in part.random_states if r not in known)
        vars(made).update(
            parts=parts,
            inputs=parts,
            random_states=known + tuple(added),
            depth=max(self.depth, made.depth),
        )
        return made

    @kept_if_known
    def spec(self, guess: bool) -> Spec:
        cover = specs.covering if guess else specs.widened
        return reduce(cover, (part.spec(guess) for part in self.parts))

    def cardinality(self) -> int:
        sizes = [part.cardinality() for part in self.parts]
        return INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else sum(sizes)

    def traits(self) -> Traits:
        return Traits(counts=True, exact_partitions=True, endless_if=any)

    def partition(self, share: Share) -> Node | None:
        parts = tuple(filter(None, (part.partition(share) for part in self.parts)))
        return self.altered(parts=parts) if len(parts) == len(self.parts) else None

    def row_count(self, read: bool) -> int:
        return min(sum(count_rows(part, read) for part in self.parts), ALL)

    def row_groups(self) -> RowGroups | None:
        if not any(found := [part.row_groups() for part in self.parts]):
            return None
        pairs = zip(found, self.parts, strict=True)
        return RowGroups.chained([own or RowGroups.even(count_rows(part)) for own, part in pairs])

    def select(self, indices: Strides | Node) -> Node:
        if isinstance(indices, Strides):
            return Rounds(self, indices)
        firsts = [0, *accumulate(map(count_rows, self.parts[:-1]))]
        stage = FromGroupedParts if self.row_groups() else FromParts
        return stage(indices, self, np.array([min(at, ALL) for at in firsts], np.int64))

    def rounds(self, run: Run, first: int) -> Iterable[tuple[Node, Run]]:
        parts = islice(enumerate(self.parts), first, None)
        return ((part, run_of_input(self, at, run)) for at, part in parts)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, first = at or (None, 0)
        agreement = Agreement(self)
        for number, (part, part_run) in enumerate(self.rounds(run, first), first):
            with Cursor(part, part_run, upstream) as source:
                while chunk := source.pull(demand.want, demand.most):
                    agreement.check(number, chunk[0])
                    yield chunk[0], tagged(chunk[1], number)
            upstream = None


@operator("rounds", stored=False)
class Rounds(Node):
    """Selects from streams that follow one another, numbering their rows as one stream."""

    whole: Repeat | Concatenate
    strides: Strides

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, first, before = at or (None, 0, 0)
        agreement = Agreement(self.whole) if isinstance(self.whole, Concatenate) else None
        endless = isinstance(self.whole, Repeat) and self.whole._passes == ALL
        for number, (part, part_run) in enumerate(self.whole.rounds(run, first), first):
            if before >= self.strides.end:
                break
            length: list[int] = []
            selected = select(part, replace(self.strides.moved(-before), tally=length.append))
            with Cursor(selected, part_run, upstream) as source:
                while chunk := source.pull(demand.want, demand.most):
                    if agreement:
                        agreement.check(number, chunk[0])
                    yield chunk[0], tagged(chunk[1], number, before)
            if endless and not length[0]:
                break
            upstream, before = None, before + length[0]
        self.strides.tell(before)
