import datetime as dt
import gc
import subprocess
import sys
import threading
import time
import weakref
from collections import namedtuple
from contextlib import nullcontext
from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import headrace as hr
from headrace import Dataset
from headrace.bridges.tensorflow import _layout, _passes

Pair = namedtuple("Pair", "z a")
DAY = 86400 * 10**9


def read(dataset):
    return list(dataset.as_numpy_iterator())


def attempts(dataset):
    found, elements = [], iter(dataset)
    while True:
        try:
            found.append(tf.nest.map_structure(lambda t: t.numpy().tolist(), next(elements)))
        except tf.errors.OpError as error:
            found.append(error)
        except StopIteration:
            return found


def generated(rows, spec=None):
    return Dataset.from_generator(lambda: iter(rows), output_signature=spec)


def test_nests_dtypes_and_static_shapes_are_kept():
    data = {
        "pair": Pair(np.arange(300).reshape(50, 2, 3), np.arange(50) % 2 == 0),
        "text": (np.array([b"a\0", b"", b"\xff", "é", b"x"] * 10, object),),
        "brain": np.arange(50).astype(ml_dtypes.bfloat16),
        "half": np.arange(50, dtype=np.float16),
        "complex": np.arange(50) * 1j,
    }
    ours = Dataset.from_tensor_slices(data)
    expected = tf.data.Dataset.from_tensor_slices(
        data | {"text": (tf.constant([b"a\0", b"", b"\xff", "é".encode(), b"x"] * 10),)}
    )
    for one, other in [
        (ours, expected),
        (ours.map(lambda row: row), expected),
        (ours.batch(8), expected.batch(8)),
        (ours.batch(8, drop_remainder=True), expected.batch(8, drop_remainder=True)),
    ]:
        crossed = one.to_tensorflow()
        assert crossed.element_spec == other.element_spec
        assert crossed.cardinality() == other.cardinality()
        np.testing.assert_equal(read(crossed), read(other))


def test_cardinality_may_be_infinite_unknown_or_zero():
    endless = Dataset.range(2).repeat().to_tensorflow()
    assert endless.cardinality() == tf.data.INFINITE_CARDINALITY
    assert read(endless.take(5)) == [0, 1, 0, 1, 0]
    unknown = Dataset.range(5).filter(lambda x: x > 2).to_tensorflow()
    assert unknown.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert read(unknown) == [3, 4]
    empty = Dataset.range(0).to_tensorflow()
    assert (len(empty), read(empty)) == (0, [])


@pytest.mark.parametrize("shape", [(None, None), None])
def test_ragged_shapes_cross_in_blocks(shape, monkeypatch):
    rows = [
        (np.arange(n % 7 * (n % 3)).reshape(n % 7, n % 3), np.array([b"w"] * (n % 4), object), n)
        for n in range(300)
    ]
    if shape is None:
        rows[5] = (np.int64(4), *rows[5][1:])
    spec = (
        hr.TensorSpec(shape, np.int64),
        hr.TensorSpec((None,), hr.string),
        hr.TensorSpec((), np.int32),
    )
    sizes, pack = [], _layout.Layout.pack
    monkeypatch.setattr(_passes, "_BLOCK_SECONDS", 60)
    monkeypatch.setattr(_layout.Layout, "pack", lambda s, b: sizes.append(len(b)) or pack(s, b))
    crossed = generated(rows, spec).to_tensorflow()
    assert crossed.element_spec[0] == tf.TensorSpec(shape, tf.int64)
    found = read(crossed)
    np.testing.assert_equal(found, rows)
    assert [row[0].shape for row in found] == [row[0].shape for row in rows]
    assert len(sizes) < 10


def test_large_batches_with_scalars_and_strings_beside_them():
    data = np.random.default_rng(0).random((70, 500, 5), np.float32)
    batches = Dataset.from_tensor_slices(data).batch(32).enumerate()
    crossed = batches.map(lambda n, x: (n, x[:, ::-1], b"end\0", "é")).to_tensorflow()
    assert crossed.element_spec[1].shape.as_list() == [None, 500, 5]
    expected = [(n, data[32 * n : 32 * n + 32, ::-1], b"end\0", "é".encode()) for n in range(3)]
    np.testing.assert_equal(read(crossed), expected)


def test_large_elements_keep_their_keys_and_values_and_are_checked():
    big = np.arange(1 << 16, dtype=np.float32).reshape(256, 256)
    good = {"z": big, "a": Pair(big.T, big[::-1])}
    odd = [
        good | {"z": big[1:]},
        good | {"z": big.astype(np.int32)},
        good | {"a": (big, big)},
        good | {"more": big},
    ]
    rows = [good] * 20 + [dict(reversed(good.items())), *odd]
    elements = iter(Dataset.range(len(rows)).map(rows.__getitem__).to_tensorflow())
    for _ in range(21):
        got = next(elements)
        assert (list(got), type(got["a"])) == (["z", "a"], Pair)
        np.testing.assert_equal(tf.nest.map_structure(np.asarray, got), good)
    for _ in odd:
        with pytest.raises(tf.errors.OpError, match="does not fit the dataset's spec"):
            next(elements)


def test_large_arrays_of_a_type_that_changes_are_converted():
    crossed = Dataset.from_tensors(np.full(1 << 16, 65535, np.uint16)).to_tensorflow()
    np.testing.assert_array_equal(*read(crossed), np.full(1 << 16, 65535, np.int32), strict=True)


def test_sparse_tensors():
    rows = Dataset.range(7).map(
        lambda n: hr.SparseTensor([[k] for k in range(n)], np.full(n, n, np.uint16), [9])
    )
    for ours, shape in [(rows, [9]), (rows.batch(3), [None, 9])]:
        crossed = ours.to_tensorflow()
        assert crossed.element_spec == tf.SparseTensorSpec(shape, tf.int32)
        np.testing.assert_equal(read(crossed.map(tf.sparse.to_dense)), [t.to_dense() for t in ours])


@pytest.mark.parametrize("batched", [False, True])
def test_the_type_rules_hold_for_rows_and_batches(batched):
    def row(n):
        return {
            "short": np.uint16(65535),
            "long": np.full(2, 2**32 - 1, np.uint32),
            "price": Decimal("123.40"),
            "date": dt.date(1970, 1, 1 + int(n)),
            "moments": np.array([dt.datetime(1970, 1, 1 + int(n))], object),
            "day": np.datetime64(int(n), "D"),
        }

    ours = Dataset.range(5).map(row)
    crossed = ours.batch(2).to_tensorflow().unbatch() if batched else ours.to_tensorflow()
    assert {name: spec.dtype for name, spec in crossed.element_spec.items()} == {
        "short": tf.int32,
        "price": tf.string,
        **dict.fromkeys(["long", "date", "moments", "day"], tf.int64),
    }
    same = {"short": 65535, "long": [2**32 - 1] * 2, "price": b"123.4"}
    expected = [same | {"date": n * DAY, "moments": [n * DAY], "day": n * DAY} for n in range(5)]
    np.testing.assert_equal(read(crossed), expected)


def test_dates_in_memory_and_times_of_several_units():
    dates = Dataset.from_tensor_slices([dt.date(1970, 1, 2), dt.date(1969, 12, 31)])
    assert read(dates.to_tensorflow()) == [DAY, -DAY]
    times = Dataset.range(40).map(lambda n: np.datetime64(1, "D" if n < 20 else "ns"))
    assert read(times.to_tensorflow()) == [DAY] * 20 + [1] * 20


def test_a_declared_spec_runs_nothing_until_it_is_read():
    calls = []
    spec = hr.TensorSpec((), hr.string)
    texts = Dataset.from_tensor_slices(["a"]).map(calls.append, output_signature=spec)
    assert texts.to_tensorflow().element_spec.dtype == tf.string
    assert calls == []


def test_what_makes_no_tensor_is_refused_by_name():
    with pytest.raises(ValueError, match=r"uint64, which field \['id'\]"):
        Dataset.from_tensors({"id": np.uint64(1)}).to_tensorflow()
    for rows in ([{"a": 1, "b": None}], [{"b": 1}, {"b": None}]):
        with pytest.raises(RuntimeError, match=r"field \['b'\] holds None"):
            generated(rows).to_tensorflow()
    with pytest.raises(hr.SpecError, match=r"is dataset of int64.*flat_map"):
        Dataset.range(4).window(2).to_tensorflow()
    with pytest.raises(hr.SpecError, match=r"field \[0\] is optional of int32"):
        Dataset.from_tensors((hr.Optional.from_value(1),)).to_tensorflow()


@pytest.mark.parametrize("read", [list, read])
@pytest.mark.parametrize("odd", [np.array(["a", None], object), np.array([0, "NaT"], "M8[s]")])
def test_a_missing_value_that_the_spec_hides_is_a_runtime_error(odd, read):
    crossed = Dataset.from_tensor_slices({"x": odd}).to_tensorflow()
    with pytest.raises(RuntimeError, match=r"^field \['x'\] holds N.*with filter$"):
        read(crossed)


def test_a_name_that_is_not_utf8_keeps_the_message(tmp_path):
    (path := tmp_path / "b\udcff.txt").write_text("1 2\n" * 30 + "1 x\n")
    with pytest.raises(tf.errors.OpError, match=r"b\\udcff\.txt:31"):
        read(hr.TableDataset(path).to_tensorflow())


def test_ragged_tensors_cross():
    returned = Dataset.range(2).map(lambda _: tf.ragged.constant([["a"], []]))
    assert [rows.to_list() for rows in returned.to_tensorflow()] == [[[b"a"], []]] * 2
    grids = Dataset.range(7).map(lambda n: (np.full((n % 3, n, 2), n, np.uint16), n))
    batches = grids.ragged_batch(3, drop_remainder=True)
    crossed = batches.to_tensorflow()
    assert crossed.element_spec[0] == tf.RaggedTensorSpec([3, None, None, 2], tf.int32, 2)
    assert [x.to_list() for x, _ in crossed] == [x.to_list() for x, _ in batches]


def test_a_late_none_names_its_field():
    late = Dataset.range(30).map(lambda n: {"x": None if n == 20 else n})
    found = attempts(late.to_tensorflow())
    assert "field ['x'] holds None" in found.pop(20).message
    assert "expected to contain 30" in found.pop().message
    assert found == [{"x": n} for n in range(30) if n != 20]


@pytest.mark.parametrize(
    ("odd", "shown"),
    [(np.zeros(3, np.float32), "float32[3]"), (np.zeros(2), "float64[2]"), ("text", "string[]")],
)
def test_an_element_that_does_not_fit_costs_only_itself(odd, shown):
    ours = Dataset.range(40).map(lambda n: {"x": odd if n == 30 else np.full(2, n, np.float32)})
    found = attempts(ours.to_tensorflow().take(39))
    message = found.pop(30).message
    assert f"field ['x']: expected float32[2], got {shown}" in message
    assert "output_signature=" in message
    assert found == [{"x": [n, n]} for n in range(40) if n != 30]


def test_a_readers_error_keeps_its_place_and_follows_the_good_rows(tmp_path):
    path = tmp_path / "tablé.txt"
    path.write_text("".join("1 oops\n" if n == 500 else f"{n} 0\n" for n in range(600)))
    found = attempts(hr.TableDataset(path).to_tensorflow())
    assert f"{path}:501" in found.pop(500).message
    assert found == [[n, 0] for n in range(600) if n != 500]


def test_tensorflows_ignore_errors_ends_although_the_length_was_promised():
    crossed = Dataset.range(12).map(lambda n: n if n != 9 else 1 // 0)
    assert read(crossed.to_tensorflow().ignore_errors()) == [*range(9), 10, 11]


def test_each_pass_is_the_next_epoch_and_building_uses_none():
    def shuffled():
        return Dataset.range(20).shuffle(20, seed=1).map(lambda n: (n, str(n)))

    twin = shuffled()
    epochs = [[n for n, _ in twin] for _ in range(4)]
    crossed = shuffled().to_tensorflow().map(lambda n, _: n)
    assert [read(crossed), read(crossed)] == epochs[:2]
    assert read(crossed.repeat(2)) == epochs[2] + epochs[3]
    assert epochs[0] != epochs[1]


def test_a_slow_function_does_not_run_far_ahead():
    calls = []

    def slow(n):
        calls.append(n)
        time.sleep(0.011)
        return n

    ours = Dataset.range(1000).map(slow, output_signature=hr.TensorSpec((), np.int64))
    assert read(ours.to_tensorflow().take(3)) == [0, 1, 2]
    assert len(calls) == 3


def test_a_function_is_traced_once_for_each_spec_and_captures_nothing():
    @tf.function
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for x in dataset:
            result += tf.reduce_sum(x)
        return result

    first = Dataset.range(5).to_tensorflow()
    assert total(first) == 10
    assert total(Dataset.range(9).filter(lambda n: n > 6).to_tensorflow()) == 15
    assert total.experimental_get_tracing_count() == 1
    assert total.get_concrete_function(first).captured_inputs == []
    assert total(Dataset.range(4).batch(3).to_tensorflow()) == 6
    assert total.experimental_get_tracing_count() == 2


def test_it_can_be_built_inside_a_function():
    ours = Dataset.range(5)
    total = tf.function(lambda: ours.to_tensorflow().reduce(np.int64(0), tf.add))
    assert total() == 10
    gc.collect()
    assert total() == 10


def test_what_is_made_from_it_keeps_it_alive_and_no_longer():
    ours = Dataset.range(4).map(lambda n: n + 1)
    plan = weakref.ref(ours._node)
    # Its result has no Python reference to its argument.
    derived = tf.function(lambda dataset: dataset.batch(2))(ours.to_tensorflow())
    del ours
    gc.collect()
    elements = iter(derived)
    del derived
    gc.collect()
    assert [batch.numpy().tolist() for batch in elements] == [[1, 2], [3, 4]]
    del elements
    gc.collect()
    assert plan() is None


@pytest.mark.parametrize("within", [nullcontext, tf.GradientTape])
def test_a_dropped_iterator_stops_our_threads(within):
    closed = threading.Event()

    def endless():
        try:
            while True:
                yield 1
        finally:
            closed.set()

    ours = Dataset.from_generator(endless, output_signature=hr.TensorSpec((), np.int32))
    crossed = ours.prefetch(2).to_tensorflow()
    with within():
        elements = iter(crossed)
        next(elements)
    assert not closed.is_set()
    del elements
    assert closed.wait(10)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("deterministic", True),
        ("experimental_symbolic_checkpoint", True),
        ("experimental_external_state_policy", tf.data.experimental.ExternalStatePolicy.IGNORE),
    ],
)
def test_a_checkpoint_that_would_restart_the_pass_is_refused(option, value, tmp_path):
    setattr(options := tf.data.Options(), option, value)
    rows = Dataset.range(9).map(lambda n: np.full(1 << 15, n))
    elements = iter(rows.to_tensorflow().with_options(options))
    next(elements)
    with pytest.raises((tf.errors.FailedPreconditionError, tf.errors.UnimplementedError)):
        tf.train.Checkpoint(elements=elements).write(tmp_path / "saved")
    assert next(elements)[0] == 1


def test_graph_mode():
    with tf.Graph().as_default():
        crossed = Dataset.range(3).batch(2).map(lambda x: {"x": x}).to_tensorflow()
        batch = tf.compat.v1.data.make_one_shot_iterator(crossed).get_next()
        assert batch["x"].shape.as_list() == [None]
        del crossed
        gc.collect()
        with tf.compat.v1.Session() as session:
            assert [session.run(batch)["x"].tolist() for _ in range(2)] == [[0, 1], [2]]
            with pytest.raises(tf.errors.OutOfRangeError):
                session.run(batch)


def test_a_missing_tensorflow_says_what_to_install():
    code = "import sys, headrace as hr; sys.modules['tensorflow'] = None\n"
    code += "hr.Dataset.range(1).to_tensorflow()"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install tensorflow" in result.stderr
