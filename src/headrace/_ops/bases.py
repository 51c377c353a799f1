"""Bases from which most operators get their length, their random access and their selection."""

from __future__ import annotations

from collections.abc import Generator

from headrace._core.blocks import Item
from headrace._ops.indexed import range_length, spaced
from headrace._plan.cursor import numbered, passed_on
from headrace._plan.groups import RowGroups
from headrace._plan.indices import Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, abstract
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import count_rows, select
from headrace._plan.traits import Resume, Traits

_PICKING = Traits(only_picks=True, counts=True)


@abstract
class SameLength(Stage):
    """Gives as many elements as it reads."""

    def cardinality(self) -> int:
        return self.source.cardinality()


@abstract
class SameOrder(SameLength):
    """Its row at a position is made from its input's row there, so it keeps random access."""

    def row_count(self, read: bool) -> int:
        return count_rows(self.source, read)

    def row_groups(self) -> RowGroups | None:
        return self.source.row_groups()


@abstract
class Replaying(Stage):
    """Carries something from row to row, and so resumes by running from its very start."""

    def items(self, run: Run, demand: Demand) -> Generator[Item, None, None]:
        raise NotImplementedError

    def traits(self) -> Traits:
        return Traits(Resume.REPLAY)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return numbered(self, self.items(run, demand), at, demand)


@abstract
class Picking(Stage):
    """Picks and orders rows without looking at them, so an elementwise stage can come after it."""

    def hoisted(self) -> Stage | None:
        last = self.source.hoisted()
        return last and last.altered(source=self.altered(source=last.source))


@abstract
class Renumbering(Picking):
    """Keeps evenly spaced rows."""

    def kept(self) -> range:
        """Their numbers in an input with no end, where the stop is `ALL`."""
        raise NotImplementedError

    def _count(self, rows: int) -> int:
        kept = self.kept()
        stop = rows if kept.stop == ALL else min(kept.stop, rows)
        return range_length(kept.start, stop, kept.step) if kept else 0

    def cardinality(self) -> int:
        rows = self.source.cardinality()
        if rows == UNKNOWN or (rows == INFINITE and self.kept().stop == ALL):
            return rows
        return self._count(ALL if rows == INFINITE else rows)

    def traits(self) -> Traits:
        kept = self.kept()
        if kept and kept.stop == ALL:
            return _PICKING
        limit = None if kept.stop == ALL else kept.stop
        return _PICKING._replace(endless_if=lambda _: False, limit=limit)

    def row_count(self, read: bool) -> int:
        rows, kept = count_rows(self.source, read), self.kept()
        return ALL if rows == kept.stop == ALL and kept else self._count(rows)

    def row_groups(self) -> RowGroups | None:
        groups = self.source.row_groups()
        return groups and groups.within(self.kept())

    def select(self, indices: Strides | Node) -> Node | None:
        kept = self.kept()
        if isinstance(indices, Node):
            return select(self.source, spaced(indices, kept.start, kept.step))
        if kept.step > 1 or kept.start == ALL:
            return None
        return select(self.source, indices.moved(kept.start).until(kept.stop))


@abstract
class Composite(Stage):
    """Stands for a plan of other stages."""

    @property
    def lowered(self) -> Node:
        raise NotImplementedError

    def cardinality(self) -> int:
        return self.lowered.cardinality()

    def row_count(self, read: bool) -> int:
        return count_rows(self.lowered, read)

    def row_groups(self) -> RowGroups | None:
        return self.lowered.row_groups()

    def select(self, indices: Strides | Node) -> Node:
        return select(self.lowered, indices)

    def hoisted(self) -> Stage | None:
        return self.lowered.hoisted()

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return passed_on(self.lowered, run, at, demand)
