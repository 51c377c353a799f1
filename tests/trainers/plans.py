"""The pipelines and the model that the jobs train, and what a test expects of them."""

import os
from itertools import chain, islice

import numpy as np
from trainers.launching import record

from headrace import Dataset

ROWS, BATCH, LANES = 60, 12, 6
STEPS = ROWS // BATCH


def noted(row):
    if "RECORDS" in os.environ:
        record("made", int(row))
    return row


def shuffled(rows=ROWS):
    return Dataset.range(rows).global_shuffle(seed=1)


def stream():
    return shuffled().filter(lambda row: True)


def thinned():
    """Its first epochs have 4, 5 and 4 whole batches."""
    kept = shuffled(2 * ROWS).random_map(lambda row, rng: row if rng.random() < 0.5 else -1, seed=5)
    return kept.filter(lambda row: row >= 0)


def checked(row):
    if row % 20 == 7:
        raise ValueError(row)
    return row


def passing_over(rows):
    return rows.map(noted).map(checked).batch(BATCH).ignore_errors(within_batch=True)


def lanes(rows, finish=lambda lane: lane):
    def lane(index):
        return finish(rows.partition(LANES, index)).map(noted).batch(BATCH // LANES)

    return Dataset.from_lanes(LANES, lane)


PLANS = {
    "known": lambda: shuffled().map(noted).batch(BATCH),
    "unknown": lambda: stream().map(noted).batch(BATCH),
    "uneven": lambda: thinned().map(noted).batch(BATCH, drop_remainder=True),
    "endless": lambda: shuffled().repeat().map(noted).batch(BATCH),
    "lanes": lambda: lanes(shuffled()),
    "unknown lanes": lambda: lanes(stream()),
    "endless lanes": lambda: lanes(stream(), Dataset.repeat),
    "bad rows": lambda: passing_over(shuffled()),
    "bad rows of a stream": lambda: passing_over(stream()),
    "unseeded": lambda: Dataset.range(ROWS).shuffle(ROWS).batch(BATCH),
}
SPLITS = {
    "for_rank": lambda rank, ranks: shuffled().batch(BATCH).for_rank(rank, ranks),
    "shard": lambda rank, ranks: shuffled().shard(ranks, rank).batch(BATCH // ranks),
    "partition": lambda rank, ranks: shuffled().partition(ranks, rank).batch(BATCH // ranks),
}


def plan(name):
    if name in SPLITS:
        return SPLITS[name](int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    return PLANS[name]()


def expected(name, epochs, limit=None):
    """The global batches, as the dataset itself gives them."""
    epochs = (islice(plan(name).iterator(epoch=epoch), limit) for epoch in range(epochs))
    return [batch.tolist() for epoch in epochs for batch in epoch]


def batches(job, kind="batch"):
    """A job's global batches. It raises unless all ranks took equally many steps."""
    return [list(chain(*slices)) for slices in zip(*job.recorded(kind), strict=True)]


def rows_of(batches):
    return sorted(row for batch in batches for row in batch)


def loss(model, rows):
    """Of a linear model with one input and no bias. Its weight depends on the batches' order."""
    record("batch", rows.tolist())
    rows = rows.double()[:, None]
    return ((model(rows.cos()) - rows.sin() - rows / ROWS) ** 2).mean()


def weight_after(batches, accumulate=1):
    """What SGD at a rate of 0.1 makes of a weight of 0, worked out without a trainer."""
    weight = 0.0
    for start in range(0, len(batches), accumulate):
        group = map(np.array, batches[start : start + accumulate])
        slopes = [2 * np.cos(x) * (weight * np.cos(x) - np.sin(x) - x / ROWS) for x in group]
        weight -= 0.1 * sum(map(np.mean, slopes)) / accumulate
    return weight


def check_resumed(first, second, saved, whole, accumulate=1):
    """`first` was killed after it had saved at step `saved`, and `second` went on from there."""
    before = batches(first)
    assert before == whole[: len(before)]
    assert before[:saved] + batches(second) == whole
    for (weight,) in second.recorded("weight"):
        assert abs(weight - weight_after(whole, accumulate)) < 1e-12


def check_refused(job):
    """A rank has named the remedy before the first step. Others may only have lost their peer."""
    assert not any(job.recorded("weight"))
    assert not all(job.recorded("batch"))
    assert any("to_dataloader" in error for own in job.recorded("error") for error in own), (
        job.output
    )
