import csv
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._cli import run
from headrace._core.settings import tuned

TOWNS = (
    "town,zip,id,area,day\n"
    '"Sa""lem,\nMA",01970,9007199254740993,-21.5,2024-01-31\n'
    'Zürich,12180,-2,0.1,""\n'
)


@pytest.fixture
def convert(capsys):
    def converted(*arguments):
        status, told = run(["convert", *arguments]), capsys.readouterr().err
        assert status == 0, told
        return told

    return converted


def write(name, text):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def write_examples(rows):
    with hr.TFRecordWriter("a.tfrecord") as writer:
        for row in rows:
            writer.write(hr.encode_example(row))
    return "a.tfrecord"


READERS = {
    "b.csv": lambda: np.loadtxt("b.csv", delimiter=","),
    "b.tsv.gz": lambda: np.loadtxt("b.tsv.gz"),
    "b.txt": lambda: hr.read_table("b.txt", dtype=np.float64),
    "b.npy": lambda: np.load("b.npy"),
    "b.npz": lambda: np.load("b.npz")["values"],
    "b.literal.zst": lambda: hr.read_literal("b.literal.zst"),
    "b.parquet": lambda: np.column_stack(list(pq.read_table("b.parquet").to_pydict().values())),
    "b.bin": lambda: np.fromfile("b.bin").reshape(-1, 3),
}


@pytest.mark.parametrize("target", READERS)
@pytest.mark.parametrize("source", ["a.txt", "a.literal"])
def test_every_digit_arrives(convert, source, target):
    array = (
        np.random.default_rng(0).normal(size=(60, 3)) * 10.0 ** np.arange(-300, 300, 10)[:, None]
    )
    array[:2] = [[-0.0, np.inf, -np.inf], [5e-324, np.nan, 1]]
    (np.savetxt if source == "a.txt" else hr.write_literal)(source, array)
    with tuned(block_bytes=500):
        convert(source, target)
    assert READERS[target]().tobytes() == array.tobytes()


@pytest.mark.parametrize("array", [np.int8(3), np.ones((2, 0, 3)), np.complex64([[[1j]], [[2]]])])
def test_a_literal_keeps_its_shape_and_type(convert, array):
    hr.write_literal("a", array)
    convert("a", "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), array, strict=True)
    convert("a", "b", "--to=literal")
    assert Path("b").read_text() == Path("a").read_text()


def test_bfloat16_is_widened_for_numpy(convert):
    hr.write_literal("a", np.array([1.5], ml_dtypes.bfloat16))
    convert("a", "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), np.float32([1.5]), strict=True)


def test_mixed_columns(convert):
    write("a.csv", TOWNS)
    for target in ("b.parquet", "b.npz", "b.tfrecord", "b.csv"):
        convert("a.csv", target)
    assert Path("b.csv").read_text() == TOWNS
    columns = pq.read_table("b.parquet").to_pydict()
    assert (columns["town"][1], columns["zip"][0], columns["id"][0]) == (
        "Zürich",
        "01970",
        2**53 + 1,
    )
    assert list(map(str, columns["day"])) == ["2024-01-31", "None"]
    with np.load("b.npz") as arrays:
        assert arrays["town"].tolist() == [b'Sa"lem,\nMA', "Zürich".encode()]
        assert (arrays["id"][0], arrays["day"].dtype) == (2**53 + 1, "M8[D]")
    convert("b.tfrecord", "c.csv", "--columns=town,zip,id,area,day")
    assert Path("c.csv").read_text() == TOWNS


def test_a_csv_of_numbers_keeps_its_integers(convert):
    convert(write("a.csv", "id,zip,x\n9007199254740993,007,1.5\n"), "b.parquet")
    assert pq.read_table("b.parquet").to_pylist() == [{"id": 2**53 + 1, "zip": "007", "x": 1.5}]


@pytest.mark.parametrize("text", ["# x,y\n1,2\n", "# 7\nx,y\n1,2\n", "Run 7\nx,y\n1,2\n"])
def test_comments_and_titles_in_a_csv_of_numbers(convert, text):
    convert(write("a.csv", text), "b.parquet")
    assert list(pq.read_table("b.parquet").to_pydict().values()) == [[1], [2]]


def test_lists_of_examples(convert):
    rows = [{"box": [1, 2], "ids": []}, {"box": [3, 4], "ids": [5, 6]}, {"box": [7, 8], "ids": [9]}]
    with tuned(block_bytes=30):
        convert(write_examples(rows), "b.parquet")
    assert pq.read_table("b.parquet").to_pylist() == rows
    convert("a.tfrecord", "b.csv", "--columns=box")
    assert Path("b.csv").read_text() == "box[0],box[1]\n1,2\n3,4\n7,8\n"
    convert("a.tfrecord", "b.tfrecord.gz")
    assert list(hr.TFRecordDataset("b.tfrecord.gz")) == list(hr.TFRecordDataset("a.tfrecord"))


def test_records_pass_unchanged(convert):
    convert(write("a", b"ab\0\xff\0\0"), "b.tfrecord", "--record-bytes=3")
    assert list(hr.TFRecordDataset("b.tfrecord")) == [b"ab\0", b"\xff\0\0"]
    assert "--record-bytes 3" in convert("b.tfrecord", "c.bin")
    assert Path("c.bin").read_bytes() == b"ab\0\xff\0\0"


def test_class_folders(convert):
    for name, text in [("cat", "1 2\n3 4\n"), ("dog", "5 6\n7 8\n")]:
        os.makedirs(f"pets/{name}")
        write(f"pets/{name}/1.txt", text)
    convert("pets", "b.parquet")
    dog = {"table": [[5, 6], [7, 8]], "label": 1, "class": "dog"}
    assert pq.read_table("b.parquet").to_pylist()[1] == dog


def test_repeated_names_and_no_rows(convert):
    convert(write("a.txt", "x x\n1 2\n"), "b.csv")
    assert Path("b.csv").read_text() == "x,x.1\n1.0,2.0\n"
    for target in (*READERS, "b.tfrecord"):
        convert(write("a.txt", ""), target)
    assert (np.load("b.npy").shape, pq.read_table("b.parquet").num_rows) == ((0, 0), 0)


def test_no_cell_starts_a_formula(convert):
    texts = ["=1+1", "+a", "-a", "@a", "\tb", "\rb", " =1", "\n=1", "\uff1d1"]
    write_examples({"=name": text, "n": -1, "x": -np.inf, "y": "a=b"} for text in texts)
    assert "before 10 of" in convert("a.tfrecord", "b.csv")
    with open("b.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "n", "x", "y"]
    assert rows == [[f"'{text}", "-1", " -inf", "a=b"] for text in texts]
    convert(write("a.txt", "x\n-inf\n2\n"), "b.csv")
    assert [row["x"] for row in hr.CsvDataset("b.csv")] == [-np.inf, 2]


@pytest.mark.parametrize(
    ("name", "text", "target", "message"),
    [
        ("a.csv", TOWNS, "b.npy", "'town', which is not numbers"),
        ("a.csv", TOWNS, "b.txt", "'town', which is not numbers"),
        ("a.csv", "a,b\n9007199254740993,0.5\n", "b.npy", "9007199254740993 of 'a'"),
        ("a.csv", "../a,b\nx,y\n", "b.npz", "the name '../a'"),
        ("a.txt", "1 9007199254740993\n", "b.npy", "would round the integer 9007199254740993"),
        ("a.txt", "0.123456789012\n", "b.tfrecord", "--float32"),
        ("a.txt", "123456790\n", "b.tfrecord", "--float32"),
        ("a.txt", "1e39\n", "b.tfrecord", "range"),
        ("a.txt", "1 2\n" * 999 + "3 x\n", "b.parquet", "a.txt:1000"),
        ("a.txt", b"some caf\xe9 words\n", "b.csv", "not UTF-8"),
        ("a.txt", "u64[1]\n(0): 18446744073709551615", "b.tfrecord", "does not fit"),
        ("a.txt", "c64[1]", "b.parquet", "complex"),
        ("a.txt", "1 2\n", "b.xlsx", "--to"),
    ],
)
def test_a_refusal_leaves_the_old_file(error, name, text, target, message):
    with tuned(block_bytes=100):
        assert message in error("convert", write(name, text), write(target, "old"))
    assert (sorted(os.listdir()), Path(target).read_text()) == ([name, target], "old")


def test_other_refusals(error):
    write_examples([{"ids": [1], "raw": b"a\0"}, {"ids": [1, 2], "raw": b"b"}])
    assert "whose length varies" in error("convert", "a.tfrecord", "b.csv")
    for target in ("b.npz", "b.csv"):
        assert "zero bytes" in error("convert", "a.tfrecord", target, "--columns=raw")
    os.mkfifo("pipe.csv")
    assert "must be a file" in error("convert", "a.tfrecord", "pipe.csv")


@pytest.mark.parametrize("title", ["", "Sales\n", "Sales,\n,\n", "# Sales\n", "sep=,\n"])
def test_a_title_changes_no_cell_of_a_csv_file(convert, title):
    convert(write("a.csv", title + "zip,n\n01970,1\n00501,12\n"), "b.csv")
    assert Path("b.csv").read_text() == "zip,n\n01970,1\n00501,12\n"


@pytest.mark.parametrize("cell", ["#2", "#N/A"])
def test_a_csv_row_that_starts_with_a_hash_is_a_comment_only_on_request(convert, cell):
    convert(write("a.csv", f"id,n\n1,2\n{cell},3\n"), "b.parquet")
    assert pq.read_table("b.parquet")["n"].to_pylist() == [2, 3]
    convert(write("a.csv", "id,n\n1,2\n#4,5\n"), "b.parquet", "--comments=#")
    assert pq.read_table("b.parquet")["n"].to_pylist() == [2]


def test_rounding_on_request(convert):
    convert(write("a.txt", "0.123456789012 2\n"), "b.tfrecord", "--float32")
    (record,) = hr.TFRecordDataset("b.tfrecord")
    assert record == hr.encode_example({"values": [0.123456789012, 2]})


def test_the_target_may_be_the_source(convert):
    np.savetxt("a.txt", np.arange(3000).reshape(-1, 3))
    with tuned(block_bytes=1000):
        convert("a.txt", "a.txt", "--columns=2")
    assert np.loadtxt("a.txt").tolist() == list(range(2, 3000, 3))
