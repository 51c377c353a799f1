"""A user's format, which `--format` imports."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import headrace as hr

MODULE = """
import numpy as np
import headrace as hr

def parse(line):
    key, value = line.split(b"=")
    return {"key": key, "value": int(value)}

LINES = hr.formats.Lines(parse)
RESHAPED = hr.formats.Lines(lambda line: {line.decode(): 1})
ROWS = hr.formats.Rows(np.load)
FILES = hr.formats.WholeFile(lambda data: np.frombuffer(data, np.uint8))
"""
LINES = "--format=mine:LINES"


@pytest.fixture(autouse=True)
def module(in_empty_folder):
    Path("mine.py").write_text(MODULE)
    path = list(sys.path)
    yield
    sys.modules.pop("mine", None)
    assert sys.path == path


@pytest.mark.parametrize("path", ["data", "data/*"])
def test_every_command(report, output, path):
    Path("data").mkdir()
    Path("data/1.kv").write_text("a=1\nbc=2\n")
    Path("data/2.kv.gz").write_bytes(gzip.compress(b"d=%d\n" % 2**40))
    found = report("inspect", path, LINES)
    assert (found["files"], found["shape"]) == (2, [3])
    assert len(list(eval(found["call"], {"hr": hr, "mine": sys.modules["mine"]}))) == 3
    assert report("head", path, LINES, "-n2")["rows"] == [["a", 1], ["bc", 2]]
    assert report("stats", path, LINES)["columns"][1]["max"] == 2**40
    output("convert", path, "b.parquet", LINES)
    expected = {"key": ["a", "bc", "d"], "value": [1, 2, 2**40]}
    assert pq.read_table("b.parquet").to_pydict() == expected
    output("plot", path, "b.png", LINES)


def test_rows_and_whole_files(report, output):
    array = np.arange(24.0).reshape(4, 3, 2)
    np.save("a.npy", array)
    output("convert", "a.npy", "b.literal", "--format=mine:ROWS")
    np.testing.assert_array_equal(hr.read_literal("b.literal"), array, strict=True)
    Path("1.raw").write_bytes(b"\1\2")
    Path("2.raw").write_bytes(b"\3")
    assert report("head", "*.raw", "--format=mine:FILES")["rows"] == [[[1, 2]], [[3]]]
    assert report("stats", "*.raw", "--format=mine:FILES")["columns"][0]["mean"] == 2


def test_an_error_of_the_users_names_its_line(error, report):
    Path("a.kv").write_text("a=1\nb=two\n")
    message = error("stats", "a.kv", LINES)
    assert "ValueError: invalid literal" in message
    assert "a.kv:2" in message
    reshaped = error("stats", "a.kv", "--format=mine:RESHAPED")
    assert "a.kv:2" in reshaped
    assert "Raised in" not in message + reshaped
    assert report("head", "a.kv", LINES, "-n1")["rows"] == [["a", 1]]


def test_names_that_are_no_format(error):
    Path("a.kv").write_text("a=1\n")
    assert "No module named 'absent'" in error("head", "a.kv", "--format=absent:LINES")
    assert "no attribute 'ABSENT'" in error("head", "a.kv", "--format=mine:ABSENT")
    assert "hr.formats.Lines" in error("head", "a.kv", "--format=mine:parse")
    assert "MODULE:NAME" in error("head", "a.kv", "--format=mine", status=2)


def test_a_file_cannot_choose_a_format(error):
    Path("a.txt").write_text("1 2\n3 format='mine:LINES'\n")
    error("inspect", "a.txt")
    assert "mine" not in sys.modules
