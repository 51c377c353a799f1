"""A reader as the source of a plan, so that the adapters can use our stages and bridges."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.blocks import Block, Columns, Failure, Item, Rows
from headrace._core.specs import Spec
from headrace._plan.cursor import unresumable
from headrace._plan.node import Node, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits
from headrace._schema.unischema import Unischema

OBJECT_SCALARS = (str, bytes, Decimal)
"""The scalars that are stacked as objects."""

_MOST_ROWS = 1024


def schemas_of(reader: Any) -> dict[int | None, Unischema]:
    """The schema of each offset of an NGram, or else the reader's schema under the key None."""
    schema, ngram = reader.schema, reader.ngram
    if ngram is None:
        return {None: schema}
    return {offset: ngram.get_schema_at_timestep(schema, offset) for offset in ngram._offsets}


def dict_maker(reader: Any) -> Callable[[Any], dict[Any, Any]]:
    """Turns the reader's items into dicts. `_asdict` is not enough for a field such as `a.b`."""
    names = {offset: list(schema.fields) for offset, schema in schemas_of(reader).items()}

    def named(row: Any, offset: int | None = None) -> dict[Any, Any]:
        # The readers of a weighted sampler may have their fields in several orders.
        own = row._asdict()
        return {name: own.get(name, row[at]) for at, name in enumerate(names[offset])}

    return named if None in names else lambda item: {at: named(item[at], at) for at in names}


def each_field(fn: Callable[[Any, str], Any], item: dict[Any, Any], ngram: bool) -> dict[Any, Any]:
    """`fn` takes a value, which may be a nest itself, and its path."""
    if not ngram:
        return {name: fn(value, repr(name)) for name, value in item.items()}
    return {
        offset: {name: fn(value, f"{name!r} at offset {offset}") for name, value in row.items()}
        for offset, row in item.items()
    }


def blocks_of(reader: Any, run: Run, demand: Demand) -> Iterator[Block]:
    """What is left of the reader's pass, as dicts. A batch reader's batch is one element."""
    if reader.batched_output:
        yield from (Rows([batch]) for batch in map(dict_maker(reader), reader))
    elif hasattr(reader, "_blocks"):
        yield from (block_of(*found) for found in reader._blocks())
    else:
        yield from _gathered(reader, run, demand)


def block_of(columns: dict[Any, Any], length: int) -> Block:
    """Gives separate rows if an object column holds nulls, or arrays of several shapes."""
    block = Columns(columns, length, shared=True)
    for column in nests.leaves(columns):
        kinds = set(map(type, column.flat)) if column.dtype == np.object_ else ()
        if not all(issubclass(kind, OBJECT_SCALARS) for kind in kinds):
            return Rows(block.elements(), shared=True)
    return block


def _gathered(reader: Any, run: Run, demand: Demand) -> Iterator[Block]:
    rows: list[Any] = []
    size = 0
    try:
        for item in map(dict_maker(reader), reader):
            rows.append(item)
            size += values.size_of(item)
            if len(rows) >= min(demand.want, _MOST_ROWS) or size >= run.settings.block_bytes:
                full, rows, size = Rows(rows), [], 0
                yield full
    except Exception:
        if rows:
            yield Rows(rows)
        raise
    if rows:
        yield Rows(rows)


@operator("reader", stored=False)
class FromReader(Node):
    items: Callable[[Run, Demand], Iterator[Item]]
    declared: Spec = specs.UNSEEN

    def spec(self, guess: bool) -> Spec:
        return self.declared

    def traits(self) -> Traits:
        return Traits(Resume.NEVER)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        after = unresumable("a reader keeps its own position")
        try:
            yield from ((item, after) for item in self.items(run, demand) if len(item))
        except Exception as error:
            yield Failure(error), after
