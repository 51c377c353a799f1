"""What follows from random access, for a source that counts what it is asked."""

import pickle
import threading
from itertools import islice

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace import Dataset
from headrace.testing import assert_resumes


class Squares:
    def __init__(self, length=40, bad=()):
        self.length, self.bad, self.asked = length, bad, []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        assert type(index) is int
        self.asked.append(index)
        if index in self.bad:
            raise OSError(f"no file {index}")
        return {"n": index, "square": np.full(2, index**2, np.float32)}


class Batched(Squares):
    def __getitems__(self, indices):
        self.calls = [*getattr(self, "calls", []), len(indices)]
        return [Squares.__getitem__(self, index) for index in indices]

    def __getitem__(self, index):
        raise AssertionError("__getitems__ is to be used")


def numbers(elements):
    return [int(n) for e in elements for n in np.ravel(e["n"] if isinstance(e, dict) else e)]


PIPELINES = {
    "whole": lambda ds: ds,
    "skip and take": lambda ds: ds.skip(30).take(5),
    "shard": lambda ds: ds.shard(4, 1).skip(2),
    "partition": lambda ds: ds.partition(3, 2),
    "split": lambda ds: ds.split([0.8, 0.2])[1],
    "shuffle": lambda ds: ds.shuffle(30, seed=1).take(6),
    "global_shuffle": lambda ds: ds.global_shuffle(seed=1).batch(4).take(3),
    "a shuffled part": lambda ds: ds.split([0.5, 0.5])[0].global_shuffle(2).partition(2, 1),
    "skip into an epoch": lambda ds: ds.global_shuffle(seed=1).repeat().skip(90).take(7),
    "for_rank": lambda ds: ds.global_shuffle(seed=1).batch(8).for_rank(1, 4),
    "for_rank after shuffle": lambda ds: ds.shuffle(9, seed=1).repeat(2).batch(8).for_rank(0, 2),
    "concatenate": lambda ds: ds.take(9).concatenate(ds.skip(20)).global_shuffle(3).take(8),
    "lanes": lambda ds: Dataset.from_lanes(2, lambda i: ds.partition(2, i).batch(4)).for_rank(1, 2),
}


@pytest.mark.parametrize("kind", [Squares, Batched])
@pytest.mark.parametrize("name", PIPELINES)
def test_only_the_items_that_are_delivered_are_fetched(name, kind):
    source, pipeline = kind(), PIPELINES[name]
    expected = numbers(pipeline(Dataset.range(40)))
    dataset = pipeline(Dataset.from_source(source))
    assert not source.asked
    assert numbers(dataset) == expected
    assert sorted(source.asked) == sorted(expected)
    assert_resumes(lambda: pipeline(Dataset.from_source(kind())), steps=12)


@pytest.mark.parametrize("name", PIPELINES)
def test_resuming_fetches_nothing_again(name):
    first = iter(PIPELINES[name](Dataset.from_source(Squares())))
    next(first), next(first)
    second = iter(PIPELINES[name](Dataset.from_source(source := Squares())))
    second.load_state_dict(first.state_dict())
    assert numbers([next(second)]) == (expected := numbers([next(first)]))
    assert sorted(source.asked) == sorted(expected)


def test_getitems_gets_a_batch_at_a_time():
    assert len(list(islice(Dataset.from_source(source := Batched()).batch(16), 2))) == 2
    assert source.calls == [16, 16]


@pytest.mark.parametrize("kind", [Squares, Batched])
@pytest.mark.parametrize("options", [{}, {"num_parallel_calls": 2}])
def test_an_item_that_raises_costs_only_itself(kind, options):
    dataset = Dataset.from_source(kind(bad={0, 7, 8, 39}), **options)
    good = [n for n in range(1, 39) if n not in (7, 8)]
    assert numbers(dataset.ignore_errors().batch(5)) == good
    assert sorted(numbers(dataset.global_shuffle(0).ignore_errors().batch(5))) == good
    with pytest.raises(OSError, match="no file 7") as caught:
        list(dataset.skip(1).batch(16))
    assert caught.value.__notes__[0] == "While fetching item 7."
    assert (
        f"from_source({kind.__name__}), added at test_from_source.py" in caught.value.__notes__[1]
    )


def test_repeat_ends_if_every_item_fails():
    assert not list(Dataset.from_source(Squares(3, bad=range(3))).repeat().ignore_errors())


def test_processes_fetch_in_order():
    dataset = Dataset.from_source(Squares(bad={3}), processes=True, num_parallel_calls=2)
    assert numbers(dataset.ignore_errors()) == [n for n in range(40) if n != 3]


ITEMS = [
    (3, np.int64(3)),
    (2**63, np.uint64(2**63)),
    (0.1, np.float64(0.1)),
    (True, np.True_),
    ("é", "é"),
    (b"\0", b"\0"),
    (None, None),
    (np.float16(2), np.float16(2)),
    ([1, 2], np.array([1, 2])),
    ([1, 0.1], np.array([1, 0.1])),
    ([[1], [2]], np.array([[1], [2]])),
    ([[1], [2, 3]], np.array([np.array([1]), np.array([2, 3])], object)),
    (["a", "b"], np.array(["a", "b"], object)),
    (np.array(["a"]), np.array(["a"], object)),
    ([{"role": "user"}], np.array([{"role": "user"}])),
    ([np.ones(2, "f4"), 1], (np.ones(2, "f4"), np.int64(1))),
    ({"a": (1, [0.5])}, {"a": (np.int64(1), np.array([0.5]))}),
]


@pytest.mark.parametrize(("item", "element"), ITEMS, ids=lambda value: repr(value)[:20])
def test_an_item_becomes_the_same_element_alone_and_among_others(item, element):
    dataset = Dataset.from_source([item] * 3)
    together = dataset.reduce([], lambda state, x: [repr(x)])
    assert repr(dataset[0]) == together[0] == repr(element)
    assert hr.spec_of(element) == dataset.element_spec


def test_items_that_differ_keep_their_own_dtypes():
    items = [np.int8(1), np.float32(2), 3, np.ones(2), np.ones(2, "f4")]
    found = []
    Dataset.from_source(items).reduce(0, lambda state, x: found.append(x.dtype.name) or state)
    assert found == ["int8", "float32", "int64", "float64", "float32"]


def test_images_stay_images_for_a_map():
    images = [(Image.new("L", (2, 1), shade), shade) for shade in range(4)]
    dataset = Dataset.from_source(images).map(lambda image, y: (np.array(image.rotate(180)), y))
    x, y = next(iter(dataset.batch(4)))
    assert (x.tolist(), y.tolist()) == ([[[n, n]] for n in range(4)], [0, 1, 2, 3])


def test_elements_are_the_consumers():
    items = [{"x": np.zeros(2), "chat": [{"role": "user"}]} for _ in range(2)]
    for element in Dataset.from_source(items):
        element["x"] += 1
        element["chat"][0]["role"] = "nobody"
    assert not items[0]["x"].any()
    assert items[1]["chat"] == [{"role": "user"}]


def test_a_source_may_write_each_item_over_the_last():
    class Reusing(Squares):
        buffer = np.zeros(3)

        def __getitem__(self, index):
            self.buffer[1] = index
            return self.buffer[:]

    class OneDict(Squares):
        def __getitem__(self, index):
            vars(self).setdefault("item", {})["n"] = index / 1
            return self.item

    batches = Dataset.from_source(Reusing()).batch(8)
    assert np.concatenate(list(batches))[:, 1].tolist() == list(range(40))
    assert numbers(Dataset.from_source(OneDict()).batch(8)) == list(range(40))


def test_large_items_are_fetched_a_few_at_a_time():
    class Large(Squares):
        def __getitem__(self, index):
            self.asked.append(index)
            return np.zeros(8 << 20, np.uint8)

    ahead = []
    source = Large(12)
    Dataset.from_source(source).reduce(0, lambda n, _: ahead.append(len(source.asked) - n) or n + 1)
    assert max(ahead) <= 4


def test_output_signature_casts():
    spec = (hr.TensorSpec((None,), np.float32), hr.TensorSpec((), np.int8))
    dataset = Dataset.from_source([([1], 2), ([3, 4], 5)], output_signature=spec)
    assert dataset.element_spec == spec
    assert repr(dataset[1]) == repr((np.array([3, 4], "f4"), np.int8(5)))


def test_the_spec_is_inferred_once_and_also_for_an_empty_part():
    dataset = Dataset.from_source(source := Squares())
    assert dataset.take(0).element_spec == dataset.shuffle(4).element_spec
    assert source.asked == list(range(8))
    assert list(Dataset.from_source([]).global_shuffle().batch(2)) == []


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("data.h5", "from_files reads a path"),
        (iter([1]), "from_generator"),
        ({1, 2}, "from_generator"),
        ({"train": [1]}, r"such as source\['train'\]"),
        ({1: "a", 2: "b"}, "has the key 2"),
    ],
)
def test_what_has_no_positions_is_refused(source, words):
    with pytest.raises(hr.ArgumentTypeError, match=words):
        Dataset.from_source(source)


def test_a_dict_with_positions_for_keys():
    assert list(Dataset.from_source({1: "b", 0: "a"})) == ["a", "b"]


def test_a_source_that_has_changed_its_length_is_no_bad_item():
    dataset = Dataset.from_source(items := [1, 2, 3]).ignore_errors()
    items.pop()
    with pytest.raises(hr.ArgumentError, match=r"had 3 items .* has 2 now"):
        list(dataset)


def state_of(source):
    iterator = iter(Dataset.from_source(source).global_shuffle(0))
    next(iterator)
    return iterator.state_dict()


def test_a_state_notices_another_source():
    def load(state, source, **options):
        iter(Dataset.from_source(source).global_shuffle(0)).load_state_dict(state, **options)

    load(state_of(Squares()), Squares(bad={1}))
    load(state_of([{"a": 1, "b": object()}]), ({"b": object(), "a": 1},))
    with pytest.raises(hr.StateError, match=r"from_source\(length=40\).*length=41"):
        load(state_of(Squares()), Squares(41), check_files=False)
    for one, other in [(Squares(), Batched()), ([1, 2], [2, 1]), (np.ones(3), np.zeros(3))]:
        with pytest.raises(hr.StateError, match=r"another source.*check_files=False"):
            load(state_of(one), other)
        load(state_of(one), other, check_files=False)


def test_pickles_hold_the_source_once_and_plans_keep_it():
    items = [bytes([n]) * 10_000 for n in range(20)]
    dataset = Dataset.from_source(items).skip(1).global_shuffle(0).take(9).shard(2, 0)
    assert len(pickled := pickle.dumps(dataset)) < 220_000
    loaded = Dataset.from_json(dataset.to_json(), allow_code=True)
    assert list(pickle.loads(pickled)) == list(loaded) == list(dataset)


def test_explain_and_profile():
    dataset = Dataset.from_source(Squares()).global_shuffle(0).batch(4)
    assert "replay" not in dataset.explain()
    assert [stage.rows for stage in dataset.profile().stages][-2:] == [40, 10]


def test_a_snapshot_is_of_one_source():
    class Locked(Squares):
        def __init__(self, bad):
            super().__init__(3, bad)
            self.lock = threading.Lock()

    assert [list(Dataset.from_source([n]).snapshot("kept")) for n in (1, 2)] == [[1], [2]]
    kept = [Dataset.from_source(Locked({n})).ignore_errors().snapshot("kept") for n in (1, 2)]
    assert list(map(numbers, kept)) == [[0, 2], [0, 1]]


def test_from_tensor_slices_uses_it():
    assert numbers(Dataset.from_tensor_slices(source := Squares()).take(2)) == source.asked
    pairs = Dataset.from_tensor_slices({"item": Squares(3), "y": [4, 5, 6]})
    assert (pairs[2]["item"]["n"], pairs[2]["y"]) == (2, 6)
    with pytest.raises(hr.SpecError, match=r"lengths \[2, 3\]"):
        Dataset.from_tensor_slices((Squares(3), [1, 2]))
