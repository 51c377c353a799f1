"""The base of stages that carry a value from row to row, and save it in their position."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

from headrace._core.blocks import Item
from headrace._plan.cursor import Cursor, dropping, unrepeatable
from headrace._plan.node import Stage, abstract
from headrace._plan.protocol import Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.stored.packed import Unpackable, packed, plain_copy, unpacked

Checkpoint: TypeAlias = tuple[LazyPosition, tuple[Any, ...]]
"""A position of the input, and the values that are carried there."""

Items: TypeAlias = Generator[tuple[Item, Checkpoint | None], None, None]


@abstract
class Carrying(Stage):
    """A position is `[input's position, packed values, count]`, where the count is of the items
    given since. Until there are values that can be saved, it is that count alone."""

    def items(
        self, source: Cursor, carried: tuple[Any, ...] | None, run: Run, demand: Demand
    ) -> Items:
        """Each item, with the checkpoint after it if there is one. `carried` is None at first."""
        raise NotImplementedError

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if isinstance(at, list):
            upstream, text, count = at
            chunks = self._from((lambda: upstream, unpacked(text)), run, demand)
        else:
            count, chunks = at, self._from(None, run, demand)
        return dropping(chunks, count, demand) if count else chunks

    def _from(self, last: Checkpoint | None, run: Run, demand: Demand) -> Chunks:
        refusal, count = unrepeatable(self), 0
        carried = last and plain_copy(last[1], 1 << 62)
        with (
            Cursor(self.source, run, last and last[0]()) as source,
            closing(self.items(source, carried, run, demand)) as items,
        ):
            for item, now in items:
                try:
                    now = now and (now[0], plain_copy(now[1], run.position_bytes))
                except Unpackable:
                    now = None
                size = len(item)
                yield item, refusal or partial(_position, last, count, now, size)
                last, count = (now, 0) if now else (last, count + size)


def _position(
    last: Checkpoint | None, count: int, now: Checkpoint | None, size: int, rows: int
) -> Position:
    last, count = (now, 0) if now and rows == size else (last, count + rows)
    return [last[0](), packed(last[1]), count] if last else count
