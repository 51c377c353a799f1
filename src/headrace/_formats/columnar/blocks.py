"""Named columns as blocks, also where some rows are null, ragged or have failed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from headrace._core.blocks import Block, Failure, Fields, Item, Rows
from headrace._formats.columnar.cells import Column


def fields_of(block: Block) -> dict[str, Column]:
    """A column for each name, after any stages that only pick and order rows."""
    block = block.owned()
    if block.regular:
        return dict(block.columns())
    if isinstance(block, Fields):
        return dict(block.fields)
    rows = block.elements()
    return {name: Rows([row[name] for row in rows]) for name in rows[0]}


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
