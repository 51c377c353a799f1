"""Records of one size in batches."""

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

RECORDS, RECORD_BYTES, BATCH = 1_000_000, 64, 4096


def write(path: Path) -> None:
    path.write_bytes(np.random.default_rng(0).bytes(RECORDS * RECORD_BYTES))


def measure() -> Iterator[Row]:
    path = generated(f"{RECORDS}-records.bin", write)
    ours = hr.FixedLengthRecordDataset(path, RECORD_BYTES).batch(BATCH)
    # tf.data's batches stay tensors: it is not charged for making `bytes` objects, as we are.
    source = tf.data.FixedLengthRecordDataset(str(path), RECORD_BYTES, buffer_size=1 << 20)
    peers = settings_of(source.batch(BATCH), prefetch=True)
    result = race(
        lambda: ours, peers, RECORDS / 1e6, "million records", content=joined, bare=reading(path)
    )
    work = "`FixedLengthRecordDataset(...).batch(4096)`, a million records of 64 bytes"
    yield result.row("fixed-length records", work, reach=10, aim=30)
