"""`mix`: the elements of several datasets in exact proportions.

A position is `[mark, counts, [[name, position], ...]]`. The counts are the picks of each source,
and hold only while the mark does. So the same position serves for other weights and other sources.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns
from headrace._core.errors import ArgumentError
from headrace._core.properties import cached_property
from headrace._kernel import sequences as kernel
from headrace._ops.choose import Merger, Merging
from headrace._ops.shard import share_of
from headrace._plan import checks
from headrace._plan.cursor import Cursor, tagged
from headrace._plan.describe import crc_of
from headrace._plan.fields import arg, state
from headrace._plan.indices import Share
from headrace._plan.node import INFINITE, UNKNOWN, Node, operator
from headrace._plan.protocol import ALL, After, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.seeding import run_of_input
from headrace._plan.traits import Traits

_WHOLE = 1 << 52
"""The weights are scaled to integers with about this sum. Stored positions depend on it."""
_PICKS = 4096


@operator("mix")
class Mix(Merging):
    names: tuple[str, ...] = arg(checks.each(checks.text), (), changeable=True)
    weights: tuple[float, ...] = arg(checks.each(checks.weight), (), changeable=True)
    stop: str = arg(checks.one_of("first", "all", "never"), "first", changeable=True)
    stop_on_empty_dataset: bool = state(lambda: True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(set(self.names)) == len(self.names) == len(self.weights) == len(self.datasets):
            raise ArgumentError(
                f"weights has {len(self.weights)} values for {len(self.datasets)} datasets"
            )
        if not any(self.weights):
            raise ArgumentError("weights must not all be 0")

    def traits(self) -> Traits:
        return Traits(names=self.names, allows_changes=True, endless_if=self._endless_if)

    def _endless_if(self, endless: Sequence[bool]) -> bool:
        ends = all if self.stop == "first" else any
        return self.stop == "never" or ends(compress(endless, self.weights))

    def cardinality(self) -> int:
        if self.stop == "never":
            return INFINITE
        endless = self._endless_if([each.cardinality() == INFINITE for each in self.datasets])
        return INFINITE if endless else UNKNOWN

    def partition(self, share: Share) -> Node | None:
        share = share._replace(alignment=1)
        parts = tuple(filter(None, (share_of(each, share, self) for each in self.datasets)))
        return self.altered(datasets=parts) if len(parts) == len(self.datasets) else None

    def picks(self, choices: Block, ended: Sequence[int]) -> Array:
        picks: Array = choices.columns()
        return picks

    @cached_property
    def _scaled(self) -> list[int]:
        total = sum(map(Fraction, self.weights))
        return [max(round(Fraction(w) / total * _WHOLE), 1) if w else 0 for w in self.weights]

    @cached_property
    def _mark(self) -> str:
        return crc_of(repr([self.names, self._scaled]))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        mark, counts, starts = at or (None, None, ())
        starts, counts = dict(starts), counts if mark == self._mark else [0] * len(self.names)
        sources = [_Passes(self, number) for number in range(len(self.names))]
        with ExitStack() as stack:
            choices = stack.enter_context(Cursor(_Schedule(self._scaled), run, counts))
            inputs = [
                stack.enter_context(Cursor(source, run, starts.get(name)))
                for name, source in zip(self.names, sources, strict=True)
            ]

            def room() -> int:
                """Rows that are sure to come before the last source has ended once."""
                for source, rows in compress(zip(sources, inputs, strict=True), self.weights):
                    if not source.repeats and rows.ready(1) and not source.repeats:
                        return rows.held
                return 0

            merger = Merger(self, choices, inputs, [], None)
            for item, after in merger.chunks(
                demand, room if self.stop == "all" else lambda: _PICKS
            ):
                yield item, partial(_named, after, self._mark, self.names)


def _named(after: After, mark: str, names: Sequence[str], rows: int) -> Position:
    counts, starts, _ = after(rows)
    return [mark, counts, list(map(list, zip(names, starts, strict=True)))]


@dataclass(eq=False)
class _Schedule:
    """The picks. A position is how often each source has been picked."""

    weights: list[int]

    def chunks(self, run: Run, at: Any, demand: Demand) -> Chunks:
        steps, whole, counts = sum(at), sum(self.weights), np.array(at, np.int64)
        owed = np.array([steps * w - n * whole for w, n in zip(self.weights, at, strict=True)])
        weights = np.array(self.weights, np.int64)
        while True:
            kernel.apportion(weights, owed, picks := np.empty(_PICKS, np.int64))
            yield Columns(picks), partial(_counted, counts, picks)
            counts = counts + np.bincount(picks, minlength=len(counts))


def _counted(before: Array, picks: Array, count: int) -> Position:
    return (before + np.bincount(picks[:count], minlength=len(before))).tolist()


@dataclass(eq=False)
class _Passes:
    """One source, repeated as often as the mixture needs."""

    mix: Mix
    number: int
    repeats: bool = False
    """Whether its latest chunk is from after its first pass."""

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        mix, (upstream, first) = self.mix, at or (None, 0)
        source, run = mix.datasets[self.number], run_of_input(mix, self.number, run)
        for done in range(first, 1 if mix.stop == "first" else ALL):
            self.repeats, had_rows = done > 0, upstream is not None
            with Cursor(source, run.repeating(done), upstream) as rows:
                while chunk := rows.pull(demand.want, demand.most):
                    had_rows = had_rows or isinstance(chunk[0], Block)
                    yield chunk[0], tagged(chunk[1], done)
            if not had_rows and mix.stop != "first":
                raise mix.annotate_error(
                    ArgumentError(
                        f"the source {mix.names[self.number]!r} has no good rows, so the weights "
                        "would not hold. If this is one of many partitions, use fewer of them, or "
                        "repeat that source before the mixture"
                    )
                )
            upstream = None
