"""Lines of text in batches."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    joined,
    race,
    reading,
)
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of

LINES, BATCH = 2_000_000, 4096


def write(path: Path) -> None:
    """Lines of 10 to 90 letters."""
    rng = np.random.default_rng(0)
    ends = np.cumsum(rng.integers(11, 92, LINES))
    text = rng.integers(ord("a"), ord("z") + 1, ends[-1], np.uint8)
    text[ends - 1] = ord("\n")
    text.tofile(path)


def measure() -> Iterator[Row]:
    path = generated("lines.txt", write)
    ours = hr.TextLineDataset(path).batch(BATCH)
    tf_data = tf.data.TextLineDataset(str(path), buffer_size=1 << 20).batch(BATCH)
    # tf.data's batches stay tensors: it is not charged for making `bytes` objects, as we are.
    peers = settings_of(tf_data)
    result = race(
        lambda: ours, peers, LINES / 1e6, "million lines", content=joined, bare=reading(path)
    )
    work = "`TextLineDataset(...).batch(4096)`, 2 million lines of 50 bytes"
    yield result.row("lines", work, reach=15, aim=30)
