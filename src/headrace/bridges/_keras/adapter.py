"""One pass over a dataset, in the form that each Keras backend takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter
from keras.src.trainers.data_adapters.tf_dataset_adapter import make_class_weight_map_fn

from headrace._core import nests, specs
from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, StateError
from headrace._core.ragged import RaggedTensor
from headrace._core.sparse import SparseTensor
from headrace._core.tensors import on_host
from headrace._dataset import Dataset
from headrace._dataset.base import dataset_of
from headrace._ops.ranks.for_rank import with_same_shapes
from headrace._plan.epochs import dry_run, named_run
from headrace._plan.iterator import DatasetIterator
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.ranks import ranked
from headrace._plan.run import Run
from headrace._plan.walks import shown_length, walk
from headrace.bridges._fit import converted, map_with_paths, narrowed, ragged_refusal

UNKNOWN_KERAS = (
    f"Keras {keras.__version__} runs its epochs in a way that to_keras does not know. "
    "Install keras 3.12 to 3.16"
)


class Adapter(PyDatasetAdapter):  # type: ignore[misc]
    """Serves one call of `fit`, `evaluate` or `predict`. Its base class adds the class weights."""

    def __init__(self, dataset: Dataset, class_weight: Any) -> None:
        super().__init__(SimpleNamespace(workers=1, use_multiprocessing=False), class_weight)
        self.node: Node = _for_this_process(dataset)._node
        if keras.distribution.distribution():
            self.node = with_same_shapes(self.node)
        self.chosen = [(self.node, named_run(self.node, 0))]
        """The pass that the next iterator reads. `open` replaces this one, on which JAX's trainer
        builds a model."""

    @property
    def num_batches(self) -> int | None:
        length = shown_length(self.node)
        return length if length >= 0 else None

    def on_epoch_begin(self) -> None:
        """Only Keras's own loop over an epoch calls this, and `Epochs` should have replaced it."""
        raise StateError(UNKNOWN_KERAS)

    def on_epoch_end(self) -> None:
        pass

    def open(self, epoch_iterator: Any, node: Node, run: Run) -> Iterator[Any]:
        """A pass, as the model's step takes it."""
        self.chosen[:] = [(node, run)]
        plain = epoch_iterator.steps_per_execution == 1 and not keras.distribution.distribution()
        if plain and keras.backend.backend() == "jax":
            import jax

            from headrace.bridges._jax import _put_dense

            # All that Keras does to a batch here is to put it, which this does in less time.
            if jax.default_backend() == "cpu":
                put = partial(_put_dense, sharding=None, path="")
                return map(partial(nests.map_leaves, put), self._get_iterator())
        batches: Iterator[Any] = iter(epoch_iterator._get_iterator())
        return batches

    def _get_iterator(self) -> Iterator[Any]:
        dense = partial(_dense, _narrower())
        with DatasetIterator(*self.chosen[0]) as batches:
            for batch in batches:
                yield self._standardize_batch(converted(dense, batch))

    def get_jax_iterator(self, **options: Any) -> Any:
        if options.get("super_batch"):
            return super().get_jax_iterator(**options)
        return self._get_iterator()

    def get_torch_dataloader(self) -> Iterator[Any]:
        """Keras only iterates over it. A real `DataLoader` would cost more than most batches."""
        import torch

        example = cache(_empty)

        def tensor(array: Array) -> Any:
            if array.dtype.isbuiltin == 1 and array.flags.carray:
                return torch.from_numpy(array).to(example(array.dtype))
            return keras.ops.convert_to_tensor(array)

        return map(partial(nests.map_leaves, tensor), self._get_iterator())

    def get_tf_dataset(self) -> Any:
        crossed = dataset_of(_ChosenPass(self.node, self.chosen)).to_tensorflow()._untuned
        map_with_paths(require_batch, self.node.spec(guess=True))
        if self.class_weight:
            return crossed.map(make_class_weight_map_fn(self.class_weight))
        return crossed


@operator("chosen_pass", stored=False)
class _ChosenPass(Stage):
    """Lets one `tf.data.Dataset` serve all epochs, since making one takes long."""

    chosen: list[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        # With no random stages in sight, TensorFlow's iterators do not count as epochs.
        self.__dict__["random_states"] = ()

    def cardinality(self) -> int:
        return INFINITE if shown_length(self.source) == INFINITE else UNKNOWN

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        node, chosen = (self.source, dry_run(self.source)) if run.dry else self.chosen[0]
        with chosen.scope() as scoped:
            yield from node.chunks(scoped, at, demand)


def _for_this_process(dataset: Dataset) -> Dataset:
    """Under a distribution, its share of the batches, unless the plan is split already."""
    distribution = keras.distribution.distribution()
    if not getattr(distribution, "auto_shard_dataset", False):
        return dataset
    shards = getattr(distribution, "num_data_shards", None) or distribution._num_process
    counts = {place[0] for node in walk(dataset._node) if (place := node.traits().part)}
    if shards in {1, *counts} or ranked(dataset._node):
        return dataset
    if not hasattr(distribution, "data_shard_id"):
        raise ArgumentError(
            f"Keras {keras.__version__} would give every process all the rows. "
            "Call for_rank(rank, world_size) before to_keras()"
        )
    return dataset.shard(shards, distribution.data_shard_id)


def require_batch(leaf: Any, path: str) -> None:
    if getattr(leaf, "shape", None) == ():
        raise ArgumentError(
            f"Keras takes batches, and {nests.field_name(path)} is a scalar. "
            "Call batch() before to_keras()"
        )


def _empty(dtype: np.dtype[Any]) -> Any:
    """It shows the dtype and the device that Keras gives to an array of this dtype."""
    return keras.ops.convert_to_tensor(np.zeros(0, dtype))


def _narrower() -> Callable[[Array, str], Array]:
    """Gives the function that puts an array in the dtype that the backend would give it."""
    if keras.backend.backend() == "jax":
        from headrace.bridges._jax import host_array

        return host_array
    kept = cache(lambda given: np.dtype(keras.backend.standardize_dtype(_empty(given).dtype)))

    def narrow(array: Array, path: str) -> Array:
        remedy = ", which Keras makes of it. Scale it in a map"
        return array if array.itemsize < 8 else narrowed(array, kept(array.dtype), path, remedy)

    return narrow


def _dense(narrow: Callable[[Array, str], Array], leaf: Any, path: str = "") -> Array:
    """An array which the backend holds without loss."""
    if type(leaf) is not np.ndarray or not leaf.ndim:
        require_batch(leaf, path)
        leaf = on_host(leaf, path)
        if isinstance(leaf, SparseTensor):
            leaf = leaf.to_dense()
        elif isinstance(leaf, RaggedTensor):
            raise ragged_refusal(path, f"Keras on its {keras.backend.backend()} backend")
    if getattr(leaf, "dtype", specs.string).kind in "OmM":
        raise ArgumentError(
            f"{nests.field_name(path)} is {specs.spec_of(leaf)}, and Keras takes only numbers on "
            f"its {keras.backend.backend()} backend. Turn it into numbers with map, or leave it out"
        )
    return narrow(leaf, path)
