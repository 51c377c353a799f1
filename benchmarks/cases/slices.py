"""Arrays in memory, as shuffled batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import grain
import numpy as np
import tensorflow as tf
import torch
from numpy.typing import NDArray
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

import headrace as hr
from benchmarks.harness import (
    Job,
    copying,
    labelled_rows,
    race,
)
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of

ROWS, BUFFER, BATCH = 200_000, 20_000, 256


@dataclass
class Pairs:
    x: NDArray[Any]
    y: NDArray[Any]

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.x[index], self.y[index]


def measure() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    x, y = rng.random((ROWS, 32), np.float32), rng.integers(0, 10, ROWS)
    tensors = TensorDataset(torch.from_numpy(x), torch.from_numpy(y))

    def by_hand() -> Iterator[tuple[Any, Any]]:
        order = rng.permutation(ROWS)
        for start in range(0, ROWS, BATCH):
            rows = order[start : start + BATCH]
            yield x[rows], y[rows]

    ours = hr.Dataset.from_tensor_slices((x, y)).shuffle(BUFFER).batch(BATCH)
    tf_data = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(BUFFER).batch(BATCH)
    # Workers and reader threads only slow these two down, as the data is in memory.
    loader = DataLoader(tensors, BATCH, shuffle=True)
    batches = grain.MapDataset.source(Pairs(x, y)).shuffle(0).batch(BATCH)
    from_grain = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    sampler = BatchSampler(RandomSampler(tensors), BATCH, drop_last=False)
    indexing_loader = DataLoader(tensors, batch_size=None, sampler=sampler)

    peers: dict[str, Job] = {
        **settings_of(tf_data),
        "DataLoader": lambda: loader,
        "Grain": lambda: from_grain,
        "NumPy": by_hand,
        "DataLoader with a BatchSampler": lambda: indexing_loader,
    }
    bare = copying(x, y)
    result = race(lambda: ours, peers, ROWS / 1e6, "million rows", content=labelled_rows, bare=bare)
    work = "`from_tensor_slices((x, y)).shuffle(20_000).batch(256)`, 32 floats a row"
    yield result.row("shuffled arrays", work, aim=0.7)
