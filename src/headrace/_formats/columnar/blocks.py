"""Named columns as blocks, also where some rows are null, ragged or have failed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._core import nests, values
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns, Failure, Item, Rows
from headrace._core.spans import Spans
from headrace._formats.arrow import Fields
from headrace._formats.columnar.cells import Column, Loose, rows_of


class Mixed(Block):
    """Dicts in which some field is `Loose`. The other fields stay arrays."""

    __slots__ = ("_length", "_shared", "fields")
    regular = False

    def __init__(self, fields: dict[str, Column], length: int, shared: bool = False) -> None:
        self.fields, self._length, self._shared = fields, length, shared

    @property
    def shared(self) -> bool:
        return self._shared

    def __len__(self) -> int:
        return self._length

    @property
    def nbytes(self) -> int:
        return sum(map(_size_of, nests.leaves(self.fields)))

    def _map(self, fn: Callable[[Array], Array]) -> dict[str, Column]:
        mapped: dict[str, Column] = nests.map_leaves(
            lambda leaf: Loose(fn(leaf.rows)) if isinstance(leaf, Loose) else fn(leaf), self.fields
        )
        return mapped

    def cut(self, start: int, stop: int) -> Mixed:
        return Mixed(self._map(lambda array: array[start:stop]), stop - start, self._shared)

    def take(self, rows: Array) -> Block:
        # Copies, so that a few rows do not keep a whole block alive.
        taken = Mixed(self._map(lambda array: array[rows]), len(rows))
        return Rows(values.all_detached(taken.elements()), self._shared)

    def elements(self) -> list[Any]:
        return rows_of(self.fields, self._length)

    def columns(self) -> Any:
        return values.stack(self.elements())

    def owned(self) -> Mixed:
        return Mixed(self._map(values.copy), self._length) if self._shared else self

    def lent(self) -> Mixed:
        return Mixed(self.fields, self._length, shared=True)


def _size_of(leaf: Column) -> int:
    return values.size_of(leaf.rows if isinstance(leaf, Loose) else leaf)


def block_of(fields: dict[str, Column | Spans], length: int) -> Block:
    loose = any(isinstance(leaf, Loose) for leaf in nests.leaves(fields))
    if not loose and not any(isinstance(column, dict) for column in fields.values()):
        if any(isinstance(column, Spans) for column in fields.values()):
            return Fields(fields, length)
        return Columns(fields, length)
    fields = {name: c.columns() if isinstance(c, Spans) else c for name, c in fields.items()}
    return Mixed(fields, length) if loose else Columns(fields, length)


def fields_of(block: Block) -> dict[str, Column]:
    """The way back, after any stages that only pick and order rows."""
    if isinstance(block, Mixed):
        return dict(block.owned().fields)
    if block.regular:
        return dict(block.owned().columns())
    rows = block.owned().elements()
    return {name: Loose(objects((row[name] for row in rows), len(rows))) for name in rows[0]}


def around(block: Block, errors: Mapping[int, Exception]) -> Iterator[Item]:
    """`block`, with a failure in the place of each of these rows."""
    start = 0
    for row in sorted(errors):
        if start < row:
            yield block.cut(start, row)
        yield Failure(errors[row])
        start = row + 1
    if start < len(block):
        yield block.cut(start, len(block)) if start else block
