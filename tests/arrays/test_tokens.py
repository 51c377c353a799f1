import gzip
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from arrays.reading import assert_refused, assert_rows
from numpy.lib.stride_tricks import sliding_window_view

import headrace as hr
from headrace.testing import check_format

pytestmark = pytest.mark.usefixtures("small_groups")


def write(path, ids, header=b""):
    if ".npy" in path:
        np.save("whole", ids)
    content = Path("whole.npy").read_bytes() if ".npy" in path else header + ids.tobytes()
    Path(path).write_bytes(gzip.compress(content) if path.endswith(".gz") else content)
    return path


SUFFIXES = pytest.mark.parametrize("suffix", [".bin", ".bin.gz", ".npy", ".npy.gz"])


@SUFFIXES
@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i4", "u4", ">u4", "i8", "u8"])
@pytest.mark.parametrize("stride", [None, 1, 150])
def test_windows_lie_within_each_file(suffix, dtype, stride):
    top = min(np.iinfo(dtype).max, 2**31 - 1)
    files = [(top - np.arange(size) % 250).astype(dtype) for size in (311, 8, 0, 9)]
    paths = [write(f"{n}{suffix}", ids, b"abc") for n, ids in enumerate(files)]
    windows = [sliding_window_view(ids, 9)[:: stride or 9] for ids in files if len(ids) >= 9]
    dataset = hr.TokenDataset(paths, 9, dtype=dtype, stride=stride, header_bytes=3)
    assert_rows(dataset, np.concatenate(windows).astype(np.int32))


@SUFFIXES
def test_it_passes_the_check_of_a_format(suffix):
    paths = [write(f"{size}{suffix}", np.arange(size, dtype="u2")) for size in (300, 2, 77)]
    check_format(partial(hr.TokenDataset, length=5, dtype="uint16", stride=4), paths)


def test_overlapping_windows_share_no_memory():
    write("a.bin", np.arange(6, dtype="i4"))
    first, second = hr.TokenDataset("a.bin", 4, dtype="int32", stride=2)
    first[:] = 0
    assert second.tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize(("dtype", "id"), [("u4", 2**31), ("i8", -(2**31) - 1), (">u8", 2**63)])
def test_an_id_that_does_not_fit_costs_its_window(dtype, id):
    write("a.npy", np.array([0, 1], dtype)), write("b.npy", np.array([2, 3, 4, id, 6, 7], dtype))
    dataset = hr.TokenDataset("?.npy", 2)
    assert_refused(dataset, rf"b.npy, row 1 \(counting from 0\): the token id {id} does not fit")
    assert [ids.tolist() for ids in dataset.ignore_errors()] == [[0, 1], [2, 3], [6, 7]]
    check_format(partial(hr.TokenDataset, length=2), "?.npy")


def test_a_raw_file_needs_a_dtype_whatever_its_name():
    np.arange(4, dtype="u2").tofile("raw.npy")
    assert_refused(hr.TokenDataset("raw.npy", 4), "with dtype=", hr.ArgumentError)
    assert_rows(hr.TokenDataset("raw.npy", 4, dtype="uint16"), np.arange(4, dtype="i4")[None])


@pytest.mark.parametrize("path", ["a.bin", "a.bin.gz"])
def test_half_a_token_is_refused(path):
    write(path, np.arange(9, dtype="u1"))
    assert_refused(hr.TokenDataset(path, 2, dtype="u2"), "9 bytes are not .* whole uint16 tokens")
    assert_refused(hr.TokenDataset(path, 2, dtype="u1", header_bytes=10), "a header of 10")


def test_a_npy_file_must_hold_tokens():
    np.save("a", np.arange(4, dtype="u4"))
    assert_refused(hr.TokenDataset("a.npy", 2, dtype="u2"), "holds uint32", hr.ArgumentError)
    for array in np.zeros(4), np.zeros((2, 2), int):
        np.save("b", array)
        assert_refused(hr.TokenDataset("b.npy", 2), "NpyDataset")
    Path("c.npy").write_bytes(Path("a.npy").read_bytes()[:-4])
    assert_refused(hr.TokenDataset("c.npy", 2), "cut short")


def test_a_zip_of_arrays_is_not_taken_for_tokens():
    np.savez("a", ids=np.arange(9), more=np.arange(9))
    assert_refused(hr.TokenDataset("a.npz", 2, dtype="u1"), "this zip holds 2 files")


@pytest.mark.parametrize(
    "wrong",
    [{"length": 0}, {"stride": 0}, {"header_bytes": -1}, {"dtype": "f4"}, {"length": 2**40}],
)
def test_arguments_are_checked_at_once(wrong):
    with pytest.raises(hr.ArgumentError, match=next(iter(wrong))):
        hr.TokenDataset("a.bin", **{"length": 2} | wrong)
