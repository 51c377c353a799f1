"""One pass over row groups, which are read on the shared threads and given in order."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._core.arrays import Array
from headrace._core.blocks import Failure
from headrace._core.errors import FileChangedError, FormatError
from headrace._formats.columnar.filters import Filters
from headrace._formats.source import FileSource, Splits
from headrace._ops.parallel import run_in_parallel, threads_for
from headrace._plan import checks
from headrace._plan.protocol import ALL, Chunk, Chunks, LazyPosition, Position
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
_JOINED_FILES = 128
_JOINED_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class RowRange:
    """Some rows of a group. With no group, it is the one failure of a file that does not open."""

    path: str
    group: Group | None
    start: int
    stop: int


class _Part(NamedTuple):
    where: LazyPosition
    stamp: str | None
    split: RowRange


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
        """Small files that follow one another are one job. The first jobs have the fewest, so that
        rows come soon."""
        _, row, then = at or (None, 0, None)
        waiting: list[_Part] = []
        layout, size, most = None, 0, 1
        try:
            for where, split in splits:
                own, stored = (not row and self._joinable(split)) or (None, 0)
                if waiting and (own != layout or len(waiting) >= most or size > _JOINED_BYTES):
                    yield self._joined(waiting)
                    waiting, size, most = [], 0, min(2 * most, _JOINED_FILES)
                if isinstance(split, Failure):
                    yield _only(None if row else split, where, None)
                else:
                    stamp = self.catalog.stamp(split.path)
                    if then and differs(then, stamp or "") and self.run.check_files:
                        raise changed_file(split.path, then, stamp or "unreadable")
                    if own:
                        waiting.append(_Part(where, stamp, split))
                        layout, size = own, size + stored
                    else:
                        rest = replace(split, start=max(split.start, row))
                        yield self._rows(where, stamp, rest, threads)
                row, then = 0, None
        except Exception:
            yield self._joined(waiting)
            raise
        yield self._joined(waiting)

    def _joinable(self, split: RowRange | Failure) -> tuple[Any, int] | None:
        if isinstance(split, Failure) or not split.group or self.decoder.names_rows:
            return None
        whole = split.stop - split.start == split.group.rows
        return self.catalog.joinable(split.group) if whole else None

    def _joined(self, parts: list[_Part]) -> Chunks:
        # After an error they are read one by one, which tells whose it is and saves the others.
        pieces: Iterable[Iterable[Chunk]] = (self._rows(*part, False) for part in parts)
        if len(parts) > 1:
            with suppress(OSError, ValueError):
                pieces = self._at_once(parts)
        for piece in pieces:
            yield from piece

    def _at_once(self, parts: list[_Part]) -> Iterable[Iterable[Chunk]]:
        groups = [part.split.group for part in parts if part.split.group]
        found = self.catalog.scan_joined(groups, self.decoder.columns, self.filters, PIECE_BYTES)
        if found is None:
            return map(self._joined, (parts[: len(parts) // 2], parts[len(parts) // 2 :]))
        rows, cells = found
        after = partial(_after_joined, parts, list(accumulate(g.rows for g in groups)), rows)
        return [[(self.decoder.block(cells, len(rows)), after)]] if len(rows) else []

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


def _after_joined(parts: list[_Part], ends: list[int], rows: range | Array, count: int) -> Position:
    at = bisect_right(ends, row := int(rows[count - 1]))
    where, stamp, split = parts[at]
    return _after(where, stamp, range(split.stop), row + 1 - ends[at] + split.stop)
