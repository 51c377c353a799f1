"""Plans of global batches, and ways to run them on every rank of a world."""

import warnings
from itertools import islice

import numpy as np

import headrace as hr
from headrace import Dataset

BATCH = 12
WORLDS = (1, 2, 3, 4, 6)


def noisy(x, rng):
    return x + 1000 * rng.integers(1000)


def negated(x):
    return -x


def anything(x):
    return True


def pairs(x):
    return Dataset.range(2 * x, 2 * x + 2)


def ragged(x):
    return np.full(x % 5, x)


def lanes(rows, finish=lambda lane: lane, count=12):
    return Dataset.from_lanes(count, lambda index: finish(rows.partition(count, index).batch(2)))


def numbers(rows):
    return Dataset.range(rows)


def stream(rows):
    return numbers(rows).filter(anything)


def shuffled(rows):
    return numbers(rows).global_shuffle(seed=1)


PUSHED = {
    "range": lambda n: numbers(n).batch(BATCH),
    "drop_remainder": lambda n: shuffled(n).batch(BATCH, drop_remainder=True),
    "global_shuffle": lambda n: shuffled(n).random_map(noisy, seed=2).batch(BATCH),
    "shuffle": lambda n: numbers(n).random_map(noisy, seed=2).shuffle(7, seed=3).batch(BATCH),
    "between": lambda n: shuffled(n).batch(BATCH).map(negated).skip(1).prefetch(2).take(3),
    "repeated rows": lambda n: shuffled(n).random_map(noisy, seed=2).repeat(2).batch(BATCH),
    "endless rows": lambda n: shuffled(n).repeat().prefetch(5).batch(BATCH).skip(2).take(7),
    "repeated batches": lambda n: shuffled(n).batch(BATCH).map(negated).repeat(2),
    "counted across passes": lambda n: shuffled(n).batch(BATCH).repeat().skip(2).take(8),
    "concatenate": lambda n: numbers(5).concatenate(shuffled(n)).skip(3).batch(BATCH),
    "zip": lambda n: Dataset.zip(numbers(n), shuffled(n)).map(np.add).batch(BATCH),
    "batch of batches": lambda n: shuffled(2 * n).batch(2, True).batch(BATCH),
    "rebatch": lambda n: shuffled(n).batch(5).rebatch(BATCH),
    "fixed padding": lambda n: shuffled(n).map(ragged).padded_batch(BATCH, [4]),
}
WARNED = {
    "stream": lambda n: stream(n).random_map(noisy, seed=2).shuffle(5, seed=1).batch(BATCH),
    "stream, repeated": lambda n: stream(n).map(negated).prefetch(3).batch(BATCH).repeat(2),
    "stream, counted": lambda n: stream(n).batch(BATCH).repeat(3).skip(1).take(7),
    "endless stream": lambda n: stream(n).repeat().random_map(noisy, seed=2).batch(BATCH).take(6),
    "flat_map": lambda n: numbers(n).flat_map(pairs).take(n).batch(BATCH).skip(1),
    "cache": lambda n: numbers(n).map(negated).cache().batch(BATCH),
    "draws for a batch": lambda n: shuffled(n).batch(BATCH).random_map(noisy, seed=4).repeat(2),
    "shuffled batches": lambda n: numbers(n).batch(BATCH).shuffle(3, seed=4).map(negated).skip(1),
}
LANES = {
    "lanes": lambda n: lanes(shuffled(2 * n)),
    "endless lanes": lambda n: (
        lanes(stream(3 * n).shuffle(3, seed=1), Dataset.repeat).skip(1).take(6)
    ),
    "repeated lanes": lambda n: lanes(shuffled(n + 7).random_map(noisy, seed=2)).repeat(2),
    "lanes of unknown length": lambda n: lanes(stream(n)).repeat(2),
}
PLANS = PUSHED | WARNED | LANES


def for_rank(batches, rank, world_size, pad=False):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "for_rank cannot be pushed down")
        return batches.for_rank(rank, world_size, pad)


def world(batches, world_size, pad=False):
    return [for_rank(batches, rank, world_size, pad) for rank in range(world_size)]


def joined(iterables, steps=None):
    """The global batches, less any padding. It raises unless all take equally many steps."""
    return [
        np.concatenate(
            [part[0][part[1]] if isinstance(part, tuple | list) else part for part in parts]
        ).tolist()
        for parts in zip(*(list(islice(each, steps)) for each in iterables), strict=True)
    ]


def expected(name, batches, world_size, pad, epoch=0):
    if pad and name in LANES:  # Padding fills the place of a lane that has ended.
        return joined([for_rank(batches, 0, 1, pad).iterator(epoch)])
    whole = [batch.tolist() for batch in batches.iterator(epoch)]
    return [batch for batch in whole if pad or len(batch) >= world_size]


def outcomes(iterator):
    """Each step's rows, or its error's text."""
    found = []
    while True:
        try:
            found.append(next(iterator).tolist())
        except StopIteration:
            return found
        except (ZeroDivisionError, hr.FormatError) as error:
            found.append(str(error))
