"""`ds[i]`, and what others make of an object that has it."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from torch.utils.data import DataLoader, Subset

import headrace as hr
from headrace import Dataset


def lines():
    Path("lines.txt").write_text("".join(f"{n}\n" for n in range(11)))
    return hr.TextLineDataset("lines.txt")


def jitter(x, rng):
    return x + rng.random()


PIPELINES = {
    "range": lambda: Dataset.range(3, 20, 2),
    "slices": lambda: Dataset.from_tensor_slices({"x": np.arange(14).reshape(7, 2)}),
    "source": lambda: Dataset.from_source(list("abcdefg")).global_shuffle(0).skip(2),
    "lines": lambda: lines().map(int),
    "shuffled lines": lambda: lines().global_shuffle(1).enumerate(),
    "draws": lambda: Dataset.range(9).random_map(jitter, seed=0).global_shuffle(),
    "split": lambda: Dataset.range(20).split([0.6, 0.4])[1].shard(2, 1),
    "joined": lambda: Dataset.zip(Dataset.range(4).concatenate(Dataset.range(5)), lines()),
    "batches": lambda: lines().global_shuffle().batch(4).map(len).prefetch(2),
    "batches of batches": lambda: Dataset.range(13).batch(2, True).batch(4),
    "padded": lambda: Dataset.range(1, 6).map(np.arange).padded_batch(2),
    "parallel": lambda: Dataset.range(5).map(np.square, num_parallel_calls=2),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_it_is_that_element_of_the_next_pass(name):
    dataset = PIPELINES[name]()
    for _ in range(2):
        count = sum(1 for _ in dataset.iterator(epoch=0))
        picked = [repr(dataset[at]) for at in range(-count, count)]
        assert picked == 2 * [repr(element) for element in dataset]
    for at in count, -count - 1:
        with pytest.raises(IndexError, match=f"no element {at} among {count}"):
            dataset[at]


def test_it_runs_a_function_for_that_element_alone():
    called = []
    dataset = Dataset.range(10**12).map(lambda x: called.append(x) or 1 // int(x))
    assert (dataset[np.int8(1)], called) == (1, [1])
    with pytest.raises(ZeroDivisionError):
        dataset[0]


def test_the_element_is_the_consumers():
    dataset = Dataset.from_tensors(np.zeros(2))
    dataset[0][:] = 1
    assert not dataset[0].any()


def test_with_no_end():
    assert Dataset.counter(5).batch(2)[10**9].tolist() == [2_000_000_005, 2_000_000_006]
    with pytest.raises(IndexError, match="has no end"):
        Dataset.counter()[-1]


@pytest.mark.parametrize(
    ("dataset", "index", "words"),
    [
        (Dataset.range(5).filter(bool).map(abs), 0, r"filter\(bool\), added at .* next\(iter"),
        (Dataset.range(5).shuffle(2).batch(2), 0, "shuffle, added at .* Use global_shuffle"),
        (Dataset.range(5), slice(2), "skip and take"),
        (Dataset.range(5), "x", "an integer, not str"),
        (Dataset.range(5), np.arange(2), "an integer, not ndarray"),
    ],
)
def test_refusals(dataset, index, words):
    with pytest.raises(hr.ArgumentTypeError, match=words):
        dataset[index]


def test_pythons_protocols():
    dataset = Dataset.range(4)
    assert list(reversed(dataset)) == [3, 2, 1, 0]
    assert random.Random(0).choice(dataset) in range(4)
    assert 3 in dataset.filter(bool)
    assert 0 not in dataset.filter(bool)
    with pytest.raises(TypeError):
        list(reversed(dataset.filter(bool)))


def test_numpy_takes_a_dataset_for_one_object():
    called = []
    one, other = Dataset.range(2).map(called.append), Dataset.range(2)
    assert np.asarray(one).shape == np.shape(one) == ()
    assert np.array([one, other]).tolist() == [one, other]
    assert np.random.default_rng(0).choice([one, other]) in (one, other)
    assert pd.Series([one, other])[1] is other
    assert not called
    assert [list(inner) for inner in Dataset.from_tensor_slices([other, other])] == [[0, 1]] * 2
    with pytest.raises(hr.SpecError, match="cannot be sliced"):
        Dataset.from_tensor_slices(other)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_dataloader_may_index_it_unless_each_epoch_should_differ(batch_size):
    loader = DataLoader(Dataset.range(4).map(np.square), batch_size, shuffle=True)
    assert sorted(n for batch in loader for n in batch.ravel().tolist()) == [0, 1, 4, 9]
    for varying in Dataset.range(4).global_shuffle(0), Dataset.range(4).random_map(jitter):
        for given in varying, Subset(varying, [0, 1]):
            with pytest.raises(hr.ArgumentTypeError, match="to_dataloader"):
                list(DataLoader(given, batch_size))
        assert len(list(varying.batch(2).to_dataloader())) == 2
