"""Stages that keep some rows: `filter`, `take_while`, `unique` and `ignore_errors`."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Iterator
from typing import Any

import numpy as np

from headrace._core import nests, specs
from headrace._core.blocks import Block, Failure, Item, Rows, has_ragged_rows
from headrace._core.composite import Composite
from headrace._core.errors import ArgumentTypeError
from headrace._core.values import SCALARS, all_detached
from headrace._ops.bases import Replaying
from headrace._ops.calls import ROWS_AT_ONCE, Mapper, call, measured, verdict
from headrace._ops.map import Map
from headrace._ops.shard import Resizing
from headrace._plan import checks
from headrace._plan.cursor import Cursor, picking, shifted
from headrace._plan.fields import arg
from headrace._plan.functions import ready
from headrace._plan.functions.captures import Capture
from headrace._plan.functions.text import Comparing
from headrace._plan.node import Stage, operator
from headrace._plan.protocol import ALL, After, Chunks, Demand, Position
from headrace._plan.recorder import log
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits

_YES, _NO = np.True_, np.False_


@operator("filter")
class Filter(Resizing):
    predicate: Callable[..., Any] = arg(checks.function)
    vectorized: bool = arg(checks.flag, False)

    def traits(self) -> Traits:
        return Traits(may_drop_all=True, row_local=True)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        # A map just before is run in the same loop. Asked only for rows that are sure to be
        # needed, it would otherwise fill each batch in ever smaller pieces.
        fused = self.source if isinstance(self.source, Map) and self.source.is_plain() else None
        # A predicate that may compare text must be shown its first row, so it is not fused.
        if self.vectorized or run.recorder or (fused and type(ready(self.predicate)) is Comparing):
            fused = None
        with Cursor((fused or self).source, run, at) as cursor:
            while chunk := cursor.pull(demand.want, ALL, ALL if self.vectorized else ROWS_AT_ONCE):
                item, after = chunk
                if isinstance(item, Failure):
                    yield chunk
                elif self.vectorized:
                    yield from self._stacked(item, after, demand)
                else:
                    yield from self._one_by_one(item, after, demand, fused, run)

    def _one_by_one(
        self, block: Block, after: After, demand: Demand, fused: Map | None, run: Run
    ) -> Chunks:
        limit = run.settings.block_bytes
        elements = block.owned().elements()
        remaining, number, changes = enumerate(elements), -1, -1
        while number < len(block) - 1:
            if changes != Capture.changes:
                changes = Capture.changes
                fn = ready(fused.map_func, elements[0]) if fused else None
                predicate = ready(self.predicate, None if fused else elements[0])
            rows: list[Any] = []
            kept: list[int] = []
            want, size, added, failure = demand.want, 0, 0, None
            for number, row in remaining:
                if fn is not None:
                    try:
                        row, added = fn(*row) if type(row) is tuple else fn(row), 0
                        if type(row) not in SCALARS:
                            row, added = measured(row)
                    except Exception as error:
                        failure = Failure((fused or self).annotate_error(error))
                        break
                try:
                    result = predicate(*row) if type(row) is tuple else predicate(row)
                    if result is _NO or result is False:
                        continue
                    if result is not _YES and result is not True and not verdict(result):
                        continue
                except Exception as error:
                    failure = Failure(self.annotate_error(error))
                    break
                rows.append(row)
                kept.append(number)
                want -= 1
                if not want or (added and (size := size + added) > limit):
                    break
            if kept and not fused and has_ragged_rows(block):
                yield block.take(np.array(kept)), picking(after, kept)
            elif kept:
                yield Rows(rows if fused else all_detached(rows)), picking(after, kept)
            if failure:
                yield failure, shifted(after, number)

    def _stacked(self, block: Block, after: After, demand: Demand) -> Chunks:
        done = 0
        for result in Mapper(self.predicate, None, True, ALL).items(block, demand):
            if isinstance(result, Failure):
                yield Failure(self.annotate_error(result.release())), shifted(after, done)
            else:
                mask = result.columns()
                if not (isinstance(mask, np.ndarray) and mask.ndim == 1 and mask.dtype == bool):
                    found = specs.show(specs.spec_of(mask))
                    message = f"a vectorized predicate must return a bool for each row, not {found}"
                    raise self.annotate_error(ArgumentTypeError(message))
                if len(kept := done + np.flatnonzero(mask)):
                    yield block.take(kept), picking(after, kept)
            done += len(result)


@operator("take_while")
class TakeWhile(Stage):
    predicate: Callable[..., Any] = arg(checks.function)

    def traits(self) -> Traits:
        return Traits(may_drop_all=True, endless_if=lambda _: False)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with Cursor(self.source, run, at) as source:
            while chunk := source.pull(demand.want, demand.most, min(demand.want, ROWS_AT_ONCE)):
                item, after = chunk
                if isinstance(item, Failure):
                    yield chunk
                    continue
                rows, start = item.owned().elements(), 0
                block = item if has_ragged_rows(item) else Rows(rows)
                for stop, failure in self._rejections(rows):
                    if start < stop:
                        yield block.cut(start, stop), shifted(after, start)
                    if failure is None:
                        return
                    yield failure, shifted(after, stop)
                    start = stop + 1
                if start < len(rows):
                    yield block.cut(start, len(rows)), shifted(after, start)

    def _rejections(self, rows: list[Any]) -> Iterator[tuple[int, Failure | None]]:
        for number, row in enumerate(rows):
            failure = None
            try:
                if verdict(call(self.predicate, row)):
                    continue
            except Exception as error:
                failure = Failure(self.annotate_error(error))
            yield number, failure


def identity(element: Any) -> Hashable:
    """Equal for elements that are equal in value."""
    if nests.is_nest(element):
        return nests.frozen(nests.map_leaves(identity, element))
    if isinstance(element, Composite):
        return identity(element._components())
    if isinstance(element, np.ndarray):
        return element.shape, tuple(element.flat) if element.dtype.hasobject else element.tobytes()
    hashable: Hashable = element
    return hashable


@operator("unique")
class Unique(Replaying):
    def traits(self) -> Traits:
        return Traits(Resume.REPLAY, may_drop_all=True, compares=True)

    def items(self, run: Run, demand: Demand) -> Generator[Item, None, None]:
        seen: set[Hashable] = set()
        with Cursor(self.source, run) as source:
            while chunk := source.pull(demand.want):
                item = chunk[0]
                yield from [item] if isinstance(item, Failure) else self._unseen(item, seen)

    def _unseen(self, block: Block, seen: set[Hashable]) -> Iterator[Item]:
        column = block.columns() if block.regular else None
        whole = isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "iub"
        kept: list[int] = []
        for number, row in enumerate(block.columns().tolist() if whole else block.elements()):
            try:
                if (key := row if whole else identity(row)) not in seen:
                    seen.add(key)
                    kept.append(number)
            except TypeError as error:
                if kept:
                    yield block.take(np.array(kept))
                kept = []
                message = f"unique needs elements that can be hashed, and found an {error}"
                yield Failure(self.annotate_error(ArgumentTypeError(message)))
        if kept:
            yield block.take(np.array(kept))


@operator("ignore_errors")
class IgnoreErrors(Resizing):
    log_warning: bool = arg(checks.flag, False, tuning=True)
    on_error: Callable[[Exception], Any] | None = arg(
        checks.optional(checks.function), None, tuning=True
    )

    def traits(self) -> Traits:
        return Traits(may_drop_all=True, exact_partitions=True)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with run.reporting_drops() as run, Cursor(self.source, run, at) as source:
            while chunk := source.pull(demand.want, demand.most):
                if not isinstance(chunk[0], Failure):
                    yield chunk
                elif not run.dry:
                    self._report(run, chunk[0].release())

    def _report(self, run: Run, error: Exception) -> None:
        if not getattr(error, "ignorable", True):
            raise error
        if self.log_warning:
            log("Dropped an element: %r", error)
        if self.on_error:
            try:
                self.on_error(error)
            except Exception as raised:
                self.annotate_error(raised)
                raise
        elif run.drops and not self.log_warning:
            run.drops.add(self.origin, error)
