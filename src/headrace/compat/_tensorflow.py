"""A reader's items as TensorFlow's tensors. TensorFlow is imported by the first call."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from headrace._core import specs
from headrace._core.blocks import Block, Columns, Failure, Item, Rows
from headrace._core.errors import ArgumentError, HeadraceError
from headrace._core.specs import Spec, TensorSpec
from headrace._dataset.base import dataset_of
from headrace._plan import checks
from headrace._plan.protocol import Demand
from headrace._plan.run import Run
from headrace._schema.codecs import ScalarCodec
from headrace._schema.field import UnischemaField
from headrace._schema.unischema import Unischema
from headrace.compat._from_reader import FromReader, blocks_of, dict_maker, schemas_of
from headrace.compat._reader.rewind import Rewinder


class _TensorLayout:
    """The tensors that a reader's schema promises."""

    def __init__(self, reader: Any) -> None:
        from headrace.bridges.tensorflow._readers import fitted

        self._fitted, self._batched = fitted, reader.batched_output
        self._undecoded = getattr(reader, "_undecoded", False)
        self._schemas = schemas_of(reader)
        self._rows = {offset: self._row_spec(schema) for offset, schema in self._schemas.items()}
        self.spec: Spec = self._rows.get(None, self._rows)

    def _row_spec(self, schema: Unischema) -> Spec:
        return schema.make_namedtuple(**{n: self._spec(f) for n, f in schema.fields.items()})

    def _spec(self, field: UnischemaField) -> TensorSpec:
        from headrace.bridges.tensorflow import tf_dtype

        if self._undecoded and not isinstance(field.codec, ScalarCodec | None):
            return TensorSpec((None,), specs.string)
        try:
            dtype = tf_dtype(field.numpy_dtype)
        except HeadraceError as error:
            raise ArgumentError(
                f"field {field.name!r} is of type {specs.as_dtype(field.numpy_dtype)}, which makes "
                "no tensor. Leave it out with schema_fields=, or cast it with a TransformSpec"
            ) from error
        shape = (None, *field.shape) if self._batched and field.shape is not None else field.shape
        return TensorSpec(shape, dtype)

    def fit(self, item: dict[Any, Any], axes: int = 0) -> Any:
        if None in self._rows:
            return self._fit_row(None, item, axes)
        return {offset: self._fit_row(offset, item[offset], axes) for offset in self._rows}

    def _fit_row(self, offset: int | None, row: dict[str, Any], axes: int) -> Any:
        spec, where = self._rows[offset], "" if offset is None else f" at offset {offset}"
        pairs = zip(self._schemas[offset].fields, spec, strict=True)
        return spec._make([self._fitted(row[n], leaf, f"{n!r}{where}", axes) for n, leaf in pairs])

    def items(self, block: Block) -> Iterator[Item]:
        """Bisects a block that fails, so that only the rows that make no tensors become errors."""
        try:
            if block.regular:
                yield Columns(self.fit(block.columns(), axes=1), len(block), block.shared)
            else:
                yield Rows(list(map(self.fit, block.elements())), block.shared)
        except HeadraceError as error:
            if len(block) == 1:
                yield Failure(error)
                return
            yield from self.items(block.cut(0, len(block) // 2))
            yield from self.items(block.cut(len(block) // 2, len(block)))


def tf_tensors(reader: Any, shuffling_queue_capacity: int = 0, min_after_dequeue: int = 0) -> Any:
    """A graph's namedtuple of tensors, which hold the reader's next item at each `Session.run`.

    An NGram gives a dict of them by offset. The types are those of `make_petastorm_dataset`, and
    the end is an `OutOfRangeError`.

    With a `shuffling_queue_capacity`, each item is drawn from a pool of that many, or of
    `min_after_dequeue + 1` if that is more. The pool needs no queue runners, and is drained at the
    end. With a batch reader or in eager mode, a capacity raises `ValueError`.
    """
    from headrace.bridges.tensorflow._readers import is_eager, pulled

    capacity = checks.at_least(0)("shuffling_queue_capacity", shuffling_queue_capacity)
    kept = checks.at_least(0)("min_after_dequeue", min_after_dequeue)
    if capacity and reader.batched_output:
        raise ArgumentError(
            "a shuffling queue (shuffling_queue_capacity) cannot be used with a batch reader "
            "(batched_output), whose items are whole row groups or blocklets. Use the row reader, "
            "or make a tf.data.Dataset of this one and call unbatch().shuffle(n)"
        )
    if capacity and is_eager():
        raise ArgumentError(
            "a shuffling queue needs graph mode. Call tf_tensors inside tf.Graph().as_default(), "
            "or make a tf.data.Dataset of the reader and call shuffle(n)"
        )
    layout, as_dicts = _TensorLayout(reader), dict_maker(reader)
    pull = _shuffling(reader, max(capacity, kept + 1)) if capacity else None
    return pulled(lambda: layout.fit(pull() if pull else as_dicts(next(reader))), layout.spec)


def _shuffling(reader: Any, capacity: int) -> Callable[[], Any]:
    shuffled = dataset_of(FromReader(partial(blocks_of, reader))).shuffle(capacity)
    rows = iter(shuffled)

    def pull() -> Any:
        nonlocal rows
        for row in rows:
            return row
        rows = iter(shuffled)  # The reader may have been reset.
        return next(rows)

    return pull


class _DatasetPasses:
    """The passes of a tf.data.Dataset over one reader. When a pass is left early, the reader is
    rewound to the first unused row. Until then, another pass may take the rest of its block."""

    def __init__(
        self, reader: Any, layout: _TensorLayout, on_exhausted: Callable[[Any], None]
    ) -> None:
        self._reader, self._layout, self._on_exhausted = reader, layout, on_exhausted
        self._held: Block | None = None
        self._holder: Rewinder | None = None
        self._started: list[Rewinder] = []

    def items(self, run: Run, demand: Demand) -> Iterator[Item]:
        if self._held is None and self._reader.last_row_consumed:
            self._on_exhausted(self._reader)
        self._started.append(rewinder := Rewinder(self._reader))
        while True:
            failures = getattr(self._reader, "_failures", 0)
            try:
                yield from self._rest(rewinder, run, demand)
                return
            except Exception as error:
                # Ending here would let `ignore_errors` lose the rest in silence.
                fatal, why = getattr(self._reader, "_failures", 0) == failures, repr(error)
                yield Failure(error)
            if fatal:
                warnings.warn(f"the dataset ends early: its reader is stuck at {why}", stacklevel=1)
                return

    def _rest(self, rewinder: Rewinder, run: Run, demand: Demand) -> Iterator[Item]:
        blocks = rewinder.track(blocks_of(self._reader, run, demand))
        while (block := self._held or next(blocks, None)) is not None:
            if self._held and self._holder and self._holder is not rewinder:
                rewinder.take_over(self._holder, len(block))
            self._holder = rewinder
            count = min(demand.want, len(block))
            self._held = block.cut(count, len(block)) if count < len(block) else None
            yield from self._layout.items(block.cut(0, count))

    def settler(self) -> Callable[[int], None]:
        """The function to call with the number of items that the newest pass has used."""
        started, self._started = self._started, []

        def settle(used: int) -> None:
            # Passes that two threads start at once cannot be told apart.
            if len(started) == 1 and started[0].rewind(used) and self._holder is started[0]:
                self._held = None

        return settle


def _reset(reader: Any) -> None:
    warnings.warn(
        "another pass over the dataset resets its reader. Make the reader with num_epochs= "
        "in place of repeat(), so that it reads ahead across the end of an epoch",
        stacklevel=1,
    )
    reader.reset()


def reader_dataset(reader: Any, on_exhausted: Callable[[Any], None]) -> Any:
    """`on_exhausted` is called for a pass that finds the reader at its end."""
    from headrace.bridges.tensorflow._readers import counted

    layout = _TensorLayout(reader)
    passes = _DatasetPasses(reader, layout, on_exhausted)
    crossed = dataset_of(FromReader(passes.items, layout.spec)).to_tensorflow()
    return counted(crossed, passes.settler)


def make_petastorm_dataset(reader: Any) -> Any:
    """A `tf.data.Dataset` of the reader's namedtuples. A second pass warns, and resets the reader.

    Shapes come from the reader's schema, with a leading None for a batch reader, whose arrays and
    images stay encoded unless it has a transform. A number from a transform is cast to its declared
    dtype. The types are those of `headrace.bridges.tensorflow.sanitize`, so unlike in petastorm,
    unsigned scalars, dates, float16 and a batch reader's Decimals all work.

    A row that fails is the only one lost. An error that the reader cannot get past ends the pass
    with a warning. A pass that is left early leaves the reader just after the last row that
    TensorFlow took, once its iterator has ended or been dropped.
    """
    return reader_dataset(reader, _reset)
