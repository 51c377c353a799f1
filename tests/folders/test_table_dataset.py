import gzip

import numpy as np
import pytest

import headrace as hr
from headrace.testing import check_format

SIZES = [5, 0, 40, 1, 12, 9]
ROWS = [[file, row] for file, size in enumerate(SIZES) for row in range(size)]


@pytest.fixture
def folder(tmp_path):
    for file, size in enumerate(SIZES):
        lines = ["file,row", *(f"{file},{row}" for row in range(size))] if size else []
        raw = "\r\n".join(lines).encode()
        packed = file == 4
        (tmp_path / f"{file}.csv{'.gz' * packed}").write_bytes(
            gzip.compress(raw) if packed else raw
        )
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    return tmp_path


def rows(ds):
    return [row.tolist() for row in ds]


def test_every_way_to_name_files(folder):
    listed = hr.Dataset.list_files(folder / "*", shuffle=False)
    for files in (folder, folder / "*.csv*", sorted(folder.glob("[0-9]*")), listed):
        ds = hr.TableDataset(files, dtype=np.int16)
        assert rows(ds) == ROWS
        assert ds.element_spec == hr.TensorSpec((2,), np.int16)


def test_options_apply_to_each_file(folder):
    found = rows(hr.TableDataset(folder, columns=["row", 0], max_rows=3))
    assert found == [[row, file] for file, row in ROWS if row < 3]


def test_nothing_is_read_until_it_is_needed(tmp_path):
    ds = hr.TableDataset(tmp_path / "*.txt")
    with pytest.raises(FileNotFoundError, match="no file matches"):
        list(ds)


def test_writing_to_a_batch_changes_no_later_epoch(folder):
    ds = hr.TableDataset(folder).batch(4)
    for batch in ds:
        batch[:] = -1
    assert rows(ds.unbatch()) == ROWS


def test_every_way_to_read_gives_the_same_rows_and_errors(folder):
    path = folder / "2.csv"
    path.write_bytes(path.read_bytes().replace(b"2,30", b"2,3O"))
    check_format(hr.TableDataset, folder)
    (folder / "4.csv.gz").unlink()  # Without it, there is random access to check too.
    check_format(hr.TableDataset, folder)


def test_a_bad_row_comes_in_its_turn_and_can_be_dropped(folder):
    path = folder / "2.csv"
    path.write_bytes(path.read_bytes().replace(b"2,30", b"2,3O"))
    seen, dropped = [], []
    with pytest.raises(hr.FormatError, match=r"2\.csv:32: .*'3O'"):
        seen.extend(row.tolist() for row in hr.TableDataset(folder))
    assert seen == ROWS[:35]
    good = hr.TableDataset(folder).ignore_errors(on_error=dropped.append)
    assert (rows(good), len(dropped)) == (ROWS[:35] + ROWS[36:], 1)


def test_a_file_of_another_width_is_named(folder):
    (folder / "3.csv").write_text("# wider\n1,2,3\n")
    with pytest.raises(hr.FormatError, match=r"3\.csv:2: .*0\.csv:2 .*columns="):
        list(hr.TableDataset(folder))


@pytest.mark.parametrize("columns", [None, [1]])
def test_columns_in_another_order_need_their_names(folder, columns):
    (folder / "3.csv").write_text("row,file\n0,3\n")
    with pytest.raises(hr.FormatError, match=r"3\.csv:2: .*0\.csv:2 .*names in columns"):
        list(hr.TableDataset(folder, columns=columns))
    assert rows(hr.TableDataset(folder, columns=["file", "row"])) == ROWS


def test_a_cut_archive_is_an_error(folder):
    path = folder / "4.csv.gz"
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(hr.FormatError, match=r"4\.csv\.gz"):
        list(hr.TableDataset(folder))
