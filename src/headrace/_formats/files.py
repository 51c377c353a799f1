"""The source that reads files of any format in splits, on the shared threads."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Sequence, Set
from contextlib import closing, suppress
from dataclasses import field, replace
from functools import cached_property, partial
from itertools import accumulate, chain, islice
from typing import Any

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
from headrace._ops.partition import Partition
from headrace._plan import checks
from headrace._plan.cursor import Cursor, replays
from headrace._plan.epochs import dry_run
from headrace._plan.node import Elementwise, Node, Resume, Stage, arg, operator, walk
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._storage.files import File
from headrace._storage.paths import STDIN, Found, as_path, compression_of, find
from headrace._storage.reads import noted
from headrace._storage.urls import Access, Url

__all__ = ["Piece", "Pieces", "ReadFiles", "ShuffleSplits"]

_EVEN = 0.8
"""Whole files are dealt to lanes if the smallest lane gets this much of what the largest does."""


@operator("read_files")
class ReadFiles(Node):
    # A state knows the files by their own list, so that it can be moved with them.
    paths: Node | tuple[str, ...] = field(metadata={"tuning": True})
    format: Format = field(kw_only=True)
    threads: int | None = arg(checks.parallelism, None, tuning=True)
    part: tuple[int, int] = (1, 0)
    """How many shares there are, and which one this is."""
    access: Access | None = field(default=None, kw_only=True, metadata={"tuning": True})
    """For the URLs among a dataset of paths."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.access, Access | None):  # Only a plan that may run code has one.
            raise ArgumentError("access must come from storage_options")

    @property
    def _listed(self) -> list[str]:
        """Patterns are matched once, so that every epoch has the same files.

        Notes such as `_SUCCESS` are never read. They keep their places here, since stored states
        count them among the files.
        """
        assert isinstance(self.paths, tuple)
        whole = getattr(self, "stands_for", self)
        # Not cached_property, whose one lock in Python 3.11 lets one reader list at a time.
        kept: dict[str, Any] = whole.__dict__
        if "_found" not in kept:
            found = find(self.paths, any_text=isinstance(self.format, LineFormat))
            kept.setdefault("_notes", found.notes)
            kept.setdefault("_found", found.files)
        listed: list[str] = kept["_found"]
        return listed

    @property
    def _notes_listed(self) -> Set[str]:
        notes: Set[str] = getattr(self, "stands_for", self).__dict__.get("_notes", set())
        return notes

    def files(self) -> Sequence[str]:
        return Found(self._listed, self._notes_listed).data if isinstance(self.paths, tuple) else ()

    def files_in_state(self) -> Sequence[str]:
        return self._listed if isinstance(self.paths, tuple) else ()

    def label(self) -> str:
        return f"{self.kind}({type(self.format).__name__})"

    def resume(self) -> Resume:
        if isinstance(self.paths, Node):
            return Resume.SEEK
        if STDIN in self.paths:
            return Resume.NEVER
        packed = self.format.compression or any(map(compression_of, self.paths))
        return Resume.REPLAY if packed else Resume.SEEK

    def advice(self) -> str:
        return "Put cache() after it. Uncompressed files are read on all threads, in splits."

    def shuffled_advice(self) -> str:
        return "Where random reads are slow, replace global_shuffle by shuffle_splits and shuffle."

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

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        if isinstance(self.paths, Node):
            return self.altered(paths=Partition(self.paths, count, index, origin=self.origin))
        return self.altered(part=(self.part[0] * count, self.part[1] * count + index))

    def sizes(self, run: Run | None) -> list[int]:
        """Of all the listed files. The shares in one pass, such as lanes, ask the store once."""
        if run is None:
            return sizes_of(self._listed)
        with run.keep(KnownSizes, KnownSizes) as known:
            return known.of(getattr(self, "stands_for", self), run.passes, self._listed)

    def lanes_for_a_file(self, run: Run) -> int:
        """How many lanes are to read the same files, and share their records. It is 1 unless files
        that cannot be split would leave some lanes much shorter than others."""
        (count, index), (lanes, lane) = self.part, run.lane or (1, 0)
        if lanes == 1 or count % lanes or index % lanes != lane or self.resume() is Resume.NEVER:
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
        if self.format.compression or any(map(compression_of, self._listed)):
            return True
        kept: dict[str, bool] = getattr(self, "stands_for", self).__dict__
        if "_first_packed" not in kept:
            with suppress(FileNotFoundError, PermissionError):  # Reading reports it.
                tops = (File(path, self.format.compression, False) for path in self.files()[:1])
                kept["_first_packed"] = any(file.compression for file in tops)
        return kept.get("_first_packed", False)

    def numbered_pieces(self) -> dict[int, Piece]:
        """Those of this share, by the number of their file among `files`."""
        pieces, notes = self._own_pieces(None), self._notes_listed
        places = (at for at, path in enumerate(self._listed) if path not in notes)
        return {number: pieces[at] for number, at in enumerate(places) if at in pieces}

    def _own_pieces(self, run: Run | None) -> dict[int, Piece]:
        count, index = self.part
        if count == 1:
            return dict(enumerate(map(Piece, self._listed)))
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
                zip(self._listed, sizes, accumulate(sizes, initial=0), strict=False)
            )
            if max(low, at) < min(high, at + size)
        }

    def pieces(self, run: Run, at: Position, whole: bool = False) -> Pieces:
        if isinstance(self.paths, tuple):
            pieces = list(map(Piece, self._listed) if whole else self._own_pieces(run).values())
            notes = self._notes_listed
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
class ShuffleSplits(Stage):
    split_bytes: int | None = arg(checks.optional(checks.positive), None)
    random_state: RandomState = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        source = self.source
        while isinstance(source, Partition):
            source = source.lowered
        if not isinstance(source, ReadFiles):
            raise ArgumentError(
                f"shuffle_splits must follow a file reader or its partition, not {source.label()}. "
                "Move it up, or use shuffle"
            )
        self.__dict__["_files"] = source

    def reorders(self) -> bool:
        return True

    def resume(self) -> Resume:
        return self.source.resume()

    def partition(self, count: int, index: int, alignment: int) -> Node | None:
        return self.on_partition(count, index, alignment)

    def hoisted(self) -> Elementwise | None:
        return self.under_hoisted()

    @replays
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        files: ReadFiles = self.__dict__["_files"]
        return files.reading(run, at).chunks(self._pieces(files, run, at[0] if at else 0))

    def _pieces(self, files: ReadFiles, run: Run, first: int) -> Pieces:
        whole = [piece for _, piece in files.pieces(run, None)]
        if notes := files._notes_listed:
            whole = list(files._own_pieces(run).values())
        paths = [piece.path for piece in whole if isinstance(piece, Piece)]
        if paths and files.part[0] > 1:
            known = dict(zip(files.files_in_state(), files.sizes(run), strict=True))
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
