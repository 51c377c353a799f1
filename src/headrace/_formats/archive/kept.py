"""`cache` to a file, and `snapshot`."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

from headrace._core import specs
from headrace._core.blocks import Rows
from headrace._core.errors import MissingFileError
from headrace._core.specs import Spec
from headrace._formats.archive.file import SUFFIX, Archive, Writer
from headrace._formats.archive.saved import (
    Load,
    named_path,
    resumed_at,
    rows_of,
    save,
    shards_of,
)
from headrace._ops.cache import Caching, Keeper
from headrace._plan import checks
from headrace._plan.chance import key_of
from headrace._plan.cursor import fixed, tagged
from headrace._plan.handle import wrap
from headrace._plan.node import UNKNOWN, Node, Resume, Stage, arg, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.ranks import place_of
from headrace._plan.run import Run
from headrace._plan.state import stages_of
from headrace._plan.stored.fingerprint import Fingerprint
from headrace._storage.files import identity
from headrace._storage.urls import Url, join


def _finished(path: str) -> Archive | None:
    try:
        return Archive(path)
    except MissingFileError:
        return None


def _maker(source: Node, run: Run) -> str:
    """Tells apart the passes that one file may come to hold, as of a shuffle with no seed."""
    seeds = (run.draws[chance][0] for chance in source.chances)
    return f"{key_of(*map(ascii, stages_of(source)), *seeds, *(place_of(source) or ())):016x}"


@operator("first_pass")
class _FirstPass(Caching):
    """Hands on its input while it writes it."""

    writer: Callable[[], Writer] | None

    def served(self, run: Run, start: int) -> None:
        return None

    def keeper(self, run: Run) -> Keeper | None:
        return self.writer() if self.writer else None


def _kept(
    stage: Stage, path: str, compress: bool, run: Run, at: Position, demand: Demand
) -> Chunks:
    """A position is `[rows given, the maker of those rows]`, whether they were read or made."""
    archive = _finished(path)
    if archive and (not at or at[1] == archive.identity):
        yield from rows_of(archive, at[0] if at else 0, archive.rows)
        return
    maker = _maker(stage.source, run)
    done = resumed_at(at, path, maker) if at else 0
    writer = partial(Writer, path, run.settings, compress, maker=maker)
    first = _FirstPass(stage.source, None if archive or run.trial else writer)
    with closing(first.chunks(run, done, demand)) as chunks:
        for item, after in chunks:
            yield item, tagged(after, maker)


@dataclass(frozen=True, eq=False, repr=False)
class _OnDisk(Stage):
    pins_epoch: ClassVar[bool] = True

    def resume(self) -> Resume:
        return Resume.REPLAY


@operator("cache_file")
class FileCache(_OnDisk):
    """A share cannot pass this stage, or it would be stored under the name of the whole."""

    filename: str = arg(named_path, tuning=True)

    @cached_property
    def _file(self) -> Load:
        name, rest = self.filename, "cache" * self.filename.endswith(os.sep) + SUFFIX
        return Load(name.plus(rest) if isinstance(name, Url) else name + rest)

    def cardinality(self) -> int:
        """Another plan may have filled the file, and later stages rely on a length. An unknown one
        stays unknown, or `split` would deal the rows otherwise in the second epoch."""
        size = self.source.cardinality()
        if size == UNKNOWN or not identity(self._file.path):
            return size
        return self._file.cardinality()

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return _kept(self, self._file.path, False, run, at, demand)


@operator("snapshot")
class Snapshot(_OnDisk):
    path: str = arg(named_path, tuning=True)
    compress: bool = arg(checks.flag, False, tuning=True)

    def contents(self) -> Any:
        return self.source

    def file(self) -> str:
        """Once there is a snapshot, this dataset keeps to it until its input files change. So a
        function that counts its calls does not start a new one in each epoch."""
        if known := self.__dict__.get("_fingerprint"):
            path = join(self.path, known.key() + SUFFIX)
            if identity(path):
                return path
        fingerprint = self.__dict__["_fingerprint"] = Fingerprint(self.contents())
        return join(self.path, fingerprint.key() + SUFFIX)

    def share(self, count: int, index: int, grain: int) -> Node | None:
        return self.on_share(count, index, grain)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        yield from _kept(self, self.file(), self.compress, run, at, demand)


@operator("snapshot_shards")
class SnapshotShards(Snapshot):
    """What a `reader_func` is given. All is written first, so that every pass is read alike."""

    shard_func: Callable[..., Any] | None = arg(checks.optional(checks.function), None)

    def contents(self) -> Any:
        return self.source, self.shard_func

    def spec(self, guess: bool) -> Spec:
        return specs.DatasetSpec(self.source.spec(guess))

    def cardinality(self) -> int:
        return UNKNOWN

    def share(self, count: int, index: int, grain: int) -> Node | None:
        return self.on_share(count, index, 1)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        path = self.file()
        if not (archive := _finished(path)):
            if run.trial:
                yield Rows([wrap(self.source)]), fixed(None)
                return
            maker = _maker(self.source, run)
            save(self.source, run.pinned(), path, self.compress, self.shard_func, maker)
            archive = Archive(path)
        yield from shards_of(archive, at, self.origin)
