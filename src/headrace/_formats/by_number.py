"""The stage that turns row numbers into the records of a `RandomAccess`."""

from __future__ import annotations

import math
from collections.abc import Iterator

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Item
from headrace._core.specs import Spec
from headrace._formats.reader import RandomAccess
from headrace._ops.elementwise import Elementwise
from headrace._ops.grouped import ReadGroups
from headrace._ops.parallel import TaskSizer, parallel_map, threads_for
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.node import Node, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._storage.errors import noticing_changes

_BLOCKS_IN_A_TASK = 3
"""Copying one block takes little longer than handing it over."""
_FIRST_ROWS = 256
_REQUESTS = 16


def reading(
    records: RandomAccess, numbers: Node, whole: Node, threads: int | None = None, mark: str = ""
) -> Node:
    """The rows of `whole` with these numbers."""
    if not (groups := records.groups()):
        return _ReadRecords(numbers, whole, records, threads)

    def read(run: Run, rows: Array) -> Iterator[Item]:
        with noticing_changes():
            yield from records.read_group(rows, run.settings.block_bytes, run.lane)

    requests = _REQUESTS if records.remote else 1
    return ReadGroups(numbers, whole, read, groups[0], threads, requests, mark)


@operator("read_records", stored=False)
class _ReadRecords(Elementwise):
    reader: Node
    records: RandomAccess
    threads: int | None

    def spec(self, guess: bool) -> Spec:
        return self.reader.spec(guess)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        records, block_bytes = self.records, run.settings.block_bytes
        threads = threads_for(run, self.threads or checks.AUTOTUNE)
        fitting = max(block_bytes * records.count // max(records.size, 1), 1)
        first, batch = min(fitting, _FIRST_ROWS), demand.want if demand.want <= 8 * fitting else 1

        def read(numbers: Array) -> Iterator[Item]:
            with noticing_changes():
                yield from records.read(numbers, block_bytes)

        def work(numbers: Block) -> Iterator[Item]:
            return self.reader.annotate_errors(read(numbers.columns()))

        with Cursor(self.source, run, at) as source:
            sizer = TaskSizer(_BLOCKS_IN_A_TASK * block_bytes, math.inf, first)
            yield from parallel_map(run, source, demand, work, threads, sizer, True, first, batch)
