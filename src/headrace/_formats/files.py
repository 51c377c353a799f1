"""The source that reads files of any format in splits, on the shared threads."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import field, replace
from functools import cached_property, partial
from itertools import accumulate, chain, islice
from typing import Any, TypeVar

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError, HeadraceError, SpecError, StoreError
from headrace._core.specs import Spec
from headrace._formats.lines import LineFormat
from headrace._formats.pieces import KnownSizes, Piece, Pieces, open_file, sizes_of
from headrace._formats.reader import Format
from headrace._formats.reading import FILES_IN_A_TASK, Reading
from headrace._kernel import rng as kernel
from headrace._ops.bases import Picking
from headrace._ops.partition import Partition
from headrace._ops.shard import partitioned
from headrace._plan import checks
from headrace._plan.cursor import Cursor, replays
from headrace._plan.epochs import dry_run
from headrace._plan.fields import arg, link, state
from headrace._plan.indices import Share, Strides
from headrace._plan.node import Node, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits
from headrace._plan.walks import walk
from headrace._storage.files import File
from headrace._storage.paths import STDIN, Found, as_path, compression_of, find
from headrace._storage.reads import noted
from headrace._storage.urls import Access, Url

__all__ = ["Piece", "Pieces", "ReadFiles", "ShuffleSplits"]

T = TypeVar("T")

_EVEN = 0.8
"""Whole files are dealt to lanes if the smallest lane gets this much of what the largest does."""


@operator("read_files")
class ReadFiles(Node):
    # A state knows the files by their own list, so that it can be moved with them.
    paths: Node | tuple[str, ...] = link(tuning=True)
    format: Format = field(kw_only=True)
    threads: int | None = arg(checks.parallelism, None, tuning=True)
    part: tuple[int, int] = (1, 0)
    """How many shares there are, and which one this is."""
    access: Access | None = field(default=None, kw_only=True, metadata={"tuning": True})
    """For the URLs among a dataset of paths."""
    known: dict[object, Any] = state(dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.access, Access | None):  # Only a plan that may run code has one.
            raise ArgumentError("access must come from storage_options")

    @property
    def _found(self) -> Found:
        """Patterns are matched once, so that every epoch has the same files.

        Notes such as `_SUCCESS` are never read. They keep their places here, since stored states
        count them among the files.
        """
        assert isinstance(self.paths, tuple)
        any_text = isinstance(self.format, LineFormat)
        return self.once("found", partial(find, self.paths, any_text=any_text))

    def once(self, key: object, make: Callable[[], T]) -> T:
        """Shares and epochs have one view of the files. In Python 3.11, `cached_property` would
        let only one reader list at a time."""
        known: dict[object, T] = self.original.known
        return known[key] if key in known else known.setdefault(key, make())

    def files(self, in_state: bool = False) -> Sequence[str]:
        if not isinstance(self.paths, tuple):
            return ()
        return self._found.files if in_state else self._found.data

    def traits(self) -> Traits:
        paths = self.paths if isinstance(self.paths, tuple) else ()
        packed = paths and (self.format.compression or any(map(compression_of, paths)))
        resume = Resume.NEVER if STDIN in paths else Resume.REPLAY if packed else Resume.SEEK
        return Traits(resume, reads_files=True, exact_partitions=True)

    def partition(self, share: Share) -> Node | None:
        count, index, _ = share
        if isinstance(self.paths, Node):
            return self.altered(paths=Partition(self.paths, count, index, origin=self.origin))
        return self.altered(part=(self.part[0] * count, self.part[1] * count + index))

    def row_count(self, read: bool) -> int | None:
        from headrace._formats.indexed.source import size

        return size(self, read)

    def select(self, indices: Strides | Node) -> Node | None:
        from headrace._formats.indexed.source import selected

        return selected(self, indices) if isinstance(indices, Node) else None

    def label(self) -> str:
        return f"{self.kind}({type(self.format).__name__})"

    def spec(self, guess: bool) -> Spec:
        if self.format.spec is not None:
            return self.format.spec
        return self._first_spec if guess else specs.UNSEEN

    @cached_property
    def _first_spec(self) -> Spec:
        error = None
        with (
            dry_run(self).scope() as run,
            closing(self.pieces(run, None, whole=True)) as pieces,
        ):
            for _, piece in islice(pieces, 1000):
                try:
                    if isinstance(piece, Failure):
                        raise piece.release()
                    file = open_file(piece.path, self.format, run)
                    if (spec := self.format.open(file).spec) is not None:
                        return spec
                except StoreError:
                    raise
                except (HeadraceError, OSError) as failure:
                    error = error or failure
        raise error or SpecError("the files hold no record from which to tell a spec")

    def sizes(self, run: Run | None) -> list[int]:
        """Of all the listed files. The shares in one pass, such as lanes, ask the store once."""
        if run is None:
            return sizes_of(self._found.files)
        with run.keep(KnownSizes, KnownSizes) as known:
            return known.of(self.original, run.passes, self._found.files)

    def lanes_for_a_file(self, run: Run) -> int:
        """How many lanes are to read the same files, and share their records. It is 1 unless files
        that cannot be split would leave some lanes much shorter than others."""
        (count, index), (lanes, lane) = self.part, run.lane or (1, 0)
        if (
            lanes == 1
            or count % lanes
            or index % lanes != lane
            or self.traits().resume is Resume.NEVER
        ):
            return 1
        if self.format.splittable and not self._packed():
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

    def _packed(self) -> bool:
        """Where the names do not tell, the first file stands for all."""
        if self.format.compression or any(map(compression_of, self._found.files)):
            return True
        tops = (File(path, self.format.compression, False) for path in self.files()[:1])
        with suppress(FileNotFoundError, PermissionError):  # Reading reports it.
            return self.once("packed", lambda: any(file.compression for file in tops))
        return False

    def numbered_pieces(self) -> dict[int, Piece]:
        """Those of this share, by the number of their file among `files`."""
        pieces, notes = self._own_pieces(None), self._found.notes
        places = (at for at, path in enumerate(self._found.files) if path not in notes)
        return {number: pieces[at] for number, at in enumerate(places) if at in pieces}

    def _own_pieces(self, run: Run | None) -> dict[int, Piece]:
        count, index = self.part
        if count == 1:
            return dict(enumerate(map(Piece, self._found.files)))
        sizes, sharing = self.sizes(run), self.lanes_for_a_file(run) if run else 1
        first = index - index % sharing
        low, high = (sum(sizes) * at // count for at in (first, first + sharing))
        return {
            number: Piece(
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

    def pieces(self, run: Run, at: Position, whole: bool = False) -> Pieces:
        if isinstance(self.paths, tuple):
            pieces = list(
                map(Piece, self._found.files) if whole else self._own_pieces(run).values()
            )
            notes = self._found.notes
            for number in range(at or 0, len(pieces)):
                if pieces[number].path not in notes:
                    yield partial(int, number), pieces[number]
            return
        with Cursor(self.paths, run, at) as source:
            while count := source.ready(1):
                marks = source.positions()
                item, _ = source.take(min(count, FILES_IN_A_TASK))
                for number, path in enumerate(
                    [item] if isinstance(item, Failure) else item.elements()
                ):
                    yield (
                        partial(marks, number),
                        path if isinstance(path, Failure) else Piece(self._located(path)),
                    )

    @cached_property
    def _listed_before(self) -> dict[bytes, Url]:
        """The URLs that `list_files` found, with their options and sizes, by their element."""
        assert isinstance(self.paths, Node)
        paths = chain.from_iterable(node.files() for node in walk(self.paths))
        return {os.fsencode(path.address): path for path in paths if isinstance(path, Url)}

    def _located(self, element: Any) -> str:
        if type(element) is bytes and b"://" in element and self.access is None:
            element = self._listed_before.get(element, element)
        path = as_path(element, self.access.options if self.access else None, trusted=False)
        # A position tells whether its own file has changed, and asking a store twice is slow.
        return noted(path, in_states=not isinstance(path, Url))

    def reading(self, run: Run, at: Position) -> Reading:
        return Reading(self, self.format, self.threads, run, at)

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return self.reading(run, at).chunks(self.pieces(run, at and at[0]))


@operator("shuffle_splits")
class ShuffleSplits(Picking):
    split_bytes: int | None = arg(checks.optional(checks.positive), None)
    random_state: RandomState = link(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self._files  # This refuses any other input.

    @cached_property
    def _files(self) -> ReadFiles:
        source = self.source
        while isinstance(source, Partition):
            source = source.lowered
        if not isinstance(source, ReadFiles):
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

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        files = self._files
        return files.reading(run, at).chunks(self._pieces(files, run, at[0] if at else 0))

    def _pieces(self, files: ReadFiles, run: Run, first: int) -> Pieces:
        whole = [piece for _, piece in files.pieces(run, None)]
        if notes := files._found.notes if isinstance(files.paths, tuple) else set():
            whole = list(files._own_pieces(run).values())
        paths = [piece.path for piece in whole if isinstance(piece, Piece)]
        if paths and files.part[0] > 1:
            known = dict(zip(files.files(in_state=True), files.sizes(run), strict=True))
            sizes = iter([known[path] for path in paths])
        else:
            sizes = iter(sizes_of(paths))
        spans = [
            min(piece.stop, next(sizes)) - piece.start if isinstance(piece, Piece) else 1
            for piece in whole
        ]
        # Enough splits to mix well, of a size that only the data decides.
        step = self.split_bytes or min(max(sum(spans) // 256, 4 << 10), 8 << 20)
        firsts = [0, *accumulate(-(-span // step) for span in spans)]
        key = run.key(self.random_state, "shuffle_splits", *files.part)
        for number in range(first, firsts[-1]):
            kernel.permute(key, firsts[-1], chosen := np.array([number], np.int64))
            piece = whole[at := bisect_right(firsts, int(chosen[0])) - 1]
            if isinstance(piece, Piece):
                if piece.path in notes:
                    continue
                start = piece.start + (int(chosen[0]) - firsts[at]) * step
                owner = piece.owner and start == piece.start
                piece = replace(piece, start=start, stop=min(start + step, piece.stop), owner=owner)
            yield partial(int, number), piece
