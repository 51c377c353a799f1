"""The base of the sources that read files in splits, whether of bytes or of rows."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import field
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar, cast

from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError
from headrace._core.properties import cached_property
from headrace._formats.by_number import reading
from headrace._formats.ranges import FileRange, FileRanges
from headrace._formats.reader import Format, RandomAccess
from headrace._formats.reading import FILES_IN_A_TASK
from headrace._ops.indexed import spaced
from headrace._plan import checks
from headrace._plan.cursor import Cursor, replays
from headrace._plan.fields import arg, link, state
from headrace._plan.groups import RowGroups
from headrace._plan.indices import Strides
from headrace._plan.node import Node, abstract
from headrace._plan.protocol import Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.selecting import no_access
from headrace._plan.traits import Resume, Traits
from headrace._plan.walks import walk
from headrace._storage.paths import STDIN, as_path, compression_of
from headrace._storage.reads import record_read
from headrace._storage.urls import Credentials, Url

T = TypeVar("T")
S = TypeVar("S")

Splits = Generator[tuple[LazyPosition, S | Failure], None, None]
"""Each with the position from which it comes next."""


@abstract
class FileSource(Node, Generic[S]):
    """A subclass lists its splits, of type `S`, and reads them. The first part of a position is
    that of a split."""

    # A state knows the files by their own list, so that it can be moved with them.
    paths: Node | tuple[str, ...] = link(tuning=True)
    format: Format = field(kw_only=True)
    threads: int | None = arg(checks.parallelism, None, tuning=True)
    part: tuple[int, int] = (1, 0)
    """How many partitions there are, and which one this is."""
    access: Credentials | None = field(default=None, kw_only=True, metadata={"tuning": True})
    """For the URLs among a dataset of paths."""
    known: dict[object, Any] = state(dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        # Only a plan that may run code has one.
        if not isinstance(self.access, Credentials | None):
            raise ArgumentError("access must come from storage_options")

    @property
    def patterns(self) -> tuple[str, ...]:
        """There are none where the paths come from a dataset."""
        return self.paths if isinstance(self.paths, tuple) else ()

    def splits(self, run: Run, at: Position) -> Splits[S]:
        raise NotImplementedError

    def small_splits(
        self, run: Run, split_bytes: int | None
    ) -> tuple[int, Callable[[int], S | Failure | None]]:
        """What `shuffle_splits` permutes: a count, and the split with each number, if any."""
        splits = [split for _, split in self.splits(run, None)]
        return len(splits), splits.__getitem__

    def read(self, run: Run, at: Position, splits: Splits[S]) -> Chunks:
        raise NotImplementedError

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return self.read(run, at, self.splits(run, at and at[0]))

    def traits(self) -> Traits:
        paths = self.patterns
        compressed = paths and (self.format.compression or any(map(compression_of, paths)))
        resume = Resume.NEVER if STDIN in paths else Resume.REPLAY if compressed else Resume.SEEK
        return Traits(resume, reads_files=True, exact_partitions=True)

    def row_count(self, read: bool) -> int | None:
        if STDIN in self.patterns:
            raise no_access("standard input")
        if isinstance(paths := self.paths, Node) and (
            paths.random_states or paths.cardinality() < 0
        ):
            raise no_access("a dataset of paths that is random or of unknown length", "Pass a list")
        return len(self.records()[1]) if read else 1

    def records(self) -> tuple[RandomAccess, range]:
        """Those that this partition gives when it is read in order, by their numbers."""
        raise NotImplementedError

    def all_splits(self) -> list[S]:
        splits = [split for _, split in self.splits(Run({}, dry=True), None)]
        for failure in (split for split in splits if isinstance(split, Failure)):
            raise failure.release()
        return cast(list[S], splits)

    def row_groups(self) -> RowGroups | None:
        records, own = self.records()
        groups = records.groups()
        return groups and RowGroups.of(*groups).within(own)

    def select(self, indices: Strides | Node) -> Node | None:
        if not isinstance(indices, Node):
            return None
        records, own = self.records()
        return self.copied_as(reading(records, spaced(indices, own.start), self, self.threads))

    def label(self) -> str:
        return f"{self.kind}({self.format.label()})"

    def once(self, key: object, make: Callable[[], T]) -> T:
        """Keeps one view of the files for all partitions and epochs."""
        known: dict[object, T] = self.original.known
        return known[key] if key in known else known.setdefault(key, make())

    def files_from(self, paths: Node, run: Run, at: Position) -> FileRanges:
        """The whole files that a dataset of paths names."""
        with Cursor(paths, run, at) as source:
            while count := source.ready(1):
                positions = source.positions()
                item, _ = source.take(min(count, FILES_IN_A_TASK))
                elements: Sequence[Any] = [item] if isinstance(item, Failure) else item.elements()
                for number, path in enumerate(elements):
                    file = path if isinstance(path, Failure) else FileRange(self._path_of(path))
                    yield partial(positions, number), file

    @cached_property
    def _listed_urls(self) -> dict[bytes, Url]:
        """The URLs that `list_files` found, with their options and sizes, by their element."""
        assert isinstance(self.paths, Node)
        paths = chain.from_iterable(node.files() for node in walk(self.paths))
        return {os.fsencode(path.address): path for path in paths if isinstance(path, Url)}

    def _path_of(self, element: Any) -> str:
        if type(element) is bytes and b"://" in element and self.access is None:
            element = self._listed_urls.get(element, element)
        path = as_path(element, self.access.options if self.access else None, trusted=False)
        # A position tells whether its own file has changed, and asking a store twice is slow.
        return record_read(path, in_states=not isinstance(path, Url))
