"""`window`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from headrace._core import nests, specs
from headrace._core.blocks import Block, Columns, Failure, Rows, as_columns, has_ragged_rows, joined
from headrace._core.errors import SpecError
from headrace._core.specs import Spec
from headrace._ops.memory import Stored
from headrace._plan import checks
from headrace._plan.cursor import Cursor, fixed, replays
from headrace._plan.fields import arg
from headrace._plan.handle import wrap
from headrace._plan.node import Stage, operator
from headrace._plan.protocol import ALL, After, Chunks, Demand, Position
from headrace._plan.run import Run

_WINDOWS_AT_HAND = 256

Piece = tuple[int, After, int]
"""A chunk of the input: its first row's number, its positions, and the failures before it."""


@operator("window")
class Window(Stage):
    """Resumes from the start of the last window given, which is made again and dropped."""

    size: int = arg(checks.positive)
    shift: int = arg(checks.positive)
    stride: int = arg(checks.positive, 1)
    drop_remainder: bool = arg(checks.flag, False)

    @property
    def _span(self) -> int:
        return (self.size - 1) * self.stride + 1

    def spec(self, guess: bool) -> Spec:
        return nests.map_leaves(
            lambda leaf: specs.UNSEEN if specs.is_unseen(leaf) else specs.DatasetSpec(leaf),
            self.source.spec(guess),
        )

    def cardinality(self) -> int:
        rows = self.source.cardinality()
        return rows if rows < 0 else len(self._starts(0, rows, ended=True))

    def _starts(self, first: int, read: int, ended: bool) -> range:
        short = ended and not self.drop_remainder
        return range(first, read if short else read - self._span + 1, self.shift)

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        blocks: list[Block] = []
        """The rows from `first` up to `read`."""
        pieces: list[Piece] = []
        first = read = failures = 0
        last: tuple[Sequence[Piece], int] | None = None
        with Cursor(self.source, run, at) as source:
            while True:
                missing = first + self._span - read
                count = source.ready(
                    min(missing + (demand.want - 1) * self.shift, ALL),
                    min(missing + (demand.most - 1) * self.shift, ALL),
                )
                if count:
                    marks = source.positions()
                    item, _ = source.take(count)
                    if isinstance(item, Failure):
                        failures += 1
                        yield (
                            item,
                            _after(last[0], [last[1]], failures) if last else fixed([at, failures]),
                        )
                        continue
                    if read + count > first:
                        pieces.append((read, marks, failures))
                        blocks.append(item.cut(first - read, count) if first > read else item)
                    read += count
                if starts := self._starts(first, read, ended=not count):
                    rows, trail = joined(blocks).lent(), tuple(pieces)
                    columns = self._by_leaf(rows)
                    for some in range(0, len(starts), _WINDOWS_AT_HAND):
                        group = starts[some : some + _WINDOWS_AT_HAND]
                        yield self._windows(columns, group, first), _after(trail, group, failures)
                    last, used = (trail, starts[-1]), len(starts) * self.shift
                    blocks = [rows.cut(used, len(rows))] if used < len(rows) else []
                    first += used
                    del pieces[: _piece_of(pieces, first) if blocks else len(pieces)]
                if not count:
                    return

    def _by_leaf(self, block: Block) -> Any:
        """A nest with a block for each leaf."""
        if has_ragged_rows(block):
            return block.lent().by_leaf()
        try:
            return (as_columns(block) if block.regular else Rows(block.elements())).lent().by_leaf()
        except SpecError as error:
            raise self.annotate_error(
                SpecError(f"the elements must share one nest: {error}")
            ) from None

    def _windows(self, columns: Any, starts: range, first: int) -> Block:
        def cut(block: Block) -> list[Any]:
            windows = []
            for start in starts:
                stop = min(start - first + self._span, len(block))
                rows = block.cut(start - first, stop)
                if self.stride > 1:
                    rows = _strided(rows, self.stride)
                windows.append(wrap(Stored(rows, origin=self.origin)))
            return windows

        return Rows(nests.transpose(columns, len(starts), cut))


def _strided(leaf: Block, stride: int) -> Block:
    """Without a copy, since many windows that overlap are made at once."""
    if leaf.regular:
        return Columns(leaf.columns()[::stride], shared=True)
    kind = type(leaf) if isinstance(leaf, Rows) else Rows
    return kind(leaf.elements()[::stride], shared=True)


def _piece_of(pieces: Sequence[Piece], row: int) -> int:
    return bisect_right(pieces, row, key=itemgetter(0)) - 1


def _after(pieces: Sequence[Piece], starts: Sequence[int], failures: int) -> After:
    def after(windows: int) -> Position:
        start = starts[windows - 1]
        first, marks, earlier = pieces[_piece_of(pieces, start)]
        return [marks(start - first), 1 + failures - earlier]

    return after
