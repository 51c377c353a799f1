import gzip

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.table.reader import TableFormat
from headrace._formats.table.stack import common_shape, read_stack


def test_read_tables(tmp_path):
    tables = np.random.default_rng(0).standard_normal((30, 20, 3))
    for n, table in enumerate(tables):
        name = tmp_path / f"{n:02}.txt{'.gz' * (n % 7 == 3)}"
        np.savetxt(name, table, newline="\r\n" if n % 2 else "\n", header="a b c" * (n % 3 == 0))
    with tuned(block_bytes=4096, threads=3):
        found = hr.read_tables(tmp_path, dtype=np.float64, columns=[2, 0])
    np.testing.assert_array_equal(found, tables[:, :, [2, 0]], strict=True)
    assert hr.read_tables(tmp_path / "00.txt").shape == (1, 20, 3)
    assert hr.read_tables([], columns=[1]).shape == (0, 0, 1)


def test_empty_files_stack(write):
    assert hr.read_tables([write("", "a"), write("# c", "b")], columns=[0, 1]).shape == (2, 0, 2)


@pytest.mark.parametrize("odd", [0, 1, 5])
@pytest.mark.parametrize("content", ["1 2\n", "1 2\n3 4\n5 6\n", "1 2 3 4\n", ""])
def test_the_odd_file_is_blamed(write, odd, content):
    paths = [write(content if n == odd else "1 2\n3 4\n", f"{n}.txt") for n in range(6)]
    with pytest.raises(hr.FormatError, match=rf"/{odd}.txt:1: .*expected \(2, 2\) as in"):
        hr.read_tables(paths)


def test_a_failure_stands_in_for_each_bad_file(write, tmp_path):
    good, bad = write("1 2\n", "good"), write("1 2\n3 x\n", "bad")
    paths = [bad, good, good, str(tmp_path / "gone"), good, str(tmp_path)]
    format = TableFormat()
    assert common_shape(paths, format) == ((1, 2), good, None)
    items = read_stack(paths, format, (1, 2), good)
    assert [len(item) for item in items] == [1, 2, 1, 1, 1]
    assert "bad:2: " in str(items[0].error)
    assert items[1].data.tolist() == [[[1, 2]]] * 2
    assert isinstance(items[2].error, FileNotFoundError)
    assert "folder" in str(items[4].error)
    with pytest.raises(hr.FormatError, match="bad:2: "):
        common_shape([bad], format)


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
@pytest.mark.parametrize("names", [("t", "volts", "amps"), ("c1", "c2", "c3")])
def test_columns_in_another_order_need_their_names(write, suffix, names):
    pack = gzip.compress if suffix.endswith(".gz") else bytes
    usual, swapped = (
        pack("{},{},{}\n".format(*(names[n] for n in order)).encode() + b"%d,%d,%d\n" % order)
        for order in [(0, 1, 2), (0, 2, 1)]
    )
    paths = [write(swapped if n == 7 else usual, f"{n}{suffix}") for n in range(9)]
    hr.read_tables([paths[7]] * 2)
    with pytest.raises(hr.FormatError, match=rf"7{suffix}:2: .*column 1 .*names in columns"):
        hr.read_tables(paths)
    assert hr.read_tables(paths, columns=names).tolist() == [[[0, 1, 2]]] * 9
    assert hr.read_tables(paths, columns=[0]).tolist() == [[[0]]] * 9


def test_real_spectra(shared):
    tables = hr.read_tables(shared / "fixtures/spectra/train/rand", dtype=np.float64)
    assert tables.shape == (16, 500, 5)
    assert tables.sum() == pytest.approx(118792112.82568353, rel=1e-12)
