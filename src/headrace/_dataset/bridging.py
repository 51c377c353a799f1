"""The methods of `Dataset` that lead into a framework, which each imports only when called."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace._plan.handle import Handle

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Bridging(Handle):
    def to_tensorflow(self) -> Any:
        """A `tf.data.Dataset` of the same elements, with static shapes and cardinality."""
        from headrace.bridges.tensorflow._passes import to_tensorflow

        return to_tensorflow(self)

    def __tf_tracing_type__(self, context: Any) -> Any:
        from headrace.bridges.tensorflow._passes import ArgumentSpec

        return ArgumentSpec(self.to_tensorflow().element_spec)

    @staticmethod
    def from_tensorflow(tf_dataset: Any) -> Dataset:
        """The elements of a `tf.data.Dataset`, as NumPy values."""
        from headrace.bridges.tensorflow._source import from_tensorflow

        return from_tensorflow(tf_dataset)

    def to_keras(self) -> Any:
        """What `model.fit`, `evaluate` and `predict` take, on any Keras backend."""
        from headrace.bridges._keras import KerasDataset

        return KerasDataset(self)

    def to_torch(self, replicated: bool = False) -> Any:
        """An `IterableDataset` of tensors, for use as it is or in a `DataLoader`.

        With several ranks, the dataset must be split among them, unless it is `replicated`.
        """
        from headrace.bridges._torch import to_torch

        return to_torch(self, replicated)

    def to_dataloader(
        self,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool = False,
        num_workers: int = 0,
        pin_memory: bool = False,
        device: Any = None,
        collate_fn: Callable[[Any], Any] | None = None,
        check_files: bool = True,
        strict: bool = True,
    ) -> Any:
        """A `DataLoader` of this rank's slice of each batch, as `for_rank` gives it.

        The rank is that of `torch.distributed` when iteration starts, unless it is passed or the
        dataset is split by rank already. The loader follows a trainer's epoch, and its state
        loads at any world size and worker count. `collate_fn` gets the slice, as tensors.
        `pin_memory` and `device` move the next batch while this one is in use.
        `check_files=False` resumes on files whose size or time differs, such as a copy.
        `strict=False` resumes after a change to a mixture or to a size after it.
        """
        from headrace.bridges._torch import to_dataloader

        return to_dataloader(
            self,
            rank,
            world_size,
            pad,
            num_workers,
            pin_memory,
            device,
            collate_fn,
            check_files,
            strict,
        )

    def to_jax(self, sharding: Any = None) -> Any:
        """An iterable of `jax.Array`s, which moves the next batch while this one is in use."""
        from headrace.bridges._jax import JaxDataset

        return JaxDataset(self, sharding)

    def to_ray(self, partitions: int | None = None, *, epoch: int | None = None) -> Any:
        """A Ray Data dataset of the same rows, with a read task for each of `partitions`.

        It holds one epoch: the next, or the one named.
        """
        from headrace.bridges._ray import to_ray

        return to_ray(self, partitions, epoch)

    @staticmethod
    def from_ray(ray_dataset: Any) -> Dataset:
        """The rows of a Ray Data dataset, or of a Ray Train worker's shard of one."""
        from headrace.bridges._ray import from_ray

        return from_ray(ray_dataset)
