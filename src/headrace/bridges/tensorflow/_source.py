"""`from_tensorflow`: a `tf.data.Dataset` as the source of a plan."""

from __future__ import annotations

import math
import zlib
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import field
from functools import cache, partial
from typing import Any, NoReturn
from uuid import UUID, uuid4

import numpy as np
import tensorflow as tf

from headrace._core import nests, specs, values
from headrace._core.blocks import Columns, Failure, Item, Rows
from headrace._core.errors import ArgumentError, ArgumentTypeError, SpecError, StateError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec, TensorSpec
from headrace._dataset import Dataset
from headrace._dataset.base import dataset_of
from headrace._plan.cursor import dropping
from headrace._plan.node import Node, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.state import COPY_HINT
from headrace._plan.traits import Resume, Traits
from headrace._storage.files import stamps_of
from headrace.bridges._fit import map_with_paths
from headrace.bridges.tensorflow._graphs import Survey, survey
from headrace.bridges.tensorflow._ops import local_cpu
from headrace.bridges.tensorflow._stages import plain

_BLOCK_ROWS = 256
_BLOCK_BYTES = 256 << 10
_STRING_BYTES = 8 << 10
"""What a string is taken to weigh: it may be a word or a whole image."""


class TensorFlowDataset:
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self.spec = map_with_paths(_leaf_spec, dataset.element_spec)
        self.size = int(dataset.cardinality())

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError(
            "a dataset from from_tensorflow cannot be pickled or stored as a plan, since "
            "TensorFlow's cannot. Build it in the process that reads it, or save its elements"
        )

    @cached_property
    def survey(self) -> Survey:
        """It copies any data that the graph holds, so it waits until a state is needed."""
        return survey(self.dataset)

    def items(self, most: int) -> Generator[Item, None, None]:
        rows = min(_BLOCK_BYTES / max(sum(map(_bytes, nests.leaves(self.spec))), 1), _BLOCK_ROWS)
        # `take(3)` should not cost a block.
        if 2 <= rows <= most:
            yield from _in_blocks(self.dataset, int(rows))
        else:
            for found in _attempts(self.dataset):
                yield found if isinstance(found, Failure) else Rows([found])


def _bytes(spec: Any) -> float:
    if not isinstance(spec, TensorSpec) or spec.shape is None or None in spec.shape:
        return math.inf
    cell = _STRING_BYTES if spec.dtype == specs.string else spec.dtype.itemsize
    return cell * math.prod(size or 0 for size in spec.shape)


def _attempts(dataset: Any) -> Iterator[Any]:
    """Elements and failures. TensorFlow goes on after an error."""
    elements = iter(dataset)
    while True:
        try:
            element = next(elements)
        except StopIteration:
            return
        except tf.errors.OpError as error:
            yield Failure(error)
        else:
            yield nests.map_leaves(_value, element)


def _in_blocks(dataset: Any, size: int) -> Iterator[Item]:
    """`batch` drops the rows that it holds when the next one fails. `group_by_window` keeps them
    and gives the error first, whose place is then a gap in the rows' numbers."""
    with tf.device(local_cpu()):
        zeros = tf.data.Dataset.from_tensors(np.int64(0)).repeat()
        blocks = tf.data.Dataset.zip(zeros, dataset.enumerate()).group_by_window(
            plain(lambda zero, _: zero), plain(lambda _, rows: rows.batch(size)), size
        )
    waiting: deque[Failure] = deque()
    done = 0
    for found in _attempts(blocks):
        if isinstance(found, Failure):
            waiting.append(found)
            # Errors may go on for ever, and then no block comes.
            if len(waiting) > size:
                yield waiting.popleft()
            continue
        numbers, data = found[1]
        block = Columns(data, len(numbers))
        gaps = np.diff(numbers, prepend=done - 1) - 1
        start = 0
        for stop in np.flatnonzero(gaps).tolist():
            if stop:
                yield block.cut(start, stop)
            yield from (waiting.popleft() for _ in range(min(gaps[stop], len(waiting))))
            start = stop
        yield block.cut(start, len(block))
        done = numbers[-1] + 1
    yield from waiting


def _value(tensor: Any) -> Any:
    return tensor.numpy() if isinstance(tensor, tf.Tensor) else values.convert_result(tensor)


def _leaf_spec(spec: Any, path: str) -> Spec:
    if type(spec).__name__ == "NoneTensorSpec":
        return None
    crosses = isinstance(spec, tf.TensorSpec | tf.SparseTensorSpec | tf.RaggedTensorSpec)
    if crosses and spec.dtype.is_numpy_compatible:
        return specs.check_spec(path, spec)
    raise SpecError(
        f"{nests.field_name(path)} is {spec}, but only dense, sparse and ragged tensors cross from "
        "TensorFlow. Turn a dataset into tensors with flat_map"
    )


@operator("from_tensorflow", stored=False)
class FromTensorFlow(Node):
    held: TensorFlowDataset
    identity: UUID = field(default_factory=uuid4)
    """What its functions and files hold cannot be seen, so no snapshot is taken for its own."""

    def spec(self, guess: bool) -> Spec:
        return self.held.spec

    def cardinality(self) -> int:
        return self.held.size

    def traits(self) -> Traits:
        return Traits(Resume.NEVER if self.held.survey.obstacle else Resume.REPLAY)

    def label(self) -> str:
        surveyed = vars(self.held).get("survey")
        return self.kind + (f" ({surveyed.obstacle})" if surveyed and surveyed.obstacle else "")

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        count, digest, *stamp = at or (0, None)
        if at and digest != self.held.survey.digest:
            raise StateError("the state is from another TensorFlow dataset: its graph differs")
        now = cache(self._stamp)
        if stamp and run.check_files and stamp != now():
            raise StateError(
                f"a file that TensorFlow reads has changed since the state was saved. {COPY_HINT}"
            )

        def position(before: int, rows: int) -> Position:
            return [before + rows, self.held.survey.digest, *now()]

        def counted() -> Chunks:
            done = 0
            with closing(self.held.items(demand.most)) as items:
                for item in self.annotate_errors(items):
                    size = len(item)
                    yield item, partial(position, done)
                    done += size

        return dropping(counted(), count, demand) if count else counted()

    def _stamp(self) -> list[int]:
        """A checksum of the files' sizes and times, if there are any files."""
        files = self.held.survey.files
        return [zlib.crc32(repr(stamps_of(files)).encode())] if files else []


def from_tensorflow(tf_dataset: Any) -> Dataset:
    if not isinstance(tf_dataset, tf.data.Dataset):
        raise ArgumentTypeError(
            f"tf_dataset must be a tf.data.Dataset, not {type(tf_dataset).__name__}"
        )
    if not tf.executing_eagerly():
        raise ArgumentError(
            "from_tensorflow needs eager execution. Call it outside tf.function and graph mode"
        )
    return dataset_of(FromTensorFlow(TensorFlowDataset(tf_dataset)))
