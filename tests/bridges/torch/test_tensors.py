"""What each kind of value becomes."""

from collections import namedtuple
from datetime import date
from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import headrace as hr
from headrace.bridges._torch.tensors import tensors_of

D = hr.Dataset
Pair = namedtuple("Pair", "x y")


def only(value):
    (element,) = D.from_tensors(value).to_torch()
    return element


def test_tensors_share_the_memory_of_their_arrays():
    for array in (np.ones((4, 3), np.float32)[:, ::2], np.ones(3, ml_dtypes.bfloat16)):
        assert tensors_of(array).data_ptr() == array.ctypes.data


@pytest.mark.parametrize(
    "dtype",
    [
        *("bool", "uint8", "int8", "uint16", "uint32", "uint64", "int64"),
        *("float16", "float64", "complex64", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
    ],
)
def test_dtypes_are_kept(dtype):
    array = np.array([1, 0, 1]).astype(dtype)
    whole, single = only((array, array[0]))
    assert whole.dtype == single.dtype == getattr(torch, dtype)
    assert (whole.tolist(), single.tolist()) == ([1, 0, 1], 1)


def test_int32_becomes_int64():
    sparse = hr.SparseTensor([[0]], [1], [1])
    values = (1, [1], np.array([1], ">i4"), sparse, torch.ones(1, dtype=torch.int32))
    assert {tensor.dtype for tensor in only(values)} == {torch.int64}


def test_the_readmes_job_feeds_cross_entropy(tmp_path):
    for name in ("flat", "steep"):
        (tmp_path / name).mkdir()
        for n in range(2):
            np.savetxt(tmp_path / name / f"{n}.txt", np.ones((3, 5)))
    ds = hr.table_dataset_from_directory(tmp_path, batch_size=64, columns=[1, 2, 3, 4], seed=0)
    ((tables, labels),) = ds.prefetch(2).to_torch()
    loss = torch.nn.functional.cross_entropy(tables.mean(dim=1), labels)
    assert loss.item() == pytest.approx(np.log(4))


def test_arrays_that_torch_cannot_share_are_copied():
    numbers = np.arange(6.0)
    one_row = numbers.reshape(1, 6)[::-1]
    packed = np.array([(0, 1.5), (0, 2.5)], "u1,f8")["f1"]
    frozen = np.frombuffer(numbers.tobytes())
    for array in (numbers[::-1], one_row, numbers.astype(">f8"), packed, frozen):
        tensor = tensors_of(array)
        assert tensor.tolist() == array.tolist()
        assert tensor.data_ptr() != array.ctypes.data


def test_writing_to_a_tensor_does_not_reach_the_source():
    source = D.from_tensor_slices(np.ones((4, 2)))
    for dataset in (source, source.batch(2), source.batch(2).cache()):
        data = dataset.to_torch()
        for _ in range(3):
            assert all(tensor.add_(1).eq(2).all() for tensor in data)


def test_nests_are_kept_and_other_values_pass():
    other = {"none": None, "price": Decimal("1.50"), "day": date(2020, 1, 2), "name": b"a"}
    found = only(Pair(np.array([[b"a"], [b"b"]]), other))
    assert type(found) is Pair
    assert found == ([[b"a"], [b"b"]], other)


def test_times_become_nanoseconds():
    found = only((np.array(["1970-01-02"], "M8[D]"), np.timedelta64(3, "ms")))
    assert [tensor.tolist() for tensor in found] == [[86400 * 10**9], 3 * 10**6]


@pytest.mark.parametrize("workers", [0, 1])
def test_sparse_tensors_stay_sparse(workers):
    sparse = hr.SparseTensor([[1, 2], [0, 1]], [7.0, 8.0], [2, 3])
    with torch.sparse.check_sparse_tensor_invariants():
        (found,) = DataLoader(D.from_tensors(sparse).to_torch(), None, num_workers=workers)
    assert found.is_sparse
    np.testing.assert_array_equal(found.to_dense(), sparse.to_dense())


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.array(["9999-01-01"], "M8[D]"), "nanoseconds cannot hold"),
        (np.ones(2, ml_dtypes.int4), "no dtype for int4"),
        (hr.SparseTensor([[0]], [b"a"], [2]), "no dtype for object"),
        (D.range(3), "flat_map"),
    ],
)
def test_a_value_with_no_tensor_names_its_field(value, cause):
    with pytest.raises(hr.SpecError, match=rf"field \[1\]\['x'\] cannot become a tensor.*{cause}"):
        only((0, {"x": value}))


def test_there_is_a_length_only_where_it_is_known():
    known, unknown = D.range(7).batch(2), D.range(7).filter(lambda x: x > 2)
    assert isinstance(known.to_torch(), IterableDataset)
    assert len(known.to_torch()) == len(DataLoader(known.to_torch(), None)) == 4
    assert not hasattr(unknown.to_torch(), "__len__")
    assert not hasattr(known.repeat().to_torch(), "__len__")
    assert list(unknown.to_torch()) == list(DataLoader(unknown.to_torch(), None)) == [3, 4, 5, 6]


@pytest.mark.parametrize(
    "load",
    [
        lambda ds: ds.to_torch(),
        lambda ds: DataLoader(ds.to_torch(), batch_size=None, num_workers=2),
        lambda ds: ds.to_dataloader(),
        lambda ds: ds.to_dataloader(num_workers=2),
    ],
    ids=["to_torch", "DataLoader", "to_dataloader", "to_dataloader with workers"],
)
def test_a_ragged_tensor_is_jagged(load):
    batches = D.range(7).map(lambda n: np.full((n // 3, 2), n, np.int32)).ragged_batch(3)
    found = list(load(batches))
    assert {(batch.layout, batch.dtype) for batch in found} == {(torch.jagged, torch.int64)}
    rows = [[row.tolist() for row in batch.unbind()] for batch in found]
    assert rows == [batch.to_list() for batch in batches]


def test_ragged_tensors_that_no_jagged_one_can_hold():
    assert only(hr.RaggedTensor(["a", "b"], [0, 0, 2])) == [[], [b"a", b"b"]]
    nested = D.from_tensors({"x": hr.RaggedTensor(hr.RaggedTensor([1], [0, 1, 1]), [0, 2])})
    with pytest.raises(hr.SpecError, match=r"\['x'\].*one ragged axis.*to_tensor"):
        list(nested.to_torch())
    [dense] = nested.map(lambda row: row["x"].to_tensor()).to_torch()
    assert dense.tolist() == [[[1], [0]]]
