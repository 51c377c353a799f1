"""`batch`, `unbatch` and `rebatch`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from headrace._core import casts, nests, specs, values
from headrace._core.blocks import (
    Block,
    Columns,
    Failure,
    Rows,
    as_columns,
    batch_of,
    joined,
    loose_batch_of,
    slices_of,
)
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.properties import cached_property
from headrace._core.ragged import RaggedTensor, as_ragged, splits_of
from headrace._core.spans import Lists
from headrace._core.specs import Spec, TensorSpec
from headrace._core.tensors import on_host_if_possible
from headrace._ops.gaps import LeaveGaps, closed
from headrace._ops.memory import Stored, reads_json
from headrace._ops.shard import Resizing, partitioned
from headrace._plan import checks
from headrace._plan.cursor import Cursor, fixed, replaying, replays
from headrace._plan.fields import arg
from headrace._plan.indices import EVERY, Share, Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, abstract, kept_if_known, operator
from headrace._plan.protocol import ALL, After, Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.traits import Traits
from headrace._plan.walks import walk


@abstract
class Batching(Stage):
    """Cuts its input into consecutive groups, and makes an element of each.

    A failure is passed on at once and the rows before it stay in their group, so none is lost.
    """

    batch_size: int = arg(checks.positive, changeable=True)
    drop_remainder: bool = arg(checks.flag, False)

    lazy_rows: ClassVar[int] = 4096
    """Rows that become objects on demand do so this many at a time, to stay in the cache."""

    def sizes(self) -> Sequence[int]:
        """Those of the groups, in a cycle."""
        return (self.batch_size,)

    def reading(self) -> Node:
        return self.source

    @property
    def has_gaps(self) -> bool:
        """Whether a row that fails makes its batch shorter."""
        return isinstance(self.source, LeaveGaps)

    @property
    def fixed_size(self) -> int | None:
        return self.batch_size if self.drop_remainder and not self.has_gaps else None

    def make(self, blocks: Sequence[Block]) -> Any:
        if self._ragged:
            return _ragged_batch(blocks, self._ragged)
        return loose_batch_of(blocks) if reads_json(self.source) else batch_of(blocks)

    @cached_property
    def _ragged(self) -> dict[str, Any]:
        """Only the spec tells the rows of a ragged tensor from other arrays."""
        # There is a `Stored` for each window, and its spec is read off plain arrays.
        rows = self.reading()
        return {} if type(rows) is Stored else ragged_leaves(rows.spec(guess=False))

    def make_all(self, block: Block, size: int) -> Block | None:
        """What `make` gives for each group of `size` rows, if there is a faster way to it."""
        only_stacks = type(self).make is Batching.make and block.regular and not self._ragged
        return reshaped(block, size) if only_stacks else None

    def cardinality(self) -> int:
        rows, (size,) = self.source.cardinality(), self.sizes()
        if rows < 0:
            return rows
        return rows // size if self.drop_remainder else -(-rows // size)

    def traits(self) -> Traits:
        return Traits(batches=True)

    def partition(self, share: Share) -> Node | None:
        (size,) = self.sizes()
        share = share._replace(alignment=share.alignment * size)
        if self.drop_remainder:
            # Each share would drop a remainder of its own.
            parts = [partitioned(self, share._replace(number=at)) for at in range(share.total)]
            batches = [part.cardinality() if part else UNKNOWN for part in parts]
            if self.cardinality() != INFINITE and (
                min(batches) < 0 or sum(batches) != self.cardinality()
            ):
                return None
        return partitioned(self, share)

    def select(self, indices: Strides | Node) -> Node | None:
        size, *others = self.sizes()
        if others or not isinstance(indices, Strides) or size * indices.period >= ALL:
            return None
        rows = select(self.reading(), indices.of_rows(size, self.drop_remainder))
        batches = SelectedBatches(rows, size, self.drop_remainder, whole=self, strides=indices)
        return self.stand_in(batches)

    def failed_group(self, source: Cursor, missing: int) -> Failure | None:
        """The failure that `source` is at, if it stands for a group that lacks `missing` rows."""
        return None

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        sizes = self.sizes()
        steady, largest = len(sizes) == 1, max(sizes)
        upstream, turn = at or (None, 0)
        with Cursor(self.reading(), run, upstream) as source:
            held: list[Block] = []
            rows = failures = 0
            start = partial(_start, source.position(), turn)
            while True:
                if not (size := sizes[turn]):
                    turn = (turn + 1) % len(sizes)
                    start = partial(_start, source.position(), turn)
                    yield Rows([_no_rows(self.spec(guess=True))]), replaying(start, -1)
                    continue
                want = min(demand.want * size if steady else size, ALL) - rows
                if not source.held:
                    at_once = steady
                count = source.ready(want, min(demand.most * largest, ALL) - rows)
                if count and source.failed:
                    if failure := self.failed_group(source, size - rows):
                        held, rows, start = [], 0, partial(_start, source.position(), turn)
                        yield failure, replaying(start, -1)
                        continue
                    yield source.take(1)[0], replaying(start, failures)
                    failures += 1
                    continue
                groups = min(count // size, demand.most) if at_once and not rows else 0
                if groups > 1 and source.kind is not Columns:
                    groups = min(groups, self.lazy_rows // size)
                if groups > 1:
                    if not (made := self._made_all(source.peek(groups * size), size)):
                        at_once = False
                        continue
                    yield made, _every(source.take(groups * size)[1], size)
                    start = partial(_start, source.position(), turn)
                else:
                    if count:
                        held.append(source.take(min(count, size - rows))[0])  # type: ignore[arg-type]
                        rows += len(held[-1])
                        if rows < size:
                            continue
                    elif not rows or self.drop_remainder:
                        return
                    # No empty batch follows a short one, which is the last.
                    turn = (turn + (rows == size)) % len(sizes)
                    start = partial(_start, source.position(), turn)
                    yield self._made(held), replaying(start, -1)
                rows = failures = 0

    def _made_all(self, block: Block, size: int) -> Block | None:
        try:
            return self.make_all(block, size)
        except SpecError:  # Each group then fails on its own.
            return None

    def _made(self, held: list[Block]) -> Block | Failure:
        """Empties `held`."""
        try:
            batch = self.make(closed(held)[0] if self.has_gaps else held)
            if not isinstance(batch, np.ndarray) and self._reads_nulls and (paths := _nones(batch)):
                self._refuse_nulls(paths)
            return Rows([batch])
        except SpecError as error:
            return Failure(self.annotate_error(error))
        finally:
            held.clear()

    @cached_property
    def _reads_nulls(self) -> bool:
        return any(node.traits().gives_nulls for node in walk(self.source))

    @cached_property
    def _always_none(self) -> list[str]:
        try:
            return _nones(self.source.spec(guess=True))
        except SpecError:  # A function gave None for only some of its samples.
            return []

    def _refuse_nulls(self, paths: list[str]) -> None:
        """Stacking finds a null only beside a value, and not one that is in every row."""
        for path in paths:
            if path not in self._always_none:
                raise SpecError(
                    f"{nests.field_name(path)} is None in every row of a batch. If that None is "
                    "a null in a file, give its reader fill_value= if it has that, or filter "
                    "those rows out"
                )


def _no_rows(batch: Spec) -> Any:
    def empty(leaf: Any) -> Any:
        if type(leaf) is not specs.TensorSpec or leaf.shape is None:
            raise SpecError(f"a batch of size 0 needs arrays of a known rank, unlike {leaf}")
        return np.empty((0, *(size or 0 for size in leaf.shape[1:])), leaf.dtype)

    return nests.map_leaves(empty, batch)


def _nones(nest: Any, path: str = "") -> list[str]:
    if nest is None:
        return [path]
    return [found for key, at in nests.paths_of(nest, path) for found in _nones(nest[key], at)]


def ragged_leaves(spec: Spec, unseen: bool = False) -> dict[str, Any]:
    """By path, the leaves of a row's spec whose batch is ragged, and with `unseen` those too."""
    found: dict[str, Any] = {}
    nests.combine(lambda leaves, path: found.update({path: leaves[0]}), [spec])
    return {
        path: leaf
        for path, leaf in found.items()
        if hasattr(leaf, "ragged_rank") or (unseen and specs.is_unseen(leaf))
    }


def _ragged_batch(blocks: Sequence[Block], ragged: dict[str, Any]) -> Any:
    """`ragged` is from `ragged_leaves`. Within an unseen leaf, every axis is ragged."""

    def stack(column: Sequence[Block], path: str) -> Any:
        spec = next((leaf for at, leaf in ragged.items() if path.startswith(at)), None)
        return batch_of(column, path) if spec is None else _ragged_stack(column[0], spec, path)

    return nests.combine(stack, [joined(blocks).by_leaf()])


def _ragged_stack(column: Block, spec: Any, path: str) -> Any:
    rank = getattr(spec, "ragged_rank", None)
    if isinstance(column, Lists) and rank == 0:
        return RaggedTensor._of(column.copied().buffer, splits_of(column.lengths()))
    rows = column.owned().elements()
    if set(map(type, rows)) != {np.ndarray}:
        rows = [
            values.convert_result(r) if type(r) is list else on_host_if_possible(r) for r in rows
        ]
        if not all(type(row) is np.ndarray for row in rows):
            return values.stack_leaves(rows, path)
    if rank is not None and all(map(casts.is_blank, rows)):
        rows = [row.astype(spec.dtype) for row in rows]
    if rank != 0:
        rows = [as_ragged(row, min(row.ndim - 1, rank or row.ndim)) for row in rows]
    return RaggedTensor._stack(rows, path)


@operator("batches", stored=False)
class SelectedBatches(Batching):
    """Other processes cut the groups between these, so no row may move up after a failure."""

    whole: Batching = field(kw_only=True)
    strides: Strides = field(kw_only=True)

    def spec(self, guess: bool) -> Spec:
        return self.whole.spec(guess)

    def make(self, blocks: Sequence[Block]) -> Any:
        return self.whole.make(blocks)

    @property
    def has_gaps(self) -> bool:
        return self.whole.has_gaps

    def make_all(self, block: Block, size: int) -> Block | None:
        return self.whole.make_all(block, size)

    def failed_group(self, source: Cursor, missing: int) -> Failure:
        failure, *others = source.next_rows(missing)
        assert isinstance(failure, Failure)
        short = 1 + sum(map(len, others)) < missing
        if short and self.drop_remainder and self.strides.tally:
            raise failure.release()  # The other ranks drop this batch, so positions would differ.
        return failure


def _start(upstream: LazyPosition, turn: int) -> Position:
    return [upstream(), turn]


def _every(after: After, size: int) -> After:
    return lambda groups: [[after(groups * size), 0], 0]


def reshaped(block: Block, size: int) -> Block:
    groups = len(block) // size
    return as_columns(block).map(
        lambda array: array.reshape(groups, size, *array.shape[1:]), groups
    )


@operator("batch")
class Batch(Batching):
    def spec(self, guess: bool) -> Spec:
        return specs.batched(self.source.spec(guess), self.fixed_size)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        # With gaps, a failure must take up a position in the stages before this too.
        if self.has_gaps and (selected := self.select(EVERY)):
            return selected.chunks(run, at, demand)
        # A window usually becomes one batch, which is worth a fast path, as windows are many.
        whole = type(self.source) is Stored and len(self.source.content) == self.batch_size
        return self._whole() if whole and at is None else Batching.chunks(self, run, at, demand)

    def _whole(self) -> Chunks:
        assert isinstance(self.source, Stored)
        yield self._made([self.source.content]), fixed([[self.batch_size, 0], 0])


@operator("unbatch")
class Unbatch(Resizing):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.spec(guess=False)

    @kept_if_known
    def spec(self, guess: bool) -> Spec:
        return specs.unbatched(self.source.spec(guess))[1]

    def cardinality(self) -> int:
        batches = self.source.cardinality()
        if batches <= 0:
            return batches
        size, _ = specs.unbatched(self.source.spec(guess=False))
        return UNKNOWN if size is None else batches * size

    def traits(self) -> Traits:
        return Traits(row_local=True, compares=True)

    def select(self, indices: Strides | Node) -> Node | None:
        rows = self._undone()
        return rows and select(rows, indices)

    def hoisted(self) -> Stage | None:
        rows = self._undone()
        return rows.hoisted() if rows else None

    def _undone(self) -> Node | None:
        """The rows before a `batch` that this only takes apart again."""
        if type(self.source) is not Batch or self.source.drop_remainder or self.source.has_gaps:
            return None
        rows = self.source.source
        dense = all(isinstance(leaf, TensorSpec) for leaf in nests.leaves(rows.spec(guess=False)))
        return rows if dense else None

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with Cursor(self.source, run, at) as source:
            while count := source.ready(1):
                marks = source.positions()
                item, _ = source.take(count)
                if isinstance(item, Failure):
                    yield item, _within(marks, 0, 1)
                elif item.regular and (size := _common_size(item.columns())) is not None:
                    if size:
                        yield _flattened(item, size), _within(marks, 0, size)
                else:
                    for number, batch in enumerate(item.elements()):
                        if len(slices := self._sliced(batch, item.shared)):
                            yield slices, _within(marks, number, len(slices))

    def _sliced(self, batch: Any, shared: bool) -> Block | Failure:
        try:
            return slices_of(batch, shared)
        except SpecError as error:
            return Failure(self.annotate_error(error))


def _common_size(columns: Any) -> int | None:
    sizes = {array.shape[1:2] for array in nests.leaves(columns)}
    return sizes.pop()[0] if len(sizes) == 1 and () not in sizes else None


def _flattened(block: Block, size: int) -> Block:
    rows = len(block) * size
    return as_columns(block).map(lambda array: array.reshape(rows, *array.shape[2:]), rows)


def _within(marks: After, first: int, size: int) -> After:
    return lambda rows: [marks(first + rows // size), rows % size]


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    if getattr(value, "shape", ()) == () and not isinstance(value, Sequence):
        return (checks.positive(name, value),)
    if not any(sizes := checks.each(checks.at_least(0))(name, value)):
        raise ArgumentError(f"{name} must hold at least one size above 0")
    return sizes


@operator("rebatch")
class Rebatch(Batching):
    batch_size: tuple[int, ...] = arg(_sizes)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.spec(guess=False)

    def sizes(self) -> Sequence[int]:
        return self.batch_size

    def reading(self) -> Node:
        return self.stand_in(Unbatch(self.source))

    def spec(self, guess: bool) -> Spec:
        given, row = specs.unbatched(self.source.spec(guess))
        size = self.batch_size[0]
        fixed = self.drop_remainder or (given is not None and size and given % size == 0)
        return specs.batched(row, size if fixed and len(set(self.batch_size)) == 1 else None)

    def cardinality(self) -> int:
        return UNKNOWN

    def traits(self) -> Traits:
        return Traits(batches=True, compares=True)

    def partition(self, share: Share) -> Node | None:
        return None if self.drop_remainder else partitioned(self, share._replace(alignment=1))
