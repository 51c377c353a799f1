from collections import Counter
from itertools import islice

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset
from headrace._plan.stamps import sealed
from headrace.testing import assert_resumes


def numbers(dataset, count=None):
    return [int(n) for n in islice(dataset, count)]


def source(number, length):
    return Dataset.range(1000 * number, 1000 * number + length)


@pytest.mark.parametrize("seed", range(12))
def test_each_source_is_within_one_element_of_its_share_at_every_point(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 12))
    weights = rng.integers(1, 5, count) if seed % 2 else rng.random(count) ** 4
    sources = [Dataset.counter(number, 0) for number in range(count)]
    picks = next(iter(Dataset.mix(sources, weights).batch(10_000)))
    seen = np.cumsum(picks[:, None] == np.arange(count), axis=0)
    due = np.arange(1, 10_001)[:, None] * weights / weights.sum()
    assert np.abs(seen - due).max() < 1


def test_the_shares_hold_after_a_trillion_elements():
    mixed = Dataset.mix([Dataset.counter(0, 0), Dataset.counter(1, 0)], [0.7, 0.3])
    next(first := iter(mixed))
    state = first.state_dict()
    state["position"][1] = [7 * 10**11, 3 * 10**11]
    first.load_state_dict(sealed(state))
    assert abs(sum(numbers(first, 1000)) - 300) <= 1


def test_each_way_to_stop():
    short, long = source(1, 2), source(2, 4)
    assert numbers(Dataset.mix([short, long])) == [1000, 2000, 1001, 2001]
    whole = [1000, 2000, 1001, 2001, 1000, 2002, 1001, 2003]
    assert numbers(Dataset.mix([short, long], stop="all")) == whole
    endless = Dataset.mix([short, long], stop="never")
    assert numbers(endless, 16) == whole * 2
    assert endless.cardinality() == hr.INFINITE_CARDINALITY


@pytest.mark.parametrize("mapped", [False, True])
def test_all_ends_with_the_last_new_element(mapped):
    sources = [source(0, 30), source(1, 7), source(2, 90)]
    sources = [each.map(int) if mapped else each for each in sources]
    found = numbers(Dataset.mix(sources, [2, 1, 5], stop="all").batch(64).unbatch())
    assert len(set(found)) == 127
    assert found.count(found[-1]) == 1
    assert found == numbers(Dataset.mix(sources, [2, 1, 5], stop="never"), len(found))


def test_a_repeated_source_is_shuffled_anew():
    found = numbers(Dataset.mix([source(0, 20).shuffle(20, seed=0)], stop="never"), 40)
    assert sorted(found[:20]) == sorted(found[20:]) == list(range(20))
    assert found[:20] != found[20:]


def test_a_source_without_weight_is_not_read():
    unread = source(2, 5).map(lambda n: 1 // 0)
    mixed = Dataset.mix({"a": source(1, 3), "b": unread}, {"b": 0, "a": 1}, stop="all")
    assert numbers(mixed) == [1000, 1001, 1002]


def test_rows_may_have_other_keys():
    web, code = (
        Dataset.from_source([{"text": "a", "url": "u"}]),
        Dataset.from_source([{"text": "b"}]),
    )
    assert list(Dataset.mix([web, code])) == [{"text": "a", "url": "u"}, {"text": "b"}]


@pytest.mark.parametrize("stop", ["first", "all", "never"])
def test_it_resumes_also_past_errors(stop):
    flawed = source(1, 7).shuffle(3, seed=1).map(lambda n: n if n % 5 else 1 // 0)
    mixed = Dataset.mix({"lanes": source(0, 11), "step": flawed}, stop=stop)
    assert_resumes(mixed, 45)
    assert_resumes(
        Dataset.from_json(Dataset.mix([source(0, 3), source(1, 9)], stop=stop).to_json()), 20
    )


def test_a_partition_has_a_share_of_every_source():
    kept = source(1, 80).filter(lambda n: n % 2 == 0).shuffle(8, seed=0)
    mixed = Dataset.mix([source(0, 120).shuffle(8, seed=0), kept], [3, 1])
    parts = [numbers(mixed.partition(4, index)) for index in range(4)]
    assert all(Counter(n // 1000 for n in part) == {0: 30, 1: 10} for part in parts)
    assert len({n for part in parts for n in part}) == 160


def test_an_empty_source_cannot_be_repeated():
    mixed = Dataset.mix({"web": source(0, 9), "rare": source(1, 2)}, stop="never")
    with pytest.raises(hr.ArgumentError, match="'rare' has no good rows"):
        [numbers(mixed.partition(3, index), 9) for index in range(3)]
    mixed = Dataset.mix([source(0, 9), source(1, 2).repeat(3)], stop="never")
    assert len(numbers(mixed.partition(3, 0), 9)) == 9


@pytest.mark.parametrize(
    ("datasets", "options", "message"),
    [
        ([], {}, "at least one"),
        ([source(0, 1)], {"weights": [1, 2]}, "2 values for 1"),
        ([source(0, 1)], {"weights": [0]}, "not all be 0"),
        ([source(0, 1)], {"weights": [-1]}, "weights"),
        ([source(0, 1)], {"stop": "last"}, "stop must be one of"),
        ({"a": source(0, 1)}, {"weights": {"b": 1}}, "has the keys"),
        ({"a": source(0, 1)}, {"weights": [1]}, "must be a dict"),
        (source(0, 1), {}, "not one dataset"),
    ],
)
def test_refusals(datasets, options, message):
    with pytest.raises(hr.HeadraceError, match=message):
        Dataset.mix(datasets, **options)
