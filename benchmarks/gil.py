"""The share of a job's CPU time with the GIL held, which limits the cores that it can use."""

import ctypes
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.harness import apart, compiled
from benchmarks.rows import Row, figure

SAMPLES = 10_000


def _share(build: Callable[[], Iterable[Any]]) -> float:
    sampler, dataset = compiled(Path(__file__).with_suffix(".c")), build()
    samples, held = (ctypes.c_long.in_dll(sampler, name) for name in ("samples", "held"))
    deque(dataset, maxlen=0)
    sampler.sample_every(1000)
    while samples.value < SAMPLES:
        deque(dataset, maxlen=0)
    sampler.sample_every(0)
    return held.value / samples.value


def gil_share(work: str, build: Callable[[], Iterable[Any]], most: float) -> Row:
    """Of whole passes over the dataset that `build` gives, in a fresh process."""
    share = apart(_share, build)
    ours, beside = f"{figure(100 * share)}%", f"the goal of {figure(100 * most)}%"
    return Row(work, ours, beside, share / most, 1, group="CPU time with the GIL")
