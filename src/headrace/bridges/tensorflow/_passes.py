"""`to_tensorflow`, and what its ops call to open, read and close a pass."""

from __future__ import annotations

import secrets
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.experimental.ops import testing
from tensorflow.python.ops import script_ops

from headrace._core.arrays import ALIGNMENT, Array
from headrace._core.blocks import Block, Failure, Item, halving, joined
from headrace._core.errors import HeadraceError, StateError
from headrace._dataset.options import DEVICE, SHARDING
from headrace._ops.parallel import TaskSizer
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import next_run
from headrace._plan.handle import Handle
from headrace._plan.node import UNKNOWN, Node
from headrace._plan.protocol import ALL
from headrace._plan.run import Run
from headrace._plan.walks import shown_length
from headrace.bridges.tensorflow._errors import BridgedDataset, with_printable_errors
from headrace.bridges.tensorflow._layout import LARGE_BYTES, Layout
from headrace.bridges.tensorflow._ops import local_cpu
from headrace.bridges.tensorflow._stages import flat_mapped, mapped, plain

# Long enough to hide the call from TensorFlow, and so how far a user's function runs ahead.
_BLOCK_SECONDS = 0.01
_POLICIES = tf.data.experimental.AutoShardPolicy

Pack = list[Array] | Failure

_starts: dict[int, Callable[[], Any]] = {}
_passes: dict[int, Generator[Pack, None, None]] = {}


def watched(number: int, then: Callable[[int], object]) -> Any:
    """An int64 tensor of one cell. `then` gets its last value when TensorFlow lets go of it."""
    memory = np.full(ALIGNMENT // 8, number, np.int64)
    at = -memory.ctypes.data % ALIGNMENT // 8
    cell = memory[at : at + 1]
    weakref.finalize(cell, lambda: then(int(memory[at]))).atexit = False
    return tf.experimental.dlpack.from_dlpack(cell.__dlpack__())


def _register(start: Callable[[], Any]) -> Any:
    """A tensor that names `start`, which is kept for as long as TensorFlow keeps that tensor.

    No Python object lives long enough: a dataset that a `tf.function` returns has no reference
    to the one it was made from."""
    # Random, so that a graph that was sent to another process finds no other plan there.
    key = secrets.randbits(63)
    _starts[key] = start
    with tf.init_scope():
        if tf.executing_eagerly():
            return watched(key, _starts.pop)
        weakref.finalize(tf.compat.v1.get_default_graph(), _starts.pop, key)
        return np.array([key], np.int64)


class _Callback(script_ops.EagerFunc):  # type: ignore[misc]
    """A function that ops call by its token, and whose results TensorFlow takes as they are.

    `tf.numpy_function` and `tf.py_function` forget theirs when the Python side of its graph is
    gone. The first also parses NumPy's version for each array, and the second may keep results."""

    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self._fn, self.token = fn, script_ops._py_funcs.insert(self)

    def __call__(self, device: Any, token: str, arguments: Sequence[Any]) -> Any:
        return self._fn(*arguments)


def generated(start: Callable[[], Any], step: Callable[[Any], Any]) -> Any:
    """What `step` gives at each call, for the `watched` tensor that `start` gave the pass.

    TensorFlow's own generator wakes a thread for each element, and has the whole process give
    freed memory back at once, which slows the readers."""

    def steps(key: Any) -> Any:
        [tensor] = tf.raw_ops.EagerPyFunc(input=[key], token=_open_pass.token, Tout=[tf.int64])
        elements = mapped(tf.data.Dataset.from_tensors(tensor).repeat(), step, may_end=True)
        # A checkpoint cannot hold this, so it is refused. It would otherwise restart the pass.
        return elements.apply(testing.non_serializable())

    keys = tf.data.Dataset.from_tensors(_register(start))
    return flat_mapped(mapped(keys, steps), lambda steps: steps)


@_Callback
def _open_pass(key: Any) -> Any:
    if (start := _starts.get(key.numpy().item())) is None:
        raise StateError(
            "a dataset from to_tensorflow can be read only in the process that made it"
        )
    return start()


@plain
def to_tensorflow(dataset: Handle) -> Any:
    node = dataset._node
    with tf.init_scope():  # Learning the spec may run the user's functions, which are eager.
        layout = Layout(node)
    wires = layout.wires()

    def start() -> Any:
        number = secrets.randbits(63)
        _passes[number] = _packs(node, layout, next_run(node))
        return watched(number, lambda number: _passes.pop(number).close())

    def read(number: Any) -> Any:
        token, dtypes = _read_pass.token, [wire.dtype for wire in wires]
        tensors = tf.raw_ops.PyFunc(input=[number], token=token, Tout=dtypes)
        for tensor, wire in zip(tensors, wires, strict=True):
            tensor.set_shape(wire.shape)
        return tuple(tensors)

    with tf.device(local_cpu()):
        elements = layout.unpacked(generated(start, read))
        if (size := shown_length(node)) != UNKNOWN:
            # A pass that errors have left short fails the assertion at every later call, so that
            # TensorFlow's `ignore_errors` would never end. `zip` ends after the first.
            counted = elements.apply(tf.data.experimental.assert_cardinality(size))
            elements = tf.data.Dataset.zip(counted)
        if policy := dataset._options.get(SHARDING):
            options = tf.data.Options()
            options.experimental_distribute.auto_shard_policy = _POLICIES[policy]
            elements = elements.with_options(options)
        elements = BridgedDataset(elements)
    device = dataset._options.get(DEVICE)
    return elements.apply(tf.data.experimental.prefetch_to_device(device)) if device else elements


class ArgumentSpec(tf.data.DatasetSpec):  # type: ignore[misc]
    """Has a `tf.function` take a dataset as what `to_tensorflow` gives. It would otherwise loop
    over the dataset while it is traced, and keep that one pass."""

    def _to_components(self, value: Any) -> Any:
        return super()._to_components(to_tensorflow(value) if isinstance(value, Handle) else value)


@_Callback
@with_printable_errors
def _read_pass(number: Array) -> list[Array]:
    """TensorFlow takes `StopIteration` for the end, and goes on after any other error."""
    pack = next(_passes[number.item()])
    if isinstance(pack, Failure):
        raise pack.release()
    # TensorFlow reads the memory whatever its strides are.
    return [np.asarray(array, order="C") for array in pack]


def _packs(node: Node, layout: Layout, run: Run) -> Generator[Pack, None, None]:
    with run.scope() as run, Cursor(node, run) as cursor:
        if layout.single:
            while chunk := cursor.pull(1, ALL, 1):
                yield from _packed(layout, chunk[0])
        else:
            for item in _gathered(cursor, run):
                yield from _packed(layout, item)


def _gathered(cursor: Cursor, run: Run) -> Iterator[Item]:
    """Blocks that start at one row, and grow while they are quick to make."""
    sizer = TaskSizer(run.settings.block_bytes, _BLOCK_SECONDS)
    while True:
        held: list[Block] = []
        rows = size = 0
        start, last = perf_counter(), None
        try:
            while rows < sizer.rows and size < LARGE_BYTES:
                last = cursor.pull(sizer.rows - rows)
                if last is None or isinstance(last[0], Failure):
                    break
                held.append(last[0])
                rows, size = rows + len(last[0]), size + last[0].nbytes
                if perf_counter() - start > _BLOCK_SECONDS:
                    break
        except Exception:
            yield from held
            raise
        if held:
            sizer.note(rows, size, perf_counter() - start)
            yield joined(held)
        if last is None:
            return
        if isinstance(last[0], Failure):
            yield last[0]


def _packed(layout: Layout, item: Item) -> Iterator[Pack]:
    if isinstance(item, Failure):
        return iter([item])
    return (pack for _, pack in halving(layout.pack, item, HeadraceError))
