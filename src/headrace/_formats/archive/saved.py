"""`save` and `load`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import reduce
from typing import Any

from headrace._core import specs
from headrace._core.blocks import Failure, Rows
from headrace._core.errors import (
    ArgumentError,
    FormatError,
    MissingFileError,
    SpecError,
    StateError,
)
from headrace._core.specs import Spec
from headrace._formats.archive.by_number import ArchiveRows
from headrace._formats.archive.file import SUFFIX, Archive, ArchiveWriter
from headrace._formats.by_number import reading
from headrace._ops.calls import ROWS_AT_ONCE
from headrace._ops.indexed import spaced
from headrace._plan import checks
from headrace._plan.cursor import Cursor, fixed
from headrace._plan.fields import arg, state
from headrace._plan.groups import RowGroups
from headrace._plan.handle import wrap
from headrace._plan.indices import Share, Strides
from headrace._plan.node import Node, abstract, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.walks import is_endless
from headrace._storage.files import identity
from headrace._storage.paths import as_path
from headrace._storage.urls import join

_FAILED = "failed"
"""The position in an archive that could not be opened, once that has been reported."""


def named_path(name: str, value: Any) -> str:
    if not (path := as_path(value, trusted=False)):
        raise ArgumentError(f"{name} must not be empty")
    return path


def archive_in(folder: str) -> str:
    return join(named_path("path", folder), f"data{SUFFIX}")


def wait_for(path: str) -> None:
    while not identity(path):
        time.sleep(0.05)


def save(
    node: Node,
    run: Run,
    path: str,
    compress: bool,
    shard_func: Callable[..., Any] | None,
    producer: str = "",
    inputs: Callable[[], dict[str, Any]] | None = None,
) -> None:
    if is_endless(node):
        raise ArgumentError("this dataset has no end, so it cannot be stored. Put take before it")
    spec = node.spec(guess=False)
    known = specs.is_known(spec)
    writer = ArchiveWriter(path, run.settings, compress, shard_func, producer, not known, inputs)
    with closing(writer):
        with run.scope() as scoped, Cursor(node, scoped) as source:
            while chunk := source.pull(ROWS_AT_ONCE):
                if isinstance(item := chunk[0], Failure):
                    raise item.release()
                writer.add(item)
        writer.flush()
        writer.commit(spec if known else _observed_spec(node, writer.observed))


def _observed_spec(node: Node, observed: list[Spec]) -> Spec:
    """The rows tell what a guess from the first few missed. The guess tells which sizes are open
    although the rows agree, as a batch's is. It comes last, lest it use up a one-shot source."""
    with suppress(Exception):
        guess = node.spec(guess=True)
        return reduce(specs.widened, observed, guess)
    return observed[0] if observed else specs.UNSEEN


def resumed_at(at: Position, path: str, mark: str) -> int:
    if at[1] != mark:
        raise StateError(
            f"the files have changed since the state was saved: {path} was written again, with "
            "other elements. Restore it, or start the epoch anew"
        )
    row: int = at[0]
    return row


def read_shards(archive: Archive, at: Position, origin: str, spec: Spec = None) -> Chunks:
    """A dataset for each shard. They all read the file that is open now."""
    bounds, mark = archive.shard_bounds, archive.identity
    for number in range(resumed_at(at, archive.path, mark) if at else 0, len(bounds) - 1):
        shard = Load(archive.path, spec, shard=number, origin=origin)
        shard.opened.append(archive)
        yield Rows([wrap(shard)]), archive.after(number)


@abstract
class _Loading(Node):
    # A state lists its files apart from the stages, so the path may change between runs.
    path: str = arg(named_path, tuning=True)
    element_spec: Spec = arg(checks.optional(specs.check_spec), None)
    opened: list[Archive] = state(list)
    """The file, where all the shards of a pass are to read one version of it."""

    def files(self, in_state: bool = False) -> Sequence[str]:
        return (self.path,)

    def open(self) -> Archive:
        try:
            archive = self.opened[0] if self.opened else Archive(self.path)
        except MissingFileError:
            raise MissingFileError(
                f"{self.path}: no such file. load reads the folder of a headrace save that has "
                "finished, and not that of tf.data's"
            ) from None
        if self.element_spec is not None:
            try:
                specs.require_compatible(self.element_spec, archive.spec)
            except SpecError as error:
                raise SpecError(
                    f"{self.path}: element_spec does not fit what was saved: {error}. Leave it out"
                ) from None
        return archive

    def spec(self, guess: bool) -> Spec:
        if self.element_spec is not None:
            return self.element_spec
        if not guess:
            return specs.UNSEEN
        if not specs.is_known(spec := (archive := self.open()).spec):
            why = "its elements share none" if archive.rows else "it is empty and declared none"
            raise SpecError(f"{self.path}: it has no spec, since {why}. Pass element_spec=")
        return spec

    def read(self, archive: Archive, at: Position) -> Chunks:
        raise NotImplementedError

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if at == _FAILED:
            return
        try:
            archive = self.open()
        except (FormatError, OSError) as error:
            failure = Failure(self.annotate_error(error))
        else:
            yield from self.read(archive, at)
            return
        yield failure, fixed(_FAILED)


@operator("load")
class Load(_Loading):
    shard: int | None = arg(checks.optional(checks.at_least(0)), None)
    shares: tuple[tuple[int, ...], ...] = arg(checks.each(checks.each(checks.whole)), ())
    """The count, index and alignment of each `partition`, in turn."""
    _counts: dict[object, int] = state(dict)
    _records: list[ArchiveRows] = state(list)

    def _bounds(self, archive: Archive) -> tuple[int, int]:
        start, stop = 0, archive.rows
        if self.shard is not None:
            start, stop = archive.shard_bounds[self.shard : self.shard + 2]
        for share in self.shares:
            start, stop = Share(*share).bounds(start, stop)
        return start, stop

    def cardinality(self) -> int:
        # Some stages ask for each block, so the index is read again only if the file is another.
        if (stamp := identity(self.path)) not in self._counts:
            self._counts[stamp] = len(range(*self._bounds(self.open())))
        return self._counts[stamp]

    def row_count(self, read: bool) -> int:
        return self.cardinality() if read else 1

    def _numbered(self) -> tuple[ArchiveRows, range]:
        kept = (self if self.opened else self.original)._records
        if not (kept and (self.opened or kept[0].is_current())):
            kept[:] = [ArchiveRows(self.open())]
        return kept[0], range(*self._bounds(kept[0].archive))

    def row_groups(self) -> RowGroups:
        records, own = self._numbered()
        return RowGroups.of(*records.groups()).within(own)

    def select(self, indices: Strides | Node) -> Node | None:
        if not isinstance(indices, Node):
            return None
        records, own = self._numbered()
        return self.copied_as(reading(records, spaced(indices, own.start), self))

    def partition(self, share: Share) -> Node:
        own = self.altered(shares=(*self.shares, tuple(share)))
        own.opened.extend(self.opened)
        return own

    def read(self, archive: Archive, at: Position) -> Chunks:
        start, stop = self._bounds(archive)
        start = resumed_at(at, self.path, archive.identity) if at else start
        return archive.read(start, stop)


@operator("load_shards")
class LoadShards(_Loading):
    """What a `reader_func` is given."""

    def spec(self, guess: bool) -> Spec:
        return specs.DatasetSpec(super().spec(guess))

    def cardinality(self) -> int:
        return len(self.open().shard_bounds) - 1

    def read(self, archive: Archive, at: Position) -> Chunks:
        return read_shards(archive, at, self.origin, self.element_spec)
