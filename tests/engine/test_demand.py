"""What runs when, and who owns what."""

import time

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned

D = hr.Dataset


def watched(calls, n=1000):
    return D.range(n).map(lambda x: calls.append(int(x)) or x)


@pytest.mark.parametrize(
    ("build", "needed"),
    [
        (lambda ds: ds, 1),
        (lambda ds: ds.batch(4), 4),
        (lambda ds: ds.batch(4).batch(2), 8),
        (lambda ds: ds.batch(4).unbatch(), 4),
        (lambda ds: ds.batch(4).rebatch(6), 8),
        (lambda ds: ds.filter(lambda x: x % 5 == 4).batch(2), 10),
        (lambda ds: ds.filter(lambda x: x > 2, vectorized=True), 4),
        (lambda ds: ds.map(lambda x: x, vectorized=True).batch(3), 3),
        (lambda ds: ds.shuffle(10), 10),
        (lambda ds: ds.skip(5), 6),
        (lambda ds: ds.take(3).batch(10), 3),
        (lambda ds: ds.shard(3, 1).batch(2), 5),
        (lambda ds: ds.repeat().enumerate().cache().ignore_errors().unique(), 1),
        (lambda ds: ds.window(3, 2, 2).batch(2), 7),
        (lambda ds: ds.flat_map(lambda x: D.range(3)).batch(5), 2),
        (lambda ds: ds.interleave(lambda x: D.range(3), 4).batch(2), 2),
        (lambda ds: D.range(2).interleave(lambda _: ds, 2).batch(5), 5),
        (lambda ds: D.zip(D.range(2), ds).batch(10), 2),
        (lambda ds: D.choose_from_datasets([ds, D.range(9)], D.range(2).repeat()).batch(5), 3),
        (lambda ds: ds.take_while(lambda x: x < 50).scan(0, lambda s, x: (s, x)).batch(2), 2),
    ],
)
def test_a_function_runs_only_for_the_rows_asked_for(build, needed):
    calls = []
    next(iter(build(watched(calls))))
    assert len(calls) == needed


@pytest.mark.parametrize("options", [{}, {"vectorized": True}, {"num_parallel_calls": 4}])
def test_nothing_runs_beyond_a_take(options):
    rows = []
    list(D.range(1000).map(lambda x: rows.append(np.size(x)) or x, **options).take(3))
    assert sum(rows) == 3


def test_a_generator_runs_only_as_far_as_asked_and_is_closed():
    events = []

    def generate():
        try:
            for number in range(100):
                events.append(number)
                yield number
        finally:
            events.append("closed")

    with iter(D.from_generator(generate, np.int64).batch(3)) as batches:
        next(batches)
        assert events == [0, 1, 2]
    assert events[3:] == ["closed"]


def test_building_and_asking_for_the_length_run_nothing():
    calls = []
    dataset = watched(calls).shuffle(5).batch(2, drop_remainder=True).unbatch().prefetch(1)
    assert len(dataset) == 1000
    iter(dataset), repr(dataset)
    assert calls == []


def test_counting_stages_do_arithmetic():
    assert list(D.range(10**15).skip(10**15 - 1)) == [10**15 - 1]
    assert next(iter(D.range(10**15).partition(10, 9))) == 9 * 10**14
    assert list(D.range(10**15).shard(10**15 - 1, 5)) == [5]


def settled(calls):
    seen = -1
    while seen != len(calls):
        seen = len(calls)
        time.sleep(0.1)
    return seen


def test_prefetch_reads_ahead_by_its_size():
    calls = []
    with iter(watched(calls).prefetch(5)) as elements:
        next(elements)
        assert 1 < settled(calls) <= 6


@pytest.mark.parametrize(
    "build",
    [
        lambda ds, fn: ds.map(fn).prefetch(10_000),
        lambda ds, fn: ds.map(fn).prefetch(hr.AUTOTUNE),
        lambda ds, fn: ds.map(fn, num_parallel_calls=4),
    ],
)
def test_reading_ahead_is_bounded_in_bytes(build):
    calls = []

    def large(x):
        calls.append(x)
        return np.zeros(100_000, np.uint8)

    with tuned(block_bytes=50_000, queue_bytes=300_000), iter(build(D.range(500), large)) as it:
        for _ in range(50):
            next(it)
        assert settled(calls) <= 60


def test_a_vectorized_function_gets_large_stacks_but_makes_small_blocks():
    sizes = []
    list(D.range(50_000).map(lambda x: sizes.append(len(x)) or x, vectorized=True))
    assert len(sizes) < 10
    sizes.clear()
    images = D.range(300).map(
        lambda x: sizes.append(len(x)) or np.zeros((len(x), 100_000), np.uint8), vectorized=True
    )
    assert sum(1 for _ in images) == 300
    assert max(sizes[1:]) <= 10


def scribble(element):
    if isinstance(element, hr.Dataset | tuple):
        for part in element:
            scribble(part)
    elif isinstance(element, np.ndarray) and element.dtype == object:
        scribble(tuple(element.flat))
    elif isinstance(element, np.ndarray):
        element[...] = -1
    return element


def total(element):
    if isinstance(element, np.ndarray) and element.dtype != object:
        return int(element.sum())
    return sum(map(total, element))


RAGGED = np.array([np.ones(n) for n in (1, 2, 3, 6)], dtype=object)


@pytest.mark.parametrize(
    "source",
    [
        lambda: D.from_tensor_slices(np.ones((4, 3))),
        lambda: D.from_tensor_slices(RAGGED).map(lambda x: np.array([x.sum(), 0, 0])).cache(),
        lambda: D.from_tensors(np.ones(3)).repeat(4),
        lambda: D.from_tensor_slices(np.ones((4, 3))).map(lambda x: x).cache(),
        lambda: D.from_tensor_slices(np.ones((4, 3))).shuffle(4).cache(),
    ],
)
@pytest.mark.parametrize(
    "build",
    [
        lambda ds: ds,
        lambda ds: ds.batch(1),
        lambda ds: ds.batch(2),
        lambda ds: ds.batch(3).unbatch(),
        lambda ds: ds.padded_batch(2),
        lambda ds: ds.shuffle(3).prefetch(1),
        lambda ds: ds.window(2),
        lambda ds: D.zip((ds,)).concatenate(D.zip((ds.take(0),))),
        lambda ds: D.range(1).interleave(lambda _: ds),
        lambda ds: D.sample_from_datasets([ds]),
    ],
)
def test_writing_to_an_element_changes_no_later_epoch(source, build):
    source = source()
    dataset = build(source)
    for _ in range(2):
        seen = 0
        for element in dataset:
            seen += total(element)
            scribble(element)
        assert seen == 12
        list(source.map(scribble))
        list(source.map(scribble, vectorized=True, num_parallel_calls=2))
        list(source.filter(lambda x: scribble(x) is x))


def test_arrays_within_an_object_array_are_the_consumers_too():
    dataset = D.from_tensor_slices(RAGGED)
    for variant in (dataset, dataset.shuffle(2), dataset.batch(3), dataset.batch(2)):
        scribble(tuple(variant))
    assert total(dataset) == 12


def test_later_writes_to_an_argument_do_not_reach_the_dataset():
    array = np.arange(3)
    dataset = D.from_tensor_slices(array)
    array[:] = 9
    assert list(dataset) == [0, 1, 2]


def test_a_function_may_reuse_its_buffer():
    buffer = np.zeros(1)

    def fill(x):
        buffer[0] = x
        return buffer

    assert next(iter(D.range(3).map(fill).batch(3))).tolist() == [[0], [1], [2]]


def test_a_cache_serves_only_a_whole_pass():
    calls = []
    cached = watched(calls, 5).cache()
    assert list(cached.take(3)) == [0, 1, 2]
    assert list(cached.take(5)) == list(cached) == list(cached.skip(0)) == [0, 1, 2, 3, 4]
    assert calls == [0, 1, 2, 0, 1, 2, 3, 4]
