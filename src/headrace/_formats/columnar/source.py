"""The source that reads any `Catalog`. Only reading imports pyarrow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from headrace._core import specs
from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.specs import Spec
from headrace._formats.columnar.by_number import CatalogRows
from headrace._formats.columnar.filters import Filters, packed
from headrace._formats.columnar.reading import RowGroupPass, RowRange
from headrace._formats.reader import Format, RandomAccess
from headrace._formats.source import FileSource, Splits
from headrace._ops.elementwise import Elementwise
from headrace._ops.parallel import TaskSizer, parallel_map, threads_for
from headrace._ops.take import Repeat
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import dry_run
from headrace._plan.indices import Share, Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._storage.paths import order_of

if TYPE_CHECKING:
    from headrace._formats.columnar.catalog import Catalog
    from headrace._formats.columnar.decoding import RowDecoder

_DECODING_SECONDS = 0.02


@dataclass(frozen=True)
class ColumnarFormat(Format):
    """What to read. A format subclasses it, and gives its `catalog`."""

    columns: Sequence[str] | None = None
    filters: Filters | None = None
    fill_value: Any = None
    as_json: bool = field(default=False, kw_only=True)

    compression = ""

    def __post_init__(self) -> None:
        columns = checks.optional(checks.each(checks.text))("columns", self.columns)
        if isinstance(self.columns, set | frozenset):
            columns = tuple(sorted(self.columns))
        if columns is not None and not 0 < len(columns) == len(set(columns)):
            raise ArgumentError(f"columns must name one or more, each once, unlike {list(columns)}")
        checks.flag("as_json", self.as_json)
        fill = self.fill_value
        if isinstance(fill, Mapping):
            fill = {name: packed(f"fill_value[{name!r}]", value) for name, value in fill.items()}
        else:
            fill = packed("fill_value", fill)
        self.__dict__.update(columns=columns, filters=Filters.of(self.filters), fill_value=fill)

    def catalog(self, patterns: Sequence[str]) -> Catalog:
        raise NotImplementedError

    def by_number(
        self, catalog: Catalog, decoder: RowDecoder, splits: Sequence[RowRange]
    ) -> RandomAccess:
        return CatalogRows(catalog, decoder, self.filters, splits)


@operator("read_columns")
class ReadColumns(FileSource[RowRange]):
    """Its splits are rows of one group each, which `shuffle_splits` keeps whole."""

    format: ColumnarFormat = field(kw_only=True)
    cuts: tuple[tuple[int, int, int], ...] = ()
    """The count, index and alignment of each partition in turn."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.format, ColumnarFormat):
            raise ArgumentTypeError("format must be that of a columnar file")

    @property
    def catalog(self) -> Catalog:
        return self.once("catalog", lambda: self.format.catalog(self._all_paths()))

    @property
    def decoder(self) -> RowDecoder:
        from headrace._formats.columnar.decoding import RowDecoder

        format = self.format
        make = partial(RowDecoder, self.catalog, format.columns, format.fill_value, format.as_json)
        return self.once("decoder", make)

    def _all_paths(self) -> Sequence[str]:
        if isinstance(paths := self.paths, tuple):
            return paths
        while isinstance(paths, Repeat) and paths.count != 0:
            paths = paths.source
        if paths.cardinality() == INFINITE:
            raise ArgumentError(
                "the schema needs all the paths, which never end. Repeat afterwards"
            )
        with dry_run(self).scope() as run:
            found = self.files_from(paths, run, None)
            return sorted({p.path for _, p in found if not isinstance(p, Failure)}, key=order_of)

    def files(self, in_state: bool = False) -> Sequence[str]:
        if isinstance(self.paths, Node):
            return ()
        return [*self.catalog.files, *self.catalog.companions]

    def traits(self) -> Traits:
        as_json = self.format.as_json
        return super().traits()._replace(gives_nulls=not as_json, json_values=as_json)

    def partition(self, share: Share) -> Node | None:
        count, index, alignment = share
        part = self.part[0] * count, self.part[1] * count + index
        return self.altered(part=part, cuts=(*self.cuts, (count, index, alignment)))

    def records(self) -> tuple[RandomAccess, range]:
        def make() -> RandomAccess:
            return self.format.by_number(self.catalog, self.decoder, self.all_splits())

        records = self.once(("records", self.cuts), make)
        return records, range(records.count)

    def select(self, indices: Strides | Node) -> Node | None:
        rows = super().select(indices)
        return self._decoding(rows) if rows and self.decodes() else rows

    def hoisted(self) -> Stage | None:
        if not self.decodes():
            return None
        return self._decoding(self.copied_as(_ReadEncoded(**self.arguments())))

    def _decoding(self, encoded: Node) -> Stage:
        return self.stand_in(_Decode(encoded, self.decoder, self.threads, origin=self.origin))

    def spec(self, guess: bool) -> Spec:
        return self.decoder.spec if guess else specs.UNSEEN

    def cardinality(self) -> int:
        if isinstance(self.paths, Node):
            return UNKNOWN
        try:
            splits = self._splits()
        except (FormatError, OSError):  # Reading reports it.
            return UNKNOWN
        filters = self.format.filters
        tested = self.catalog.matcher(filters).columns if filters else ()
        for split in splits:
            if not split.group or any(name not in split.group.partition for name in tested):
                return UNKNOWN
        return sum(split.stop - split.start for split in splits)

    def decodes(self) -> bool:
        return bool(self.decoder.late)

    def _splits(self) -> list[RowRange]:
        """This partition's part of the groups that the filters leave."""
        whole = self.once("all", self._unpruned)
        return self.once(self.cuts, partial(_partitioned, whole, self.cuts))

    def _unpruned(self) -> list[RowRange]:
        catalog, filters = self.catalog, self.format.filters
        catalog.require(self.format.columns or ())
        splits = []
        for path in catalog.files:
            try:
                groups = catalog.groups_in(path)
            except (FormatError, OSError):
                splits.append(RowRange(path, None, 0, 1))
                continue
            splits += (
                RowRange(path, group, 0, group.rows)
                for group in groups
                if group.rows and catalog.may_match(group, filters)
            )
        return splits

    def splits(self, run: Run, at: Position) -> Splits[RowRange]:
        splits = self._splits()
        if isinstance(self.paths, tuple):
            for number in range(at or 0, len(splits)):
                yield partial(int, number), splits[number]
            return
        by_path: dict[str, list[RowRange]] = {path: [] for path in self.catalog.files}
        for split in splits:
            by_path[split.path].append(split)
        known = set(self.once("patterns", self._all_paths))
        upstream, first = at or (None, 0)
        with closing(self.files_from(self.paths, run, upstream)) as paths:
            for where, piece in paths:
                if isinstance(piece, Failure):
                    yield partial(_within, where, 0), piece
                    continue
                if piece.path not in known:
                    raise ArgumentError(
                        f"{piece.path}: the dataset of paths did not give this at first. It must "
                        "give the same files in each epoch, since they decide the schema"
                    )
                own = by_path.get(piece.path) or _below(piece.path, by_path)
                for number in range(first, len(own)):
                    yield partial(_within, where, number), own[number]
                first = 0

    def read(self, run: Run, at: Position, splits: Splits[RowRange]) -> Chunks:
        try:
            scan = RowGroupPass(self, self.catalog, self.decoder, self.format.filters, run)
            chunks = scan.chunks(splits, at)
            if self.decodes():
                chunks = self._decoding(_Running(chunks)).chunks(run, None, Demand())
            yield from chunks
        except Exception as error:
            self.annotate_error(error)
            raise


def _within(where: LazyPosition, number: int) -> Position:
    return [where(), number]


def _below(folder: str, by_path: Mapping[str, list[RowRange]]) -> list[RowRange]:
    if folder in by_path:
        return []
    top = folder.rstrip("/") + "/"
    return list(chain.from_iterable(own for path, own in by_path.items() if path.startswith(top)))


def _partitioned(splits: list[RowRange], cuts: Sequence[tuple[int, int, int]]) -> list[RowRange]:
    """Partitions are equal in rows, so one group at each border is read by both sides."""
    low, high = 0, sum(split.stop for split in splits)
    for count, index, alignment in cuts:
        units = -((low - high) // alignment)
        low, high = (min(low + units * at // count * alignment, high) for at in (index, index + 1))
    own, first = [], 0
    for split in splits:
        start, stop = max(low - first, 0), min(high - first, split.stop)
        if start < stop:
            own.append(RowRange(split.path, split.group, start, stop))
        first += split.stop
    return own


@operator("read_coded_columns", stored=False)
class _ReadEncoded(ReadColumns):
    """Leaves images and arrays to a `_Decode` further on."""

    def decodes(self) -> bool:
        return False


@operator("running", stored=False)
class _Running(Node):
    """A pass that has begun, as the input of a stage."""

    running: Chunks

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return self.running


@operator("decode", stored=False)
class _Decode(Elementwise):
    decoder: RowDecoder
    threads: int | None

    def spec(self, guess: bool) -> Spec:
        return self.decoder.spec

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        step = self.decoder.rows_at_once(run.settings.block_bytes)

        def work(block: Block) -> Iterator[Item]:
            return self.annotate_errors(self.decoder.finish(block, step))

        sizer = TaskSizer(4 * run.settings.block_bytes, _DECODING_SECONDS)
        threads = threads_for(run, self.threads or checks.AUTOTUNE)
        with Cursor(self.source, run, at) as source:
            yield from parallel_map(run, source, demand, work, threads, sizer, first=min(step, 8))
