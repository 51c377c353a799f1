"""A glob reads as one file with the rows of all."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from headrace._cli import run


@pytest.mark.parametrize(
    ("suffix", "flags"),
    [
        ("csv", []),
        ("txt", []),
        ("parquet", []),
        ("tfrecord", []),
        ("bin", ["--record-bytes", "16"]),
    ],
)
def test_every_command_takes_one(output, report, capsys, suffix, flags):
    for name, rows in {"part1": "1,2\n3,4\n", "part2": "5,6\n", "all": "1,2\n3,4\n5,6\n"}.items():
        Path("in.csv").write_text(f"a,b\n{rows}")
        assert run(["convert", "in.csv", f"{name}.{suffix}"]) == 0
    capsys.readouterr()
    parts, whole = f"part*.{suffix}", f"all.{suffix}"
    assert report("head", parts, *flags)["rows"] == report("head", whole, *flags)["rows"]
    columns = [report("stats", path, *flags)["columns"] for path in (parts, whole)]
    assert columns[0] == list(map(pytest.approx, columns[1]))
    found = report("inspect", parts, *flags)
    assert (found["files"], found["shape"][0]) == (2, 3)
    output("convert", parts, "out.npy", *flags)
    output("convert", whole, "expected.npy", *flags)
    np.testing.assert_array_equal(np.load("out.npy"), np.load("expected.npy"), strict=True)


def test_csv_files_share_their_types(report):
    Path("0.csv").write_text("a,b\n1,2\n")
    Path("1.csv").write_text("")
    Path("2.csv.gz").write_bytes(gzip.compress(b"b;a\nx;0,5\n"))
    assert report("head", "*.csv*")["rows"] == [[1.0, "2"], [0.5, "x"]]


@pytest.mark.parametrize(("second", "says"), [("1 2 3\n", "2.txt:1"), ("b a\n1 2\n", "order")])
def test_unlike_tables_are_refused(error, second, says):
    Path("1.txt").write_text("a b\n1 2\n")
    Path("2.txt").write_text(second)
    assert says in error("stats", "?.txt")


def test_what_is_no_glob_of_rows(error, report):
    for name in "ab":
        Path(f"{name}.literal").write_text("f32[0]")
    assert "several literals" in error("head", "*.literal")
    assert "in quotes" in error("head", "a.literal", "b.literal", status=2)
    assert "no file matches" in error("head", "*.csv")
    Path("[a].txt").write_text("1\n")
    assert report("head", "[a].txt")["rows"] == [[1]]
