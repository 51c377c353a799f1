"""`cache` to a file, and `snapshot`."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from headrace._core import specs
from headrace._core.blocks import Rows
from headrace._core.errors import MissingFileError
from headrace._core.specs import Spec
from headrace._formats.archive.by_number import ArchiveRows
from headrace._formats.archive.file import SUFFIX, Archive, ArchiveWriter
from headrace._formats.archive.saved import named_path, read_shards, resumed_at, save
from headrace._formats.by_number import reading
from headrace._ops.bases import SameLength
from headrace._ops.cache import CacheWriter, Caching, fill, require_finite
from headrace._ops.partition import shares_files
from headrace._ops.shard import partitioned
from headrace._plan import checks
from headrace._plan.cursor import fixed, tagged
from headrace._plan.epochs import named_run
from headrace._plan.fields import arg, state
from headrace._plan.groups import RowGroups
from headrace._plan.handle import wrap
from headrace._plan.indices import Share, Strides
from headrace._plan.node import UNKNOWN, Node, abstract, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.random_state import key_of
from headrace._plan.ranks import place_of
from headrace._plan.run import Run
from headrace._plan.state import float32_stages, stages_of
from headrace._plan.stored.fingerprint import Fingerprint
from headrace._plan.traits import Resume, Traits
from headrace._storage.files import identity
from headrace._storage.reads import Reads, current_digests, record_read
from headrace._storage.urls import Url, join

_in_use: WeakValueDictionary[str, Fingerprint] = WeakValueDictionary()
"""The first dataset of this process that has each cache file, for as long as it exists."""


def _finished(path: str) -> Archive | None:
    try:
        return Archive(path)
    except MissingFileError:
        return None


def _producer_of(source: Node, run: Run, stages: list[str] | None = None) -> str:
    """Tells apart the passes that one file may come to hold, as of a shuffle with no seed."""
    seeds = (run.seeds[random_state][0] for random_state in source.random_states)
    described = map(ascii, stages or stages_of(source))
    return f"{key_of(*described, *seeds, *(place_of(source) or ())):016x}"


@operator("first_pass")
class _FirstPass(Caching):
    """Hands on its input while it writes it."""

    writer: Callable[[], ArchiveWriter] | None

    def served(self, run: Run, start: int) -> None:
        return None

    def cache_writer(self, run: Run) -> CacheWriter | None:
        return self.writer() if self.writer else None


@dataclass(frozen=True, slots=True)
class _CacheFile:
    """A file, and what it must have been made from to be served."""

    path: str
    fingerprint: Fingerprint
    identifiers: dict[str, str]

    def _identifiers(self) -> dict[str, str]:
        return self.identifiers | {"sources": self.fingerprint.sources}

    def finished(self) -> Archive | None:
        """The first release kept no record of the inputs, so its files are taken on trust."""
        if not (archive := _finished(self.path)):
            return None
        identifiers = self._identifiers()
        differs = any(archive.inputs.get(key, own) != own for key, own in identifiers.items())
        if differs or current_digests(archive.reads) != archive.reads:
            return None
        for path in archive.reads:  # A cache after this one depends on them too.
            record_read(path)
        return archive

    def watching(self, run: Run) -> tuple[Run, Reads, Callable[[], dict[str, Any]]]:
        """For the pass that fills the file. The last gives what is to be recorded with it."""
        reads = Reads(run.reads)
        for path in self.fingerprint.named:
            reads.add(path, outward=False)

        def inputs() -> dict[str, Any]:
            unchanged = reads.unchanged(self.fingerprint.paths())
            return self._identifiers() | {"reads": json.dumps(unchanged)}

        return replace(run, reads=reads), reads, inputs


@abstract
class _OnDisk(SameLength):
    _fingerprint: list[Fingerprint] = state(list)
    """That of the file which it has made or found, if any."""

    _records: list[ArchiveRows] = state(list)

    compress = False

    def traits(self) -> Traits:
        return Traits(Resume.REPLAY, pins_epoch=True)

    def contents(self) -> Any:
        return self.source

    def target_for(self, fingerprint: Fingerprint, identifiers: dict[str, str]) -> _CacheFile:
        raise NotImplementedError

    def find(self, run: Run) -> tuple[_CacheFile, Archive | None]:
        """Once there is a file, this dataset keeps to it until its input files change. So a
        function that counts its calls does not start a new one in each epoch."""
        dealt = {"dealt": str(shares_files(self.source, run))}
        if self._fingerprint:
            target = self.target_for(self._fingerprint[0], dealt)
            if archive := target.finished():
                return target, archive
            del target  # Its fingerprint would keep the file in `_in_use`.
        self._fingerprint[:] = [fingerprint := Fingerprint(self.contents())]
        return (target := self.target_for(fingerprint, dealt)), target.finished()

    def _numbered(self) -> ArchiveRows:
        """The file is written first, if need be."""
        target, archive = self.find(run := named_run(self, 0))
        if not archive:
            fill(self, run)
            # Its name may have changed, if another dataset with that name has just been freed.
            archive = self.find(run)[1] or Archive(target.path)
        kept = self._records
        if not (kept and kept[0].archive.path == archive.path and kept[0].is_current()):
            kept[:] = [ArchiveRows(archive)]
        return kept[0]

    def row_count(self, read: bool) -> int | None:
        require_finite(self)
        return self._numbered().count if read else 1

    def row_groups(self) -> RowGroups:
        return self._numbered().even_groups

    def select(self, indices: Strides | Node) -> Node | None:
        if not isinstance(indices, Node):
            return None
        records = self._numbered()
        return self.copied_as(reading(records, indices, self, mark=records.archive.identity))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        """A position is `[rows given, their producer]`, whether they were read or made."""
        target, archive = self.find(run)
        if archive and (not at or at[1] == archive.identity):
            yield from archive.read(at[0] if at else 0, archive.rows)
            return
        producer = _producer_of(self.source, run)
        expected = producer
        if at and at[1] != producer:  # In older states, large Python floats became float32.
            expected = _producer_of(self.source, run, float32_stages(self.source))
        done = resumed_at(at, target.path, expected) if at else 0
        run, reads, inputs = target.watching(run)
        writer = partial(
            ArchiveWriter, target.path, run.settings, self.compress, None, producer, inputs=inputs
        )
        first = _FirstPass(self.source, None if archive or run.dry else writer)
        with closing(first.chunks(run, done, demand)) as chunks:
            while chunk := reads.during(partial(next, chunks, None)):
                yield chunk[0], tagged(chunk[1], producer)


@operator("cache_file")
class FileCache(_OnDisk):
    """The first plan to finish has the file with the name, and any other gets one beside it. A
    plan whose code or files have changed replaces its own.

    A share does not pass this stage, so that all shares can read one file."""

    filename: str = arg(named_path, tuning=True)
    _rows: dict[object, int | None] = state(dict)

    def _path(self, mark: str = "") -> str:
        name, rest = self.filename, "cache" * self.filename.endswith(os.sep) + mark + SUFFIX
        return name.plus(rest) if isinstance(name, Url) else name + rest

    def target_for(self, fingerprint: Fingerprint, identifiers: dict[str, str]) -> _CacheFile:
        stages, share = stages_of(self.source), place_of(self.source)
        plan = f"{key_of(ascii([stages, share, fingerprint.paths()])):016x}"
        named = _finished(self._path())
        own = not named or named.inputs.get("plan", plan) == plan
        path, key = self._path() if own else self._path(f".{plan}"), fingerprint.key()
        holder = _in_use.setdefault(path, fingerprint)
        beside = self._path(f".{key[:16]}")
        # Datasets that are read in turn would otherwise replace each other's file in every epoch.
        if identity(beside) or (holder is not fingerprint and holder.digest != fingerprint.digest):
            path = beside
        return _CacheFile(path, fingerprint, {"plan": plan, "key": key} | identifiers)

    def cardinality(self) -> int:
        """Another plan may have filled a file of the first release, and later stages rely on a
        length. An unknown one stays unknown, or `split` would pick other rows in a later epoch."""
        size = self.source.cardinality()
        if size == UNKNOWN or not (version := identity(self._path())):
            return size
        if version not in self._rows:
            archive = _finished(self._path())
            self._rows[version] = archive.rows if archive and not archive.inputs else None
        rows = self._rows[version]
        return size if rows is None else rows


@operator("snapshot")
class Snapshot(_OnDisk):
    path: str = arg(named_path, tuning=True)
    compress: bool = arg(checks.flag, False, tuning=True)

    def target_for(self, fingerprint: Fingerprint, identifiers: dict[str, str]) -> _CacheFile:
        return _CacheFile(join(self.path, fingerprint.key() + SUFFIX), fingerprint, identifiers)

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share)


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

    def row_count(self, read: bool) -> None:
        """Its elements are shards, and not the rows of its file."""

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share._replace(alignment=1))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        target, archive = self.find(run)
        if not archive:
            if run.dry:
                yield Rows([wrap(self.source)]), fixed(None)
                return
            producer = _producer_of(self.source, run)
            run, reads, inputs = target.watching(run.pinned())
            options = self.compress, self.shard_func, producer, inputs
            reads.during(partial(save, self.source, run, target.path, *options))
            archive = Archive(target.path)
        yield from read_shards(archive, at, self.origin)
