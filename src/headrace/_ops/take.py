"""`take`, `skip`, `repeat` and `concatenate`: stages that only count."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import islice

from headrace._core import specs
from headrace._core.blocks import Block, Failure
from headrace._core.specs import Spec
from headrace._ops.agreement import Agreement
from headrace._ops.indexed import Indexed
from headrace._plan import checks
from headrace._plan.cursor import Cursor, counting, tagged
from headrace._plan.indices import Strides
from headrace._plan.node import INFINITE, UNKNOWN, Elementwise, Node, Stage, arg, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.ranks import ranked
from headrace._plan.run import Run
from headrace._plan.seeding import run_of_input


@operator("take")
class Take(Stage):
    """A failure is not counted, here or in `skip`, unless it is a step that other ranks take."""

    count: int = arg(checks.whole)

    def cardinality(self) -> int:
        rows = self.source.cardinality()
        if self.count < 0 or rows == UNKNOWN:
            return rows
        return self.count if rows == INFINITE else min(rows, self.count)

    def is_endless(self) -> bool:
        return self.count < 0 and self.source.is_endless()

    def select(self, strides: Strides) -> Node:
        return self.source.select(strides if self.count < 0 else strides.until(self.count))

    def hoisted(self) -> Elementwise | None:
        return self.under_hoisted()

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
class Skip(Stage):
    count: int = arg(checks.whole)

    def cardinality(self) -> int:
        rows = self.source.cardinality()
        if rows < 0:
            return rows
        return 0 if self.count < 0 else max(rows - self.count, 0)

    def is_endless(self) -> bool:
        return self.count >= 0 and self.source.is_endless()

    def select(self, strides: Strides) -> Node:
        if self.count < 0:
            return super().select(strides)
        return self.source.select(strides.moved(min(self.count, ALL)))

    def hoisted(self) -> Elementwise | None:
        return self.under_hoisted()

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
class Repeat(Stage):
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

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        return self.on_partition(count, index, alignment)

    def select(self, strides: Strides) -> Node:
        return Rounds(self, strides)

    def hoisted(self) -> Elementwise | None:
        last = self.under_hoisted()
        return None if last and last.is_random() else last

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
    parts: tuple[Node, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        specs.widened(self.parts[0].spec(guess=False), self.parts[-1].spec(guess=False))

    def spec(self, guess: bool) -> Spec:
        cover = specs.covering if guess else specs.widened
        return reduce(cover, (part.spec(guess) for part in self.parts))

    def cardinality(self) -> int:
        sizes = [part.cardinality() for part in self.parts]
        return INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else sum(sizes)

    def is_endless(self) -> bool:
        return any(part.is_endless() for part in self.parts)

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        parts = tuple(
            filter(None, (part.partition(count, index, alignment) for part in self.parts))
        )
        return self.altered(parts=parts) if len(parts) == len(self.parts) else None

    def select(self, strides: Strides) -> Node:
        return Rounds(self, strides)

    def rounds(self, run: Run, first: int) -> Iterable[tuple[Node, Run]]:
        parts = islice(enumerate(self.parts), first, None)
        return ((part, run_of_input(self, self.parts, at, run)) for at, part in parts)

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
    """Turns in streams that follow one another. Each goes on where the last left off."""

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
            selected = part.select(replace(self.strides.moved(-before), tally=length.append))
            with Cursor(selected, part_run, upstream) as source:
                while chunk := source.pull(demand.want, demand.most):
                    if agreement:
                        agreement.check(number, chunk[0])
                    yield chunk[0], tagged(chunk[1], number, before)
            if endless and not length[0]:
                break
            upstream, before = None, before + length[0]
        self.strides.tell(before)
