import gzip

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace.testing import assert_resumes

SIZES = [5, 0, 40, 1, 12, 9]
ROWS = [[file, row] for file, size in enumerate(SIZES) for row in range(size)]


@pytest.fixture(params=[{}, {"block_bytes": 7, "threads": 3}, {"block_bytes": 100, "threads": 1}])
def folder(tmp_path, request):
    for file, size in enumerate(SIZES):
        lines = ["file,row", *(f"{file},{row}" for row in range(size))] if size else []
        raw = "\r\n".join(lines).encode()
        packed = file == 4
        (tmp_path / f"{file}.csv{'.gz' * packed}").write_bytes(
            gzip.compress(raw) if packed else raw
        )
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    with tuned(**request.param):
        yield tmp_path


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


@pytest.mark.parametrize("count", [2, 7, 50])
def test_partitions_hold_each_row_once(folder, count):
    ds = hr.TableDataset(folder)
    assert [row for index in range(count) for row in rows(ds.partition(count, index))] == ROWS


def test_shuffled_splits_hold_each_row_once(folder):
    found = rows(hr.TableDataset(folder).shuffle_splits(0, split_bytes=16))
    assert found != ROWS == sorted(found)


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


def test_it_resumes_at_every_step(folder):
    assert_resumes(lambda: hr.TableDataset(folder).shuffle(8).batch(9).prefetch(2))
    assert_resumes(lambda: hr.TableDataset(folder).partition(2, 1).batch(5))
