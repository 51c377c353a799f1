"""Strategies within this process. test_remote.py has a worker in another."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pytest
import tensorflow as tf

import headrace as hr
from headrace.bridges.tensorflow import distribute


@pytest.fixture(scope="module")
def two():
    """Devices cannot be added once TensorFlow runs, so the second replica's is only a name."""
    return tf.distribute.MirroredStrategy(
        ["/device:CPU:0", "/device:CPU:1"], tf.distribute.ReductionToOneDevice()
    )


def parts(value):
    return [part.numpy().tolist() for part in value.values]


def shuffled():
    return hr.Dataset.range(12).shuffle(12, seed=0).batch(4, drop_remainder=True)


@pytest.mark.parametrize(
    "make",
    [
        tf.distribute.get_strategy,
        lambda: tf.distribute.OneDeviceStrategy("/cpu:0"),
        lambda: tf.distribute.MirroredStrategy(["/cpu:0"]),
    ],
)
def test_one_replica_gets_the_whole_batch(make):
    strategy = make()
    batches = distribute(hr.Dataset.range(5).batch(3), strategy)

    @tf.function(input_signature=[batches.element_spec])
    def step(batch):
        return strategy.run(lambda x: 2 * x, (batch,))

    assert [step(batch).numpy().tolist() for batch in batches] == [[0, 2, 4], [6, 8]]


def test_epochs_length_and_spec(two):
    plain, batches = shuffled(), distribute(shuffled(), two)
    assert len(batches) == 3
    for _ in range(2):
        assert list(map(parts, batches)) == [batch.reshape(2, 2).tolist() for batch in plain]
    iterator = batches.iterator(epoch=7)
    batch = next(iterator)
    assert parts(batch) == next(plain.iterator(epoch=7)).reshape(2, 2).tolist()
    assert batches.element_spec == iterator.element_spec == tf.type_spec_from_value(batch)


def test_sizes_that_vary_are_traced_once(two):
    ds = hr.Dataset.range(1, 7).map(np.arange, output_signature=hr.TensorSpec([None], np.int64))
    batches = distribute(ds.padded_batch(4), two)

    @tf.function(input_signature=[batches.element_spec])
    def step(batch):
        return two.run(tf.shape, (batch,))

    assert [parts(step(batch)) for batch in batches] == [[[2, 4]] * 2, [[1, 6]] * 2]
    assert step.experimental_get_tracing_count() == 1


def test_the_type_rules_hold(two):
    row = np.uint16(9), Decimal("1.50"), dt.date(1970, 1, 2), b"a\0", "é"
    [batch] = distribute(hr.Dataset.range(2).map(lambda _: row).batch(2), two)
    expected = [9, b"1.5", 86400 * 10**9, b"a\0", "é".encode()]
    assert list(map(parts, batch)) == [[[value]] * 2 for value in expected]
    assert batch[0].values[0].dtype == tf.int32


def test_sparse_rows_may_be_empty_or_out_of_order(two):
    sparse = hr.SparseTensor([[3, 0], [2, 1]], [b"a", b"b"], [4, 2])
    [batch] = distribute(hr.Dataset.from_tensors(sparse), two)
    assert [part.indices.numpy().tolist() for part in batch.values] == [[], [[1, 0], [0, 1]]]
    assert [part.shape for part in batch.values] == [(2, 2)] * 2


def test_ragged_rows_are_cut_among_replicas(two):
    batches = distribute(hr.Dataset.range(4).map(np.arange).ragged_batch(4, True), two)
    [batch] = batches
    assert [part.to_list() for part in batch.values] == [[[], [0]], [[0, 1], [0, 1, 2]]]
    assert batches.element_spec.is_compatible_with(batch)


def test_a_short_batch_comes_after_the_good_ones(two):
    batches = iter(distribute(hr.Dataset.from_tensor_slices({"x": [1, 2, 3]}).batch(2), two))
    assert parts(next(batches)["x"]) == [[1], [2]]
    with pytest.raises(hr.SpecError, match=r"\['x'\].* 1 .* 2 replicas.*drop_remainder"):
        next(batches)


def test_an_element_that_does_not_fit(two):
    ds = hr.Dataset.range(100).map(lambda n: {"x": np.zeros((2, 1 + (n == 99)))})
    with pytest.raises(hr.SpecError, match=r"\['x'\].*output_signature="):
        list(distribute(ds, two))


@pytest.mark.parametrize(
    ("ds", "message"),
    [
        (hr.Dataset.range(9).batch(3, drop_remainder=True), "3 does not divide among 2"),
        (hr.Dataset.range(9), "Call batch"),
        (hr.Dataset.from_tensors(([1, 2], [1, 2, 3, 4])), r"\[0\] has 2 rows.*\[1\] has 4"),
    ],
)
def test_what_cannot_be_cut(two, ds, message):
    with pytest.raises(hr.SpecError, match=message):
        list(distribute(ds, two))


def test_iterating_in_a_function_is_refused(two):
    batches = distribute(shuffled(), two)
    iterator = iter(batches)
    for use in lambda: next(iterator), lambda: list(batches), iterator.get_next_as_optional:
        with pytest.raises(ValueError, match="Loop in Python"):
            tf.function(use, autograph=False)()


def test_bad_arguments(two):
    with pytest.raises(TypeError, match="headrace Dataset"):
        distribute(tf.data.Dataset.range(4), two)
    with pytest.raises(TypeError, match=r"tf\.distribute\.Strategy"):
        distribute(shuffled(), "mirrored")
