"""The share of a job's CPU time with the GIL held, which limits the cores that it can use."""

import ctypes
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.harness import Job, apart, compiled
from benchmarks.rows import GIL, Row, figure

SAMPLES = 2_500
GOAL = 0.03


def _share(job: Job) -> float:
    sampler = compiled(Path(__file__).with_suffix(".c"))
    samples, held = (ctypes.c_long.in_dll(sampler, name) for name in ("samples", "held"))
    deque(job(), maxlen=0)
    sampler.sample_every(1000)
    while samples.value < SAMPLES:
        deque(job(), maxlen=0)
    sampler.sample_every(0)
    return held.value / samples.value


def _of_built(build: Callable[[], Any], arrow: bool) -> float:
    dataset = build()
    return _share(dataset.as_arrow_iterator if arrow else dataset.__iter__)


def gil_share(
    work: str, build: Callable[[], Any], most: float | None = None, arrow: bool = False
) -> Row:
    """Of whole passes over the dataset that `build` gives, in a fresh process."""
    share = apart(_of_built, build, arrow)
    goal = f"the goal of {figure(100 * most)}%" if most else ""
    row = Row(work, f"{100 * share:.1f}%", group=GIL)
    return replace(row, beside=goal, ratio=share / most, reach=1) if most else row
