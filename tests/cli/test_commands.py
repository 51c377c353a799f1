import gzip
import sys
from pathlib import Path

import numpy as np
import pytest
from rich.progress import Progress

import headrace as hr
from headrace._core.settings import tuned

CSV = b"Run 7\nx,y,z\n1,2.5,-3\n4,0.1,6\n7,8,2450000.1234\n"


def write(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return name


def test_inspect_a_table(report, output):
    assert report("inspect", write("a.txt", CSV)) == {
        "path": "a.txt",
        "format": "table",
        "bytes": len(CSV),
        "compression": None,
        "delimiter": ",",
        "trailing_delimiters": 0,
        "header": ["x", "y", "z"],
        "header_line": 2,
        "first_data_line": 3,
        "shape": [3, 3],
        "dtype": "float32",
        "call": "hr.read_table('a.txt')",
    }
    facts = dict(line.split(maxsplit=1) for line in output("inspect", "a.txt").splitlines())
    assert (facts["header"], facts["shape"]) == ("x, y, z", "(3, 3)")


def test_inspect_shows_the_dialect_of_csv(report):
    found = report("inspect", write("a.csv", b"Sales\n\ntown;sum;\nUlm;1.234,5;\n"))
    shown = ("delimiter", "trailing_delimiters", "header_line", "decimal", "thousands")
    assert [found[fact] for fact in shown] == [";", 1, 3, [","], ["."]]


def test_all_commands_read_a_csv_file_of_numbers_alike(report, output, error):
    write("a.csv", b"zip,id\n01970,9007199254740993\n")
    output("convert", "a.csv", "a.parquet")
    assert report("head", "a.csv")["rows"] == [["01970", 9007199254740993]]
    assert report("head", "a.csv")["rows"] == report("head", "a.parquet")["rows"]
    assert report("stats", "a.csv")["columns"][1]["max"] == 9007199254740993
    assert "--comments '#'" in error("head", write("b.csv", b"a,b\n1,2\n# pause\n3,4\n"))


@pytest.mark.parametrize(
    ("data", "flags", "expected"),
    [
        (CSV, "--columns z,-3 --max-rows 2", [[-3, 1], [6, 4]]),
        (b"1,5;2\n", "--decimal , --delimiter ;", [[1.5, 2]]),
        (b"1\t2\n", r"--delimiter \t --threads 1", [[1, 2]]),
        (b"9\n1 2\n@ x\n% y\n", "--skip-rows 1 --comments @ --comments %", [[1, 2]]),
        (b"a 1\n# 2\n", "--comments= --columns 1 --no-header", [[1], [2]]),
        (b"1 2\n3 4\n", "--header", [[3, 4]]),
        (b"1,,?\n2,3,4\n", "--na-values= --na-values ? --fill-value -1", [[1, -1, -1], [2, 3, 4]]),
        (b"1 ?\n", "--na-values ? --fill-value inf", [[1, np.inf]]),
        (b"12345\n", "--widths 2,3", [[12, 345]]),
        (b"2.5-001\n", "--fortran", [[0.25]]),
        ("1 2\n".encode("utf-16"), "--encoding utf-16", [[1, 2]]),
        (gzip.compress(b"1 2\n", mtime=0), "--compression-type gzip", [[1, 2]]),
        (b"9007199254740993\n", "--dtype int64", [[9007199254740993]]),
    ],
)
def test_each_flag_reaches_head_and_the_printed_call(report, data, flags, expected):
    arguments = write("a.txt", data), *flags.split()
    assert eval(report("inspect", *arguments)["call"], {"hr": hr}).tolist() == expected
    as_json = [["inf" if cell == np.inf else cell for cell in row] for row in expected]
    assert report("head", *arguments)["rows"] == as_json


def test_head_shows_every_digit_and_stops_before_a_later_fault(output, report, error):
    write("a.txt", CSV + b"1,2,oops\n")
    assert output("head", "a.txt", "-n", "3") == (
        "  x    y             z\n1.0  2.5          -3.0\n4.0  0.1           6.0\n"
        "7.0  8.0  2450000.1234\n"
    )
    assert report("head", "a.txt", "-n2", "--dtype=float32")["rows"][1] == [4, 0.1, 6]
    assert report("head", "a.txt", "-n0")["rows"] == []
    assert "a.txt:6" in error("head", "a.txt")


def test_a_wide_table_is_cut_on_screen_but_not_in_json(output, report):
    write("a.txt", b"1 " * 5000)
    assert "first 32 of 5,000 columns" in output("head", "a.txt")
    assert report("head", "a.txt")["rows"] == [[1] * 5000]


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
@pytest.mark.parametrize("block_bytes", [100, 1 << 20])
def test_stats_agree_with_numpy(report, name, block_bytes):
    scales = np.array([1, 1, 2.0**1000, 2.0**-900])
    plain = np.random.default_rng(0).normal([0, 1e6, 1, 1], 1, (300, 4))
    plain[:20, 0], plain[[25, 50], 0] = np.nan, [np.inf, -np.inf]
    np.savetxt(name, plain * scales)
    with tuned(block_bytes=block_bytes):
        columns = report("stats", name)["columns"]

    finite = np.where(np.isfinite(plain), plain, np.nan)
    for figure in ("min", "max", "mean", "std"):
        expected = getattr(np, f"nan{figure}")(finite, axis=0) * scales
        np.testing.assert_allclose([column[figure] for column in columns], expected, rtol=1e-9)
    counts = [(column["count"], column["nan"], column["inf"]) for column in columns]
    assert counts == [(278, 20, 2), *[(300, 0, 0)] * 3]


def test_stats_keep_integers_exact_and_have_nulls_where_nothing_is_finite(report):
    (column,) = report("stats", write("a.txt", b"9007199254740993\n-1\n"), "--dtype=int64")[
        "columns"
    ]
    assert (column["min"], column["max"]) == (-1, 9007199254740993)
    (column,) = report("stats", write("a.txt", b"nan\ninf\n"))["columns"]
    assert [column[figure] for figure in ("min", "max", "mean", "std")] == [None] * 4
    assert report("head", "a.txt")["rows"] == [[None], ["inf"]]


@pytest.mark.parametrize("data", [b"", b"# only a comment\n"])
def test_a_table_with_no_rows(report, output, data):
    assert report("inspect", write("a.txt", data))["shape"] == [0, 0]
    assert report("stats", "a.txt")["rows"] == 0
    assert output("head", "a.txt") == ""


def test_plain_text(report, output):
    write("a.txt.gz", gzip.compress(b"Chapter 1\r\n\nIt was caf\xc3\xa9 or caf\xe9.\n", mtime=0))
    found = report("inspect", "a.txt.gz")
    assert (found["format"], found["shape"], found["compression"]) == ("text", [3], "gzip")
    assert eval(found["call"], {"hr": hr})[0] == b"Chapter 1"
    assert output("head", "a.txt.gz") == "Chapter 1\n\nIt was café or caf\\xe9.\n"
    (lengths,) = report("stats", "a.txt.gz")["columns"]
    assert (lengths["min"], lengths["max"], lengths["mean"]) == (0, 21, 10)


def test_a_long_title_does_not_make_a_table_text_but_a_flag_does(report):
    write("a.txt", b"These are the results of the second run\n1 2\n")
    assert report("inspect", "a.txt")["shape"] == [1, 2]
    assert report("inspect", "a.txt", "--format", "text")["shape"] == [2]


@pytest.mark.parametrize("command", ["head", "stats"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"1 2\n3 x\n", "a.txt:2"),
        (b"1 2\n3\n", "a.txt:2"),
        (b"x;y\n1,5;2,5\n", "decimal"),
        (b"the 0.1 0.2\nof 0.3 0.4\n", "columns"),
        ("1 2\n".encode("utf-16"), "encoding"),
        (b"\x7fELF\0\0\0 binary words\n", "a.txt:1"),
    ],
)
def test_a_table_with_a_fault_is_an_error_and_never_text(error, command, data, message):
    assert message in error(command, write("a.txt", data))


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_head_reads_only_the_top_of_csv(report, name):
    data = b"n,town\n" + b"1,Ulm\n" * 1_000_000 + b"many,Bonn\n"
    write(name, gzip.compress(data, 1) if name.endswith("gz") else data)
    assert report("head", name, "-n2")["rows"] == [[1, "Ulm"], [1, "Ulm"]]
    assert report("inspect", name)["columns"][0]["dtype"] == "string"


def test_other_errors(error):
    write("a.txt", b"1 2\n")
    assert error("head", "absent.txt") == "headrace: absent.txt: no such file or folder\n"
    assert "dtype" in error("head", "a.txt", "--dtype", "quux")
    assert "--skip-rows is for tables" in error("head", "a.txt", "--format=text", "--skip-rows=1")
    assert "--fill-value" in error("head", "a.txt", "--fill-value=x", status=2)
    assert "--rows" in error("head", "a.txt", "-n-1", status=2)
    assert "--colour" in error("head", "a.txt", "--colour", status=2)
    assert "path" in error("head", status=2).lower()


def test_no_arguments_show_the_help(output):
    assert "inspect" in output()
    assert "--skip-rows" in output("stats", "--help")


def test_class_folders(report, output, error):
    for name, value in [("b/1.txt", 1), ("b/2.txt", 2), ("a/1.txt", 6), ("a/.DS_Store", 99)]:
        write(f"data/{name}", b"k P\n0 %d\n1 %d\n" % (value, value))
    found = report("inspect", "data", "--columns", "P")
    assert (found["shape"], found["header"]) == ([3, 2, 1], ["k", "P"])
    assert found["classes"] == [
        {"class": "a", "label": 0, "files": 1},
        {"class": "b", "label": 1, "files": 2},
    ]
    ((tables, _),) = eval(found["call"], {"hr": hr})
    assert tables.shape == (3, 2, 1)
    assert [column["mean"] for column in report("stats", "data")["columns"]] == [0.5, 3]
    assert output("head", "data", "-n1") == (
        "a: data/a/1.txt\n  k    P\n0.0  6.0\n\nb: data/b/1.txt\n  k    P\n0.0  1.0\n"
    )
    assert "data/b/3.txt" in error("inspect", write("data/b/3.txt", b"1 2\n")[:4])


@pytest.mark.parametrize("command", ["inspect", "head", "stats"])
def test_users_text_stays_text(output, report, error, command):
    hostile = "[red]:x:\x1b[2J\x9b\u202e'+1+'"
    shown = r"[red]:x:\x1b[2J\x9b\u202e'+1+'"
    table = write(f"data/{hostile}/{hostile}\n.dat", f"{hostile},[/b]\n1,2\n".encode())
    text = write(hostile, hostile.encode())
    for path in (table, text, "data"):
        printed = output(command, path)
        assert shown in printed
        assert printed.replace("\n", "").isprintable()
    assert shown in error(command, f"{hostile}\n.absent")
    assert eval(report("inspect", table)["call"], {"hr": hr}).tolist() == [[1, 2]]


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tfrecord"])
def test_progress_through_a_plain_file_is_in_bytes(output, monkeypatch, name):
    output("convert", write("in.txt", b"x y\n" + b"1 2\n" * 500), name)
    steps = []
    monkeypatch.setattr(Progress, "advance", lambda bar, task, size: steps.append(size))
    monkeypatch.setattr(Progress, "start", lambda bar: None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with tuned(block_bytes=200):
        output("inspect", name)
    assert 0.8 < sum(steps) / Path(name).stat().st_size <= 1
