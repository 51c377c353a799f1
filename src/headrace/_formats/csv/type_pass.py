"""The pass over the files that gathers the statistics from which types are inferred."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias

import pyarrow as pa

from headrace._core.pool import in_order, thread_count
from headrace._formats.csv.cells import RawCells
from headrace._formats.csv.columns import as_arrow
from headrace._formats.csv.dialect import SMALL_BYTES
from headrace._formats.csv.inference import TypeStats
from headrace._formats.csv.keys import Keys
from headrace._formats.csv.options import UNREADABLE, CsvOptions
from headrace._formats.csv.reader import CsvReader
from headrace._formats.reading import FILES_IN_A_TASK
from headrace._kernel.csv import find_patterns
from headrace._plan.protocol import ALL
from headrace._storage.files import File

StatsByDelimiter: TypeAlias = dict[str, dict[int, TypeStats]]
"""By delimiter and column. Files with one delimiter are assumed to write values in one way."""

_Part: TypeAlias = tuple[File, int | None]
"""The split of a file that starts at this offset, or all of the file."""

_SPLIT_BYTES = 2 << 20
_NOTHING = TypeStats()


def add_stats(findings: StatsByDelimiter, more: StatsByDelimiter) -> StatsByDelimiter:
    for delimiter, columns in more.items():
        known = findings.setdefault(delimiter, {})
        for at, stats in columns.items():
            known[at] = known[at] | stats if at in known else stats
    return findings


@dataclass
class TypePass:
    options: CsvOptions
    keys: Keys
    columns: Sequence[int]
    """Those whose types are to be inferred."""
    open: Callable[[File], CsvReader]
    rows: int = ALL
    """About how many to read of each file."""
    parallel: bool = False
    """Whether small files go to the threads too, where those would mostly wait for the GIL."""
    _known: StatsByDelimiter = field(default_factory=dict)
    """The threads look at it only to skip what can add nothing."""

    def over(self, files: Iterable[File]) -> StatsByDelimiter:
        with closing(in_order(self._stats_of, self._for_threads(files), thread_count())) as results:
            for found in results:
                add_stats(self._known, found)
        return self._known

    def _for_threads(self, files: Iterable[File]) -> Iterator[list[_Part]]:
        for parts in self._tasks(files):
            if (
                self.parallel
                or sum(file.size or 0 for file, _ in parts) >= len(parts) * SMALL_BYTES
            ):
                yield parts
            else:
                add_stats(self._known, self._stats_of(parts))

    def _tasks(self, files: Iterable[File]) -> Iterator[list[_Part]]:
        """A large file is cut into splits, and small ones are grouped."""
        group: list[_Part] = []
        held = 0
        for file in files:
            size = file.size or 0
            large = size > _SPLIT_BYTES and self.options.encoding == "utf-8" and file.ranged
            if large and self.rows == ALL:
                with suppress(*UNREADABLE):
                    self.open(file)  # This keeps the dialect, so the threads share its index.
                    for start in range(0, size, _SPLIT_BYTES):
                        yield [(file, start)]
                continue
            group.append((file, None))
            held += 4 * size if file.known_compressed else size
            if held >= _SPLIT_BYTES or len(group) == FILES_IN_A_TASK:
                yield group
                group, held = [], 0
        if group:
            yield group

    def _stats_of(self, parts: list[_Part]) -> StatsByDelimiter:
        findings: StatsByDelimiter = {}
        markers = [marker.encode() for marker in self.options.na_values]
        for delimiter, positions, run in _runs(self._cells_of(parts, findings)):
            own, known = findings[delimiter], self._known.get(delimiter, {})
            wanted = self._unsettled(findings)
            cells, in_file = tuple(raw.cells for raw in run), [positions[at] for at in wanted]
            for at, found in zip(wanted, find_patterns(cells, in_file, markers), strict=True):
                if not known.get(at, _NOTHING).covers(found):
                    column = partial(_column_of, run, positions[at])
                    stats = TypeStats.of(found, column, self.options)
                    own[at] = own[at] | stats if at in own else stats
        return findings

    def _unsettled(self, findings: StatsByDelimiter) -> list[int]:
        """The columns that are not yet known to be text."""
        columns = list(self.columns)
        for found in (*self._known.values(), *findings.values()):
            columns = [at for at in columns if not found.get(at, _NOTHING).is_text]
        return columns

    def _cells_of(
        self, parts: list[_Part], findings: StatsByDelimiter
    ) -> Iterator[tuple[Sequence[int], RawCells]]:
        """With the positions of the columns. Each delimiter that it meets is put in `findings`."""
        wanted = self._unsettled(findings)
        for file, start in parts:
            with suppress(*UNREADABLE), closing(self.open(file)) as reader:
                if not reader.dialect:
                    continue
                positions, rows = self.keys.positions_in(file.path, reader.dialect), self.rows
                findings.setdefault(reader.dialect.syntax.delimiter.decode(), {})
                if not wanted:
                    continue
                if start is None:
                    chunks = reader.all_cells(_SPLIT_BYTES)
                else:
                    chunks = reader.cells_in(start, min(start + _SPLIT_BYTES, file.size or 0))
                for raw in chunks:
                    yield positions, raw
                    if (rows := rows - raw.cells.rows) <= 0:
                        break


def _runs(
    chunks: Iterable[tuple[Sequence[int], RawCells]],
) -> Iterator[tuple[str, Sequence[int], list[RawCells]]]:
    """Groups small chunks with one delimiter and layout, to be looked at together."""
    for (delimiter, _, positions), alike in groupby(
        chunks, lambda chunk: ((d := chunk[1].dialect).syntax.delimiter, d.width, chunk[0])
    ):
        run: list[RawCells] = []
        held = 0
        for _, raw in alike:
            run.append(raw)
            if (held := held + len(raw.text or b"")) >= _SPLIT_BYTES // 4:
                yield delimiter.decode(), positions, run
                run, held = [], 0
        if run:
            yield delimiter.decode(), positions, run


def _column_of(run: list[RawCells], position: int) -> Any:
    return pa.concat_arrays([as_arrow(*raw.cells.strings([position])) for raw in run])
