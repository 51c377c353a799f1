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
from headrace._formats.source import Splits
from headrace._ops.parallel import placed, run_in_parallel, threads_for
from headrace._plan import checks
from headrace._plan.protocol import ALL, Chunks, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.state import changed_file, differs
from headrace._storage.urls import Url

if TYPE_CHECKING:
    from headrace._formats.columnar.footers import Group
    from headrace._formats.columnar.source import ReadColumns

_PIECE_BYTES = 16 << 20
"""Not a setting, because it decides which rows come before the damage in a row group."""
_REMOTE_THREADS = 8


@dataclass(frozen=True, slots=True)
class RowRange:
    """Some rows of a group. With no group, it is the one failure of a file that does not open."""

    path: str
    group: Group | None
    start: int
    stop: int


def read_splits(node: ReadColumns, run: Run, at: Position, splits: Splits[RowRange]) -> Chunks:
    """A position has that of a split, the next row of its group, and its file's stamp."""
    asked = node.threads or checks.AUTOTUNE
    threads = cores = threads_for(run, asked)
    if asked == checks.AUTOTUNE and isinstance(node.catalog.files[0], Url):
        threads = max(threads, _REMOTE_THREADS)
    # A group that is read at one go keeps its thread busy while the one before it is used.
    share = min(run.settings.queue_bytes // (16 * threads), 2 * run.settings.block_bytes)
    ahead = replace(run, settings=replace(run.settings, block_bytes=max(share, 1)))
    with closing(splits):
        # With two cores, one reads and the other consumes.
        jobs = _jobs(node, run, at, splits, cores > 2)
        if threads > 1:
            yield from run_in_parallel(ahead, lambda _: next(jobs, None), threads)
            return
        for job in jobs:
            yield from job


def _jobs(
    node: ReadColumns, run: Run, at: Position, splits: Splits[RowRange], threads: bool
) -> Iterator[Chunks]:
    _, row, then = at or (None, 0, None)
    for where, split in splits:
        if not isinstance(split, Failure):
            stamp = node.catalog.stamp(split.path)
            if then and differs(then, stamp or "") and run.check_files:
                raise changed_file(split.path, then, stamp or "unreadable")
            yield _rows(node, where, stamp, replace(split, start=max(split.start, row)), threads)
        elif not row:
            yield _failed(split, where, None)
        row, then = 0, None


def _rows(
    node: ReadColumns, where: LazyPosition, stamp: str | None, split: RowRange, threads: bool
) -> Chunks:
    if split.start >= split.stop:
        return
    group, decoder, filters = split.group, node.decoder, node.format.filters
    try:
        if group is None:
            node.catalog.groups_in(split.path)
            return
        found = node.catalog.scan(
            group, decoder.columns, filters, _PIECE_BYTES, split.start, split.stop, threads
        )
        with closing(found):
            for rows, cells in found:
                items = node.annotate_errors(decoder.early(group, rows, cells))
                yield from placed(items, partial(_after, where, stamp, rows))
        return
    except FileChangedError:
        # The table was overwritten. To drop this file's rows would leave a part of it.
        raise
    except (FormatError, OSError) as error:
        failure = Failure(node.annotate_error(error))
    yield from _failed(failure, where, stamp)


def _failed(failure: Failure, where: LazyPosition, stamp: str | None) -> Chunks:
    """The failure takes the place of all that is left of its split."""
    yield failure, partial(_after, where, stamp, range(ALL, ALL + 1))


def _after(where: LazyPosition, stamp: str | None, rows: range | Array, count: int) -> Position:
    return [[where(), min(int(rows[count - 1]) + 1, 2**53), stamp], 0]
