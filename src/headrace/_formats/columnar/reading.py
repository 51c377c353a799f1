"""One pass over row groups, which are read on the shared threads and given in order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from headrace._core.arrays import Array
from headrace._core.blocks import Failure
from headrace._core.errors import FileChangedError, FormatError
from headrace._formats.columnar.filters import Filters
from headrace._formats.source import FileSource, Splits
from headrace._ops.parallel import run_in_parallel, threads_for
from headrace._plan import checks
from headrace._plan.protocol import ALL, Chunks, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.state import changed_file, differs
from headrace._storage.errors import noticing_changes
from headrace._storage.urls import Url

if TYPE_CHECKING:
    from headrace._formats.columnar.catalog import Catalog
    from headrace._formats.columnar.decoding import RowDecoder
    from headrace._formats.columnar.footers import Group

PIECE_BYTES = 16 << 20
"""Not a setting, because it decides which rows come before the damage in a row group."""
REMOTE_THREADS = 8


@dataclass(frozen=True, slots=True)
class RowRange:
    """Some rows of a group. With no group, it is the one failure of a file that does not open."""

    path: str
    group: Group | None
    start: int
    stop: int


@dataclass
class RowGroupPass:
    """A position has that of a split, the next row of its group, and its file's stamp."""

    node: FileSource[RowRange]
    catalog: Catalog
    decoder: RowDecoder
    filters: Filters | None
    run: Run

    def chunks(self, splits: Splits[RowRange], at: Position) -> Chunks:
        run, asked = self.run, self.node.threads or checks.AUTOTUNE
        threads = cores = threads_for(run, asked)
        if asked == checks.AUTOTUNE and isinstance(self.catalog.files[0], Url):
            threads = max(threads, REMOTE_THREADS)
        # A group that is read at one go keeps its thread busy while the one before it is used.
        share = min(run.settings.queue_bytes // (16 * threads), 2 * run.settings.block_bytes)
        ahead = replace(run, settings=replace(run.settings, block_bytes=max(share, 1)))
        with closing(splits):
            # With two cores, one reads and the other consumes.
            jobs = self._jobs(splits, at, cores > 2)
            if threads > 1:
                yield from run_in_parallel(ahead, lambda _: next(jobs, None), threads)
                return
            for job in jobs:
                yield from job

    def _jobs(self, splits: Splits[RowRange], at: Position, threads: bool) -> Iterator[Chunks]:
        _, row, then = at or (None, 0, None)
        for where, split in splits:
            if isinstance(split, Failure):
                yield _only(None if row else split, where, None)
            else:
                stamp = self.catalog.stamp(split.path)
                if then and differs(then, stamp or "") and self.run.check_files:
                    raise changed_file(split.path, then, stamp or "unreadable")
                yield self._rows(where, stamp, replace(split, start=max(split.start, row)), threads)
            row, then = 0, None

    def _rows(
        self, where: LazyPosition, stamp: str | None, split: RowRange, threads: bool
    ) -> Chunks:
        node, group = self.node, split.group
        if split.start >= split.stop:
            return
        decoder, filters = self.decoder, self.filters
        try:
            if group is None:
                self.catalog.groups_in(split.path)
                return
            found = self.catalog.scan(
                group, decoder.columns, filters, PIECE_BYTES, split.start, split.stop, threads
            )
            with noticing_changes(), closing(found):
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
