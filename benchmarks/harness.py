"""Timing beside peers, and peak memory."""

from __future__ import annotations

import ctypes
import gc
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from benchmarks.rows import Row, figure

T = TypeVar("T")

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))
OURS, BARE = "headrace", "the bytes alone"

Job = Callable[[], Iterable[Any]]
"""Starts one whole pass over the data, and gives its batches."""


@dataclass(frozen=True)
class Race:
    seconds: Mapping[str, float]
    """The best pass of `OURS`, of each peer, and of `BARE` if there is an input."""
    amount: float
    unit: str

    def row(
        self,
        name: str,
        work: str,
        *,
        reach: float | None = None,
        aim: float | None = None,
        ours: str = OURS,
        peers: Iterable[str] = (),
    ) -> Row:
        """Beside the fastest of `peers`, or of all the others."""
        seconds = self.seconds
        others = peers or (who for who in seconds if who not in (ours, BARE))
        ranked = sorted(others, key=seconds.__getitem__)
        rate = f"{figure(self.amount / seconds[ours])} {self.unit}/s"
        beside = "; ".join(f"{who} {figure(self.amount / seconds[who])}" for who in ranked)
        ratio = seconds[ranked[0]] / seconds[ours]
        return Row(work, rate, beside, ratio, reach, aim, name, seconds[ours], seconds.get(BARE))


def race(
    ours: Job,
    peers: Mapping[str, Job],
    amount: float,
    unit: str,
    *,
    content: Callable[[list[Any]], NDArray[Any]],
    bare: Job | None,
) -> Race:
    """Times passes over `amount` of `unit`. `bare` merely reads the input, if there is one.

    A first pass, which is not timed, warms the caches and checks that `content` makes the same
    array of everyone's batches. Then all take turns, so that a busy moment favours nobody.
    """
    expected = content(list(ours()))
    for name, job in peers.items():
        np.testing.assert_array_equal(content(list(job())), expected, name, strict=True)
    del expected

    jobs = {OURS: ours, **peers} | ({BARE: bare} if bare else {})
    rounds = [{name: timed(job) for name, job in jobs.items()} for _ in range(ROUNDS)]
    return Race(best(rounds), amount, unit)


def timed(job: Job) -> float:
    gc.collect()
    start = time.perf_counter()
    deque(job(), maxlen=0)
    return time.perf_counter() - start


def best(rounds: list[dict[str, float]]) -> dict[str, float]:
    """Each one's least time. All are printed, to show how steady the machine was."""
    for who in rounds[0]:
        print(f"  {who:38}", *(f"{times[who]:8.4f}" for times in rounds), "s", file=sys.stderr)
    return {who: min(times[who] for times in rounds) for who in rounds[0]}


def files_in(*places: Path) -> list[Path]:
    return [path for place in places for path in (place, *place.rglob("*")) if path.is_file()]


def reading(*places: Path, times: int = 1) -> Job:
    """The `bare` job of files and folders: one thread reads them into a buffer that it reuses."""
    paths, buffers = list(map(bytes, files_in(*places))) * times, [bytearray(1 << 18)]

    def job() -> Iterator[None]:
        for path in paths:
            file = os.open(path, os.O_RDONLY)
            while os.readv(file, buffers):
                pass
            os.close(file)
            yield

    return job


def copying(*arrays: NDArray[Any]) -> Job:
    """The `bare` job of arrays: one copy, into memory that it reuses."""
    targets = [array.copy() for array in arrays]
    return lambda: map(np.copyto, targets, arrays)


def joined(batches: list[Any]) -> NDArray[Any]:
    """The `content` of batches that come in one order: all their values."""
    return np.concatenate([np.asarray(batch).ravel() for batch in batches])


def all_true(outcomes: list[bool]) -> NDArray[Any]:
    """The `content` of a job that checks its own results."""
    np.testing.assert_equal(set(outcomes), {True})
    return np.array(outcomes)


def labelled_rows(batches: list[Any]) -> NDArray[Any]:
    """The `content` of shuffled `(x, y)` batches: each `x` with its `y`, sorted."""
    x, y = (np.concatenate([np.asarray(batch[i]) for batch in batches]) for i in (0, 1))
    rows = np.column_stack([x.reshape(len(x), -1), y.astype(x.dtype)])
    return np.sort(rows.view(f"S{rows[0].nbytes}"), axis=0).view(x.dtype)


def compiled(source: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/{source.stem}.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
        return ctypes.CDLL(library)


def apart(job: Callable[..., T], *args: object) -> T:
    """`job(*args)` in a fresh process, which imports the module of `job` and nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *args).result()


def peak_memory(job: Callable[..., object], *args: object) -> int:
    """The most bytes that a fresh process holds to run `job(*args)`, Python and NumPy included."""
    return apart(peak_after, job, *args)


def peak_after(job: Callable[..., object], *args: object) -> int:
    job(*args)
    # Not getrusage, whose peak a child inherits from its parent.
    return counter("status", "VmHWM") * 1024


def bytes_read() -> int:
    """By this process so far, as the system counts them."""
    return counter("io", "rchar")


def counter(file: str, name: str) -> int:
    (count,) = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self", file).read_text())
    return int(count)
