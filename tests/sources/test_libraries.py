"""The containers of PyTorch, Hugging Face, pandas, Arrow and h5py, beside their own items."""

import io
import os
import pickle
import shutil
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset, random_split

import headrace as hr
from headrace import Dataset
from headrace.testing import assert_resumes


class Opaque:
    """The same items, through `[]` alone."""

    def __init__(self, length, item):
        self.length, self.item = length, item

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.item(index)


def shown(dataset):
    return [repr(element) for element in dataset]


def assert_gives(source, item=None):
    dataset = Dataset.from_source(source)
    expected = Dataset.from_source(Opaque(len(source), item or source.__getitem__))
    assert shown(dataset) == shown(expected)
    assert shown(dataset.global_shuffle(0)) == shown(expected.global_shuffle(0))
    assert shown(pickle.loads(pickle.dumps(dataset))) == shown(expected)
    assert dataset.element_spec == expected.element_spec


def accepts(one, other):
    try:
        state = iter(Dataset.from_source(one)).state_dict()
        iter(Dataset.from_source(other)).load_state_dict(state)
    except hr.StateError as error:
        assert "another source" in str(error)  # noqa: PT017
        return False
    return True


def pairs(start=0, stop=30):
    y = torch.arange(start, stop)
    return TensorDataset(y[:, None] * torch.ones(3), y)


class Doubled(TensorDataset):
    def __getitem__(self, index):
        return tuple(2 * tensor for tensor in super().__getitem__(index))


TORCH = {
    "tensors": pairs,
    "bfloat16": lambda: TensorDataset(torch.arange(9, dtype=torch.bfloat16)),
    "with gradients": lambda: TensorDataset(torch.ones(4, 2, requires_grad=True)),
    "a subclass": lambda: Doubled(*pairs().tensors),
    "a subset": lambda: Subset(pairs(), [5, 3, 3, 29]),
    "negative indices": lambda: Subset(pairs(), [-1, 0]),
    "indices in a tensor": lambda: Subset(pairs(), torch.tensor([2, 1])),
    "a subset by key": lambda: Subset({"a": 1, "b": 2}, ["b"]),
    "a subset by label": lambda: Subset(pd.Series([7, 8], [1, 0]), [0, 1]),
    "concatenated": lambda: ConcatDataset([pairs(), pairs(0, 0), Subset(pairs(50, 60), [9, 1])]),
    "of several kinds": lambda: pairs(0, 5) + Doubled(*pairs().tensors) + pairs(7, 9),
    "a tensor": lambda: torch.arange(12).reshape(4, 3).T,
}


@pytest.mark.parametrize("name", TORCH)
def test_pytorch_datasets(name):
    assert_gives(TORCH[name]())


def test_batches_are_those_of_a_dataloader():
    source = Opaque(10, lambda n: {"x": torch.full((2,), n / 3), "y": n, "w": n / 7, "s": str(n)})
    ours = Dataset.from_source(source).batch(4).to_dataloader()
    for found, expected in zip(ours, DataLoader(source, 4), strict=True):
        assert list(found.pop("s")) == expected.pop("s")
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_an_index_beyond_a_subsets_dataset_is_one_error():
    assert [y for _, y in Dataset.from_source(Subset(pairs(), [1, 30, 2])).ignore_errors()] == [
        1,
        2,
    ]


def test_an_iterable_dataset_is_refused():
    with pytest.raises(hr.ArgumentTypeError, match="from_generator"):
        Dataset.from_source(Dataset.range(3).to_torch())


def test_a_state_notices_another_random_split():
    def part(seed):
        return random_split(pairs(), [20, 10], torch.Generator().manual_seed(seed))[0]

    assert accepts(part(0), part(0))
    assert not accepts(part(0), part(1))
    assert not accepts(pairs(0, 3) + pairs(3, 9), pairs(3, 9) + pairs(0, 3))


class Noisy:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 16

    def __getitem__(self, index):
        return index, os.getpid(), self.rng.random()


def test_workers_fetch_their_own_items_with_their_own_draws():
    batches = Dataset.from_source(Noisy()).global_shuffle(0).batch(2)
    index, process, noise = map(torch.cat, zip(*batches.to_dataloader(num_workers=2), strict=True))
    assert index.tolist() == list(Dataset.range(16).global_shuffle(0))
    assert len(set(process.tolist()) - {os.getpid()}) == 2
    assert len(set(noise.tolist())) == 16


def table(datasets, rows=50):
    value, listed = datasets.Value, datasets.List
    columns = {
        "label": (datasets.ClassLabel(names=["a", "b"]), lambda n: n % 2),
        "small": (value("int8"), lambda n: -n),
        "score": (value("float32"), lambda n: n / 4),
        "flag": (value("bool"), lambda n: n % 3 == 0),
        "text": (value("string"), lambda n: "é" * (n % 4)),
        "long": (value("large_string"), str),
        "ids": (listed(value("int32")), lambda n: list(range(n, n + 1 + n % 5))),
        "large": (datasets.LargeList(value("uint16")), lambda n: [n] * (1 + n % 2)),
        "vector": (listed(value("float64"), length=2), lambda n: [n, n / 2]),
    }
    features = datasets.Features({name: feature for name, (feature, _) in columns.items()})
    cells = {name: list(map(cell, range(rows))) for name, (_, cell) in columns.items()}
    return datasets.Dataset.from_dict(cells, features)


def on_disk(datasets, source, folder="saved"):
    source.map(writer_batch_size=7).save_to_disk(folder, num_shards=3)
    return datasets.load_from_disk(folder)


CHANGES = {
    "as it is": lambda d, ds: ds,
    "on disk": on_disk,
    "a range of chunks": lambda d, ds: on_disk(d, ds).select(range(3, 41)),
    "shuffled": lambda d, ds: ds.shuffle(seed=0).filter(lambda row: row["small"] % 7),
    "joined": lambda d, ds: d.concatenate_datasets([ds.select(range(9, 20)), ds]),
    "some columns": lambda d, ds: ds.with_format(None, ["ids", "text"]),
    "for PyTorch": lambda d, ds: ds.shuffle(seed=1).with_format("torch"),
    "for NumPy": lambda d, ds: ds.with_format("numpy"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_hugging_face_columns(datasets, name, monkeypatch):
    source = CHANGES[name](datasets, table(datasets))
    assert_gives(source, lambda n: source.__getitems__([n])[0])
    monkeypatch.setattr(datasets.Dataset, "_getitem", None)
    assert_resumes(Dataset.from_source(source).global_shuffle(0).padded_batch(8))


def test_hugging_face_items(datasets):
    def png(shade):
        Image.new("L", (2, 2), shade).save(file := io.BytesIO(), "PNG")
        return {"bytes": file.getvalue(), "path": None}

    for column in [1, None], [[1], [None]], [[[1]], [[2, 3]]], [{"a": 1}] * 2, [[{"a": "b"}]] * 2:
        source = datasets.Dataset.from_dict({"x": column})
        assert shown(Dataset.from_source(source)) == shown(Dataset.from_source(list(source)))
    assert_gives(table(datasets).with_transform(lambda batch: {"n": batch["small"]}))
    assert_gives(table(datasets).with_format("pandas"), table(datasets).__getitem__)
    images = datasets.Dataset.from_dict({"x": [png(1), {"bytes": b"bad", "path": None}, png(3)]})
    images = Dataset.from_source(images.cast_column("x", datasets.Image()))
    shades = images.map(lambda row: row["x"].getpixel((0, 0))).ignore_errors()
    assert next(iter(shades.batch(3))).tolist() == [1, 3]


def test_hugging_face_columns_that_are_empty(datasets):
    features = datasets.Features(
        ids=datasets.List(datasets.Value("int32")), text=datasets.Value("string")
    )
    source = datasets.Dataset.from_dict({"ids": [[], []], "text": ["", ""]}, features)
    batch = Dataset.from_source(source).batch(2)[0]
    assert (batch["ids"].shape, batch["text"].tolist()) == ((2, 0), ["", ""])
    assert list(Dataset.from_source(source.select([]))) == []


def test_hugging_face_objects_in_from_tensor_slices(datasets):
    source = table(datasets)
    assert Dataset.from_tensor_slices(source)[3]["small"] == -3
    assert Dataset.from_tensor_slices((source["long"], source["small"]))[3] == ("3", -3)
    with pytest.raises(hr.ArgumentTypeError, match=r"source\['train'\]"):
        Dataset.from_source(datasets.DatasetDict(train=source))
    with pytest.raises(hr.ArgumentTypeError, match="from_generator"):
        Dataset.from_source(source.to_iterable_dataset())


def test_a_state_knows_a_hugging_face_dataset_by_its_rows(datasets):
    source = table(datasets)
    saved = on_disk(datasets, source)
    assert saved._fingerprint != source._fingerprint
    assert accepts(source, saved)
    assert accepts(source.shuffle(seed=0), saved.shuffle(seed=0).flatten_indices())
    assert accepts(source, source.with_format("torch"))
    assert not accepts(source.shuffle(seed=0), source.shuffle(seed=1))
    assert not accepts(source, source.map(lambda row: {"long": row["long"].replace("49", "")}))


def test_pandas_goes_by_position():
    frame = pd.DataFrame(
        {
            "x": np.arange(3, dtype="f4"),
            "n": [1, 2, 2**60],
            "text": ["a", None, "c"],
            "maybe": pd.array([1, None, 3], "Int64"),
            "kind": pd.Categorical(["u", "v", "u"]),
            "ids": [[1], [2, 3], [4]],
        },
        index=[2, 0, 0],
    )
    rows = [
        {"x": np.float32(0), "n": 1, "text": "a", "maybe": 1, "kind": "u", "ids": [1]},
        {"x": np.float32(1), "n": 2, "text": None, "maybe": None, "kind": "v", "ids": [2, 3]},
        {"x": np.float32(2), "n": 2**60, "text": "c", "maybe": 3, "kind": "u", "ids": [4]},
    ]
    assert shown(Dataset.from_source(frame)) == shown(Dataset.from_source(rows))
    assert_gives(frame.n, lambda at: rows[at]["n"])
    assert not accepts(frame, frame[::-1])
    with pytest.raises(hr.ArgumentError, match="column 'n' twice"):
        Dataset.from_source(frame[["n", "n"]])


def test_arrow_goes_by_row():
    rows = [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]
    assert_gives(pa.Table.from_pylist(rows), rows.__getitem__)
    assert_gives(pa.array([5, 6]), [5, 6].__getitem__)


@pytest.fixture
def hdf5():
    with h5py.File("data.h5", "w") as file:
        file["x"] = file["twin"] = np.arange(60, dtype="f4").reshape(20, 3)
        file["swapped"] = np.arange(20, dtype=">i2")
        file.create_dataset("zipped", data=np.arange(4000), chunks=(1000,), compression="gzip")
        file["text"] = ["a", "bc"]
        file["fixed"] = np.array([b"a", b"bc"])
        file["pairs"] = np.array([(1, 2.5), (3, 4.5)], [("a", "i4"), ("b", "f8")])
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))[:] = [[1], [2, 3]]
    with h5py.File("data.h5") as file:
        yield file


@pytest.mark.parametrize("name", ["x", "swapped", "text", "fixed", "pairs", "ragged"])
def test_h5py_datasets(hdf5, name):
    assert_gives(hdf5[name])


def test_h5py_in_forked_workers(hdf5):
    rows = Dataset.from_source(hdf5["zipped"]).global_shuffle(0).batch(500)
    found = torch.cat(list(rows.to_dataloader(num_workers=2)))
    assert found.tolist() == list(Dataset.range(4000).global_shuffle(0))


def test_a_bad_chunk_costs_only_its_rows(hdf5):
    chunk = hdf5["zipped"].id.get_chunk_info(1)
    with open(shutil.copy("data.h5", "bad.h5"), "r+b") as file:
        os.pwrite(file.fileno(), bytes(16), chunk.byte_offset + 8)
    rows = Dataset.from_source(h5py.File("bad.h5")["zipped"]).skip(990).take(20)
    assert list(rows.ignore_errors()) == list(range(990, 1000))


def test_a_closed_file_is_no_bad_item(hdf5):
    rows, copied = Dataset.from_source(hdf5["x"]), Dataset.from_tensor_slices(hdf5["x"])
    hdf5.close()
    assert len(list(copied)) == 20
    with pytest.raises(hr.ArgumentError, match="HDF5 file was closed"):
        list(rows.ignore_errors())


def test_a_state_knows_an_h5py_dataset_by_file_name_and_rows(hdf5):
    os.mkdir("moved")
    assert accepts(hdf5["x"], h5py.File(shutil.copy("data.h5", "moved"))["x"])
    assert not accepts(hdf5["x"], hdf5["twin"])
    assert not accepts(hdf5["x"], h5py.File(shutil.copy("data.h5", "other.h5"))["x"])
    with open("data.h5", "rb") as file:
        content = file.read()
    assert accepts(*(h5py.File(io.BytesIO(content))["x"] for _ in range(2)))


def test_a_snapshot_notices_other_data(datasets):
    def kept(source):
        return repr(list(Dataset.from_source(source).snapshot("kept")))

    found = [kept(table(datasets, 3)), kept(table(datasets, 3).shuffle(seed=0))]
    for row in 1, 3:  # Neither is among the rows that a state compares.
        with h5py.File("data.h5", "w") as file:
            file["x"] = np.arange(90) == row
        with h5py.File("data.h5") as file:
            found += kept(file["x"]), kept(Subset(file["x"], [1, 3]))
    assert len(set(found)) == 6


def test_from_tensor_slices_loads_a_small_h5py_dataset_once_and_names_from_source():
    with h5py.File("large.h5", "w") as file:
        small = file.create_dataset("small", (8, 1 << 20), "u1")
        large = file.create_dataset("large", (65, 1 << 20), "u1")
        tracemalloc.start()
        assert len(Dataset.from_tensor_slices(small)) == 8
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10 << 20
        with pytest.raises(hr.ArgumentError, match=r"65 MiB .* Use from_source"):
            Dataset.from_tensor_slices({"x": large})
        assert Dataset.from_source(large)[-1].shape == (1 << 20,)
