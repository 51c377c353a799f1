"""A format that is one line, with no view of its own."""

import pickle
from collections import namedtuple
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._cli import views

Point = namedtuple("Point", "x y")


def PickledDataset(files):
    """Each file is a list of blocks of records, which only these tests write."""
    blocks = pickle.loads(Path(files).read_bytes().removeprefix(b"PKL1"))
    return hr.Dataset.range(len(blocks)).flat_map(
        lambda at: hr.Dataset.from_generator(lambda: iter(blocks[at]))
    )


@pytest.fixture(autouse=True)
def with_the_format(monkeypatch):
    line = views.view_for("pickled", PickledDataset, ".pkl", signature=b"PKL1")
    monkeypatch.setattr(views, "VIEWS", [line, *views.VIEWS])


def stored(*blocks, name="a.pkl"):
    Path(name).write_bytes(b"PKL1" + pickle.dumps(blocks))
    return name


def figures(found, *keys):
    return {column["column"]: [column[key] for key in keys] for column in found["columns"]}


def record(n):
    return {
        "id": np.int64(n),
        "word": "é" * n,
        "box": np.full((2, 2), n, np.float32),
        "ids": np.arange(n, dtype=np.int16),
        "at": Point(np.float64(n / 2), {"z": np.uint8(n)}),
    }


@pytest.fixture
def nested():
    return stored([record(1), record(2)], [record(3)], name="no-suffix")


def test_looking(report, nested):
    found = report("inspect", nested)
    assert (found["format"], found["shape"]) == ("pickled", [3])
    assert found["call"] == "hr.PickledDataset('no-suffix')"
    described = figures(found, "dtype", "shape")
    assert [described[name] for name in ("id", "word", "box", "ids")] == [
        ["int64", []],
        ["string", []],
        ["float32", [2, 2]],
        ["int16", [None]],
    ]
    head = report("head", nested, "-n1")
    assert head["columns"] == ["id", "word", "box", "ids", "at"]
    assert head["rows"] == [[1, "é", [[1, 1], [1, 1]], [0], [0.5, {"z": 1}]]]
    assert figures(report("stats", nested), "count", "max") == {
        "id": [3, 3],
        "bytes in word": [3, 6],
        "box": [12, 3],
        "ids": [6, 2],
        "at.x": [3, 1.5],
        "at.y.z": [3, 3],
    }


def test_converting_and_drawing(output, error, report, nested):
    output("convert", nested, "b.parquet")
    assert pq.read_table("b.parquet").to_pylist()[2] == {
        "id": 3,
        "word": "ééé",
        "box": [[3, 3], [3, 3]],
        "ids": [0, 1, 2],
        "at": {"x": 1.5, "y": {"z": 3}},
    }
    assert "'ids', whose length varies" in error("convert", nested, "b.csv")
    output("convert", nested, "b.csv", "--columns=word,at")
    assert Path("b.csv").read_text().split() == [
        "word,at.x,at.y.z",
        "é,0.5,1",
        "éé,1.0,2",
        "ééé,1.5,3",
    ]
    output("convert", nested, "b.tfrecord")
    assert report("head", "b.tfrecord", "--columns=ids")["rows"][1] == [[0, 1]]
    output("plot", nested, "b.png", "--x=id")
    assert "no column 'nope'" in error("stats", nested, "--columns=nope")
    assert "not for pickled" in error("head", nested, "--compression-type=")


@pytest.mark.parametrize("dtype", ["u1", "f2", "c8", "?"])
def test_bare_arrays_keep_their_shape_and_type(output, report, dtype):
    array = np.arange(24).reshape(4, 2, 3).astype(dtype)
    output("convert", stored(list(array[:3]), list(array[3:])), "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), array, strict=True)
    assert report("stats", "a.pkl")["columns"][0]["count"] == 24


def test_a_later_block_widens_the_type(output, error):
    output("convert", stored([(np.int8(1),)], [(np.float64(0.1),)], [(np.int64(2**40),)]), "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), [[1], [0.1], [2**40]], strict=True)
    for blocks in (
        [[np.int64(2**53 + 1)], [np.float32(1)]],
        [[np.int64(2**53 + 1), np.float32(1)]],
    ):
        assert "no one type holds" in error("convert", stored(*blocks), "b.npy")


def test_pictures_of_several_sizes(output, error, report):
    pictures = [np.full((n, 2, 3), n, np.uint8) for n in (1, 1, 2)]
    path = stored(
        [(picture, np.int32(7)) for picture in pictures[:2]], [(pictures[2], np.int32(8))]
    )
    assert figures(report("inspect", path), "shape") == {"0": [[None, 2, 3]], "1": [[]]}
    assert "Parquet can" in error("convert", path, "b.npz")
    output("convert", path, "b.parquet")
    assert pq.read_table("b.parquet")["0"].to_pylist() == [p.tolist() for p in pictures]


def test_bytes_that_are_not_text_in_a_later_block(output):
    output("convert", stored([b"a"], [b"\xff"]), "b.parquet")
    assert pq.read_table("b.parquet").to_pydict() == {"record": [b"a", b"\xff"]}


def test_no_records(report, output):
    assert report("inspect", stored())["shape"] == [0]
    assert report("stats", "a.pkl")["rows"] == 0
    assert output("head", "a.pkl") == ""
    for target in ("b.csv", "b.npy", "b.npz", "b.parquet", "b.tfrecord"):
        output("convert", "a.pkl", target)


class TestLikeJson:
    """Keys come and go, and lists hold dicts."""

    ROWS = (
        {},
        {"n": 1, "chat": [{"role": "a"}]},
        {},
        {"chat": [{"text": "hi", "role": "bc"}], "note": None},
        {"n": 2.5, "chat": [], "note": "x"},
    )

    @pytest.fixture(params=[1, 2, 5])
    def path(self, request, monkeypatch):
        from headrace._core.blocks import Rows

        rows, step = list(self.ROWS), request.param
        blocks = [Rows(rows[at : at + step]) for at in range(0, len(rows), step)]
        monkeypatch.setattr(views.View, "items", lambda *_: (b for b in blocks))
        return stored()

    def test_the_result_is_the_same_however_they_are_cut(self, report, output, path):
        assert figures(report("inspect", path), "nulls") == {"n": [3], "chat": [2], "note": [4]}
        assert figures(report("stats", path), "count", "nan") == {
            "n": [2, 3],
            "bytes in chat.role": [2, 0],
            "bytes in chat.text": [1, 1],
            "bytes in note": [1, 4],
        }
        output("convert", path, "b.parquet")
        assert pq.read_table("b.parquet").to_pydict() == {
            "n": [None, 1, None, None, 2.5],
            "chat": [None, [{"role": "a", "text": None}], None, [{"role": "bc", "text": "hi"}], []],
            "note": [None, None, None, None, "x"],
        }


def test_a_field_of_numbers_and_text_can_be_left_out(error, report):
    path = stored([{"a": 1, "b": 1}], [{"a": "x", "b": 2}])
    assert "Leave it out with --columns" in error("stats", path)
    assert report("stats", path, "--columns=b")["rows"] == 2


@pytest.mark.parametrize("filled", [[2**53 + 1], [{"x": 1}]])
def test_an_empty_list_takes_the_type_of_the_others(output, filled):
    output("convert", stored([{"t": []}], [{"t": filled}, {"t": []}]), "a.parquet")
    assert pq.read_table("a.parquet")["t"].to_pylist() == [[], filled, []]


def test_the_fields_of_a_structured_array_are_columns(report):
    path = stored(list(np.array([(1, 2.5), (3, 4.5)], [("n", "i4"), ("x", "f8")])))
    assert report("head", path)["rows"] == [[1, 2.5], [3, 4.5]]
    assert figures(report("stats", path), "max") == {"n": [3], "x": [4.5]}
