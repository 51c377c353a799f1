"""Seeded random chains of operators beside TensorFlow's.

Each step takes rows `{"n": int64, "x": float32[2], "s": string}` and gives such rows, so any step
can follow any other. The ending gives the last element another form.
"""

import random

import numpy as np
import pytest
from tensorflow_parity.libraries import HEADRACE, assert_same
from tiers import first


def rows(lib, count):
    n = np.arange(count)
    columns = {"n": n, "x": np.float32(n[:, None] * [1, -1]), "s": [f"row {i}" for i in n]}
    return lib.Dataset.from_tensor_slices(columns)


def changed(row, by):
    return {**row, "n": row["n"] + by}


def with_ragged(lib, ds):
    return ds.map(lambda row: (row, lib.arange(row["n"] * 5 % 7)))


def copies(lib, most):
    return lambda row: lib.Dataset.from_tensors(row).repeat(row["n"] % (most + 1))


def chosen(lib, ds, a, b, flag):
    inputs = [ds, rows(lib, 9 * b)]
    choices = lib.Dataset.from_tensor_slices(np.arange(150) // a % 2)
    return lib.Dataset.choose_from_datasets(inputs, choices, flag)


# Each takes a library, a dataset, two numbers from 1 to 7 and a flag.
STEPS = {
    "map": lambda lib, ds, a, b, flag: ds.map(lambda row: changed(row, a), b if flag else None),
    "filter": lambda lib, ds, a, b, flag: ds.filter(lambda row: row["n"] % (a + 2) != 1),
    "take": lambda lib, ds, a, b, flag: ds.take(20 * a + b),
    "skip": lambda lib, ds, a, b, flag: ds.skip(a * b // 2),
    "take_while": lambda lib, ds, a, b, flag: ds.take_while(lambda row: row["n"] != 60 + a * b),
    "repeat": lambda lib, ds, a, b, flag: ds.take(80).repeat(None if flag else 2).take(150 + a),
    "shard": lambda lib, ds, a, b, flag: ds.shard(2, a % 2),
    "cache": lambda lib, ds, a, b, flag: ds.cache(),
    "prefetch": lambda lib, ds, a, b, flag: ds.prefetch(a),
    "shuffle": lambda lib, ds, a, b, flag: ds.shuffle(1, a),
    "concatenate": lambda lib, ds, a, b, flag: (
        ds.concatenate(rows(lib, a * b)) if flag else rows(lib, a * b).concatenate(ds)
    ),
    "enumerate": lambda lib, ds, a, b, flag: ds.enumerate(a).map(lambda i, row: changed(row, i)),
    "zip": lambda lib, ds, a, b, flag: lib.Dataset.zip(ds, ds.skip(a)).map(
        lambda row, later: {**later, "x": row["x"]}
    ),
    "scan": lambda lib, ds, a, b, flag: ds.scan(
        np.int64(a), lambda total, row: ((total + row["n"]) % 11, changed(row, total))
    ),
    "ignore_errors": lambda lib, ds, a, b, flag: ds.map(
        lambda row: changed(row, lib.require(row["n"] % 29 != a, row["n"]) % 2), b if flag else None
    ).ignore_errors(),
    "unbatch": lambda lib, ds, a, b, flag: ds.batch(a, flag).unbatch(),
    "map_batches": lambda lib, ds, a, b, flag: ds.batch(a).map(lambda x: changed(x, b)).unbatch(),
    "batch_twice": lambda lib, ds, a, b, flag: ds.batch(a, True).batch(2, flag).unbatch().unbatch(),
    "rebatch": lambda lib, ds, a, b, flag: ds.batch(a).rebatch([b, a], flag).skip(1).unbatch(),
    "window": lambda lib, ds, a, b, flag: ds.window(a, a + b % 3, b % 2 + 1, flag).flat_map(
        lib.Dataset.zip
    ),
    "flat_map": lambda lib, ds, a, b, flag: ds.flat_map(copies(lib, 2)),
    "interleave": lambda lib, ds, a, b, flag: ds.take(50).interleave(
        copies(lib, 6), a, b % 3 + 1, -1 if flag else None
    ),
    "interleave_batches": lambda lib, ds, a, b, flag: ds.batch(5 * a).interleave(
        lib.Dataset.from_tensor_slices, b % 3 + 1, a % 4 + 1, -1 if flag else None
    ),
    "group_by_window": lambda lib, ds, a, b, flag: ds.group_by_window(
        lambda row: row["n"] % a, lambda key, group: group.map(lambda row: changed(row, key)), b + 4
    ),
    "choose": chosen,
}
ENDINGS = {
    "rows": lambda lib, ds, a, b, flag: ds,
    "batch": lambda lib, ds, a, b, flag: ds.batch(a, flag),
    "rebatch": lambda lib, ds, a, b, flag: ds.batch(a, True).rebatch(b, flag),
    "unique": lambda lib, ds, a, b, flag: ds.map(lambda row: row["s"]).unique().batch(b),
    "padded_batch": lambda lib, ds, a, b, flag: with_ragged(lib, ds).padded_batch(
        a, drop_remainder=flag
    ),
    "sparse_batch": lambda lib, ds, a, b, flag: (
        with_ragged(lib, ds).map(lambda row, ids: ids).sparse_batch(a, [6])
    ),
    "buckets": lambda lib, ds, a, b, flag: with_ragged(lib, ds).bucket_by_sequence_length(
        lambda row, ids: lib.length(ids), [2, 5], [a, b, 3], drop_remainder=flag
    ),
}


def chain(seed):
    """The seeds go through every step as the first one, and through every ending."""
    rng = random.Random(seed)
    names = [list(STEPS)[seed % len(STEPS)], *rng.sample(list(STEPS), 4)]
    steps = [*map(STEPS.get, names), list(ENDINGS.values())[seed % len(ENDINGS)]]
    arguments = [(rng.randint(1, 7), rng.randint(1, 7), rng.random() < 0.5) for _ in steps]
    count = rng.randint(100, 160)

    def build(lib):
        ds = rows(lib, count)
        for step, given in zip(steps, arguments, strict=True):
            ds = step(lib, ds, *given)
        return ds

    build.__name__ = "-".join([str(seed), *names])  # pytest names the case after it.
    return build


@pytest.mark.parametrize("build", first(len(STEPS), map(chain, range(2 * len(STEPS)))))
def test_a_random_chain_gives_the_same(build):
    assert list(build(HEADRACE).take(1))
    assert_same(build)


def test_a_long_chain_gives_the_same_across_blocks_of_the_usual_size():
    def build(lib):
        numbers = lib.Dataset.range(300_000).skip(7).shard(2, 1)
        pairs = lib.Dataset.zip(numbers, lib.Dataset.counter(step=-3)).batch(999).rebatch(70_001)
        return pairs.map(lambda one, other: (lib.sum(one * other), one[::1000], other[-5:]))

    # The last stage's inferred spec has sizes that TensorFlow leaves open.
    assert_same(build, spec=False, block_bytes=4096)
