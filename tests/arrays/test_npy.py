import gzip
import io
import os
import pickle
import threading
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from arrays.reading import assert_refused, assert_rows, groups_of, numbers

import headrace as hr
from headrace.testing import check_format

pytestmark = pytest.mark.usefixtures("small_groups")


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def header(shape, descr="<f4"):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


def saved(way, array, name="a"):
    """The path, and what its rows are."""
    if way in ("savez", "savez_compressed"):
        getattr(np, way)(name, x=array, y=np.arange(len(array)))
        return f"{name}.npz", lambda x: {"x": x, "y": np.arange(len(array))}
    Path(name + way).write_bytes(npy(array) if way == ".npy" else gzip.compress(npy(array)))
    return name + way, lambda x: x


WAYS = pytest.mark.parametrize("way", [".npy", ".npy.gz", "savez", "savez_compressed"])


@WAYS
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("f4", (3, 2)), (">i8", ()), (">f2", (5,)), ("?", (1, 7)), (">c8", (2,)), (">M8[s]", (2,))],
)
def test_rows_are_numpys(way, order, dtype, shape):
    path, rows = saved(way, array := np.asarray(numbers(70, *shape, dtype=dtype), order=order))
    assert_rows(hr.NpyDataset(path), rows(array))
    assert len(hr.NpyDataset(path)) == 70


@WAYS
def test_it_passes_the_check_of_a_format(way):
    paths = [saved(way, numbers(size, 3), f"part-{size}")[0] for size in (50, 0, 1, 23)]
    check_format(hr.NpyDataset, paths)


def test_files_may_differ_in_byte_order_layout_and_compression():
    parts = np.split(whole := numbers(120, 3), 6)
    parts[1], parts[2] = parts[1].astype(">f4"), np.asfortranarray(parts[2])
    paths = [saved(".npy" + ".gz" * (n == 4), part, str(n))[0] for n, part in enumerate(parts)]
    np.save("empty", [])
    assert_rows(hr.NpyDataset(["empty.npy", *paths]), whole)
    check_format(hr.NpyDataset, paths)


@WAYS
def test_fields_are_dicts_and_text_is_str(way):
    fields = [("id", ">i2"), ("名", ">U3"), ("raw", "S2"), ("box", [("at", "f4", 2)])]
    rows = [(n, "é" * (n % 4), b"%d" % n, ([n, -n],)) for n in range(40)]
    array = np.array(rows, np.dtype(fields, align=True))
    with pytest.warns(UserWarning, match="format 3.0"):
        path, nest = saved(way, array)
    text = {name: array[name].astype(object) for name in ("名", "raw")}
    expected = {"id": array["id"], **text, "box": {"at": array["box"]["at"]}}
    assert_rows(hr.NpyDataset(path), nest(expected))
    if way.startswith(".npy"):
        picked = hr.NpyDataset(path, columns=["raw", "id"])
        assert list(next(iter(picked))) == ["raw", "id"]
        assert_rows(picked, {"raw": text["raw"], "id": array["id"]})


def test_a_character_that_unicode_lacks_costs_its_row():
    np.save("a", np.array([65, 0x110000, 66], "u4").view("U1"))
    assert_refused(dataset := hr.NpyDataset("a.npy"), r"a.npy, row 1 \(counting from 0\)")
    assert list(dataset.ignore_errors()) == ["A", "B"]


def test_arrays_of_other_lengths_are_named_and_can_be_chosen():
    np.savez("a", y=np.arange(5), x=numbers(5, 2), test=np.arange(2), version=3)
    assert_refused(hr.NpyDataset("a.npz"), r"'test' has 2, 'x' has 5.*columns=\['x', 'y'\]")
    np.savez("b", x=numbers(5, 2), y=np.arange(5))
    both = hr.NpyDataset("?.npz", columns=["x", "y"])
    assert_rows(both, {"x": np.tile(numbers(5, 2), (2, 1)), "y": np.tile(np.arange(5), 2)})
    assert_refused(hr.NpyDataset("a.npz", columns=["z"]), "no column 'z'", hr.ArgumentError)
    assert_refused(hr.NpyDataset("a.npz", columns=["version"]), "'version' holds a single value")


def test_the_order_in_which_arrays_were_saved_does_not_matter():
    np.savez("a", y=[1], x=[2.0], none=np.empty((1, 0)), version=1)
    np.savez("b", x=[3.0], none=np.empty((1, 0)), y=[4])
    expected = {"x": np.array([2.0, 3]), "y": np.array([1, 4]), "none": np.empty((2, 0))}
    assert_rows(hr.NpyDataset("?.npz"), expected)


@WAYS
def test_nothing_is_unpickled(way, monkeypatch):
    path, _ = saved(way, np.array([{}, None]))
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, pytest.fail)
    assert_refused(hr.NpyDataset(path), "pickled objects, which are never loaded")
    if path.endswith("npz"):
        assert_rows(hr.NpyDataset(path, columns=["y"]), {"y": np.arange(2)})


@pytest.mark.parametrize("other", [numbers(4, 2), numbers(4, 3, dtype="f8")])
def test_a_file_of_other_rows_is_named_beside_the_first(other):
    np.save("a", numbers(4, 3)), np.save("b", other), np.save("c", numbers(4, 3))
    assert_refused(dataset := hr.NpyDataset("?.npy"), r"b.npy: .* from a.npy are float32\[3\]")
    assert dataset.cardinality() == hr.UNKNOWN_CARDINALITY
    assert len(list(dataset.ignore_errors())) == 8
    assert len(list(dataset.global_shuffle().ignore_errors())) == 8


@WAYS
def test_a_file_that_is_cut_anywhere_is_refused(way):
    path, _ = saved(way, numbers(3, 2))
    whole = Path(path).read_bytes()
    for size in [*range(0, len(whole), 7), len(whole) - 1]:
        Path(path).write_bytes(whole[:size])
        assert_refused(hr.NpyDataset(path), path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (header((2**40, 4)) + bytes(64), "promises"),
        (header((1, 2**27)) + bytes(64), "has only 192"),
        (header((2, 2**40)), "promises|a row has"),
        (header((9, 0)), "a row has 0 bytes"),
        (
            header((2,), [("a", "|S0", 10**9), ("b", "u1")]) + bytes(2),
            r"type \|S0|damaged|promises",
        ),
        (header((-1,)), "header is damaged"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "cut short, or longer than"),
        (npy([1]) + npy([2]), "several arrays"),
        (npy(1), "a single value"),
        (b"1,2\n3,4\n", "not a NumPy file"),
        (npy([1]).replace(b"NUMPY\1\0", b"NUMPY\1\1"), "not a NumPy file"),
    ],
    ids=range(11),
)
def test_a_false_header_is_refused_before_anything_is_allocated(pack, content, message):
    Path("a").write_bytes(pack(content))
    assert_refused(hr.NpyDataset("a"), message)  # This has imported all that it needs.
    tracemalloc.start()
    try:
        assert_refused(hr.NpyDataset("a"), message)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_a_deflated_array_is_checked_against_its_checksum():
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        archive.writestr("x.npy", npy(np.full(1 << 16, 7, "u8")))
    content = bytearray(Path("a.npz").read_bytes())
    content[content.index(7, 1000)] = 8
    Path("a.npz").write_bytes(content)
    assert_refused(hr.NpyDataset("a.npz"), "a.npz, array 'x': its compressed data is damaged")


def test_a_pipe_is_read_once_and_has_no_length():
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[npy(numbers(99, 2))])
    writer.start()
    dataset = hr.NpyDataset("pipe")
    assert dataset.cardinality() == hr.UNKNOWN_CARDINALITY
    np.testing.assert_array_equal(list(dataset), numbers(99, 2))
    writer.join()


def test_only_compressed_files_have_groups():
    np.save("a", numbers(40, 4))
    assert groups_of(hr.NpyDataset("a.npy")) is None
    path, _ = saved(".npy.gz", numbers(50, 4), "b")
    assert groups_of(hr.NpyDataset(["a.npy", path])) == [[16, 32, 40, 90], [256, 256, 128, 800]]


@pytest.mark.filterwarnings("ignore:for_rank cannot be pushed down")
@pytest.mark.parametrize("way", ["savez", "savez_compressed"])
def test_lanes_and_ranks_get_even_shares(way):
    dataset = hr.NpyDataset(saved(way, numbers(64, 2))[0])
    lanes = hr.Dataset.from_lanes(4, lambda at: dataset.partition(4, at).batch(2))
    for batches in lanes, dataset.global_shuffle(seed=0).batch(8):
        ranks = [np.concatenate([b["y"] for b in batches.for_rank(n, 2)]) for n in range(2)]
        assert list(map(len, ranks)) == [32, 32]
        assert sorted(np.concatenate(ranks)) == list(range(64))


def test_a_partition_knows_its_length():
    np.save("a", numbers(50, 2)), np.save("b", numbers(7, 2))
    parts = [hr.NpyDataset("?.npy").partition(5, at) for at in range(5)]
    assert list(map(len, parts)) == [sum(1 for _ in part) for part in parts]


def test_a_plan_is_data_and_explains_itself():
    np.savez("a", x=numbers(9, 2), y=np.arange(9))
    dataset = hr.NpyDataset("a.npz", columns=["x"]).global_shuffle(seed=0).batch(9)
    (batch,) = dataset.iterator(epoch=0)
    for copy in hr.Dataset.from_json(dataset.to_json()), pickle.loads(pickle.dumps(dataset)):
        np.testing.assert_array_equal(next(copy.iterator(epoch=0))["x"], batch["x"])
    assert "NpyFormat" in str(dataset.explain())


@pytest.mark.parametrize("columns", ["x", [], ["x", "x"], [0]])
def test_columns_are_checked_at_once(columns):
    with pytest.raises((hr.ArgumentError, hr.ArgumentTypeError), match="columns"):
        hr.NpyDataset("a.npz", columns=columns)
