"""`assert_cardinality`."""

from __future__ import annotations

from functools import partial

from headrace._core.errors import SpecError
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg
from headrace._plan.node import INFINITE, Stage, operator
from headrace._plan.protocol import ALL, After, Chunks, Demand, Position
from headrace._plan.run import Run


@operator("assert_cardinality")
class AssertCardinality(Stage):
    """A row that fails counts, as it does in every other length."""

    expected_cardinality: int = arg(checks.at_least(0, INFINITE_CARDINALITY=INFINITE))

    def cardinality(self) -> int:
        return self.expected_cardinality

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, done = at or (None, 0)
        size = ALL if self.expected_cardinality == INFINITE else self.expected_cardinality
        with Cursor(self.source, run, upstream) as source:
            while chunk := source.pull(demand.want, demand.most, max(size - done, 1)):
                if done == size:
                    raise self.misfit("more")
                yield chunk[0], partial(_position, chunk[1], done)
                done += len(chunk[0])
        if done < size:
            raise self.misfit(f"{done:,}")

    def misfit(self, found: str) -> Exception:
        size = self.expected_cardinality
        expected = "no end" if size == INFINITE else f"{size:,} elements"
        error = SpecError(f"the dataset was said to have {expected}, and has {found}")
        return self.annotate_error(error)


def _position(after: After, done: int, rows: int) -> Position:
    return [after(rows), done + rows]
