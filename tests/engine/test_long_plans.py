"""The work of building, describing and running a plan grows only as its length does."""

import gc
import sys
import weakref
from functools import partial

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset

STEPS = {
    "shuffle": lambda ds, at: ds.shuffle(2, seed=at),
    "concatenate": lambda ds, _: ds.concatenate(Dataset.range(1)),
    "concatenate before": lambda ds, _: Dataset.range(0).concatenate(ds),
    "zip and map": lambda ds, _: Dataset.zip(ds, Dataset.range(100)).map(np.add),
    "map": lambda ds, _: ds.map(np.atleast_1d),
    "random_map": lambda ds, at: ds.random_map(lambda x, rng: x, seed=at),
    "filter and map": lambda ds, _: ds.filter(lambda x: True).map(abs),
    "enumerate and map": lambda ds, _: ds.enumerate().map(np.add),
    "take": lambda ds, _: ds.take(200),
    "shard": lambda ds, _: ds.shard(1, 0),
}


def chained(step, length):
    ds = Dataset.range(100)
    for at in range(length):
        ds = step(ds, at)
    return ds


def calls(work):
    count = 0

    def note(frame, event, _):
        nonlocal count
        count += event in ("call", "c_call")

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(before)
    return count


def calls_of(step, length):
    ds = chained(step, length)
    return {
        "building": calls(lambda: chained(step, length)),
        "spec": calls(lambda: ds.element_spec),
        "pass": calls(lambda: list(ds)),
    }


@pytest.mark.parametrize("name", STEPS)
def test_three_times_the_stages_take_three_times_the_calls(name):
    _, short, long = (calls_of(STEPS[name], length) for length in (2, 20, 60))
    assert not {part: long[part] / short[part] for part in long if long[part] > 3.6 * short[part]}


@pytest.mark.parametrize(
    "step",
    [
        lambda ds, _: ds.batch(2).unbatch(),
        lambda ds, at: Dataset.sample_from_datasets([ds, Dataset.range(1)], seed=at),
    ],
)
def test_a_stage_that_checks_its_spec_does_not_work_out_those_of_all_before_it(step):
    _, short, long = (calls(partial(chained, step, length)) for length in (2, 20, 60))
    assert long < 3.6 * short


def test_chained_shuffles_give_what_each_gives_by_itself_and_resume():
    rows = list(range(100))
    for at in range(12):
        rows = list(Dataset.from_tensor_slices(rows).shuffle(2, seed=at))
    ds = chained(STEPS["shuffle"], 12)
    for done in range(80, 101):
        elements, resumed = ds.iterator(epoch=0), ds.iterator(epoch=0)
        first = [next(elements) for _ in range(done)]
        resumed.load_state_dict(elements.state_dict())
        assert [*first, *resumed] == rows


def test_a_shuffle_that_ends_within_flat_map_makes_no_other_read_ahead():
    made = []

    def inner(x):
        made.append(x)
        return Dataset.range(4).shuffle(2, seed=0).shuffle(2, seed=1)

    elements = iter(Dataset.range(9).flat_map(inner).shuffle(2, seed=0))
    assert len([next(elements) for _ in range(5)]) == 5
    assert made == [0, 1]


def test_an_extended_concatenate_is_one_that_was_made_whole():
    parts = [Dataset.range(3).shuffle(2, seed=at).map(abs) for at in range(3)]
    ds = parts[0].concatenate(parts[1]).concatenate(parts[2]).concatenate(parts[1])
    whole = ds._node.altered()
    for name in "parts", "inputs", "random_states", "depth":
        assert getattr(ds._node, name) == getattr(whole, name)


def test_an_earlier_stage_keeps_its_spec_when_a_later_one_writes_to_its_elements():
    def renamed(row):
        row["b"] = row.pop("a")
        return row

    first = Dataset.range(20).map(lambda x: {"a": np.zeros(x)})
    second = first.map(renamed)
    last = second.map(lambda row: row["b"][:0])
    assert last.element_spec == hr.TensorSpec((0,), np.float64)
    assert second.element_spec == {"b": hr.TensorSpec((None,), np.float64)}
    assert first.element_spec == {"a": hr.TensorSpec((None,), np.float64)}


def test_a_stage_is_sampled_further_than_a_later_one_read_it():
    first = Dataset.range(20).map(lambda x: np.zeros(1 + (x > 3)))
    assert first.take(2).map(len).element_spec.shape == ()
    assert first.element_spec.shape == (None,)


def test_a_dropped_plan_is_freed_without_the_cycle_collector():
    rows = hr.Dataset.from_tensor_slices(np.zeros((10, 2)))
    shuffled = rows.shuffle(9)
    shuffled.shard(2, 0)
    stage = weakref.ref(shuffled._node)
    gc.disable()
    try:
        del shuffled
        assert stage() is None
    finally:
        gc.enable()
