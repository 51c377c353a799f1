"""Random access to a plan: how many rows it has, and a plan that gives any of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import singledispatch
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns, Failure, Item, Rows, joined
from headrace._core.errors import ArgumentError
from headrace._core.specs import Spec
from headrace._ops.agreement import Agreement
from headrace._ops.indexed import Indexed, Random, Range, Stored, Which
from headrace._ops.parallel import placed
from headrace._ops.partition import Partition, Shard
from headrace._ops.take import Concatenate, Skip, Take
from headrace._ops.zip import Enumerate, Zip
from headrace._plan.cursor import Cursor
from headrace._plan.node import Elementwise, Node, operator, walk
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.seeding import run_of_input

# A gathered block is read again at once, so it should stay in the processor's cache.
_GATHER_SHARE = 4
_MIXED_ROWS = 1 << 13
# To move it before these would keep one order for ever, or mix rows that were held apart.
_REMEDIES = {
    "batch": "Put global_shuffle before batch (for class folders, with batch_size=None)",
    "cache": "Leave cache out",
    "snapshot": "Leave snapshot out",
    "shuffle": "Leave shuffle out, and hold rows apart with split",
}


class Access(NamedTuple):
    """A failure is a row like any other here, as it is in `Node.select`."""

    size: Callable[[], int]
    """`ALL` if there is no end. It may have to read files."""
    rows: Callable[[Indexed], Node]
    """A plan for the rows whose numbers a source gives."""


def no_access(what: str, remedy: str = "") -> ArgumentError:
    return ArgumentError(
        f"global_shuffle needs random access, which {what} does not give. "
        + (f"{remedy}, or use" if remedy else "Use")
        + " shuffle, with shuffle_splits before it for files"
    )


def blocked_by(node: Node) -> ArgumentError:
    remedy = _REMEDIES.get(node.kind, f"Put global_shuffle before {node.kind}")
    return no_access(f"{node.label()}, added at {node.origin},", remedy if node.inputs else "")


@singledispatch
def access(node: Node) -> Access:
    """Raises if there is none. Nothing is read."""
    raise blocked_by(node)


@operator("picked", stored=False)
class Picked(Indexed):
    """The rows of `whole` whose numbers `numbers` gives."""

    whole: Indexed
    numbers: Indexed

    def __post_init__(self) -> None:
        super().__post_init__()
        self.__dict__["random_states"] = (*self.whole.random_states, *self.numbers.random_states)

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def cardinality(self) -> int:
        return self.numbers.cardinality()

    def row_bytes(self) -> int:
        # A power of two, so that the usual batch sizes divide a block and no batch is joined.
        return _GATHER_SHARE << (self.whole.row_bytes().bit_length() - 1)

    def rows(self, run: Run, which: Which) -> Block:
        return self.whole.fetch(run, self.numbers.rows(run, which).columns())


def spaced(numbers: Indexed, start: int, stride: int = 1) -> Indexed:
    return numbers if (start, stride) == (0, 1) else Picked(Range(start, None, stride), numbers)


@access.register
def _indexed(node: Indexed) -> Access:
    return Access(node.size, lambda numbers: Picked(node, numbers))


@access.register
def _random(node: Random) -> Access:
    raise blocked_by(node)


@access.register
def _row_wise(node: Elementwise) -> Access:
    last = node.hoisted()  # There `random_map` has each row's number, and so keeps its draw.
    below = access(last.source)
    return Access(below.size, lambda numbers: last.altered(source=below.rows(numbers)))


@access.register
def _enumerated(node: Enumerate) -> Access:
    below = access(node.source)
    return Access(
        below.size, lambda numbers: Zip((spaced(numbers, node.start), below.rows(numbers)), (0, 1))
    )


@access.register
def _taken(node: Take) -> Access:
    below = access(node.source)
    return below if node.count < 0 else Access(lambda: min(below.size(), node.count), below.rows)


def _every(below: Access, start: int, stride: int) -> Access:
    def size() -> int:
        whole = below.size()
        return whole if whole == ALL and start < ALL else len(range(start, whole, stride))

    return Access(size, lambda numbers: below.rows(spaced(numbers, start, stride)))


@access.register
def _skipped(node: Skip) -> Access:
    return _every(access(node.source), ALL if node.count < 0 else min(node.count, ALL), 1)


@access.register
def _sharded(node: Shard) -> Access:
    return _every(access(node.source), node.index, node.num_shards)


@access.register
def _partitioned(node: Partition) -> Access:
    return access(node.lowered)


@access.register
def _zipped(node: Zip) -> Access:
    parts = [access(part) for part in node.parts]
    return Access(
        lambda: min(part.size() for part in parts),
        lambda numbers: node.altered(parts=tuple(part.rows(numbers) for part in parts)),
    )


@access.register
def _concatenated(node: Concatenate) -> Access:
    parts = [access(part) for part in node.parts]

    def rows(numbers: Indexed) -> Node:
        firsts = [0, *accumulate(part.size() for part in parts[:-1])]
        return _Mixed(numbers, node, parts, np.array([min(at, ALL) for at in firsts], np.int64))

    return Access(lambda: min(sum(part.size() for part in parts), ALL), rows)


@operator("mixed", stored=False)
class _Mixed(Elementwise):
    """Turns numbers into the rows of a concatenation."""

    whole: Concatenate
    parts: Sequence[Access]
    firsts: Array

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def is_random(self) -> bool:
        return bool(self.whole.random_states)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        agreement = Agreement(self.whole)
        calls = any(node.functions() for node in walk(self.whole))
        with Cursor(self.source, run, at) as source, run.scope() as run:
            while chunk := source.pull(demand.want, demand.most, _MIXED_ROWS):
                if isinstance(chunk[0], Failure):
                    yield chunk
                    continue
                items = self._items(run, chunk[0].columns(), demand if calls else None, agreement)
                yield from placed(items, chunk[1])

    def _items(
        self, run: Run, numbers: Array, demand: Demand | None, agreement: Agreement
    ) -> Iterator[Item]:
        owners = np.searchsorted(self.firsts, numbers, "right") - 1
        with ExitStack() as stack:
            cursors = {}
            for owner in np.unique(owners).tolist():
                own = Stored(Columns(numbers[owners == owner] - self.firsts[owner], shared=True))
                part_run = run_of_input(self.whole, self.whole.parts, owner, run)
                cursors[owner] = stack.enter_context(Cursor(self.parts[owner].rows(own), part_run))
            while len(owners):
                now, owners = np.split(owners, [demand.want if demand else len(owners)])
                items: list[Item] = []
                for owner, left in enumerate(np.bincount(now).tolist()):
                    while left and (chunk := cursors[owner].pull(left, ALL, left)):
                        agreement.check(owner, chunk[0])
                        items.append(chunk[0])
                        left -= len(chunk[0])
                yield from put_back(items, np.argsort(now, kind="stable"))


def put_back(items: Sequence[Item], places: Array) -> Iterator[Item]:
    """The rows and failures of `items`, each moved to the place that `places` has for it."""
    blocks = [item for item in items if not isinstance(item, Failure)]
    failed = np.repeat([isinstance(item, Failure) for item in items], list(map(len, items)))
    failures = (item for item in items if isinstance(item, Failure))
    rows = (joined(blocks) if blocks else Rows([])).take(np.argsort(places[~failed]))
    done = 0
    ordered = sorted(zip(places[failed].tolist(), failures, strict=True))
    for before, (place, failure) in enumerate(ordered):
        if done < place - before:
            yield rows.cut(done, place - before)
        done = place - before
        yield failure
    if done < len(rows):
        yield rows.cut(done, len(rows))
