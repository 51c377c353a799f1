"""Peak memory over many epochs, and with large elements."""

from collections.abc import Iterator

import numpy as np

import headrace as hr
from benchmarks.harness import (
    peak_memory,
)
from benchmarks.rows import SLACK, Row, memory


def epochs(count: int) -> None:
    rows = hr.Dataset.from_tensor_slices(np.ones((5000, 256), np.float32))
    mixed = rows.map(np.negative, hr.AUTOTUNE).shuffle(1000).window(500)
    batches = mixed.interleave(lambda part: part.batch(50), 4, num_parallel_calls=2).prefetch(2)
    for _ in range(count):
        assert sum(map(len, batches)) == 5000


def large_elements(threads: int) -> None:
    images = hr.Dataset.range(200).map(lambda x: np.full(4 << 20, x, np.float32), threads)
    assert sum(batch.nbytes for batch in images.batch(2).prefetch(2)) == 200 * (16 << 20)


def measure() -> Iterator[Row]:
    work = "100 epochs of a parallel `map`, `shuffle`, `window` and `interleave`"
    yield memory(work, peak_memory(epochs, 100), peak_memory(epochs, 10), "for 10", SLACK)
    work = "16 MB elements through `map` on 8 threads, `batch(2)` and `prefetch(2)`"
    yield memory(work, peak_memory(large_elements, 8), 700e6, "allowed")
