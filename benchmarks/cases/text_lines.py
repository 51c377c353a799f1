"""Lines of text in batches."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray
from pyarrow import csv

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import Job, race, reading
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


def by_hand(path: Path) -> Iterator[list[bytes]]:
    with path.open("rb", 1 << 20) as file:
        while batch := list(islice(file, BATCH)):
            yield batch


def with_pyarrow(path: Path) -> Iterator[Any]:
    naming = csv.ReadOptions(column_names=["line"])
    parsing = csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False)
    as_bytes = csv.ConvertOptions(column_types={"line": pa.binary()})
    yield from csv.read_csv(path, naming, parsing, as_bytes)["line"].chunks


def content(batches: list[Any]) -> NDArray[Any]:
    lines = chain.from_iterable(np.asarray(b, object) for b in batches)
    return np.array([line.rstrip(b"\n") for line in lines], object)


def measure() -> Iterator[Row]:
    path = generated("lines.txt", write)
    ours, amount, unit = hr.TextLineDataset(path).batch(BATCH), LINES / 1e6, "million lines"
    tf_data = tf.data.TextLineDataset(str(path), buffer_size=1 << 20).batch(BATCH)
    # tf.data's batches stay tensors, and Python's lines keep their ends.
    peers: dict[str, Job] = {
        "Python's file iterator": partial(by_hand, path),
        **settings_of(tf_data),
    }
    result = race(lambda: ours, peers, amount, unit, content=content, bare=reading(path))
    work = "`TextLineDataset(...).batch(4096)`, 2 million lines of 50 bytes"
    yield result.row("lines", work)
    peers = {"pyarrow's CSV reader": partial(with_pyarrow, path)}
    result = race(ours.as_arrow_iterator, peers, amount, unit, content=content, bare=reading(path))
    yield result.row("lines as Arrow", "The same through `as_arrow_iterator()`")
