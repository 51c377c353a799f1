import itertools
from collections import Counter

import numpy as np
import pytest
from pipelines import stream

import headrace as hr
from headrace._kernel import rng

D = hr.Dataset


def order(dataset):
    return [int(x) for x in dataset]


def chi_square(counts, cells):
    expected = sum(counts.values()) / cells
    return (
        sum((n - expected) ** 2 / expected for n in counts.values())
        + (cells - len(counts)) * expected
    )


@pytest.mark.parametrize("buffer", [4, 5, hr.UNKNOWN_CARDINALITY])
def test_a_buffer_as_large_as_the_data_is_uniform(buffer):
    passes = D.range(4).shuffle(buffer, seed=0).repeat(4800).batch(4)
    # 23 degrees of freedom pass 56 once in several thousand seeds.
    assert chi_square(Counter(tuple(batch) for batch in passes), 24) < 56


def test_a_small_buffer_slides():
    orders = Counter(tuple(batch) for batch in stream(5).shuffle(2, seed=0).repeat(1600).batch(5))
    allowed = {
        p for p in itertools.permutations(range(5)) if all(x <= at + 1 for at, x in enumerate(p))
    }
    assert set(orders) == allowed
    assert chi_square(orders, 16) < 44


def test_output_i_comes_from_the_first_i_plus_buffer_inputs():
    found = np.array(order(stream(50_000).shuffle(100, seed=1).batch(7000).unbatch()))
    assert sorted(found) == list(range(50_000))
    assert (found - np.arange(50_000)).max() == 99


@pytest.mark.parametrize(
    ("size", "buffer"), [(0, 3), (1, 3), (9, 9), (9, 10), (10, 9), (70_000, 999)]
)
def test_random_access_and_the_kind_of_element_do_not_show(size, buffer):
    expected = order(D.range(size).shuffle(buffer, seed=5))
    assert order(stream(size).shuffle(buffer, seed=5).batch(500).unbatch()) == expected
    assert order(D.range(size).skip(0).shuffle(buffer, seed=5)) == expected
    texts = D.range(size).map(lambda x: x.astype("S9"), vectorized=True)
    assert order(texts.shuffle(buffer, seed=5)) == expected


def test_elements_may_change_shape_while_the_buffer_holds_others():
    parts = [D.from_tensor_slices(np.full((20, width), width)) for width in (1, 2)]
    found = [row.tolist() for row in parts[0].concatenate(parts[1]).shuffle(8)]
    assert sorted(found) == [[1]] * 20 + [[2, 2]] * 20


def test_a_seed_fixes_a_series_of_different_epochs():
    first, second = (D.range(30).shuffle(30, seed=0) for _ in range(2))
    epochs = [order(first) for _ in range(3)]
    assert epochs == [order(second.batch(7).unbatch()) for _ in range(3)]
    assert len(set(map(tuple, epochs))) == 3
    assert order(first.iterator(epoch=1)) == epochs[1]
    assert order(D.range(30).shuffle(30, seed=1)) not in epochs


def test_repeats_differ_unless_told():
    assert len({tuple(b) for b in D.range(20).shuffle(20).repeat(2).repeat(2).batch(20)}) == 4
    fixed = D.range(20).shuffle(20, reshuffle_each_iteration=False)
    assert order(fixed.repeat(2)) == order(fixed) * 2 != list(range(20)) * 2


def test_looking_at_a_dataset_advances_no_epoch():
    dataset = D.range(30).shuffle(30, seed=0).map(lambda x: x)
    assert dataset.element_spec == hr.TensorSpec((), np.int64)
    dataset.profile()
    dataset._repr_html_()
    assert order(dataset) == order(D.range(30).shuffle(30, seed=0))


def test_inner_shuffles_differ_by_element_and_by_epoch():
    dataset = D.range(3).flat_map(lambda _: D.range(20).shuffle(20).batch(20))
    assert len({tuple(batch) for _ in range(2) for batch in dataset}) == 6


def test_random_map_is_keyed_on_seed_epoch_and_position():
    def draws(seed, epoch, **options):
        dataset = (
            D.range(40).enumerate().random_map(lambda i, x, rng: rng.random(), seed, **options)
        )
        return list(dataset.iterator(epoch=epoch))

    assert draws(0, 1) == draws(0, 1, num_parallel_calls=3)
    assert len({*draws(0, 0), *draws(0, 1), *draws(1, 0)}) == 120


def test_a_size_that_random_map_draws_is_open_in_the_spec():
    dataset = D.range(20).random_map(lambda x, rng: np.zeros(rng.integers(1, 9)), seed=0)
    assert len(set(map(len, dataset))) > 1
    assert dataset.element_spec == hr.TensorSpec([None], "float64")


@pytest.mark.parametrize("size", [1, 2, 3, 63, 64, 65, 1000, 4097])
def test_the_keyed_permutation_is_one(size):
    ids = np.arange(size)
    rng.permute(7, size, ids)
    assert sorted(ids) == list(range(size))


def test_the_held_inputs_follow_from_their_count():
    held, incoming = np.arange(37), np.arange(37, 500)
    rng.exchange(3, 37, held, incoming)
    derived = np.empty(37, np.int64)
    rng.held_after(3, 500, derived)
    assert derived.tolist() == held.tolist()
    assert sorted([*held, *incoming]) == list(range(500))


@pytest.mark.parametrize(
    "inner",
    [
        lambda: D.random().take(20),
        lambda: D.range(20).shuffle(20, reshuffle_each_iteration=False),
        lambda: D.range(1).flat_map(lambda _: D.range(20).shuffle(20)),
    ],
)
def test_each_inner_dataset_without_a_seed_has_its_own_draws(inner):
    assert len({tuple(b) for b in D.range(3).flat_map(lambda _: inner()).batch(20)}) == 3


@pytest.mark.parametrize("seed", [None, 0])
def test_a_dataset_that_flat_map_reads_again_behaves_as_in_later_epochs(seed):
    def orders(dataset):
        return len({tuple(batch) for batch in D.range(3).flat_map(lambda _: dataset).batch(20)})

    calls = []
    numbers = D.range(20).map(lambda x: calls.append(x) or x)
    assert orders(numbers.shuffle(20, seed).cache()) == 1
    assert len(calls) == 20
    assert orders(numbers.shuffle(20, seed)) == 3
    assert orders(numbers.shuffle(20, seed, reshuffle_each_iteration=False)) == 1
