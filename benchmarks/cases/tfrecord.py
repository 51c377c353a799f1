"""TFRecord files of Examples, parsed in batches."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import Job, Memory, Speed, peak_memory, race
from headrace._core.pool import thread_count

RECORDS, DISTINCT, BATCH = 1_000_000, 50_000, 1024
SHAPES = {"x": ([32], np.float32), "ids": ([16], np.int64), "label": ([], np.int64)}
SLACK = 1.1


def write(records: int, path: Path) -> None:
    """The integers take one to three bytes, in no pattern that a processor could learn."""
    rng = np.random.default_rng(0)
    x, ids = rng.normal(size=(DISTINCT, 32)), rng.integers(50_000, size=(DISTINCT, 16))
    rows = zip(x, ids, rng.integers(10, size=DISTINCT), strict=True)
    examples = [hr.encode_example(dict(zip(SHAPES, row, strict=True))) for row in rows]
    with hr.TFRecordWriter(path) as writer:
        for example in examples * (records // DISTINCT):
            writer.write(example)


def examples(records: int) -> Path:
    return generated(f"{records}.tfrecord", partial(write, records))


def parsed(path: Path) -> hr.Dataset:
    features = {name: hr.FixedLenFeature(*shape) for name, shape in SHAPES.items()}
    batches = hr.TFRecordDataset(path).batch(BATCH)
    return batches.map(lambda b: hr.parse_example(b, features), num_parallel_calls=hr.AUTOTUNE)


def stream(path: Path, records: int) -> None:
    assert sum(len(batch["label"]) for batch in parsed(path)) == records


def rows(batches: list[Any]) -> NDArray[Any]:
    columns = (np.concatenate([batch[name] for batch in batches]) for name in SHAPES)
    return np.hstack([column.reshape(RECORDS, -1).view(np.uint32) for column in columns])


def peers(path: Path) -> dict[str, Job]:
    import tensorflow as tf  # Not at the top, where it would count as our memory.

    features = {name: tf.io.FixedLenFeature(*shape) for name, shape in SHAPES.items()}
    batches = tf.data.TFRecordDataset(str(path), buffer_size=1 << 20).batch(BATCH)
    tf_data = batches.map(lambda b: tf.io.parse_example(b, features), tf.data.AUTOTUNE)
    prefetched = tf_data.prefetch(tf.data.AUTOTUNE)
    # With autotuning, a pass often ends only at 1.28, 2.56 or 5.12 seconds.
    options = tf.data.Options()
    options.autotune.enabled = False
    by_hand = batches.map(lambda b: tf.io.parse_example(b, features), thread_count())
    untuned = by_hand.prefetch(2).with_options(options)
    return {
        "tf.data": lambda: tf_data,
        "with prefetch": lambda: prefetched,
        "without autotuning": lambda: untuned,
    }


def measure() -> Iterator[Speed | Memory]:
    path = examples(RECORDS)
    ours = parsed(path)
    rates = race(lambda: ours, peers(path), amount=RECORDS / 1e6, content=rows)
    work = "TFRecord to `parse_example`, batches of 1,024, 32 floats and 17 integers a record"
    yield Speed(work, "million records", *rates, reach=3, aim=8)

    peak = peak_memory(stream, examples(RECORDS // 2), RECORDS // 2)
    yield Memory("TFRecord to `parse_example`, half a million records", peak, 300e6)
    large = peak_memory(stream, examples(5 * RECORDS), 5 * RECORDS)
    yield Memory("The same, 5 million", large, min(SLACK * peak, 300e6))
