import pickle
import subprocess
import sys
import threading
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from stores.web import Web

import headrace as hr
from headrace._formats.parquet.catalog import ParquetCatalog
from headrace.testing import assert_resumes, check_format


def ids(dataset):
    return [int(row["id"]) for row in dataset]


@pytest.fixture
def table(write):
    for k in range(2):
        write({"id": range(10 * k, 10 * k + 10)}, f"t/k={k}/a.parquet", row_group_size=4)
    for litter in ("t/_SUCCESS", "t/k=0/.a.crc", "t/_temporary/0/b.parquet"):
        Path(litter).parent.mkdir(parents=True, exist_ok=True)
        Path(litter).write_text("no")
    return hr.ParquetDataset("t")


def test_each_way_of_naming_files_gives_the_same_rows(table):
    paths = ["t/k=0/a.parquet", "t/k=1/a.parquet"]
    expected = [{"k": n // 10, "id": n} for n in range(20)]
    listed = [hr.Dataset.from_tensor_slices(given) for given in (paths, ["t"])]
    for files in (
        "t",
        "./t/",
        "t/*",
        "t/**/*.parquet",
        paths,
        Path("t").absolute().as_uri(),
        *listed,
    ):
        assert list(hr.ParquetDataset(files)) == expected
    assert ids(hr.ParquetDataset(listed[0].repeat()).take(25)) == [*range(20), *range(5)]


def test_folders_are_typed_without_loss(write):
    write({"x": [1]}, "t/id=007/at=a%2Fb/n=-1/a")
    write({"x": [2]}, "t/id=8/at=__HIVE_DEFAULT_PARTITION__/n=20/a")
    assert list(hr.ParquetDataset("t")) == [
        {"id": b"007", "at": b"a/b", "n": -1, "x": 1},
        {"id": b"8", "at": None, "n": 20, "x": 2},
    ]
    assert list(hr.ParquetDataset("t", columns=["n"])) == [{"n": -1}, {"n": 20}]


def test_files_with_other_schemas_are_merged_or_refused(write):
    write({"a": pa.array([1], pa.int8()), "b": ["x"], "c": [1], "a.b": [5]}, "t/1")
    write({"c": [0.5], "a": [2**40]}, "t/2")
    rows = list(hr.ParquetDataset("t", columns=["a", "b"]))
    assert rows == [{"a": 1, "b": b"x"}, {"a": 2**40, "b": None}]
    assert rows[0]["a"].dtype == np.int64
    assert list(hr.ParquetDataset("t", columns=["b"])) == [{"b": b"x"}, {"b": None}]
    with pytest.raises(hr.FormatError, match="t/2: column 'c' is double, but int64 in t/1"):
        list(hr.ParquetDataset("t"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-20], "cut short"),
        (lambda data: b"id\n1\n", "not a Parquet file"),
        (lambda data: b"", "empty"),
        (lambda data: data[:-60] + b"\xff" * 52 + data[-8:], "footer is damaged"),
        (lambda data: data[:4] + b"\xff" * 20 + data[24:], "row group 0 is damaged"),
    ],
)
def test_a_bad_file_names_itself_and_spoils_no_other(table, write, damage, message):
    path = Path(write({"id": [99]}, "t/k=0/b.parquet"))
    path.write_bytes(damage(path.read_bytes()))
    for files in ("t", path):
        with pytest.raises(hr.FormatError, match=f"^{path}: .*{message}"):
            list(hr.ParquetDataset(files))
    assert ids(table.ignore_errors()) == list(range(20))
    assert_resumes(table)


def test_a_file_that_changes_is_an_error(table, write):
    paths = hr.Dataset.from_tensor_slices(["t/k=0/a.parquet"])
    with iter(hr.ParquetDataset(paths)) as iterator:
        next(iterator)
        state = iterator.state_dict()
    assert len(table) == 20
    write({"id": [1]}, "t/k=0/a.parquet")
    with pytest.raises(hr.FileChangedError, match=r"k=0/a\.parquet"):
        list(table)
    with iter(hr.ParquetDataset(paths)) as iterator, pytest.raises(hr.StateError, match="changed"):
        iterator.load_state_dict(state)


def test_shares_are_equal_and_disjoint(table):
    shares = [table.partition(3, index) for index in range(3)]
    assert list(map(len, shares)) == [6, 7, 7]
    assert [n for share in shares for n in ids(share)] == list(range(20))
    assert ids(shares[1].partition(2, 1)) == [9, 10, 11, 12]
    assert [len(table.batch(4, True).partition(2, index)) for index in range(2)] == [2, 3]


def test_row_groups_are_shuffled_anew_in_each_epoch(table):
    shuffled = table.shuffle_splits(seed=1)
    first, second = ids(shuffled), ids(shuffled)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(20))


@pytest.mark.parametrize("filters", [None, [("id", "not in", [0, 3, 4, 9])]])
def test_every_way_of_reading_gives_the_same_rows(table, filters):
    check_format(partial(hr.ParquetDataset, filters=filters), "t")


def test_shuffled_groups_and_a_dataset_of_paths_resume(table):
    paths = hr.Dataset.list_files("t/k=*/*.parquet", seed=0)
    assert_resumes(table.partition(2, 1).shuffle_splits(seed=0).batch(3))
    assert_resumes(hr.ParquetDataset(paths).partition(2, 0))


def test_plans_are_stored_as_data(write, capsys):
    path = write({"id": [1, 2], "d": [Decimal("1.5"), None], "day": [date(2020, 1, 1)] * 2})
    conditions = [("d", "in", {Decimal("1.5"), None}), ("day", "=", date(2020, 1, 1))]
    for filters in (conditions, pc.field("id") > 0):
        dataset = hr.ParquetDataset(path, filters=filters, fill_value={"d": Decimal(2)})
        dataset = dataset.partition(2, 1)
        for copy in (hr.Dataset.from_json(dataset.to_json()), pickle.loads(pickle.dumps(dataset))):
            assert [row["d"] for row in copy] == [2]
    dataset.explain()
    assert "ParquetFormat" in capsys.readouterr().out


def test_a_large_group_streams_in_pieces(write):
    text = pa.DictionaryArray.from_arrays(np.zeros(3000, np.int32), ["x" * 10_000])
    catalog = ParquetCatalog(write({"text": text, "id": range(3000)}, store_schema=False))
    batches = list(catalog.read(catalog.groups[0], None, block_bytes=4 << 20))
    assert max(batch.nbytes for batch in batches) <= 4 << 20
    assert [n for batch in batches for n in batch["id"].to_pylist()] == list(range(3000))


def test_only_the_bytes_needed_are_fetched(write):
    columns = {f"c{n}": np.random.default_rng(n).random(80_000) for n in range(10)}
    data = Path(write(columns, row_group_size=20_000, use_dictionary=False)).read_bytes()
    with Web() as web:
        threading.Thread(target=web.serve_forever, args=(0.01,)).start()
        try:
            web.files["t/k=a b/a.parquet"] = data
            dataset = hr.ParquetDataset(f"{web.url}/t", columns=["k", "c3", "c4"])
            assert not web.log
            assert len(dataset) == 80_000
            web.log.clear()
            (batch,) = dataset.partition(2, 1).batch(40_000)
        finally:
            web.shutdown()
    np.testing.assert_array_equal(batch["c4"], columns["c4"][40_000:])
    assert batch["k"][0] == b"a b"
    assert len(web.log) == 2
    assert web.sent() < len(data) / 9.9


def test_building_imports_no_pyarrow_and_reading_no_pandas(write):
    write({"id": [1, None], "text": ["a", "b"], "x": [[1], []]}, "t/k=1/a")
    code = """if True:
        import sys, headrace as hr
        hr.ParquetDataset("missing").partition(2, 0).shuffle(3).batch(2).repeat().prefetch(1)
        assert "pyarrow" not in sys.modules
        assert len(list(hr.ParquetDataset("t", filters=[("text", ">", "a"), ("k", "=", 1)]))) == 1
        assert "pandas" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_damaged_chunk_metadata_does_not_abort(write):
    write({"id": [1, 2], "x": [[1], [2, 3]]}, store_schema=False)
    code = """if True:
        import contextlib, pathlib, headrace as hr
        data = pathlib.Path("a.parquet").read_bytes()
        for at in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data)):
            pathlib.Path("b").write_bytes(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :])
            with contextlib.suppress(hr.HeadraceError):
                list(hr.ParquetDataset("b", filters=[("id", ">", 0)], num_parallel_reads=1))
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_statistics_of_the_wrong_length_do_not_abort(write):
    numbers = [0x1122334455, 0x1122334466] * 2
    path = Path(write({"n": numbers}, compression="none", row_group_size=2))
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    whole = (0x1122334466).to_bytes(8, "little")
    footer = data[start:-8].replace(b"\x08" + whole, b"\x03" + whole[:3])
    assert len(footer) < len(data[start:-8])
    path.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    with pytest.raises(hr.FormatError, match="row group 0 is damaged"):
        list(hr.ParquetDataset(path, filters=[("n", ">", 0)]))
