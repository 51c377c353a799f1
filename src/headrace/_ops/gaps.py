"""`ignore_errors(within_batch=True)`: a row that fails leaves a gap, which its batch closes.

No later row moves up, so a process can cut its batches without making the rows of the others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from headrace._core.blocks import Block, Failure, Rows
from headrace._core.errors import SpecError
from headrace._ops.elementwise import Elementwise
from headrace._ops.filter import report_dropped
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg
from headrace._plan.node import Stage, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.run import Run


class Gap(Rows):
    """The place of a row that failed."""

    __slots__ = ("spare",)

    def __init__(self, spare: Callable[[], Block]) -> None:
        super().__init__([None])
        self.spare = spare


class Blank(Failure):
    """Takes a row's place through elementwise stages, where nothing has failed."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(SpecError())


def closed(blocks: Sequence[Block]) -> tuple[list[Block], int]:
    """The rows among these, and their count. If there is none, a spare row stands in."""
    rows = [block for block in blocks if type(block) is not Gap]
    if not rows and isinstance(gap := blocks[0], Gap):
        return [gap.spare()], 0
    return rows, sum(map(len, rows))


@operator("ignore_errors_within_batch")
class LeaveGaps(Elementwise):
    """Only a batching stage reads it."""

    log_warning: bool = arg(checks.flag, False, tuning=True)
    on_error: Callable[[Exception], Any] | None = arg(
        checks.optional(checks.function), None, tuning=True
    )

    spec = Stage.spec

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with run.reporting_drops() as run, Cursor(self.source, run, at) as source:
            while chunk := source.pull(demand.want, demand.most):
                item, after = chunk
                if isinstance(item, Failure) and not isinstance(item, Blank):
                    error = item.release()
                    if not run.dry:
                        report_dropped(self, run, error)
                    item = Gap(partial(self.original._spare, run, repr(error)))
                    del error
                yield item, after

    def _spare(self, run: Run, cause: str) -> Block:
        """The first good row of the first epoch, which is the same in every process."""
        if Gap not in self.memo:
            with Cursor(self.source, replace(run.pinned(), dry=True)) as rows:
                while (chunk := rows.pull(1, ALL, 1)) and isinstance(chunk[0], Failure):
                    pass
            if not chunk or isinstance(chunk[0], Failure):
                raise SpecError(f"every row fails, one of them with {cause}")
            self.memo[Gap] = chunk[0].lent()
        spare: Block = self.memo[Gap]
        return spare
