"""`Node.select`: the positions that are one process's turn, without the others' work."""

from contextlib import suppress
from itertools import zip_longest

import numpy as np
import pytest
from pipelines import PIPELINES, D, flaky, outcomes, stream

import headrace as hr
from headrace._core.settings import tuned
from headrace._plan.handle import wrap
from headrace._plan.indices import Strides
from headrace._plan.node import Stage, operator
from headrace._plan.selecting import select
from headrace.testing import _outcomes, assert_resumes


@operator("selected", stored=False)
class Selected(Stage):
    period: int
    start: int
    width: int

    def chunks(self, run, at, demand):
        strides = Strides(self.period, self.start, self.width)
        return select(self.source, strides).chunks(run, at, demand)


def selected(dataset, period, start, width=1):
    return wrap(Selected(dataset._node, period, start, width))


def first_epoch(dataset):
    with dataset.iterator(epoch=0) as elements:
        return list(_outcomes(elements))


def in_turn(dataset, count):
    parts = [first_epoch(selected(dataset, count, index)) for index in range(count)]
    return [each for turn in zip_longest(*parts) for each in turn if each is not None]


def failed(dataset):
    errors = []
    list(dataset.ignore_errors(on_error=errors.append).iterator(epoch=0))
    return bool(errors)


# A failure among the rows that `skip` leaves out is no one's turn, and ends the pass.
ENDING = {"skip of flaky", "concatenate of flaky"}


@pytest.mark.parametrize("name", [name for name in PIPELINES if name not in ENDING])
def test_strides_join_up_to_the_whole(name, files):
    dataset = PIPELINES[name](files)
    alone = in_turn(dataset, 1)
    assert in_turn(dataset, 3) == alone
    if failed(dataset):
        assert failed(selected(dataset, 1, 0))
    else:
        assert alone == first_epoch(dataset)


STEPS = [
    lambda ds, n: ds.map(lambda x: x + n),
    lambda ds, n: ds.random_map(lambda x, rng: x + rng.integers(1000), seed=n),
    lambda ds, n: ds.batch(n + 1).map(np.sum),
    lambda ds, n: ds.batch(n + 1, drop_remainder=True).map(np.sum),
    lambda ds, n: ds.batch(n + 1).unbatch(),
    lambda ds, n: ds.batch(3).rebatch(n + 1).map(np.sum),
    lambda ds, n: ds.take(7 * n),
    lambda ds, n: ds.skip(n),
    lambda ds, n: ds.repeat(n),
    lambda ds, n: ds.repeat().take(11 * n + 1),
    lambda ds, n: ds.shuffle(3 * n + 1, seed=n),
    lambda ds, n: ds.shard(2, n % 2),
    lambda ds, n: ds.prefetch(n),
    lambda ds, n: ds.partition(2, n % 2),
    lambda ds, n: ds.split([0.7, 0.3], seed=n)[0],
    lambda ds, n: ds.map(lambda x: x * 3, n, vectorized=True),
    lambda ds, n: ds.enumerate(n).map(lambda number, x: 100 * number + x),
    lambda ds, n: ds.concatenate(ds.take(n)),
    lambda ds, n: D.zip(ds, D.range(3, 9 * n)).map(lambda a, b: a * b),
]


@pytest.mark.parametrize("seed", range(150))
def test_any_chain_gives_the_positions_asked_for_and_resumes(seed):
    rng = np.random.default_rng(seed)
    dataset = (stream if seed % 2 else D.range)(int(rng.integers(15, 40)))
    for step in rng.integers(len(STEPS), size=5):
        with suppress(hr.ArgumentError):  # As for a split after a shuffle.
            dataset = STEPS[step](dataset, int(rng.integers(1, 4)))
    period = int(rng.integers(1, 7))
    start = int(rng.integers(period))
    width = int(rng.integers(1, period - start + 1))
    expected = [x for at, x in enumerate(dataset.iterator(0)) if 0 <= at % period - start < width]
    part = selected(dataset, period, start, width)
    with tuned(block_bytes=int(rng.choice([24, 200, 1 << 20]))):
        assert list(part.iterator(0)) == expected
        for stop in {0, len(expected) // 2, len(expected)}:
            with part.iterator(0) as first, part.iterator(0) as second:
                head = [next(first) for _ in range(stop)]
                second.load_state_dict(first.state_dict())
                assert head + list(second) == expected


SPARING = {
    "batch": lambda ds: ds.batch(4).prefetch(2),
    "padded_batch": lambda ds: ds.padded_batch(4),
    "shuffle": lambda ds: ds.shuffle(9, seed=0).batch(4),
    "random_map and shuffle": lambda ds: (
        ds.random_map(lambda x, rng: x, seed=0).shuffle(9, seed=0).batch(4)
    ),
    "repeat": lambda ds: ds.batch(4).repeat(3),
    "repeat and shuffle": lambda ds: ds.repeat().shuffle(9, seed=0).batch(4).take(20),
    "skip and take": lambda ds: ds.batch(4).skip(2).take(5),
    "zip": lambda ds: D.zip(ds, D.counter()).map(lambda x, _: x).batch(4),
    "concatenate": lambda ds: ds.concatenate(ds).batch(4),
    "shard": lambda ds: ds.shard(2, 1).batch(4),
    "split": lambda ds: ds.split([0.7, 0.3])[0].batch(4),
}


@pytest.mark.parametrize("source", [D.range, stream])
@pytest.mark.parametrize("name", SPARING)
def test_a_function_runs_only_for_the_rows_in_turn(name, source):
    seen = []

    def note(x):
        seen.append(x)
        return x

    rows = np.concatenate(list(selected(SPARING[name](source(41).map(note)), 3, 1)))
    assert sorted(seen) == sorted(rows)


def test_a_split_keeps_its_rows_when_a_function_is_moved_past_it():
    dataset = D.range(40).map(lambda x: x, output_signature=hr.TensorSpec((), np.int64))
    part = dataset.batch(3).unbatch().split([0.5, 0.5])[0]
    assert in_turn(part, 2) == outcomes(part)


def test_files_of_other_turns_are_not_opened(tmp_path):
    (tmp_path / "a").mkdir()
    for number in range(40):
        (tmp_path / "a" / f"{number}.txt").write_text(f"{number} 1\n2 3\n")
    dataset = hr.table_dataset_from_directory(tmp_path, batch_size=4, seed=0)
    expected = [tables for tables, _ in dataset.iterator(0)][1::3]
    for number in set(range(40)) - set(np.concatenate(expected)[:, 0, 0]):
        (tmp_path / "a" / f"{number}.txt").unlink()
    found = [tables for tables, _ in selected(dataset, 3, 1).iterator(0)]
    np.testing.assert_array_equal(found, expected)


def test_a_failure_takes_the_place_of_its_batch():
    dataset = D.range(12).map(lambda x: x + 0 // int(x - 4)).batch(3)
    whole = outcomes(D.range(12).batch(3))
    for count in (1, 2, 3):
        found = in_turn(dataset, count)
        assert "ZeroDivisionError" in str(found.pop(1))
        assert found == [whole[0], *whole[2:]]
    assert_resumes(selected(dataset, 2, 1))


def test_a_failure_that_is_no_ones_turn_is_not_lost():
    skipped = flaky().unique().skip(1)
    dropped = D.range(5).map(lambda x: {0: 0, 1: 1, 2: 2}[x]).batch(3, True).repeat(2)
    for dataset in (skipped, dropped):
        elements = iter(selected(dataset, 2, 1))
        for _ in range(2):
            with pytest.raises(KeyError):
                next(elements)


def test_rows_in_no_fixed_order_are_not_dealt_out():
    loose = D.range(9).map(lambda x: x, 2, deterministic=False)
    assert sorted(selected(loose, 2, 1)) == [1, 3, 5, 7]
    for dataset in (loose.filter(lambda x: True), D.range(1).flat_map(lambda _: loose)):
        assert sorted(selected(dataset, 1, 0)) == list(range(9))
        with pytest.raises(hr.ArgumentError, match="cannot repeat its output"):
            list(selected(dataset, 2, 1))
