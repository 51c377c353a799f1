"""Decoding as a stage of its own, after the reader.

The reader gives undecoded records that know where they came from. Ranks, workers and shuffles pick
among those, so only the records that are wanted are decoded, and an error can name its line.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np

from headrace._core import nests, specs
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns, Failure, Item, Rows, joined
from headrace._core.errors import SpecError
from headrace._core.specs import Spec
from headrace._formats.reader import Format
from headrace._formats.source import FileSource
from headrace._ops.calls import ROWS_AT_ONCE, Mapper
from headrace._ops.elementwise import Elementwise
from headrace._ops.grouped import ReadGroups
from headrace._ops.parallel import (
    TaskSizer,
    mapped,
    parallel_map,
    run_in_parallel,
    threads_for,
)
from headrace._plan import checks, functions
from headrace._plan.cursor import Cursor, unrepeatable
from headrace._plan.fields import arg, function_name, per_node
from headrace._plan.indices import Strides
from headrace._plan.infer import inferred
from headrace._plan.node import Node, operator
from headrace._plan.protocol import ALL, Chunk, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.traits import Traits

_TASK_SECONDS = 0.01

Origin = Callable[[int], str]
"""Says where the record with a number is, as in `path:line`. It is called only for an error."""

Work = Callable[[Block], Iterable[Item]]

MakeMapper = Callable[..., Mapper]
"""`Mapper`, with the stage's signature and block size given."""


class LocatedRecords(Block):
    """Records, each with an `Origin` and the number to give to it."""

    __slots__ = ("numbers", "origins", "records")
    regular = False

    def __init__(self, records: Block, origins: Array | Origin, numbers: Array) -> None:
        self.records, self.numbers = records, numbers
        self.origins = origins
        """One for all the records, or an array with one for each."""

    @staticmethod
    def of(block: Block) -> LocatedRecords:
        """A stage such as `shuffle` passes the rows on in blocks of its own."""
        if isinstance(block, LocatedRecords):
            return block
        if any(type(row) is not tuple or len(row) != 3 for row in block.elements()):
            raise SpecError("decode_records and its input do not fit together")
        records, origins, numbers = zip(*block.elements(), strict=True)
        return LocatedRecords(Rows(list(records)), objects(origins, len(block)), np.array(numbers))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def nbytes(self) -> int:
        return self.records.nbytes + self.numbers.nbytes

    def cut(self, start: int, stop: int) -> LocatedRecords:
        return self._with(self.records.cut(start, stop), slice(start, stop))

    def take(self, rows: Array) -> LocatedRecords:
        return self._with(self.records.take(rows), rows)

    def _with(self, records: Block, rows: Array | slice) -> LocatedRecords:
        origins = self.origins if callable(self.origins) else self.origins[rows]
        return LocatedRecords(records, origins, self.numbers[rows])

    @classmethod
    def concat(cls, blocks: Sequence[LocatedRecords]) -> LocatedRecords:
        origins = [
            objects([b.origins]).repeat(len(b)) if callable(b.origins) else b.origins
            for b in blocks
        ]
        records, numbers = joined([b.records for b in blocks]), [b.numbers for b in blocks]
        return cls(records, np.concatenate(origins), np.concatenate(numbers))

    def each_origin(self) -> list[Any]:
        return [self.origins] * len(self) if callable(self.origins) else self.origins.tolist()

    def elements(self) -> list[Any]:
        return list(zip(self.records.elements(), self.each_origin(), self.numbers, strict=True))

    def where(self, row: int) -> str:
        origin = self.origins if callable(self.origins) else self.origins[row]
        return origin(int(self.numbers[row]))


class DecodedFormat(Format):
    """A format that is read in two stages: its `undecoded` format, and then `decode_block`."""

    function: Callable[..., Any] | None = None
    """The user's, if the format was made from one. States and loaders treat it as a map's."""
    compression_type: str | None = None
    """As for `TextLineDataset`: None goes by the name and the content, and "" is none."""
    uniform = True
    """Whether all elements must have the same tuples and keys."""
    whole_blocks = False
    """Whether it is so fast that the reader's blocks should not be cut into smaller tasks."""
    json_values = False
    """As in `Traits`."""

    @property
    def compression(self) -> str | None:
        return self.compression_type

    def undecoded(self) -> UndecodedFormat:
        raise NotImplementedError

    def decode_block(
        self, block: LocatedRecords, demand: Demand, mapper: MakeMapper
    ) -> Iterable[Item]:
        """A row or a failure for each record. Many threads call this at once."""
        raise NotImplementedError

    def infer_spec(self, stage: Node) -> Spec:
        """From the first elements of the stage that decodes."""
        return inferred(stage, stage)

    def close(self) -> None:
        """Called when a pass ends, to close what the format has opened. It may be used again."""

    def label(self) -> str:
        return super().label() + (f"({function_name(self.function)})" if self.function else "")


@dataclass(frozen=True)
class UndecodedFormat(Format):
    """Gives the undecoded records of another format, in `LocatedRecords` blocks."""

    format: Format
    decode: Work | None = field(default=None, kw_only=True)
    """Set for a pass in which every record is wanted. The task that has read a range of a file then
    decodes it too, while it is in that core's cache."""

    spec, any_text = specs.UNSEEN, True

    @property
    def compression(self) -> str | None:
        return self.format.compression

    @property
    def splittable(self) -> bool:
        return self.format.splittable

    def label(self) -> str:
        return self.format.label()


def user_function(name: str, fn: Any) -> Callable[..., Any]:
    return functions.held(checks.function(name, fn))


@operator("decode_records")
class DecodeRecords(Elementwise):
    format: DecodedFormat
    decoder: str
    """The label of the format, by which a state notices another function."""
    threads: int | None = arg(checks.parallelism, None, tuning=True)
    output_signature: Spec = arg(checks.optional(specs.check_spec), None)
    function: Any = field(init=False, default=None)
    """A state finds the arguments that `partial` has bound among a node's fields."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # Pickling gives this stage and its reader a copy each, and both would open each file.
        wrapper = self.source.format if isinstance(self.source, FileSource) else None
        if isinstance(wrapper, UndecodedFormat) and isinstance(wrapper.format, DecodedFormat):
            object.__setattr__(self, "format", wrapper.format)
        object.__setattr__(self, "function", self.format.function)

    def functions(self) -> list[Callable[..., Any]]:
        return [functions.given(self.function)] if self.function else []

    def label(self) -> str:
        return f"from_files({self.decoder})" + f" {self.name!r}" * bool(self.name)

    def spec(self, guess: bool) -> Spec:
        for declared in self.output_signature, self.format.spec:
            if declared is not None:
                return declared
        return _inferred_spec(self.original) if guess else specs.UNSEEN

    def traits(self) -> Traits:
        return super().traits()._replace(json_values=self.format.json_values)

    def select(self, indices: Strides | Node) -> Node:
        """Where the reader only counts rows, it is this stage that must read a group at once."""
        rows = select(self.source, indices)
        if not (isinstance(rows, ReadGroups) and self.format.undecoded().only_counts):
            return self.altered(source=rows)
        first, numbered = _FirstElement(), rows.read

        def read(run: Run, numbers: Array) -> Iterator[Item]:
            work = partial(self._decoded, first, self._mapper(run), Demand(ALL))
            with run.keep(self.format, lambda: self.format):
                for item in numbered(run, numbers):
                    yield from [item] if isinstance(item, Failure) else work(item)

        return self.copied_as(replace(rows, whole=self, read=read))

    def _mapper(self, run: Run) -> MakeMapper:
        size = run.settings.block_bytes
        return partial(Mapper, vectorized=False, signature=self.output_signature, block_bytes=size)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        # The rows of a pipe are wanted as they come.
        asked = 1 if unrepeatable(self.source) else self.threads
        threads = threads_for(run, asked or checks.AUTOTUNE)
        sizer, first = TaskSizer(run.settings.block_bytes, _TASK_SECONDS), _FirstElement()
        if run.carried is not None:
            first = run.carried.setdefault(self.original, first)
        work = partial(self._decoded, first, self._mapper(run))
        if self.format.whole_blocks:
            yield from _in_whole_blocks(
                self.source, run, at, demand, partial(work, demand), threads
            )
            return
        with closing(self.format), Cursor(self.source, run, at) as source:
            # Threads start after the first element, since they compare the others with it.
            while threads == 1 or first.record is None:
                rows = min(sizer.rows, ROWS_AT_ONCE)
                if not (chunk := source.pull(demand.want, demand.most, rows)):
                    return
                item, after = chunk
                for chunk in mapped(partial(work, demand), item, after):
                    if len(chunk[0]) == len(item):  # Only a batch that comes whole needs a limit.
                        sizer.note(len(item), chunk[0].nbytes)
                    yield chunk
            yield from parallel_map(run, source, demand, partial(work, Demand(ALL)), threads, sizer)

    def _decoded(
        self, first: _FirstElement, mapper: MakeMapper, demand: Demand, block: Block
    ) -> Iterator[Item]:
        block, done = LocatedRecords.of(block), 0
        try:
            for item in self.format.decode_block(block, demand, mapper):
                if isinstance(item, Failure):
                    item.error = self.annotate_error(item.error)
                    if not str(item.error).startswith(f"{(where := block.where(done))}:"):
                        item.error.add_note(f"While decoding {where}.")
                elif self.format.uniform and (row := first.differing_row(item, block, done)) >= 0:
                    if row:
                        yield item.cut(0, row)
                    done += row
                    raise first.mismatch(item.cut(row, row + 1))
                done += len(item)
                yield item
        except SpecError as error:
            # The format is at fault and not one record, so `ignore_errors` must not pass over it.
            where = block.where(min(done, len(block) - 1))
            raise self.annotate_error(SpecError(f"{where}: in {self.decoder}, {error}")) from None
        except Exception as error:
            self.annotate_error(error)
            raise


def _in_whole_blocks(
    records: Node, run: Run, at: Position, demand: Demand, work: Work, threads: int
) -> Chunks:
    def decoded(chunks: Iterator[Chunk]) -> Chunks:
        jobs = (mapped(work, *chunk) for chunk in chunks)
        # One who wants a single block does not wait for others.
        for first in islice(jobs, ALL if threads == 1 else 1):
            yield from first
        yield from run_in_parallel(run, lambda _: next(jobs, None), threads)

    direct = False
    if isinstance(records, FileSource) and isinstance(records.format, UndecodedFormat):
        direct = True
        records = records.copied_as(replace(records, format=replace(records.format, decode=work)))
    with Cursor(records, run, at) as source:
        chunks = iter(lambda: source.pull(demand.want, demand.most), None)
        for done, some in groupby(chunks, lambda c: direct and type(c[0]) is not LocatedRecords):
            yield from (iter if done else decoded)(some)


@per_node
def _inferred_spec(stage: Any) -> Spec:
    return stage.format.infer_spec(stage)


class _FirstElement:
    """The first element of a pass, whose structure all others must have."""

    def __init__(self) -> None:
        self.record: LocatedRecords | None = None
        self._spec: Spec = None

    def differing_row(self, decoded: Block, records: LocatedRecords, offset: int) -> int:
        """The first row of `decoded` that has another structure, or -1."""
        if self.record is None:
            self._spec = specs.spec_of(decoded.cut(0, 1).elements()[0])
            self.record = records.take(np.array([offset]))
        rows = [decoded.data] if type(decoded) is Columns else decoded.elements()
        if _have_structure(rows, self._spec):
            return -1
        return next(at for at, row in enumerate(rows) if not _have_structure([row], self._spec))

    def mismatch(self, row: Block) -> SpecError:
        assert self.record
        return SpecError(
            f"this element is {specs.show(specs.spec_of(row.elements()[0]))}, but that of "
            f"{self.record.where(0)} is {specs.show(self._spec)}. Give all elements the same "
            "tuples and keys, with None for a missing value"
        )


def _have_structure(rows: Sequence[Any], model: Any) -> bool:
    """None stands for a missing value of any structure. It works by column, which is faster."""
    if model is None:
        return True
    if type(None) in (types := set(map(type, rows))):
        return _have_structure([row for row in rows if row is not None], model)
    if not nests.is_nest(model):
        return not any(issubclass(each, tuple | dict) for each in types)
    container = dict if isinstance(model, dict) else tuple
    if not all(issubclass(each, container) for each in types) or set(map(len, rows)) - {len(model)}:
        return False
    try:
        keys = nests.keys_of(model)
        return all(_have_structure(list(map(itemgetter(key), rows)), model[key]) for key in keys)
    except KeyError:
        return False
