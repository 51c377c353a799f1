"""The CSV format, and the node that infers the types of all files before it reads one."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec, TensorSpec
from headrace._formats.csv.options import UNREADABLE, CsvOptions
from headrace._formats.files import ReadFiles
from headrace._formats.indexed.files import IndexedFormat
from headrace._formats.ranges import FileRange, FileRanges, opened_ahead
from headrace._formats.reading import FilePass
from headrace._plan.node import Node, operator
from headrace._plan.protocol import ALL, After, Chunks, Position
from headrace._plan.run import Run
from headrace._plan.stored.kinds import record
from headrace._storage.files import File, stamps_of

if TYPE_CHECKING:
    from headrace._formats.csv.indexer import CsvIndexer
    from headrace._formats.csv.reader import CsvReader
    from headrace._formats.csv.schema import Schema

# A dataset of paths may never end. It is followed while new paths keep coming, up to this many.
# A file that it brings later is checked against the types when it is opened.
_MAX_UNCOUNTED_PATHS = 100_000
_SPARE_REPEATS = 1000
_PLAIN_PARTS = 4
"""Those that the position of a `FilePass` has."""


@dataclass(frozen=True, kw_only=True)
class CsvFormat(CsvOptions, IndexedFormat):
    """Rows as dicts. It keeps the types of one dataset's files, so each dataset has its own."""

    @property
    def compression(self) -> str | None:
        return self.compression_type

    @property
    def spec(self) -> Spec | None:
        keys = [column for column in self.columns or () if isinstance(column, str)]
        if tuple(keys) != self.columns:
            return None  # Some keys come from the header.
        dtypes = self.dtypes_of(keys)
        if any(dtype is None for dtype in dtypes):
            return None
        return {key: TensorSpec((), dtype) for key, dtype in zip(keys, dtypes, strict=True)}

    @cached_property
    def schema(self) -> Schema:
        from headrace._formats.csv.schema import Schema

        return Schema(self)

    def open(self, file: File) -> CsvReader:
        return self.schema.open(file)

    def learned(self, stamps: Iterable[tuple[str, object]]) -> object:
        return self.schema.learned(stamps) if self.spec is None else None

    def indexable(self, paths: Sequence[str]) -> list[File] | None:
        return super().indexable(paths) if self.encoding == "utf-8" else None

    def indexer(self, files: Sequence[File]) -> CsvIndexer:
        from headrace._formats.csv.indexer import CsvIndexer

        return CsvIndexer(self, files)


record("csv", CsvFormat)


def _with_types(after: After, types: str, rows: int) -> Position:
    start, count = after(rows)
    return [[*start, types], count]


@operator("read_csv")
class ReadCsv(ReadFiles):
    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.format, CsvFormat):
            raise ArgumentError("read_csv and its format do not fit together")

    def label(self) -> str:
        return self.kind

    def splits(self, run: Run, at: Position, whole: bool = False) -> FileRanges:
        self._learn_types(run)
        yield from super().splits(run, at, whole)

    def small_splits(
        self, run: Run, split_bytes: int | None
    ) -> tuple[int, Callable[[int], FileRange | Failure | None]]:
        self._learn_types(run)
        return super().small_splits(run, split_bytes)

    def read(self, run: Run, at: Position, splits: FileRanges) -> Chunks:
        """The types follow the parts that every reader's position has, if there is room."""
        assert isinstance(self.format, CsvFormat)
        self._learn_types(run, *(at or ())[_PLAIN_PARTS:])
        types = self.format.schema.saved()
        with closing(super().read(run, at and at[:_PLAIN_PARTS], splits)) as chunks:
            if types and len(types) <= run.position_bytes:
                chunks = ((item, partial(_with_types, after, types)) for item, after in chunks)
            yield from chunks

    def reading(self, run: Run, at: Position) -> FilePass:
        from headrace._formats.csv.small_files import CsvPass

        # A block has an array for each column, and so a higher fixed cost than other readers' have.
        sizes = replace(run.settings, block_bytes=2 * run.settings.block_bytes)
        return CsvPass(self, self.format, self.threads, replace(run, settings=sizes), at)

    def _learn_types(self, run: Run, types: str | None = None) -> None:
        assert isinstance(self.format, CsvFormat)
        if self.format.spec is None:
            # A partition must have the same types as the whole dataset.
            every: ReadCsv = self.original
            saved = (types, partial(every._versions, run)) if types else None
            self.format.schema.learn(every._opened(run), ALL, saved, bool(self.threads))

    def _versions(self, run: Run) -> list[tuple[str, Any]]:
        paths = self._paths(run)
        pairs = zip(paths, stamps_of(paths), strict=True)
        return [(path, stamp) for path, stamp in pairs if isinstance(stamp, tuple)]

    def _opened(self, run: Run) -> Generator[File, None, None]:
        compression = self.format.compression
        pieces = ((int, FileRange(path)) for path in self._paths(run))
        with closing(opened_ahead(pieces, self.format, run.settings)) as openings:
            for _, piece, opening in openings:
                assert isinstance(piece, FileRange)
                try:
                    file = opening.result() if opening else File(piece.path, compression)
                except UNREADABLE:
                    continue
                if file.size is not None:
                    yield file

    def _paths(self, run: Run) -> Sequence[str]:
        if not isinstance(self.paths, Node):
            return self.files()
        counted = self.paths.cardinality() >= 0
        paths: set[str] = set()
        with closing(super().splits(replace(run, dry=True), None)) as pieces:
            for count, (_, piece) in enumerate(pieces):
                if isinstance(piece, FileRange):
                    paths.add(piece.path)
                limit = min(2 * len(paths) + _SPARE_REPEATS, _MAX_UNCOUNTED_PATHS)
                if not counted and count > limit:
                    break
        # Sorted, so that the first header is the same however the paths are shuffled.
        return sorted(paths)
