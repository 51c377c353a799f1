"""What `random_map` costs beyond `map`, for functions that do next to nothing."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import headrace as hr
from benchmarks.harness import ROUNDS, best, timed
from benchmarks.rows import Row, figure

ROWS, BATCH = 100_000, 256


def compare(work: str, plain: Callable[..., Any], random: Callable[..., Any], batch: bool) -> Row:
    rows = hr.Dataset.range(ROWS)
    plans = {"map": rows.map(plain), "random_map": rows.random_map(random, seed=0)}
    if batch:
        plans = {name: plan.batch(BATCH) for name, plan in plans.items()}
    expected, found = (np.hstack(list(plan)) for plan in plans.values())
    np.testing.assert_array_equal(found, expected, strict=True)
    rounds = [{name: timed(plan.iterator) for name, plan in plans.items()} for _ in range(ROUNDS)]
    each = {name: seconds / ROWS * 1e6 for name, seconds in best(rounds).items()}
    ours, beside = f"{figure(each['random_map'])} µs a row", f"{figure(each['map'])} µs for `map`"
    return Row(work, ours, beside, each["random_map"] / each["map"], 3, 2, group="Operators")


def measure() -> Iterator[Row]:
    shared = np.random.default_rng(0)
    for batch, how in (False, "row by row"), (True, f"in batches of {BATCH}"):
        work = f"`random_map` of `x + 1`, {how}"
        yield compare(work, lambda x: x + 1, lambda x, rng: x + 1, batch)
        yield compare(
            f"The same with one draw, which `map` takes from one generator for all rows, {how}",
            lambda x: x + (shared.random() < 1),
            lambda x, rng: x + (rng.random() < 1),
            batch,
        )
