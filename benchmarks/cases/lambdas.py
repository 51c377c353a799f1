"""Plain Python functions on single elements."""

from collections.abc import Iterator

import grain
import tensorflow as tf

import headrace as hr
from benchmarks.harness import (
    joined,
    race,
)
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of

ROWS, BATCH = 50_000, 256


def measure() -> Iterator[Row]:
    f = lambda x: x * 3  # noqa: E731
    g = lambda x: x % 2 == 0  # noqa: E731
    ours = hr.Dataset.range(ROWS).map(f).filter(g).batch(BATCH)
    # tf.data traces the lambdas into its graph, and so runs no Python for an element.
    tf_data = tf.data.Dataset.range(ROWS).map(f).filter(g).batch(BATCH)
    alone = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    from_grain = grain.MapDataset.range(ROWS).map(f).filter(g).to_iter_dataset(alone).batch(BATCH)
    peers = settings_of(tf_data, serial=True) | {"Grain": lambda: from_grain}
    result = race(lambda: ours, peers, ROWS / 1e6, "million rows", content=joined, bare=None)
    work = "`range(n).map(f).filter(g).batch(256)`, with lambdas"
    yield result.row("map and filter", work, reach=6, aim=15)
