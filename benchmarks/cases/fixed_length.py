"""Records of one size in batches."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import Job, Memory, Speed, joined, peak_memory, race
from benchmarks.tfdata import settings_of

RECORDS, RECORD_BYTES, BATCH = 1_000_000, 64, 4096
SLACK = 1.1


def records(count: int) -> Path:
    def write(path: Path) -> None:
        rng = np.random.default_rng(0)
        with path.open("wb") as file:
            file.writelines(rng.bytes(RECORDS * RECORD_BYTES) for _ in range(count // RECORDS))

    return generated(f"{count}-records.bin", write)


def batches(path: Path) -> hr.Dataset:
    return hr.FixedLengthRecordDataset(path, RECORD_BYTES).batch(BATCH)


def stream(path: Path, count: int) -> None:
    assert sum(map(len, batches(path))) == count


def peers(path: Path) -> dict[str, Job]:
    import tensorflow as tf  # Not at the top, where it would count as our memory.

    # tf.data's batches stay tensors: it is not charged for making `bytes` objects, as we are.
    source = tf.data.FixedLengthRecordDataset(str(path), RECORD_BYTES, buffer_size=1 << 20)
    tf_data = source.batch(BATCH)
    prefetched = tf_data.prefetch(tf.data.AUTOTUNE)
    return settings_of(tf_data) | {"with prefetch": lambda: prefetched}


def measure() -> Iterator[Speed | Memory]:
    path = records(RECORDS)
    ours = batches(path)
    rates = race(lambda: ours, peers(path), amount=RECORDS / 1e6, content=joined)
    work = "`FixedLengthRecordDataset(...).batch(4096)`, a million records of 64 bytes"
    yield Speed(work, "million records", *rates, reach=10, aim=30)

    peak = peak_memory(stream, path, RECORDS)
    yield Memory("`FixedLengthRecordDataset(...).batch(4096)`, 64 MB", peak, 300e6)
    large = peak_memory(stream, records(10 * RECORDS), 10 * RECORDS)
    yield Memory("The same, 640 MB", large, min(SLACK * peak, 300e6))
