"""Several files, the pass that finds the types, pipes, and plans."""

import pickle
import subprocess
import sys

import fsspec
import numpy as np
import pytest

import headrace as hr
from headrace._formats.csv.inference import TypeStats


@pytest.fixture
def looks(monkeypatch):
    """A mark for each time that cells were looked at for their types."""
    marks, of = [], TypeStats.of
    monkeypatch.setattr(TypeStats, "of", lambda *args: marks.append(1) or of(*args))
    return marks


def test_columns_are_found_by_name_in_each_file(write, outcomes):
    files = [write("a,b\n1,x\n", "1.csv"), write("", "2.csv"), write(" B;A\ny;2,5\n", "3.csv")]
    assert repr(outcomes(hr.CsvDataset(files))) == "[(1.0, b'x'), (2.5, b'y')]"


def test_a_file_with_other_columns_fails_alone(write, outcomes):
    texts = ["a,b\n1,2\n", "a\nx\n", "a,b,c\n3,4,5\n", "b,a\n7,6\n"]
    files = [write(text, f"{n}.csv") for n, text in enumerate(texts)]
    first, lacking, more, last = outcomes(hr.CsvDataset(files))
    assert (first, last) == ((1, 2), (6, 7))
    assert "no column is named 'b'" in lacking
    assert "'c' is not in" in more
    assert outcomes(hr.CsvDataset(files[2:], columns=["a"])) == [(3,), (6,)]


@pytest.mark.parametrize("listed", [False, True])
def test_a_share_has_the_types_of_the_whole(write, outcomes, listed):
    files = [write("a\n1\n", "1.csv"), write("a\nx\n", "2.csv")]
    whole = hr.CsvDataset(hr.Dataset.from_tensor_slices(files) if listed else files)
    share = whole.partition(2, 0)
    for copy in (hr.Dataset.from_json(share.to_json()), pickle.loads(pickle.dumps(share)), share):
        assert outcomes(copy) == [(b"1",)]


def test_paths_may_repeat_for_ever(write, outcomes):
    paths = hr.Dataset.from_tensor_slices([write("a\n1\n", "1.csv"), write("a\n.5\n", "2.csv")])
    assert repr(outcomes(hr.CsvDataset(paths.repeat()).take(3))) == "[(1.0,), (0.5,), (1.0,)]"


def test_types_are_found_once_and_not_when_declared(write, outcomes, looks):
    path = write("a,b\n1,x\n")
    dataset = hr.CsvDataset(path)
    assert not looks
    assert outcomes(dataset.repeat(2)) == [(1, b"x")] * 2
    assert outcomes(pickle.loads(pickle.dumps(dataset))) == [(1, b"x")]
    assert outcomes(hr.CsvDataset(path, dtypes=dataset.element_spec)) == [(1, b"x")]
    assert len(looks) == 2  # Once for each column.


def test_a_changed_file_is_checked_against_the_types(write, outcomes):
    dataset = hr.CsvDataset(write("a\n1\n"))
    assert outcomes(dataset) == [(1,)]
    write("a\n22\n")
    assert outcomes(dataset) == [(22,)]
    write("a\n007\n")
    (message,) = outcomes(dataset)
    assert "no longer fits int64" in message


def test_a_pipe_needs_its_types_and_pandas_is_never_imported():
    program = """
import sys, headrace as hr
dataset = hr.CsvDataset("-", dtypes=eval(sys.argv[1]))
assert "pyarrow" not in sys.modules
print([list(map(str, row.values())) for row in dataset], "pandas" in sys.modules)
"""

    def run(dtypes):
        command = [sys.executable, "-c", program, dtypes]
        return subprocess.run(command, input="a,b\n,x\n", capture_output=True, text=True)

    assert run("[float, str]").stdout == "[['nan', \"b'x'\"]] False\n"
    assert "cannot be read twice. Give dtypes for 'b'" in run("{'a': float}").stderr


@pytest.mark.parametrize("multiline", [True, False])
def test_files_in_a_store(multiline):
    store = fsspec.filesystem("memory")
    store.pipe({"/csv/1.csv": b"a,b\n" + b'1,"x, y"\n' * 150_000, "/csv/2.csv": b"b,a\nz,.5\n"})
    try:
        dataset = hr.CsvDataset("memory://csv/*.csv", multiline=multiline)
        shares = [dataset.partition(2, at).batch(1 << 20).get_single_element() for at in (0, 1)]
    finally:
        store.rm("/csv", recursive=True)
    assert [share["a"].sum() for share in shares] == [75_001, 74_999.5]
    assert shares[1]["b"][-2:].tolist() == [b"x, y", b"z"]


def test_every_option_survives_json(write, outcomes):
    dataset = hr.CsvDataset(
        write("a;b;c\n?;;14.03.24\n"),
        columns=["a", "b", -1],
        dtypes={"a": np.int8},
        na_values="?",
        fill_value={"a": -1, "b": "none"},
        date_format="%d.%m.%y",
        comments="#",
        quotes="backslash",
        skip_empty_rows=False,
    )
    (row,) = outcomes(hr.Dataset.from_json(dataset.to_json()))
    assert row == (-1, b"none", np.datetime64("2024-03-14").item())


def test_names_that_come_twice_are_found_in_each_file(write, outcomes):
    files = [write("a,b,a\n1,2,3\n", "1.csv"), write("b,a,a\n2,1,3\n", "2.csv")]
    assert outcomes(hr.CsvDataset(files)) == [(1, 2, 3)] * 2
    assert outcomes(hr.CsvDataset(files, columns=[2])) == [(3,)] * 2
    assert outcomes(hr.CsvDataset(files, columns=["a.1"])) == [(3,)] * 2


def test_a_wide_file(read):
    rows = [[f"c{n}" for n in range(9000)], map(str, range(9000)), ['"x, y"', *["1.5"] * 8999]]
    batch = read("\n".join(map(",".join, rows)))
    assert (batch["c0"].tolist(), batch["c4999"].tolist()) == ([b"0", b"x, y"], [4999, 1.5])


def test_batches_are_the_consumers(write):
    dataset = hr.CsvDataset(write("a,b\n1,x\n2,y\n")).cache().batch(2)
    for _ in range(3):
        (batch,) = dataset
        assert (batch["a"].tolist(), batch["b"].tolist()) == ([1, 2], [b"x", b"y"])
        batch["a"][:], batch["b"][:] = 0, b""


@pytest.mark.parametrize(
    "options",
    [
        {"dtypes": complex},
        {"dtypes": {"a": "M8"}},
        {"dtypes": "S3"},
        {"delimiter": "::"},
        {"names": "ab"},
        {"names": ["a", "a"]},
        {"columns": ["a", "a"]},
        {"decimal": ",", "thousands": ","},
        {"fill_value": "x"},
        {"date_format": "dd/mm/yyyy"},
        {"comments": ""},
        {"quotes": "single"},
        {"skip_empty_rows": "no"},
    ],
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(hr.HeadraceError, match=next(iter(options))):
        hr.CsvDataset("absent.csv", **options)


@pytest.mark.parametrize("threads", [None, 2])
def test_small_files_share_a_block_but_not_their_errors_or_positions(write, outcomes, threads):
    ends = ["\n", "", "\r", "\r\n"]
    paths = [write(f"a,b\n{2 * n},x\n{2 * n + 1},y{ends[n % 4]}", f"{n}.csv") for n in range(140)]
    write("a,b\n264,x\n2.5,y\n", "132.csv")

    def build():
        return hr.CsvDataset(paths, dtypes={"a": int}, num_parallel_reads=threads)

    expected = [(n, b"y" if n % 2 else b"x") for n in range(280)]
    found = outcomes(build())
    assert found[265].startswith("3: in column 'a', '2.5'")
    assert found[:265] + found[266:] == expected[:265] + expected[266:]
    for count in (1, 2, 3, 255, 256, 257, 270):
        with iter(build().ignore_errors()) as rows, iter(build().ignore_errors()) as again:
            for _ in range(count):
                next(rows)
            again.load_state_dict(rows.state_dict())
            assert list(again) == list(rows)
