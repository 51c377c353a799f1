"""TensorFlow's values as arguments and results, and its global seed."""

import subprocess
import sys

import numpy as np
import pytest
from tensorflow_parity.libraries import assert_same, cases, tf

import headrace as hr

PAIR = tf.Variable([1, 2])
SPARSE = tf.SparseTensor([[0, 1], [2, 0]], [5, 6], [3, 2])
VALUE = tf.compat.v1.SparseTensorValue(
    np.array([[0, 1], [2, 0]]), np.array([5, 6]), np.array([3, 2])
)


def count(n):
    return tf.Variable(n, dtype=tf.int64)


def mixture(lib, weights):
    return lib.Dataset.sample_from_datasets(
        [lib.Dataset.range(2), lib.Dataset.range(5, 8)], weights
    )


@cases(
    counts=lambda lib: lib.Dataset.range(count(9)).skip(count(1)).take(tf.constant(7, tf.int64)),
    sizes=lambda lib: (
        lib.Dataset.range(9).repeat(count(2)).shard(count(2), count(1)).batch(count(2))
    ),
    flag=lambda lib: lib.Dataset.range(5).batch(2, tf.constant(True)),
    variable=lambda lib: lib.Dataset.range(2).map(lambda _: PAIR),
    slices_of_a_variable=lambda lib: lib.Dataset.from_tensor_slices(PAIR),
    sparse=lambda lib: lib.Dataset.from_tensors((SPARSE, {"a": VALUE})),
    sparse_slices=lambda lib: lib.Dataset.from_tensor_slices((SPARSE, VALUE)),
    ragged_slices=lambda lib: lib.Dataset.from_tensor_slices(tf.ragged.constant([[1], [2, 3]])),
    sparse_result=lambda lib: lib.Dataset.range(2).map(lambda x: (x, VALUE)),
    prefetch=lambda lib: lib.Dataset.range(3).prefetch(None),
)
def test_an_argument(build):
    assert_same(build, spec=False, cardinality=False)


@pytest.mark.parametrize("sizes", [[1, 0], [0, 2], [3, 0, 0, 1], tf.constant([2, 0], tf.int64)])
@pytest.mark.parametrize("rows", [0, 4, 5])
def test_rebatch_to_empty_batches(sizes, rows):
    assert_same(
        lambda lib: lib.Dataset.from_tensor_slices(np.ones((rows, 3))).batch(4).rebatch(sizes)
    )


def test_weights():
    for weights in tf.constant([0.0, 1.0]), tf.Variable([0.0, 1.0]), [tf.constant(0.0), count(1)]:
        assert list(mixture(hr, weights)) == [5, 6, 7]
    assert_same(lambda lib: mixture(lib, [0.0, 0.0]), cardinality=False)
    assert len(mixture(hr, [0, 0])) == 0


def test_variables_as_results():
    total, layers = tf.Variable(0), pytest.importorskip("keras").Variable(2.0)
    made = hr.Dataset.range(2).map(lambda _: (total.assign_add(1), layers))
    assert repr(list(made)) == repr([(np.int32(n), np.float32(2)) for n in (1, 2)])


@pytest.mark.parametrize("given", [SPARSE, VALUE])
def test_the_other_sources_of_sparse_tensors(given):
    ours = hr.SparseTensor(*VALUE)
    rows = [hr.Dataset.from_sparse_tensor_slices(each) for each in (given, ours)]
    assert [part.tolist() for row in rows[0] for part in row] == [
        part.tolist() for row in rows[1] for part in row
    ]
    spec = tf.SparseTensorSpec([3, 2], np.asarray(given.values).dtype)
    made = hr.Dataset.from_generator(lambda: [given], output_signature=spec).get_single_element()
    assert made.to_dense().tolist() == ours.to_dense().tolist()


SEEDED = """
import headrace as hr

def orders():
    return [list(hr.Dataset.range(20).shuffle(20)) for _ in range(2)]

assert orders() != orders()
import keras, tensorflow as tf
assert orders() != orders()
for seed in (tf.random.set_seed, keras.utils.set_random_seed):
    one, again, other = (seed(n) or orders() for n in (1, 1, 2))
    assert one == again != other and one[0] != one[1]

# As where TensorFlow is not installed.
one, again = (seed(1) or tf.random.set_seed(None) or orders() for _ in range(2))
assert one == again
"""


def test_a_global_seed_fixes_an_unseeded_shuffle():
    assert subprocess.run([sys.executable, "-c", SEEDED], check=False).returncode == 0
