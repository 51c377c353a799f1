"""The same pipeline in headrace and in tf.data, for operators that must not be slower."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import headrace as hr
from benchmarks.harness import (
    copying,
    joined,
    race,
)
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of

ROWS = 30_000
TOKENS = np.arange(100, dtype=np.int32)
FEATURES = np.random.default_rng(0).random((ROWS, 32), np.float32)


def interleave(dataset: Any, tokens: Any, length: int) -> Any:
    inputs = dataset.range(0, ROWS, length)
    return inputs.interleave(lambda x: dataset.range(x, x + length), cycle_length=4).batch(256)


def padded_batch(dataset: Any, tokens: Any) -> Any:
    return dataset.range(ROWS).map(lambda x: tokens[: x % 100 + 1]).padded_batch(64)


def window(dataset: Any, tokens: Any) -> Any:
    windows = dataset.range(ROWS // 5).window(20, shift=1, drop_remainder=True)
    return windows.flat_map(lambda rows: rows.batch(20)).batch(256)


def cached(dataset: Any, tokens: Any) -> Any:
    return dataset.from_tensor_slices(FEATURES).map(lambda x: x * 2).cache().batch(256)


PIPELINES: list[tuple[str, str, Callable[[Any, Any], Any], int]] = [
    (
        "interleave, long",
        "`interleave` of inputs of 1,000 rows",
        partial(interleave, length=1000),
        ROWS,
    ),
    (
        "interleave, short",
        "`interleave` of inputs of 10 rows",
        partial(interleave, length=10),
        ROWS,
    ),
    ("padded_batch", "`map` to 1 to 100 tokens, `padded_batch(64)`", padded_batch, ROWS),
    ("window", "`window(20, shift=1)`, `flat_map` to arrays", window, ROWS // 5),
    ("cache", "A second epoch from `cache()`, 32 floats a row", cached, ROWS),
]


def compare(name: str, work: str, build: Callable[[Any, Any], Any], rows: int) -> Row:
    ours, theirs = build(hr.Dataset, TOKENS), build(tf.data.Dataset, tf.constant(TOKENS))
    peers = settings_of(theirs, serial=True)
    bare = copying(FEATURES) if build is cached else None
    result = race(lambda: ours, peers, rows / 1e6, "million rows", content=joined, bare=bare)
    return result.row(name, work, reach=1)


def measure() -> Iterator[Row]:
    for pipeline in PIPELINES:
        yield compare(*pipeline)
