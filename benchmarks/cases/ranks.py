"""What one rank of eight reads and computes, beside one process that does the whole job.

Less is better here, so this prints its own table.
"""

import os
import re
import tempfile
import time
from collections import deque
from pathlib import Path
from unittest.mock import patch

import numpy as np

import headrace as hr
from benchmarks.cases.global_shuffle import _write
from benchmarks.data import generated
from benchmarks.harness import ROUNDS, Speed, _verdict

WORLD, RANK, BATCH, STEPS = 8, 5, 4096, 1000
GOALS = 0.16, 0.13
"""The reach and the aim, as parts of the whole job."""


def _batches(path: Path) -> hr.Dataset:
    return hr.TextLineDataset(path).global_shuffle(0).batch(BATCH).take(STEPS)


def _bytes_read() -> int:
    (count,) = re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())
    return int(count)


def _cost(path: Path, ranked: bool) -> tuple[float, int]:
    """The CPU seconds on all threads and the bytes read, from making the plan to its end."""
    seconds, read = time.process_time(), _bytes_read()
    batches = _batches(path)
    deque(batches.for_rank(RANK, WORLD) if ranked else batches, maxlen=0)
    return time.process_time() - seconds, _bytes_read() - read


def measure() -> list[Speed]:
    path = generated("gigabyte-of-lines.txt", _write)
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, HEADRACE_CACHE=folder):
        ranks = [_batches(path).for_rank(rank, WORLD) for rank in range(WORLD)]
        for batch, *slices in zip(_batches(path), *ranks, strict=True):
            np.testing.assert_array_equal(np.concatenate(slices), batch)
        rounds = [[_cost(path, ranked) for ranked in (True, False)] for _ in range(ROUNDS)]
    own, whole = np.min(rounds, axis=0)
    print("\n| Of shuffled lines | One rank of eight | The whole job | Ratio | Reach | Aim |")
    print("| --- " * 6 + "|")
    for at, (what, unit, scale) in enumerate([("CPU time", "s", 1), ("Bytes read", "MB", 1e6)]):
        ratio = own[at] / whole[at]
        cells = [what, *(f"{cost[at] / scale:.3g} {unit}" for cost in (own, whole))]
        cells += [f"**{ratio:.3f}**", *(f"{goal} {_verdict(ratio <= goal)}" for goal in GOALS)]
        print("|", " | ".join(cells), "|")
    return []
