"""A `tf.function` gets tensors, and may do what it could in tf.data."""

import pickle
import subprocess
import sys
from collections import namedtuple
from functools import partial

import numpy as np
import pytest
from tensorflow_parity.libraries import HEADRACE, assert_same, cases, tf

import headrace as hr

WORDS = ["b a", "c", "", "a a\0 d", "é"]
TABLE = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "c"], [1, 2]), -1)
keras = pytest.importorskip("keras")
Pair = namedtuple("Pair", "x y")


def words(lib):
    return lib.Dataset.from_tensor_slices(WORDS)


def unknown_spec(dataset):
    return dataset.map(lambda x: x)


def shaped(word):
    word.set_shape([])
    return word


def upper(word):
    made = tf.numpy_function(bytes.upper, [word], tf.string)
    made.set_shape([])
    return made


def branching(word):
    if tf.strings.length(word) > 1:
        word = word + "!"
    return word


NEEDING_TENSORS = {
    "table": TABLE.lookup,
    "set_shape": shaped,
    "prefix": lambda word: "dir/" + word,
    "suffix": lambda word: word + ".txt",
    "dtype": lambda word: tf.zeros([], word.dtype),
}


@pytest.mark.parametrize("before", [lambda ds: ds, unknown_spec])
@pytest.mark.parametrize(
    "fn",
    [
        *NEEDING_TENSORS.values(),
        upper,
        branching,
        lambda word: tf.strings.split(word),
        lambda word: [word, 1, 2.5],
        lambda word: {"b": [word, word], "a": Pair(None, "text")},
    ],
)
def test_a_function_of_strings(fn, before):
    assert_same(lambda lib: before(words(lib)).map(tf.function(fn)))


def lookup_layer():
    return keras.layers.TextVectorization(vocabulary=["a", "b"])


def sparse(lib):
    return words(lib).batch(2).map(tf.function(lambda w: tf.strings.split(w).to_sparse()))


def ragged(lib):
    split = tf.function(lambda w: tf.strings.bytes_split(tf.strings.split(w)))
    return words(lib).batch(2).map(split)


def numbers(lib):
    return lib.Dataset.range(7)


@cases(
    sparse=lambda lib: sparse(lib).map(tf.function(lambda s: (tf.sparse.to_dense(s), s))),
    ragged=lambda lib: ragged(lib).map(tf.function(lambda r: (r.to_tensor(), r + "x"))),
    nests=lambda lib: lib.Dataset.from_tensor_slices(
        ({"b": [1], "a": [2.0]}, Pair([3], ["c"]))
    ).map(tf.function(lambda d, p: (p.y, d["a"], d, p))),
    no_strings=lambda lib: words(lib).map(tf.function(tf.strings.split)).map(tf.function(tf.size)),
    doubles=lambda lib: lib.Dataset.from_tensor_slices(np.array([0.1, 3])).map(tf.function(tf.abs)),
    partial=lambda lib: numbers(lib).map(partial(tf.function(lambda x, k: x * k), k=3)),
    signature=lambda lib: (
        numbers(lib).batch(3).map(tf.function(lambda x: x + 1, [tf.TensorSpec([None], tf.int64)]))
    ),
    parallel=lambda lib: numbers(lib).map(tf.function(lambda x: x * x), 2),
    filter=lambda lib: words(lib).filter(tf.function(lambda w: TABLE.lookup(w) < 0)),
    scan=lambda lib: words(lib).scan("", tf.function(lambda s, w: (s + w, "<" + s))),
    flat_map=lambda lib: words(lib).flat_map(
        tf.function(lambda w: lib.Dataset.from_tensor_slices(tf.strings.split("x " + w)))
    ),
    tensorflows_dataset=lambda lib: numbers(lib).flat_map(tf.function(tf.data.Dataset.range)),
    window=lambda lib: numbers(lib).window(3).flat_map(tf.function(lambda w: w.batch(3))),
    failing=lambda lib: (
        numbers(lib)
        .map(tf.function(lambda x: tf.debugging.check_numerics(1 / (x % 3), "")))
        .ignore_errors()
    ),
)
def test_a_pipeline(build):
    assert_same(build)


def test_a_keras_layer_on_strings():
    layer = lookup_layer()
    assert_same(lambda lib: words(lib).batch(2).map(tf.function(lambda w: layer(w))))


@pytest.mark.parametrize(("before", "expected"), [(lambda ds: ds, 1), (unknown_spec, 2)])
def test_it_is_traced_once_for_a_spec(before, expected):
    shapes = []

    @tf.function
    def lengths(batch):
        shapes.append(batch.shape)
        return tf.strings.length(batch)

    lines = hr.Dataset.from_tensor_slices([[f"line {n}"] for n in range(300)]).rebatch([1, 2, 7])
    measured = before(lines).map(lengths)
    for _ in range(2):
        assert sum(batch.sum() for batch in measured) == 2290
    assert len(shapes) == expected
    assert shapes[-1].as_list() == [None]


def test_variables_and_random_ops_are_live():
    count = tf.Variable(0)
    made = hr.Dataset.range(3).map(
        tf.function(lambda _: (count.assign_add(1), tf.random.uniform([])))
    )
    assert made.element_spec == (hr.TensorSpec((), np.int32), hr.TensorSpec((), np.float32))
    counts, draws = zip(*made, *made, strict=True)
    assert counts == (1, 2, 3, 4, 5, 6)
    assert len(set(draws)) == 6


def test_the_other_ways_to_call_it():
    double, rows = tf.function(lambda x: x * 2), hr.Dataset.range(4)
    assert list(rows.map(double, vectorized=True)) == [0, 2, 4, 6]
    assert list(pickle.loads(pickle.dumps(rows.map(double)))) == [0, 2, 4, 6]
    assert words(hr).reduce("", tf.function(lambda s, w: s + w)) == "".join(WORDS).encode()
    noisy = rows.random_map(tf.function(lambda x, rng: x + rng.integers(2**30)), seed=0)
    assert len(set(noisy)) == 4


def test_its_fingerprint_stays_as_it_is_traced():
    doubled = hr.Dataset.range(3).map(tf.function(lambda x: x * 2))
    before = doubled.fingerprint()
    assert list(doubled) == [0, 2, 4]
    assert before == doubled.fingerprint()
    assert before != hr.Dataset.range(3).map(tf.function(lambda x: x * 3)).fingerprint()


def test_an_error_of_the_trace_is_raised_as_it_is():
    with pytest.raises(AttributeError, match="numpy") as caught:
        list(words(hr).map(tf.function(lambda word: word.numpy())))
    assert not any("decorate" in note for note in caught.value.__notes__)


@pytest.mark.parametrize("name", [*NEEDING_TENSORS, "sparse", "layer", "numpy_function"])
def test_a_plain_function_that_needs_tensors_is_told_to_be_decorated(name):
    failing = {
        "sparse": lambda: sparse(hr).map(tf.sparse.to_dense),
        "layer": lambda: words(hr).map(keras.Sequential([lookup_layer()])),
        "numpy_function": lambda: words(hr).map(upper),
    }
    dataset = failing[name]() if name in failing else words(hr).map(NEEDING_TENSORS[name])
    with pytest.raises(Exception, match=r"decorate it with @tf\.function"):
        list(dataset)


def test_another_error_is_not():
    with pytest.raises(ValueError, match="invalid literal") as caught:
        list(words(hr).map(lambda word: int(word)))
    assert len(caught.value.__notes__) == 1


def test_it_may_change_its_dict():
    def split(row):
        row["x"] += 1
        return row, row.pop("y")

    def build(lib):
        rows = lib.Dataset.from_tensor_slices({"x": [1, 2], "y": [0, 1]})
        return rows.map(tf.function(split) if lib is HEADRACE else split)

    assert_same(build)


def test_map_keeps_the_values_that_variables_have():
    settings, made = {}, []
    for settings["k"] in 1, 2:
        made.append(hr.Dataset.range(1).map(tf.function(lambda x: x + settings["k"])))
    late = hr.Dataset.range(1).map(tf.function(lambda x: x + settings["late"]))
    settings["late"] = 3
    assert [list(dataset) for dataset in (*made, late)] == [[1], [2], [3]]


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @tf.function
    def scale(self, x):
        return x * self.factor


def test_a_method_keeps_its_object(tmp_path):
    def scaled(factor):
        scaler = Scaler(factor)
        return unknown_spec(hr.Dataset.range(1, 2)).map(scaler.scale)

    for factor in 2, 3:
        assert list(scaled(factor).snapshot(tmp_path)) == [factor]
        assert list(pickle.loads(pickle.dumps(scaled(factor)))) == [factor]


def test_a_lambda_resumes():
    doubled = hr.Dataset.range(3).map(tf.function(lambda x: x * 2))
    next(first := iter(doubled))
    (second := iter(doubled)).load_state_dict(first.state_dict())
    assert list(second) == [2, 4]


def draw(_):
    return tf.random.uniform([], dtype=tf.float64)


@pytest.fixture
def global_seed():
    tf.random.set_seed(1)
    yield
    tf.random.set_seed(None)


def test_inner_datasets_have_their_own_draws(global_seed):
    shared, rows = tf.function(draw), hr.Dataset.range(3)
    assert len(set(rows.flat_map(lambda _: rows.map(shared)))) == 9
    assert len(set(rows.flat_map(lambda _: rows.map(tf.function(draw))))) == 9


def test_a_loader_has_no_workers_and_new_draws_in_each_epoch(global_seed):
    pytest.importorskip("torch")
    with pytest.warns(UserWarning, match="num_workers is left out"):
        loader = hr.Dataset.range(4).map(tf.function(draw)).batch(1).to_dataloader(num_workers=2)
    assert len({each.item() for _ in range(2) for each in loader}) == 8


FORKING = """
import tensorflow as tf, torch, headrace as hr

tf.random.set_seed(1)
draws = hr.Dataset.range(4).map(tf.function(lambda _: tf.random.uniform([], dtype=tf.float64)))
next(iter(draws))
loader = torch.utils.data.DataLoader(draws.to_torch(), num_workers=2)
assert len({each.item() for _ in range(2) for each in loader}) == 8
"""


@pytest.mark.slow
def test_forked_workers_have_their_own_draws():
    assert subprocess.run([sys.executable, "-c", FORKING], check=False).returncode == 0
