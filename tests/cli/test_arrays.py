import gzip
import os
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest


@pytest.mark.parametrize("shape", [(5,), (5, 2), (5, 2, 3)])
def test_an_array_keeps_its_shape(report, output, shape):
    np.save("a", array := np.arange(np.prod(shape), dtype=">i2").reshape(shape))
    Path("unnamed").write_bytes(gzip.compress(Path("a.npy").read_bytes()))
    for path in "a.npy", "unnamed":
        found = report("inspect", path)
        assert (found["format"], found["shape"], found["dtype"]) == ("npy", list(shape), "int16")
        assert found["call"] == f"hr.NpyDataset({path!r})"
    assert report("head", "a.npy", "-n2")["rows"] == array[:2].reshape(2, -1).tolist()
    assert report("head", "a.npy", "-n0")["rows"] == []
    assert report("stats", "a.npy")["rows"] == 5
    output("convert", "a.npy", "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), array.astype("i2"), strict=True)


def test_a_matrix_is_a_table(output):
    np.save("a", [[1, 2], [3, 4]])
    output("convert", "a.npy", "a.txt")
    assert np.loadtxt("a.txt").tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("path", ["a.npz", "a.h5"])
def test_named_arrays_are_columns_and_inspect_finds_those_that_fit(report, output, error, path):
    arrays = {"x": np.arange(6.0).reshape(3, 2), "name": np.array([b"a", b"b", b"c"]), "k": [1]}
    np.savez("a", **arrays)
    with h5py.File("a.h5", "w") as file:
        file.update(arrays)
    assert "--columns name,x" in error("head", path)
    found = report("inspect", path)
    assert found["shape"] == [3]
    assert found["call"].endswith("columns=['name', 'x'])")
    assert report("head", path, "--columns=x,name", "-n1")["rows"] == [[[0, 1], "a"]]
    output("convert", path, "b.parquet", "--columns=x")
    assert pq.read_table("b.parquet")["x"].to_pylist() == arrays["x"].tolist()


def test_tokens_are_chosen_by_their_length(report, output, error):
    np.arange(7, dtype="u2").tofile("a.bin")
    flags = "a.bin", "--length=3", "--stride=2", "--dtype=uint16"
    assert report("inspect", *flags)["shape"] == [3, 3]
    assert report("head", *flags, "-n2")["rows"] == [[0, 1, 2], [2, 3, 4]]
    output("convert", *flags, "b.npy")
    assert np.load("b.npy")[2].tolist() == [4, 5, 6]
    assert "--dtype" in error("inspect", "a.bin", "--length=3")
    assert "--length" in error("inspect", "a.bin", "--format=tokens")


def test_a_folder_is_arrays_only_if_all_its_files_are(report):
    os.makedirs("data/one")
    np.save("data/one/a", [1, 2]), np.save("data/b", [3])
    assert report("inspect", "data")["shape"] == [3]
    os.remove("data/one/a.npy")
    Path("data/one/a.txt").write_text("1 2\n")
    assert report("inspect", "data")["format"] == "classes"
