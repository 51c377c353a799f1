"""One pass over row groups, which are read on the shared threads and given in order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import FileChangedError, FormatError
from headrace._formats.columnar.filters import Filters
from headrace._formats.source import FileSource, Splits
from headrace._ops.parallel import TaskSizer, parallel_map, run_in_parallel, threads_for
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.node import Node
from headrace._plan.protocol import ALL, Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.state import changed_file, differs
from headrace._storage.urls import Url

if TYPE_CHECKING:
    from headrace._formats.columnar.catalog import Catalog
    from headrace._formats.columnar.decoding import RowDecoder
    from headrace._formats.columnar.footers import Group

_PIECE_BYTES = 16 << 20
"""Not a setting, because it decides which rows come before the damage in a row group."""
_REMOTE_THREADS = 8
_DECODING_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class RowRange:
    """Some rows of a group. With no group, it is the one failure of a file that does not open."""

    path: str
    group: Group | None
    start: int
    stop: int


class RowGroupPass:
    """A position has that of a split, the next row of its group, and its file's stamp."""

    def __init__(
        self,
        node: FileSource[RowRange],
        catalog: Catalog,
        decoder: RowDecoder,
        filters: Filters | None,
        run: Run,
        at: Position,
    ) -> None:
        self._node, self._run = node, run
        self._catalog, self._decoder, self._filters = catalog, decoder, filters
        self._row: int = at[1] if at else 0
        self._stamp: str | None = at[2] if at else None

    def chunks(self, splits: Splits[RowRange], decodes: bool) -> Chunks:
        node, run, stored = self._node, self._run, self._stored(splits)
        if not decodes:
            yield from stored
            return
        with Cursor(_Running(stored), replace(run, recorder=None)) as source:
            yield from decoded(node, self._decoder, node.threads, run, source, Demand())

    def _stored(self, splits: Splits[RowRange]) -> Chunks:
        run, asked = self._run, self._node.threads or checks.AUTOTUNE
        threads = cores = threads_for(run, asked)
        if asked == checks.AUTOTUNE and isinstance(self._catalog.files[0], Url):
            threads = max(threads, _REMOTE_THREADS)
        # A group that is read at one go keeps its thread busy while the one before it is used.
        share = min(run.settings.queue_bytes // (16 * threads), 2 * run.settings.block_bytes)
        ahead = replace(run, settings=replace(run.settings, block_bytes=max(share, 1)))
        with closing(splits):
            # With two cores, one reads and the other consumes.
            jobs = (self._job(*each, cores > 2) for each in splits)
            if threads > 1:
                yield from run_in_parallel(ahead, lambda _: next(jobs, None), threads)
                return
            for job in jobs:
                yield from job

    def _job(self, where: LazyPosition, split: RowRange | Failure, threads: bool) -> Chunks:
        row, then = self._row, self._stamp
        self._row, self._stamp = 0, None
        if isinstance(split, Failure):
            return _only(split if not row else None, where, None)
        stamp = self._catalog.stamp(split.path)
        if then and differs(then, stamp or "") and self._run.check_files:
            raise changed_file(split.path, then, stamp or "unreadable")
        return self._rows(where, stamp, replace(split, start=max(split.start, row)), threads)

    def _rows(
        self, where: LazyPosition, stamp: str | None, split: RowRange, threads: bool
    ) -> Chunks:
        node, group = self._node, split.group
        if split.start >= split.stop:
            return
        decoder, filters = self._decoder, self._filters
        try:
            if group is None:
                self._catalog.groups_in(split.path)
                return
            found = self._catalog.scan(
                group, decoder.columns, filters, _PIECE_BYTES, split.start, split.stop, threads
            )
            with closing(found):
                for rows, cells in found:
                    done = 0
                    for item in node.annotate_errors(decoder.early(group, rows, cells)):
                        size = len(item)
                        yield item, partial(_after, where, stamp, rows[done : done + size])
                        done += size
            return
        except (FormatError, OSError) as error:
            # The table was overwritten. To drop this file's rows would leave a part of it.
            if isinstance(error, FileChangedError):
                raise
            failure = Failure(node.annotate_error(error))
        yield from _only(failure, where, stamp)


def _only(failure: Failure | None, where: LazyPosition, stamp: str | None) -> Chunks:
    """The failure takes the place of all that is left of its split."""
    if failure:
        yield failure, partial(_after, where, stamp, range(ALL, ALL + 1))


def _after(where: LazyPosition, stamp: str | None, rows: range | Array, count: int) -> Position:
    return [[where(), min(int(rows[count - 1]) + 1, 2**53), stamp], 0]


@dataclass(frozen=True, slots=True)
class _Running:
    running: Chunks

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return self.running


def decoded(
    node: Node, decoder: RowDecoder, threads: int | None, run: Run, source: Cursor, demand: Demand
) -> Chunks:
    step = decoder.rows_at_once(run.settings.block_bytes)

    def work(block: Block) -> Iterator[Item]:
        return node.annotate_errors(decoder.finish(block, step))

    sizer = TaskSizer(4 * run.settings.block_bytes, _DECODING_SECONDS)
    count = threads_for(run, threads or checks.AUTOTUNE)
    return parallel_map(run, source, demand, work, count, sizer, first=min(step, 8))
