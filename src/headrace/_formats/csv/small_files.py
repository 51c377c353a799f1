"""Converting the rows of many small files as one block, since each block has a fixed cost."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import Any

from headrace._core.blocks import Block
from headrace._formats.csv.dialect import SMALL_BYTES
from headrace._formats.csv.reader import CsvReader, Unconverted
from headrace._formats.reader import Reader
from headrace._formats.reading import FilePass, Job
from headrace._ops.parallel import placed
from headrace._plan.protocol import After, Chunk, Chunks
from headrace._storage.files import File


class CsvPass(FilePass):
    def _open(self, file: File, first: Any) -> Reader:
        reader = super()._open(file, first)
        assert isinstance(reader, CsvReader)
        reader.defers = True
        return reader

    def _joined(
        self, group: list[Chunks], size: int, full: bool = False, waits: bool = False
    ) -> Job:
        job = super()._joined(group, size, full, waits)
        # Small files are mostly work for Python, in which threads would only take turns.
        inline = size < len(group) * SMALL_BYTES and not self._threads
        return Job(_converted(job.chunks), 0 if inline else job.size, waits)


def _converted(chunks: Iterable[tuple[Any, After]]) -> Chunks:
    def layout(chunk: tuple[Any, After]) -> object:
        reader = chunk[0].reader if type(chunk[0]) is Unconverted else None
        return reader and (reader.converter, reader.dialect)

    for deferred, run in groupby(chunks, layout):
        if deferred:
            yield from _as_one(list(run))
        else:
            yield from run


def _as_one(run: list[tuple[Unconverted, After]]) -> Iterator[Chunk]:
    texts = (text if (text := file.text).endswith(b"\n") else text + b"\n" for file, _ in run)
    items = run[0][0].reader.parse(b"".join(texts))
    starts = [0, *accumulate(len(file) for file, _ in run)]
    if isinstance(block := next(items), Block) and len(block) == starts[-1]:
        afters = [after for _, after in run]

        def after(rows: int) -> Any:
            at = max(bisect_left(starts, rows) - 1, 0)
            return afters[at](rows - starts[at])

        yield block, after
    else:  # A failure must name its own file and line.
        for file, own in run:
            yield from placed(file.converted(), own)
