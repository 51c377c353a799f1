"""The source that reads files of any format in splits, on the shared threads."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice
from typing import Any

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Failure
from headrace._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    HeadraceError,
    SpecError,
    StoreError,
)
from headrace._core.properties import cached_property
from headrace._core.specs import Spec
from headrace._formats.decoding import DecodedFormat, DecodeRecords
from headrace._formats.ranges import FileRange, FileRanges, KnownSizes, open_file, sizes_of
from headrace._formats.reader import Format, RandomAccess
from headrace._formats.reading import FilePass
from headrace._formats.scanned import ScannedFiles
from headrace._formats.shares import divided
from headrace._formats.source import FileSource, Splits
from headrace._kernel import rng as kernel
from headrace._ops.bases import Picking
from headrace._ops.partition import Partition
from headrace._ops.shard import partitioned
from headrace._plan import checks
from headrace._plan.cursor import passed_on, replays
from headrace._plan.describe import describe
from headrace._plan.epochs import dry_run
from headrace._plan.fields import arg, link
from headrace._plan.handle import Handle
from headrace._plan.indices import Share
from headrace._plan.node import Node, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._storage.files import File
from headrace._storage.paths import STDIN, FileList, as_patterns, compression_of, find
from headrace._storage.reads import record_read
from headrace._storage.urls import Credentials, StorageOptions, Url

_EVEN = 0.8
"""Lanes get whole files if the smallest lane gets this much of what the largest does."""


@operator("read_files")
class ReadFiles(FileSource[FileRange]):
    counts: tuple[int, ...] = ()
    """The count of each partition in turn, if the format `divides_rows`."""

    @property
    def _found(self) -> FileList:
        """Patterns are matched once, so that every epoch has the same files.

        Notes such as `_SUCCESS` are never read. They keep their places here, since stored states
        count them among the files.
        """
        return self.once("found", partial(find, self.patterns, any_text=self.format.any_text))

    def files(self, in_state: bool = False) -> Sequence[str]:
        if not isinstance(self.paths, tuple):
            return ()
        return self._found.files if in_state else self._found.data

    def traits(self) -> Traits:
        # Opening a URL downloads its start, even where its rows are only counted.
        cheap = self.format.only_counts and not any(isinstance(p, Url) for p in self.patterns)
        return super().traits()._replace(only_picks=cheap)

    def partition(self, share: Share) -> Node | None:
        count, index, _ = share
        if isinstance(self.paths, Node):
            return self.altered(paths=Partition(self.paths, count, index, origin=self.origin))
        counts = (*self.counts, count) if self.format.divides_rows else ()
        return self.altered(
            part=(self.part[0] * count, self.part[1] * count + index), counts=counts
        )

    def every_record(self) -> RandomAccess:
        """What covers all the files is shared with the other partitions."""
        kept = self._kept
        found: RandomAccess | None = kept.get("records") or kept.get(self._scan_key)
        if not (found and found.is_current()):
            kept.pop("records", None)
            if found := self.format.random_access(self._paths_read()):
                kept["records"] = found
        return found or self._scanned()

    @property
    def _kept(self) -> dict[object, Any]:
        return (self.original if isinstance(self.paths, tuple) else self).known

    @property
    def _scan_key(self) -> object:
        return "records", self.part, self.counts

    def _paths_read(self) -> Sequence[str]:
        return [each.path for each in self.all_splits()] if self.inputs else self.files()

    def _scanned(self) -> RandomAccess:
        found: RandomAccess | None = self._kept.get(self._scan_key)
        if not (found and found.is_current()):
            stage = describe(self, exact=True)
            found = ScannedFiles(self.format, self._paths_read(), self.all_splits(), stage)
            self._kept[self._scan_key] = found
        return found

    def shares_a_stream(self) -> bool:
        """Whether this partition keeps only some rows of a compressed file."""
        divides = bool(self.counts) and self._compressed()
        return divides and any(each.share for each in self._own_ranges(None).values())

    def records(self) -> tuple[RandomAccess, range]:
        found = self._scanned() if self.shares_a_stream() else self.every_record()
        whole = self.part[0] == 1 or isinstance(found, ScannedFiles)
        return found, range(found.count) if whole else self._own_records(found)

    def _own_records(self, records: RandomAccess) -> range:
        ranges, found = self._own_ranges(None), self._found
        bounds: list[tuple[int, int]] = []
        data = (at for at, path in enumerate(found.files) if path not in found.auxiliary)
        for number, split in enumerate(map(ranges.get, data)):
            if split and records.splittable(number):
                bounds += (number, split.start), (number, split.stop)
            elif split and split.owner:
                bounds += (number, 0), (number, ALL)
        if not bounds:
            return range(0)
        return range(records.before(*bounds[0]), records.before(*bounds[-1]))

    def spec(self, guess: bool) -> Spec:
        if self.format.spec is not None:
            return self.format.spec
        return self._first_spec if guess else specs.UNSEEN

    @cached_property
    def _first_spec(self) -> Spec:
        error = None
        with dry_run(self).scope() as run, closing(self.splits(run, None, whole=True)) as ranges:
            for _, split in islice(ranges, 1000):
                try:
                    if isinstance(split, Failure):
                        raise split.release()
                    file = open_file(split.path, self.format, run)
                    if (spec := self.format.open(file).spec) is not None:
                        return spec
                except StoreError:
                    raise
                except (HeadraceError, OSError) as failure:
                    error = error or failure
        raise error or SpecError("the files hold no record from which to tell a spec")

    def sizes(self, run: Run | None) -> list[int]:
        """Those of all the listed files. The lanes of one pass ask the store only once."""
        if run is None:
            return sizes_of(self._found.files)
        with run.keep(KnownSizes, KnownSizes) as known:
            return known.of(self.original, run.passes, self._found.files)

    def lanes_for_a_file(self, run: Run) -> int:
        """How many lanes are to read the same files, and share their records. It is 1 unless files
        that cannot be split would leave some lanes much shorter than others."""
        (count, index), (lanes, lane) = self.part, run.lane or (1, 0)
        if self.counts or lanes == 1 or count % lanes or index % lanes != lane:
            return 1
        if STDIN in self.patterns or (self.format.splittable and not self._compressed()):
            return 1
        sizes = np.array(self.sizes(run))
        middles, total = np.cumsum(sizes) - sizes + sizes // 2, int(sizes.sum())
        bounds = [total * (index - lane + at) // count for at in range(lanes + 1)]
        loads = np.diff(np.cumsum([0, *sizes])[np.searchsorted(middles, bounds)])
        for sharing in (sharing for sharing in range(1, lanes) if not lanes % sharing):
            groups = loads.reshape(-1, sharing).sum(axis=1)
            if groups.min() >= _EVEN * groups.max():
                return sharing
        return lanes

    def _compressed(self) -> bool:
        """If the names do not tell, all files are taken to be like the first."""
        if self.format.compression or any(map(compression_of, self._found.files)):
            return True
        tops = (File(path, self.format.compression, False) for path in self.files()[:1])
        with suppress(FileNotFoundError, PermissionError):  # FilePass reports it.
            return self.once("compressed", lambda: any(file.compression for file in tops))
        return False

    def _own_ranges(self, run: Run | None) -> dict[int, FileRange]:
        count, index = self.part
        if count == 1:
            return dict(enumerate(map(FileRange, self._found.files)))
        if self.counts:
            files, sizes = self._found.files, self.sizes(run)
            return divided(files, sizes, self.counts, index, prefer_whole=self._compressed())
        sizes, sharing = self.sizes(run), self.lanes_for_a_file(run) if run else 1
        first = index - index % sharing
        low, high = (sum(sizes) * at // count for at in (first, first + sharing))
        return {
            number: FileRange(
                path,
                max(low - at, 0),
                high - at if high < at + size else ALL,
                low <= at + size // 2 < high,
                (sharing, (index + number) % sharing),
            )
            for number, (path, size, at) in enumerate(
                zip(self._found.files, sizes, accumulate(sizes, initial=0), strict=False)
            )
            if max(low, at) < min(high, at + size)
        }

    def splits(self, run: Run, at: Position, whole: bool = False) -> FileRanges:
        if isinstance(self.paths, tuple):
            files, notes = self._found.files, self._found.auxiliary
            ranges = list(map(FileRange, files) if whole else self._own_ranges(run).values())
            for number in range(at or 0, len(ranges)):
                if ranges[number].path not in notes:
                    yield partial(int, number), ranges[number]
        else:
            yield from self.files_from(self.paths, run, at)

    def small_splits(
        self, run: Run, split_bytes: int | None
    ) -> tuple[int, Callable[[int], FileRange | Failure | None]]:
        whole: list[FileRange | Failure]
        if isinstance(self.paths, tuple):
            whole, notes = list(self._own_ranges(run).values()), self._found.auxiliary
            sizes = dict(zip(self._found.files, self.sizes(run), strict=True))
        else:
            whole, notes = [split for _, split in self.splits(run, None)], set()
            paths = [split.path for split in whole if isinstance(split, FileRange)]
            sizes = dict(zip(paths, sizes_of(paths), strict=True))
        spans = [
            min(split.stop, sizes[split.path]) - split.start if isinstance(split, FileRange) else 1
            for split in whole
        ]
        # There are enough splits to mix well, and only the data decides their size.
        step = split_bytes or min(max(sum(spans) // 256, 4 << 10), 8 << 20)
        firsts = [0, *accumulate(-(-span // step) for span in spans)]

        def split_at(number: int) -> FileRange | Failure | None:
            split = whole[at := bisect_right(firsts, number) - 1]
            if isinstance(split, Failure):
                return split
            if split.path in notes:
                return None
            start = split.start + (number - firsts[at]) * step
            part = replace(split, start=start, stop=min(start + step, split.stop))
            return part if start == split.start else replace(part, owner=False, share=None)

        return firsts[-1], split_at

    def reading(self, run: Run, at: Position) -> FilePass:
        return FilePass(self, self.format, self.threads, run, at)

    def read(self, run: Run, at: Position, splits: FileRanges) -> Chunks:
        return self.reading(run, at).chunks(splits)


@operator("shuffle_splits")
class ShuffleSplits(Picking):
    split_bytes: int | None = arg(checks.optional(checks.positive), None)
    random_state: RandomState = link(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self._files  # This refuses any other input.

    @cached_property
    def _files(self) -> FileSource[Any] | DecodeRecords:
        source = self.source
        while isinstance(source, Partition):
            source = source.lowered
        if not isinstance(source, FileSource | DecodeRecords):
            raise ArgumentError(
                f"shuffle_splits must follow a file reader or its partition, not {source.label()}. "
                "Move it up, or use shuffle"
            )
        return source

    def traits(self) -> Traits:
        return Traits(
            self.source.traits().resume, reorders=True, shuffles=True, exact_partitions=True
        )

    def cardinality(self) -> int:
        return self.source.cardinality()

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if isinstance(files := self._files, DecodeRecords):
            # A profile would count the rows of an `altered` copy a second time.
            shuffled = replace(self, source=files.source)
            return passed_on(files.altered(source=shuffled), run, at, demand)
        return self._shuffled(run, at, demand)

    @replays
    def _shuffled(self, run: Run, at: Position, demand: Demand) -> Chunks:
        files = self._files
        assert isinstance(files, FileSource)
        return files.read(run, at, self._splits(files, run, at[0] if at else 0))

    def _splits(self, files: FileSource[Any], run: Run, first: int) -> Splits[Any]:
        count, split_at = files.small_splits(run, self.split_bytes)
        key = run.key(self.random_state, "shuffle_splits", *files.part)
        for number in range(first, count):
            kernel.permute(key, count, chosen := np.array([number], np.int64))
            if (split := split_at(int(chosen[0]))) is not None:
                yield partial(int, number), split


def read_files(
    files: Any,
    format: Format,
    threads: int | None,
    storage_options: StorageOptions,
    name: str | None,
    source: type[FileSource[Any]] = ReadFiles,
    signature: Spec = None,
) -> Node:
    """The plan that reads `files`, which are patterns or a dataset of paths."""
    checks.parallelism("num_parallel_reads", threads)
    if isinstance(format, DecodedFormat):
        records = read_files(files, format.undecoded(), threads, storage_options, None)
        return DecodeRecords(records, format, format.label(), threads, signature, name=name)
    if not isinstance(files, Handle):
        patterns = tuple(map(record_read, as_patterns(files, storage_options)))
        return source(patterns, threads, format=format, name=name)
    spec = files._node.spec(guess=False)
    if not specs.compatible(spec, specs.TensorSpec((), specs.string)):
        raise ArgumentTypeError(f"files must be a dataset of paths, not of {specs.show(spec)}")
    access = None if storage_options is None else Credentials(storage_options)
    return source(files._node, threads, format=format, access=access, name=name)
