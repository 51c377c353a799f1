"""`distribute`: batches that are read and cut here, and copied to each replica's device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.distribute.values import PerReplica, PerReplicaSpec

from headrace._core import nests
from headrace._core.arrays import Array, encoded
from headrace._core.blocks import Rows
from headrace._core.composite import Composite
from headrace._core.errors import ArgumentError, ArgumentTypeError, SpecError
from headrace._plan.handle import Handle, node_of
from headrace._plan.iterator import DatasetIterator
from headrace.bridges._fit import Fit, map_with_paths
from headrace.bridges._moving import OnDevices, indivisible
from headrace.bridges.tensorflow._ops import local_cpu
from headrace.bridges.tensorflow._passes import to_tensorflow
from headrace.bridges.tensorflow._types import sanitize, tf_composite


def distribute(ds: Handle, strategy: Any) -> DistributedDataset:
    """Cuts each global batch of `ds` into a contiguous slice for each replica of `strategy`.

    A thread copies the next two batches to the devices. Loop over the result in Python, and pass
    each batch to a step that calls `strategy.run`. With the result's `element_spec` as its
    `input_signature`, the step is traced once. The result has `len` and `iterator(epoch=n)`, and
    its iterator has `state_dict` and `load_state_dict`.

    A batch that does not divide among the replicas raises `SpecError`, so use
    `drop_remainder=True`. One replica gets plain tensors, and several get a `PerReplica` for each
    field. Strings and sparse and ragged tensors go to the CPU of the replica's machine. Under
    `MultiWorkerMirroredStrategy` each process reads the whole batch, so it needs the files and
    explicit seeds. `ParameterServerStrategy` is refused.
    """
    node_of("ds", ds)
    if not isinstance(strategy, tf.distribute.Strategy):
        raise ArgumentTypeError(
            f"strategy must be a tf.distribute.Strategy, not {type(strategy).__name__}"
        )
    if isinstance(strategy, tf.distribute.ParameterServerStrategy):
        raise ArgumentError(
            "distribute does not take a ParameterServerStrategy, whose workers each pull their "
            "own input and are not in step"
        )
    return DistributedDataset(ds, strategy)


class DistributedDataset(OnDevices):
    """What `distribute` returns. Its docstring has the rules."""

    def __init__(self, dataset: Handle, strategy: Any) -> None:
        super().__init__(dataset)
        self._count: int = strategy.num_replicas_in_sync
        self._replicas = _local_replicas(strategy)
        if len(self._replicas) < self._count and any(c.drawn for c in self._node.random_states):
            raise ArgumentError(
                "each process of this strategy cuts its slices from its own copy of the batch, so "
                "all must shuffle alike. Give every random stage a seed"
            )
        self._fit = Fit(self._node)
        with tf.device(local_cpu()):
            self._whole = to_tensorflow(dataset).element_spec
        self._spec = map_with_paths(self._replica_spec, self._whole)

    @property
    def element_spec(self) -> Any:
        """Fits every element, so that as an `input_signature` it has a step traced once."""
        return self._spec

    def iterator(self, epoch: int | None = None) -> DatasetIterator:
        """The next epoch, as `iter` gives; or the one named, which leaves the count as it is."""
        _require_eager()
        return _Iterator(self._moved(self._move, epoch), self._spec)

    def _replica_spec(self, spec: Any, path: str) -> Any:
        if self._count == 1:
            return spec
        shape = spec.shape
        if shape.rank is not None:
            shape = [self._share(shape.as_list(), path), *shape[1:]]
        ranks = [spec.ragged_rank] if isinstance(spec, tf.RaggedTensorSpec) else []
        return PerReplicaSpec(*[type(spec)(shape, spec.dtype, *ranks)] * len(self._replicas))

    def _share(self, shape: Sequence[int | None], path: str) -> int | None:
        if not shape:
            raise SpecError(
                f"{nests.field_name(path)} is a scalar, which cannot be cut among replicas. "
                "Call batch before distribute"
            )
        if shape[0] is not None and shape[0] % self._count:
            raise indivisible(path, shape[0], self._count, "replicas")
        return shape[0] and shape[0] // self._count

    def _move(self, element: Any) -> Any:
        plain = sanitize(element)
        self._fit.columns(Rows([element]))
        shares: dict[int, str] = {}

        def per_replica(pair: Sequence[Any], path: str) -> Any:
            spec, leaf = pair
            if self._count == 1:
                return _copied(leaf, spec.dtype, self._replicas[0])
            rows = self._share(getattr(leaf, "shape", ()), path) or 0
            shares.setdefault(rows, f"{nests.field_name(path)} has {rows * self._count} rows")
            if len(shares) > 1:
                raise SpecError(f"a batch needs one size, but {' and '.join(shares.values())}")
            return PerReplica(
                _copied(_rows_of(leaf, number * rows, (number + 1) * rows), spec.dtype, device)
                for number, device in self._replicas.items()
            )

        return nests.combine(per_replica, [self._whole, plain])


class _Iterator(DatasetIterator):
    def __init__(self, plain: DatasetIterator, spec: Any) -> None:
        super().__init__(plain._node, plain._run)
        self._spec = spec

    @property
    def element_spec(self) -> Any:
        return self._spec

    def __iter__(self) -> Iterator[Any]:
        _require_eager()
        return self

    def __next__(self) -> Any:
        _require_eager()
        return super().__next__()


def _require_eager() -> None:
    if not tf.executing_eagerly():
        raise ArgumentError(
            "what distribute gives cannot be iterated inside a tf.function, which would keep the "
            "batches that it was traced with. Loop in Python, and pass each batch to the function"
        )


def _local_replicas(strategy: Any) -> dict[int, str | None]:
    """The number and device of each replica that this process feeds."""
    try:
        devices = strategy.extended.worker_devices
    except RuntimeError:  # The default strategy has none.
        return {0: None}
    numbers: list[int] = []
    strategy.experimental_distribute_values_from_function(
        lambda context: numbers.append(context.replica_id_in_sync_group)
    )
    return dict(zip(numbers, devices, strict=True))


def _rows_of(leaf: Array | Composite, start: int, stop: int) -> Array | Composite:
    return leaf._slice(start, stop) if isinstance(leaf, Composite) else leaf[start:stop]


def _copied(leaf: Any, dtype: Any, device: str | None) -> Any:
    composite = isinstance(leaf, Composite)
    if device and (composite or dtype == tf.string):
        # No accelerator holds a string, and no TPU a sparse or ragged tensor.
        spec = tf.DeviceSpec.from_string(device)
        if spec.device_type != "CPU":
            device = spec.replace(device_type="CPU", device_index=0).to_string()
    if not composite:
        array = np.asarray(leaf, dtype.as_numpy_dtype)
        with tf.device(local_cpu()):
            tensor = tf.constant(encoded(array) if dtype == tf.string else array, dtype)
        with tf.device(device):
            return tf.identity(tensor)
    parts = [
        _copied(c, dtype if c is leaf.values else tf.int64, device) for c in leaf._components()
    ]
    with tf.device(device):
        return tf_composite(leaf._spec(), parts)
