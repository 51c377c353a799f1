"""TFRecord files of Examples, parsed in batches."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    Job,
    race,
    reading,
)
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of
from headrace._core.pool import thread_count

RECORDS, DISTINCT, BATCH = 1_000_000, 50_000, 1024
SHAPES = {"x": ([32], np.float32), "ids": ([16], np.int64), "label": ([], np.int64)}
FEATURES = {name: hr.FixedLenFeature(*shape) for name, shape in SHAPES.items()}


def write(path: Path) -> None:
    """The integers take one to three bytes, in no pattern that a processor could learn."""
    rng = np.random.default_rng(0)
    x, ids = rng.normal(size=(DISTINCT, 32)), rng.integers(50_000, size=(DISTINCT, 16))
    rows = zip(x, ids, rng.integers(10, size=DISTINCT), strict=True)
    examples = [hr.encode_example(dict(zip(SHAPES, row, strict=True))) for row in rows]
    with hr.TFRecordWriter(path) as writer:
        for example in examples * (RECORDS // DISTINCT):
            writer.write(example)


def parsed(path: Path) -> hr.Dataset:
    return hr.TFRecordDataset(path).parse_example(FEATURES).batch(BATCH)


def mapped(path: Path) -> hr.Dataset:
    batches = hr.TFRecordDataset(path).batch(BATCH)
    return batches.map(lambda b: hr.parse_example(b, FEATURES), num_parallel_calls=hr.AUTOTUNE)


def rows(batches: list[Any]) -> NDArray[Any]:
    columns = (np.concatenate([batch[name] for batch in batches]) for name in SHAPES)
    return np.hstack([column.reshape(RECORDS, -1).view(np.uint32) for column in columns])


def peers(path: Path) -> dict[str, Job]:
    import tensorflow as tf  # Not at the top, where it would count as our memory.

    features = {name: tf.io.FixedLenFeature(*shape) for name, shape in SHAPES.items()}
    batches = tf.data.TFRecordDataset(str(path), buffer_size=1 << 20).batch(BATCH)
    tf_data = batches.map(lambda b: tf.io.parse_example(b, features), tf.data.AUTOTUNE)
    # With autotuning, a pass often ends only at 1.28, 2.56 or 5.12 seconds.
    by_hand = batches.map(lambda b: tf.io.parse_example(b, features), thread_count()).prefetch(2)
    return settings_of(tf_data, prefetch=True, by_hand=by_hand)


def measure() -> Iterator[Row]:
    path = generated(f"{RECORDS}.tfrecord", write)
    ours, others, theirs = parsed(path), mapped(path), peers(path)
    jobs, amount = {"in a map": lambda: others, **theirs}, RECORDS / 1e6
    result = race(lambda: ours, jobs, amount, "million records", content=rows, bare=reading(path))
    work = (
        "`TFRecordDataset(...).parse_example(...).batch(1024)`, 32 floats and 17 integers a record"
    )
    yield result.row("TFRecord", work, reach=8, aim=12, peers=theirs)
    work = "The same as in tf.data, with `parse_example` in a `map` after `batch`"
    yield result.row("TFRecord, in a map", work, ours="in a map", peers=theirs)
