"""What one rank of eight reads and computes, beside one process that does the whole job."""

import os
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

import headrace as hr
from benchmarks.cases.global_shuffle import write
from benchmarks.data import generated
from benchmarks.harness import (
    ROUNDS,
    bytes_read,
)
from benchmarks.rows import Row, duration, megabytes

WORLD, RANK, BATCH, STEPS = 8, 5, 4096, 1000
GOALS = 0.16, 0.13
"""The reach and the aim, as parts of the whole job."""


def _batches(path: Path) -> hr.Dataset:
    return hr.TextLineDataset(path).global_shuffle(0).batch(BATCH).take(STEPS)


def _cost(path: Path, ranked: bool) -> tuple[float, int]:
    """The CPU seconds on all threads and the bytes read, from making the plan to its end."""
    seconds, read = time.process_time(), bytes_read()
    batches = _batches(path)
    deque(batches.for_rank(RANK, WORLD) if ranked else batches, maxlen=0)
    return time.process_time() - seconds, bytes_read() - read


def measure() -> Iterator[Row]:
    path = generated("gigabyte-of-lines.txt", write)
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, HEADRACE_CACHE=folder):
        ranks = [_batches(path).for_rank(rank, WORLD) for rank in range(WORLD)]
        for batch, *slices in zip(_batches(path), *ranks, strict=True):
            np.testing.assert_array_equal(np.concatenate(slices), batch)
        rounds = [[_cost(path, ranked) for ranked in (True, False)] for _ in range(ROUNDS)]
    costs = np.min(rounds, axis=0).T.tolist()
    for what, text, (own, whole) in zip(
        ("CPU time", "Bytes read"), (duration, megabytes), costs, strict=True
    ):
        work = f"{what} of one rank of eight, over `global_shuffle` of lines"
        yield Row(work, text(own), f"{text(whole)} for the whole job", own / whole, *GOALS)
