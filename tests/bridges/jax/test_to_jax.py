import json
import subprocess
import sys
import threading
from collections import namedtuple
from decimal import Decimal

import jax
import ml_dtypes
import numpy as np
import pytest
from jax.experimental.sparse import BCOO
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import headrace as hr
from headrace.bridges import _jax
from headrace.bridges._jax import _enable_x64

Pair = namedtuple("Pair", "x y")


def over(*spec, shape=(4,)):
    mesh = Mesh(np.reshape(jax.devices(), shape), ("data", "model")[: len(shape)])
    return NamedSharding(mesh, PartitionSpec(*spec))


def one(element, sharding=None):
    [moved] = hr.Dataset.from_tensors(element).to_jax(sharding)
    return moved


def lists(batches):
    return [batch.tolist() for batch in batches]


def shuffled():
    return hr.Dataset.range(40).shuffle(40, seed=0).batch(8)


def test_nests_are_kept():
    got = one({"z": Pair(np.ones((2, 3), np.float32), None), "a": (np.int32(3), True)})
    assert list(got) == ["z", "a"]
    assert type(got["z"]) is Pair
    assert got["z"].y is None
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(got))
    assert lists(jax.tree.leaves(got)) == [3, True, [[1] * 3] * 2]


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i2", "u4", "f2", "f4", "c8", ">i4", ml_dtypes.bfloat16]
)
def test_dtypes_are_kept(dtype):
    array = np.array([0, 1, 100]).astype(dtype)
    got = one(array)
    assert isinstance(got, jax.Array)
    assert (got.dtype.name, got.tolist()) == (array.dtype.name, array.tolist())


@pytest.mark.parametrize("sharded", [False, True])
def test_large_batches_at_any_address(sharded):
    rows = np.arange(32 * 9001, dtype=np.float32).reshape(32, 9001)
    batches = hr.Dataset.from_tensor_slices(rows).batch(4).to_jax(over("data") if sharded else None)
    np.testing.assert_array_equal(np.concatenate(list(batches)), rows, strict=True)


@pytest.mark.parametrize("lacking", [(jax, "device_put"), (_jax, "xla_client")])
def test_either_way_to_the_default_device_gives_the_same_array(lacking, monkeypatch):
    rows = np.arange(12, dtype=np.float32).reshape(3, 4)
    arrays = (rows, rows.T, rows[::-1], rows[:0], np.array(True))
    expected = jax.device_put(arrays)
    monkeypatch.setattr(*lacking, None)
    for got, same in zip(one(arrays), expected, strict=True):
        assert (got.aval, got.sharding, got.committed) == (same.aval, same.sharding, False)
        assert got.tolist() == same.tolist()


def test_a_transfer_guard_finds_no_implicit_transfer(capfd):
    jax.config.update("jax_transfer_guard_host_to_device", "log")
    try:
        assert one(np.ones(2, np.float32)).tolist() == [1, 1]
    finally:
        jax.config.update("jax_transfer_guard_host_to_device", None)
    assert "host-to-device" not in capfd.readouterr().err


def test_epochs_and_length():
    plain, moved = shuffled(), shuffled().to_jax()
    assert lists(moved.iterator(epoch=1)) == lists(plain.iterator(epoch=1))
    first, second = lists(moved), lists(moved)
    assert first == lists(plain) != second == lists(plain)
    assert len(moved) == 5
    unknown = plain.filter(lambda _: True).to_jax()
    assert unknown
    with pytest.raises(TypeError, match="length"):
        len(unknown)


def test_each_device_holds_its_slice():
    batch = next(iter(hr.Dataset.range(16).batch(8).to_jax(over("data"))))
    held = {shard.device: shard.data.tolist() for shard in batch.addressable_shards}
    assert [held[device] for device in jax.devices()] == [[0, 1], [2, 3], [4, 5], [6, 7]]


def test_a_nest_of_shardings():
    rows, last = np.arange(8, dtype=np.float32), jax.devices()[-1]
    element = {"pair": (rows, rows), "deep": (rows, {"w": 1.0}), "free": rows}
    got = one(element, {"free": None, "pair": over("data"), "deep": [last, over()]})
    assert got["pair"][0].sharding == got["pair"][1].sharding == over("data")
    assert got["deep"][0].devices() == {last}
    assert got["deep"][1]["w"].sharding == over()
    assert not got["free"].committed


def test_a_jax_array_from_a_function_is_sharded_too():
    [got] = hr.Dataset.range(1).map(lambda _: jax.numpy.arange(4)).to_jax(over("data"))
    assert got.sharding == over("data")


def test_bad_shardings():
    with pytest.raises(TypeError, match="NamedSharding"):
        shuffled().to_jax(PartitionSpec("data"))
    with pytest.raises(ValueError, match=r"mirror field \['a'\].*\[0, 1\].*none"):
        one({"a": 1}, {"a": (None, None)})
    with pytest.raises(hr.SpecError, match=r"field \[1\], of shape \(\), does not fit"):
        one((np.ones(4), 1), over("data"))
    with pytest.raises(hr.SpecError, match=r"shape \(2, 3\), does not fit"):
        one(np.ones((2, 3)), over("data", "model", shape=(2, 2)))


@pytest.mark.parametrize(("shape", "count"), [((4,), 4), ((2, 2), 2)])
def test_a_short_batch_comes_after_the_good_ones(shape, count):
    ds = hr.Dataset.from_tensor_slices({"x": np.arange(11)}).batch(4)
    batches = iter(ds.to_jax(over("data", shape=shape)))
    assert [next(batches)["x"].tolist() for _ in range(2)] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    with pytest.raises(hr.SpecError, match=rf"\['x'\].* 3 .* {count} devices.*drop_remainder"):
        next(batches)


def test_a_readers_error_keeps_its_place(tmp_path):
    (tmp_path / "t.txt").write_text("1 2\n3 4\n5 oops\n7 8\n")
    rows = iter(hr.TableDataset(tmp_path / "t.txt").to_jax())
    assert lists([next(rows), next(rows)]) == [[1, 2], [3, 4]]
    with pytest.raises(hr.FormatError, match=r"t\.txt:3"):
        next(rows)
    assert lists(rows) == [[7, 8]]


@pytest.mark.parametrize(
    "value", [np.int64(2**31), np.int64(-(2**31) - 1), np.uint64(2**32), np.float64(-1e39)]
)
def test_what_32_bits_cannot_hold_is_refused(value):
    element = {"id": np.array([0, value], value.dtype)}
    with pytest.raises(hr.SpecError, match=rf"\['id'\] holds the {value.dtype}.*jax_enable_x64"):
        one(element)
    with _enable_x64(True):
        assert one(element)["id"].tolist() == [0, value]


def test_what_32_bits_can_hold_is_narrowed():
    floats = np.array([0.1, np.inf, np.nan, 1e-60])
    got = one((np.array([-(2**31), 2**31 - 1]), floats, np.zeros(0, np.int64)))
    assert got[0].tolist() == [-(2**31), 2**31 - 1]
    np.testing.assert_array_equal(got[1], floats.astype(np.float32), strict=True)
    assert got[2].dtype == np.int32


def test_the_default_device_is_the_consumers():
    with jax.default_device(jax.devices()[2]):
        assert one(1.0).devices() == {jax.devices()[2]}


@pytest.mark.parametrize(
    "leaf",
    [b"a", np.array([b"a"], object), np.datetime64("2020"), np.timedelta64(1, "s"), Decimal(1)],
)
def test_other_leaves_stay_on_the_host(leaf):
    kept, moved = one((leaf, np.ones(4)), over("data"))
    assert (type(kept), kept) == (type(leaf), leaf)
    assert isinstance(moved, jax.Array)


@pytest.mark.parametrize("sharded", [False, True])
def test_sparse(sharded):
    sparse = hr.SparseTensor([[0, 1], [3, 2], [3, 0]], [1.5, 2.5, 3.5], [4, 3])
    got = one(sparse, over("data") if sharded else None)
    assert isinstance(got, BCOO)
    assert got.todense().tolist() == sparse.to_dense().tolist()
    assert len(got.data.devices()) == (4 if sharded else 1)
    with pytest.raises(hr.SpecError, match="indices"):
        one(hr.SparseTensor([[2**31]], [1.0], [2**32]))


def test_the_next_batch_moves_while_this_one_is_in_use(monkeypatch):
    moved, put = threading.Semaphore(0), _jax._put_dense
    monkeypatch.setattr(_jax, "_put_dense", lambda *given: (put(*given), moved.release())[0])
    with iter(hr.Dataset.counter().batch(4).to_jax()) as batches:
        assert not moved.acquire(timeout=0)
        next(batches)
        assert all(moved.acquire(timeout=30) for _ in range(3))
        assert not moved.acquire(timeout=0.05)


@pytest.mark.parametrize("step", range(6))
def test_a_state_is_of_what_was_received(step):
    with iter(shuffled().to_jax()) as batches:
        for _ in range(step):
            next(batches)
    state = json.loads(json.dumps(batches.state_dict()))
    plain = shuffled()
    rest, following = lists(plain)[step:], lists(plain)
    for other in shuffled().to_jax(over("data")), shuffled():
        resumed = iter(other)
        resumed.load_state_dict(state)
        assert (lists(resumed), lists(other)) == (rest, following)


def test_nothing_overwrites_a_batch():
    """On the CPU, JAX uses NumPy's memory in place where that is aligned."""
    spare = np.zeros(1024 + 16, np.float32)
    buffer = spare[-spare.ctypes.data % 64 // 4 :][:1024]

    def refill(number):
        buffer[:] = number
        return buffer

    for ds in (
        hr.Dataset.range(20).map(refill),
        hr.Dataset.from_generator(lambda: map(refill, range(20))),
    ):
        assert [batch[0] for batch in map(np.asarray, list(ds.to_jax()))] == list(range(20))


def test_donating_a_batch_leaves_the_cache_alone():
    rows = np.ones((8, 1024), np.float32)
    cached = hr.Dataset.from_tensor_slices(rows).cache().to_jax()
    double = jax.jit(lambda x: 2 * x, donate_argnums=0)
    for _ in range(3):
        assert [np.asarray(double(row)).max() for row in cached] == [2] * 8


def test_building_starts_no_backend_and_leaving_early_is_quiet():
    script = """
import headrace as hr
batches = hr.Dataset.counter().batch(4).to_jax()
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
left_open = iter(batches)
next(left_open)
plain = iter(hr.Dataset.counter().map(lambda x: x, 2).batch(4).prefetch(2))
next(plain)
assert xla_bridge.backends_are_initialized()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_optional_becomes_its_value():
    full, empty = one((hr.Optional.from_value(3), hr.Optional.empty(hr.TensorSpec((), np.int32))))
    assert isinstance(full, jax.Array)
    assert (full, empty) == (3, None)


def test_rows_that_were_not_batched_say_so():
    with pytest.raises(hr.SpecError, match=r"Call batch\(\)"):
        one(3, over("data"))


def test_an_old_jax_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(jax, "__version_info__", (0, 5, 3))
    with pytest.raises(hr.MissingPackageError, match=r"needs jax 0\.6\.2 or later"):
        hr.Dataset.range(2).to_jax()


def test_a_ragged_tensor_is_refused_until_it_is_dense():
    batches = hr.Dataset.range(1, 3).map(np.arange).ragged_batch(2)
    with pytest.raises(hr.SpecError, match=r"is ragged.*to_tensor"):
        list(batches.to_jax())
    [dense] = batches.map(hr.RaggedTensor.to_tensor).to_jax()
    assert dense.tolist() == [[0, 0], [0, 1]]
