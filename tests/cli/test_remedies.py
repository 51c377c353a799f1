"""Errors name flags, and `inspect` follows them to a call that works."""

import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace._cli.flags import open_view
from headrace._cli.remedies import with_flags
from headrace._cli.views import VIEWS
from headrace._cli.views.table import TableView

# The file, the flags that mend it, and its rows.
MENDED = [
    ("a.txt", b"x;y\n1,5;2,5\n", "--decimal ','", [[1.5, 2.5]]),
    ("a.txt", b"1 2\n3 ?\n", "--na-values '?'", [[1, 2], [3, None]]),
    ("a.txt", b"1 2\n3 --\n", "--na-values --", [[1, 2], [3, None]]),
    ("a.txt", b"1\t\t2\n", r"--delimiter '\s+'", [[1, 2]]),
    ("a.csv", b"a,2000\nb,15\n", "--no-header", [["a", 2000], ["b", 15]]),
    ("a.txt", b"1 2\n3 6.07-20\n", "--fortran", [[1, 2], [3, 6.07e-20]]),
    ("a.txt", "1 2\n".encode("utf-16"), "--encoding utf-16", [[1, 2]]),
    ("a.txt", b"x,y\n1,2\n$3,4\n", "--format csv", [[1, 2], [3, 4]]),
    ("a.csv", b"n,town\n1,K\xf6ln\n", "--encoding cp1252", [[1, "Köln"]]),
    ("a.csv", b'n,size\n1,"5 inch\n2,b\n', "--no-quotes", [[1, '"5 inch'], [2, "b"]]),
]


def plain(row):
    cells = [cell.decode() if isinstance(cell, bytes) else float(cell) for cell in row]
    return [None if cell != cell else cell for cell in cells]


@pytest.mark.parametrize(("name", "data", "flags", "rows"), MENDED)
def test_an_error_names_flags_that_work(error, report, name, data, flags, rows):
    Path(name).write_bytes(data)
    message = error("stats", name)
    assert flags in message
    assert not re.search(r"\w=|Dataset", message)
    assert report("head", name, *shlex.split(flags))["rows"] == rows


@pytest.mark.parametrize(("name", "data", "flags", "rows"), MENDED)
def test_inspect_shows_a_call_that_works(report, output, name, data, flags, rows):
    Path(name).write_bytes(data)
    found = report("inspect", name)
    read = eval(found["call"], {"hr": hr})
    read = read if isinstance(read, np.ndarray) else [row.values() for row in read]
    assert list(map(plain, read)) == [pytest.approx(row) for row in rows]
    assert [note.partition(", because")[0] for note in found["notes"]] == [f"read with {flags}"]
    assert f"read with {flags}" in output("inspect", name)


def test_inspect_adds_one_remedy_to_another(report):
    Path("a.txt").write_bytes("1;2,5\n?;-\n".encode("utf-16"))
    found = report("inspect", "a.txt", "--format", "table")
    assert list(map(plain, eval(found["call"], {"hr": hr}))) == [[1, 2.5], [None, None]]


def test_inspect_tries_the_other_reader(report):
    Path("a.dat").write_bytes(b"1,2,3,a\n4,5,6,b\n")
    assert report("inspect", "a.dat", "--no-header")["call"].startswith("hr.CsvDataset")
    Path("a.dat").write_bytes(b"1  2  3  a\n4  5 66  b\n")
    assert report("inspect", "a.dat")["call"].endswith("columns=[0, 1, 2])")
    Path("a.csv").write_bytes(b"x,y\n1,2\n# A remark.\n3,4\n")
    assert len(list(eval(report("inspect", "a.csv")["call"], {"hr": hr}))) == 2


def test_inspect_gives_timestamps_the_dtype_that_its_call_does(report):
    Path("a.txt").write_bytes(b"1700000001 1.5\n")
    Path("b.txt").write_bytes(b"1700000002 1.5\n")
    for path in ("a.txt", "*.txt"):
        found = report("inspect", path)
        assert found["dtype"] == "float64"
        assert next(iter(eval(found["call"], {"hr": hr}))).tolist() == [1700000001, 1.5]


def test_inspect_mends_class_folders(report):
    Path("data/a").mkdir(parents=True)
    Path("data/a/1.txt").write_bytes(b"1 2\n3 ?\n")
    assert report("inspect", "data")["call"].endswith("('data', na_values=['?'])")


def test_inspect_keeps_what_the_user_gave(error):
    Path("a.txt").write_bytes(b"x;y\n1,5;2,5\n")
    assert "--decimal ','" in error("inspect", "a.txt", "--decimal=.", "--format=table")


@pytest.mark.parametrize(
    ("name", "data", "count"),
    [
        ("a.txt", b"1 2\n3 x\n5 6\n", 2),
        ("a.txt", b"1,2\n3,1.2.3\n5,6\n", 2),
        ("a.txt", b"1 2\n3 4\n5\n", 2),
        ("a.csv", b"n,town\n1,K\xf6ln\n2,Ulm,3\n4,Bonn\n", 2),
    ],
)
def test_a_bad_row_is_still_an_error_with_the_call_that_passes_over_it(error, name, data, count):
    Path(name).write_bytes(data)
    call = re.findall("`(.*?)`", error("inspect", name))[-1]
    assert len(list(eval(call, {"hr": hr}))) == count


def test_what_is_not_text_has_no_call(error):
    Path("a.txt").write_bytes(b"\x7fELF\0\0\0 binary words\n")
    assert "`" not in error("inspect", "a.txt")


def test_every_option_of_a_reader_is_a_flag():
    flags = set(inspect.signature(open_view).parameters)
    assert set().union(*({*view.takes, *view.applies} for view in VIEWS)) <= flags
    for reader in (hr.CsvDataset, hr.read_table, hr.read_literal):
        others = set(inspect.signature(reader).parameters) - flags
        assert others <= {"files", "name", "num_parallel_reads", "offset", "length"}


def test_a_quote_that_joins_lines(error, report):
    Path("a.tsv").write_bytes(b'n\ttext\n1\t"a\n2\tb"\n')
    message = error("head", "a.tsv")
    for flags, rows in [("--no-quotes", 2), ("--quotes-style double", 1)]:
        assert flags in message
        assert report("stats", "a.tsv", *flags.split())["rows"] == rows


def test_types_by_column(report, error):
    Path("a.csv").write_bytes(b'"a,b:c",n\n1,2\n')
    found = report("inspect", "a.csv", "--dtypes", "a,b:c:bytes,n:float32")
    assert [column["dtype"] for column in found["columns"]] == ["string", "float32"]
    assert list(eval(found["call"], {"hr": hr})) == [{"a,b:c": b"1", "n": 2}]
    assert "id:bytes" in error("head", "a.csv", "--dtypes", "float32", status=2)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("pass dtypes={'a b': bytes}", "pass --dtypes 'a b:bytes'"),
        ("Pass names=[...] or header=False", "Pass --names or --no-header"),
        ("pass dtype=np.float64, or max_rows.", "pass --dtype float64, or --max-rows."),
        ("pass comments=['#', '%']", "pass --comments '#' --comments %"),
        ("pass comments=None", "pass --comments ''"),
        ("pass delimiter='\\t'", "pass --delimiter '\\t'"),
        ("max_rows/header=1/a:2: 'skip_rows=1' has no header", None),
        ("header=1: the file's cell is \"it's max_rows\"", None),
    ],
)
def test_only_options_become_flags(message, shown):
    assert with_flags(message) == (shown or message)


def test_inspect_never_repeats_an_attempt(report, monkeypatch):
    tried, read = [], TableView.inspect
    monkeypatch.setattr(TableView, "inspect", lambda v: tried.append(repr(v.options)) or read(v))
    Path("a.dat").write_bytes(b"1  2  3  a\n4  5 66  b\n")
    assert report("inspect", "a.dat")["call"].endswith("columns=[0, 1, 2])")
    assert len(tried) == len(set(tried))
