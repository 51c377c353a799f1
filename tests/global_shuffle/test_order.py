import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pipelines import fail_some, outcomes

import headrace as hr
from headrace import Dataset
from headrace._core.settings import tuned
from headrace.testing import assert_resumes


def order(size, seed=0, epoch=0):
    batches = Dataset.range(size).global_shuffle(seed).batch(1 << 16).iterator(epoch=epoch)
    return np.concatenate([np.empty(0, np.int64), *batches])


@pytest.mark.parametrize("size", [0, 1, 2, 3, 5, 255, 256, 257, 1021, 4097, 65_537, 262_143])
def test_it_is_a_permutation(size):
    np.testing.assert_array_equal(np.sort(order(size)), np.arange(size))


def test_it_needs_no_table():
    size = 2**61 + 1
    rows = next(iter(Dataset.range(size).global_shuffle(0).batch(1000)))
    assert len(set(rows.tolist())) == 1000
    assert 0 <= rows.min() < size // 50
    assert size - size // 50 < rows.max() < size


def chi_square_is_plausible(counts, freedom):
    expected = np.mean(counts)
    return abs(((counts - expected) ** 2 / expected).sum() - freedom) < 4 * (2 * freedom) ** 0.5


@pytest.mark.parametrize("size", [10_007, 2**16, 2**16 + 1])
def test_it_mixes(size):
    rows, next_epoch, next_seed = order(size), order(size, epoch=1), order(size, seed=1)
    for other in (np.arange(size), np.roll(rows, 1), next_epoch, next_seed):
        cells = np.bincount(rows * 16 // size * 16 + other * 16 // size)
        assert chi_square_is_plausible(cells, 15 * 15)
        assert chi_square_is_plausible(np.bincount(rows % 16 * 16 + other % 16), 15 * 15)
    assert (next_epoch == next_seed).sum() < 10


def test_every_order_of_a_few_rows_is_about_as_likely():
    orders = Dataset.range(4).global_shuffle(0).repeat(2400).batch(4)
    counts = Counter(rows.tobytes() for rows in orders)
    assert len(counts) == 24
    assert chi_square_is_plausible(np.array([*counts.values()]), 23)


def test_each_epoch_has_an_order_that_the_seed_decides():
    first, second = (Dataset.range(50).global_shuffle(3) for _ in range(2))
    epochs = [list(first), list(first)]
    assert epochs[0] != epochs[1]
    assert list(second.iterator(epoch=1)) == epochs[1]
    assert list(Dataset.range(50).global_shuffle()) != list(Dataset.range(50).global_shuffle())


def jitter(x, rng):
    return x + rng.random()


def lines():
    Path("lines.txt").exists() or Path("lines.txt").write_text("\n".join(map(str, range(13))))
    return hr.TextLineDataset("lines.txt")


def class_folders(**options):
    for number in range(0 if Path("classes").exists() else 9):
        folder = Path("classes", "ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number} 1\n2 {'x' if number == 4 else 3}\n")
    return hr.table_dataset_from_directory("classes", **options)


def numbers():
    return Dataset.range(13)


PLANS = {
    "arrays": lambda: Dataset.from_tensor_slices({"x": np.eye(7), "s": list("abcdefg")}),
    "a range with a step": lambda: Dataset.range(40, 3, -4),
    "class folders": lambda: class_folders(batch_size=None, shuffle=False),
    "lines": lines,
    "map": lambda: lines().map(int),
    "parallel map that fails": lambda: numbers().map(fail_some, num_parallel_calls=2),
    "random_map": lambda: lines().map(int).random_map(jitter, seed=1),
    "enumerate": lambda: lines().skip(2).enumerate(5),
    "take, skip and shard": lambda: lines().skip(1).take(11).shard(2, 1),
    "part of a counter": lambda: Dataset.counter(5).take(9),
    "partition": lambda: lines().partition(3, 1),
    "zip": lambda: Dataset.zip(lines(), Dataset.counter()),
    "concatenate": lambda: numbers().map(fail_some).concatenate(numbers().take(4)),
    "concatenate of files": lambda: lines().concatenate(lines().take(3)),
    "split": lambda: numbers().split([0.7, 0.3], seed=1)[0],
    "split of files": lambda: lines().map(int).split([0.5, 0.5], seed=1)[1].enumerate(),
    "split, then random_map": lambda: numbers().split([0.7, 0.3])[0].random_map(jitter, seed=1),
    "itself": lambda: lines().global_shuffle(1).take(9),
    "a dataset of paths": lambda: (
        lines() and hr.TextLineDataset(Dataset.from_tensor_slices(["lines.txt"] * 2))
    ),
}


@pytest.mark.parametrize("make", PLANS.values(), ids=PLANS)
def test_it_permutes_the_elements_and_failures_of_its_input(make):
    plain = outcomes(make())
    expected = [plain[row] for row in order(len(plain), seed=5)]
    assert len(make().global_shuffle(5)) == len(plain) > 2
    assert outcomes(make().global_shuffle(5)) == expected
    assert outcomes(pickle.loads(pickle.dumps(make().global_shuffle(5)))) == expected
    with tuned(block_bytes=64, threads=3):
        assert outcomes(make().global_shuffle(5)) == expected


@pytest.mark.parametrize("make", PLANS.values(), ids=PLANS)
def test_it_resumes(make):
    assert_resumes(lambda: make().global_shuffle(5).batch(3).repeat(2))


def test_a_plan_is_stored_as_json():
    shuffled = lines().global_shuffle(5).partition(2, 1)
    assert list(Dataset.from_json(shuffled.to_json())) == list(shuffled)


def test_a_resumed_pass_maps_only_the_rows_that_follow():
    seen = []
    shuffled = Dataset.range(10**12).map(lambda x: seen.append(x) or x).global_shuffle(0)
    with iter(shuffled) as iterator:
        first = [next(iterator) for _ in range(10)]
        state, following = iterator.state_dict(), next(iterator)
    assert seen == [*first, following]
    with iter(shuffled) as iterator:
        iterator.load_state_dict(state)
        assert next(iterator) == following
    assert seen == [*first, following, following]


def test_an_earlier_shuffle_is_no_obstacle():
    expected = outcomes(class_folders(batch_size=None, shuffle=False).global_shuffle(1))
    assert outcomes(class_folders(batch_size=None).global_shuffle(1)) == expected
    assert list(lines().shuffle_splits().global_shuffle(1)) == list(lines().global_shuffle(1))


def test_partitions_are_disjoint_whatever_their_epochs():
    parts = [lines().global_shuffle(1).partition(3, index) for index in range(3)]
    rows = [row for index, part in enumerate(parts) for row in part.iterator(epoch=index)]
    assert sorted(rows) == sorted(lines())


def test_a_large_split_keeps_its_rows():
    part = Dataset.range(150_000).split([0.999, 0.001])[1]
    assert sorted(part.global_shuffle()) == list(part)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Dataset.from_generator(lambda: range(3), np.int64), "from_generator"),
        (lambda: numbers().filter(bool), "Put global_shuffle before filter"),
        (lambda: numbers().repeat().filter(bool).cache(), "Put take before it"),
        (lambda: numbers().shuffle(9).take(5), "hold rows apart with split"),
        (lambda: numbers().split([0.5, 0.5], key=int)[0], "before split"),
        (lambda: Dataset.random(1).take(5), "random"),
        (class_folders, "batch_size=None"),
        (lambda: hr.TextLineDataset("-"), "standard input"),
    ],
)
def test_a_source_without_random_access_says_so(make, cause):
    dataset = make()
    with pytest.raises(hr.ArgumentError, match="shuffle, with shuffle_splits") as caught:
        dataset.global_shuffle()
    assert cause in str(caught.value)


def test_an_endless_source_is_refused():
    with pytest.raises(hr.ArgumentError, match="no end"):
        Dataset.counter().global_shuffle()
