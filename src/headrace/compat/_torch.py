"""A reader's rows in batches of PyTorch's tensors. PyTorch is imported by the first batch."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from headrace._core.arrays import objects
from headrace._core.blocks import Block, Columns, joined
from headrace._core.errors import ArgumentTypeError, HeadraceError
from headrace._dataset.base import dataset_of
from headrace._ops.batch import Batch
from headrace._plan import checks
from headrace._plan.node import operator
from headrace._plan.protocol import Demand
from headrace._plan.run import Run
from headrace.compat._from_reader import OBJECT_SCALARS, FromReader, block_of, blocks_of, each_field
from headrace.compat._reader.rewind import Rewinder

Function = Callable[[Any], Any]

_CAPACITY = 1024


class LoaderError(HeadraceError, RuntimeError):
    """Rows make no batch, or a loader is used in a way that it cannot be."""


def decimal_friendly_collate(batch: Sequence[Any]) -> Any:
    """PyTorch's `default_collate`, which here also takes Decimals, and leaves them a list."""
    from headrace.bridges._torch.collating import collate

    return collate(batch)


@operator("collate", stored=False)
class _Collate(Batch):
    collate: Function = joined

    def make(self, blocks: Sequence[Block]) -> Any:
        return self.collate(joined(blocks).owned())


def _refusal(path: str, what: str) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"field {path} holds {what}, which makes no PyTorch tensor. Leave it out with "
        "schema_fields=, or convert it with a TransformSpec"
    )


def _stacked(cells: list[Any], path: str) -> Any:
    """An array, unless the cells are of a kind that only PyTorch can collate."""
    if any(cell is None for cell in cells):
        raise _refusal(path, "None")
    if all(isinstance(cell, OBJECT_SCALARS) for cell in cells):
        return objects(cells, len(cells))
    if not all(isinstance(cell, np.ndarray | np.generic | int | float) for cell in cells):
        return cells
    if len(shapes := set(map(np.shape, cells))) > 1:
        raise LoaderError(
            f"field {path} has the shapes {' and '.join(map(str, sorted(shapes)[:2]))} in one "
            "batch. Pad it with a TransformSpec, or give DataLoader a collate_fn"
        )
    return np.array(cells)


class _BaseLoader:
    _widened: ClassVar[Mapping[Any, Any]] = {
        np.bool_: np.uint8,
        np.uint16: np.int32,
        np.uint32: np.int64,
    }
    _lists: ClassVar[bool] = False
    """Whether a row reader's strings and Decimals make a list, or an error."""

    def __init__(self, reader: Any, batch_size: int, transform_fn: Function | None) -> None:
        self.reader = reader
        self.batch_size = checks.positive("batch_size", batch_size)
        self.transform_fn = checks.optional(checks.function)("transform_fn", transform_fn)
        self._ngram = reader.ngram is not None
        self._rewinder = Rewinder(reader)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.reader.stop()
        self.reader.join()

    def _rows(self, run: Run, demand: Demand) -> Iterator[Block]:
        for block in self._rewinder.track(blocks_of(self.reader, run, demand)):
            if self.reader.batched_output:
                (batch,) = block.elements()
                columns = {name: np.asarray(column) for name, column in batch.items()}
                block = block_of(columns, len(next(iter(columns.values()))))
            yield block

    def _widen(self, value: Any, path: str) -> Any:
        if value is None:
            raise _refusal(path, "None")
        if isinstance(value, np.ndarray | np.generic) and value.dtype.type in self._widened:
            return value.astype(self._widened[value.dtype.type])
        return value

    def _batch(self, block: Block) -> Any:
        if block.regular:
            return each_field(self._tensor, block.columns(), self._ngram)
        rows = block.elements()
        if self._ngram:
            cells = {at: _by_field([row[at] for row in rows]) for at in rows[0]}
        else:
            cells = _by_field(rows)
        return each_field(lambda c, path: self._tensor(_stacked(c, path), path), cells, self._ngram)

    def _tensor(self, column: Any, path: str) -> Any:
        from headrace.bridges._torch.tensors import same_dtype

        column = self._widen(column, path)
        if self.transform_fn:
            return self.transform_fn(column)
        if isinstance(column, list):
            try:
                return decimal_friendly_collate(column)
            except TypeError as error:
                raise _refusal(path, f"a {type(column[0]).__name__}") from error
        kind, scalars = column.dtype.kind, column.ndim == 1 and not self.reader.batched_output
        if kind in "OSUT":
            if scalars and self._lists:
                return column.tolist()
            raise _refusal(path, "strings or other objects")
        if kind in "mMV" or (scalars and column.dtype == np.uint64):
            raise _refusal(path, str(column.dtype))
        return same_dtype(column, path)


def _by_field(rows: list[dict[Any, Any]]) -> dict[Any, Any]:
    return {name: [row[name] for row in rows] for name in rows[0]}


class _StreamingLoader(_BaseLoader):
    def __init__(
        self,
        reader: Any,
        batch_size: int = 1,
        transform_fn: Function | None = None,
        shuffling_queue_capacity: int = 0,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(reader, batch_size, transform_fn)
        capacity = shuffling_queue_capacity
        self.shuffling_queue_capacity = checks.at_least(0)("shuffling_queue_capacity", capacity)
        rows = dataset_of(FromReader(self._rows))
        # All passes share this dataset, which counts them to give each a new order.
        self._shuffled = rows.shuffle(capacity, seed) if capacity else rows
        self._started = self._busy = False

    def __iter__(self) -> Generator[Any, None, None]:
        if self._busy:
            raise LoaderError("a loader makes one pass at a time, and the last one has not ended")
        if self._started:
            self.reader.reset()
        self._started = self._busy = True
        self._rewinder, used = Rewinder(self.reader), 0
        try:
            batches = _Collate(self._shuffled._node, self.batch_size, collate=self._batch)
            with iter(dataset_of(batches, self._shuffled)) as elements:
                for batch in elements:
                    used += self.batch_size
                    yield batch
        except GeneratorExit:
            # A shuffled pass cannot be rewound, and neither can a batch reader within a batch.
            if not (self.shuffling_queue_capacity or self.reader.batched_output):
                self._rewinder.rewind(used)
            raise
        finally:
            self._busy = False


class DataLoader(_StreamingLoader):
    """Dicts of tensors with `batch_size` rows, by offset for an NGram. A short last batch is kept.

    With a `shuffling_queue_capacity`, each row is drawn from a pool of that many, by `seed`. Your
    own `collate_fn` gets a list of dicts, which is slower. Leaving a `with` block stops the reader.

    Each new pass resets the reader, which raises `NotImplementedError` unless it has ended, and two
    passes at once raise `RuntimeError`. Leaving a pass early skips none of a row reader's rows, but
    loses those in a pool and the rest of a batch reader's batch.

    bool becomes uint8, and uint16 and uint32 become int32 and int64. Scalar strings and Decimals
    become lists. Dates, None, scalar uint64 and arrays of strings raise `TypeError`, and sizes that
    differ within a batch raise `RuntimeError`. A batch reader's columns count as arrays. Your own
    `collate_fn` or `transform_fn` gets such values as they are, apart from None.
    """

    _lists = True

    def __init__(
        self,
        reader: Any,
        batch_size: int = 1,
        collate_fn: Function = decimal_friendly_collate,
        shuffling_queue_capacity: int = 0,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(reader, batch_size, None, shuffling_queue_capacity, seed=seed)
        self.collate_fn = checks.function("collate_fn", collate_fn)

    def _batch(self, block: Block) -> Any:
        if self.collate_fn is decimal_friendly_collate:
            return super()._batch(block)
        if block.regular:
            each = block.columns()
            rows = Columns(each_field(self._widen, each, self._ngram), len(block)).elements()
        else:
            rows = [each_field(self._widen, row, self._ngram) for row in block.elements()]
        return self.collate_fn(rows)


class BatchedDataLoader(_StreamingLoader):
    """`DataLoader` for numeric fields. Unlike in petastorm, `transform_fn` runs after batching."""


class InMemBatchedDataLoader(_BaseLoader):
    """Reads the first `rows_capacity` rows and stops the reader. Its one pass gives all epochs.

    Each epoch is shuffled by `torch.randperm` with `seed + epoch`. Without `rows_capacity`, more
    than 1,024 rows raise `RuntimeError`, where petastorm drops them.
    """

    def __init__(
        self,
        reader: Any,
        batch_size: int = 1,
        transform_fn: Function | None = None,
        num_epochs: int = 1,
        seed: int = 0,
        rows_capacity: int | None = None,
        shuffle: bool = False,
    ) -> None:
        super().__init__(reader, batch_size, transform_fn)
        self._epochs = checks.positive("num_epochs", num_epochs)
        self._seed = checks.whole("seed", seed) if checks.flag("shuffle", shuffle) else None
        capacity = checks.optional(checks.positive)("rows_capacity", rows_capacity)
        rows = dataset_of(FromReader(self._rows))
        # All the rows are collected in one batch, which stays a block.
        whole = _Collate(rows._node, capacity or _CAPACITY + 1, collate=lambda block: block.lent())
        self._held: list[Block] = list(dataset_of(whole, rows).take(1))
        self._started = False
        self.__exit__()
        if not capacity and sum(map(len, self._held)) > _CAPACITY:
            raise LoaderError(
                f"the reader has more than {_CAPACITY:,} rows, and the rest would be left out. "
                "Say how many to keep with rows_capacity="
            )

    def __iter__(self) -> Generator[Any, None, None]:
        from headrace.bridges._torch.collating import permutation

        if self._started:
            raise LoaderError("this loader makes one pass, which holds all of its num_epochs")
        self._started = True
        for rows in self._held:
            count = len(rows)
            for epoch in range(self._epochs):
                seed = self._seed
                order = np.arange(count) if seed is None else permutation(count, seed + epoch)
                for start in range(0, count, self.batch_size):
                    yield self._batch(rows.take(order[start : start + self.batch_size]).owned())
