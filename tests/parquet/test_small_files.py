"""Small files are read many at once, and give what they would one by one."""

import datetime
import decimal
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._formats.columnar import reading
from headrace._formats.parquet import catalog
from headrace._kernel import parquet as kernel


@pytest.fixture
def joined(monkeypatch):
    """How many files each call has read at once."""
    counts, read = [], catalog.read_joined

    def counting(files, *args):
        found = read(files, *args)
        counts.extend([len(files)] * (found is not None))
        return found

    monkeypatch.setattr(catalog, "read_joined", counting)
    return counts


def outcome(dataset):
    elements, found = iter(dataset), []
    while True:
        try:
            found.append(repr(next(elements)))
        except StopIteration:
            return found
        except hr.FormatError as error:
            return [*found, str(error)]


def one_by_one(dataset):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_JOINED_FILES", 1)
        return outcome(dataset)


def columns(number):
    ids = range(10 * number, 10 * number + 1 + number % 4)
    return {
        "id": ids,
        "sometimes null": pa.array([None if id % 30 == 1 else id / 2 for id in ids], pa.float32()),
        "flag": [id % 3 == 0 for id in ids],
        "text": [f"row {id % 7}" for id in ids],
        "category": pa.array([f"c{id % 3}" for id in ids]).dictionary_encode(),
        "list": pa.array([[id] * (id % 3) for id in ids], pa.list_(pa.int32())),
        "struct": [{"a": id, "b": [str(id)]} for id in ids],
        "time": [datetime.datetime(2020, 1, 1 + id % 28) for id in ids],
        "decimal": pa.array([decimal.Decimal(id) for id in ids], pa.decimal128(9, 2)),
    }


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zstd", "data_page_version": "2.0", "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}},
        {"data_page_size": 12, "write_batch_size": 1, "write_page_index": True},
    ],
)
@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"columns": ["text", "day"], "filters": [("flag", "==", True)]},
        {"columns": ["day"]},
        {"fill_value": 0},
    ],
)
def test_all_types_encodings_and_options(write, joined, monkeypatch, options, asked):
    for number in range(16):
        write(columns(number), f"t/day={number // 3}/{number:02}.parquet", **options)
    dataset = hr.ParquetDataset("t", **asked)
    found = outcome(dataset)
    assert max(joined) > 3
    monkeypatch.setattr(kernel, "outline", lambda _: None)
    assert found == outcome(hr.ParquetDataset("t", **asked))


def test_files_that_differ_are_read_apart_and_in_order(write, joined):
    for number in range(30):
        ids = np.arange(4 * number, 4 * number + 4, dtype="i4" if number in (9, 10) else "i8")
        given = {"id": ids, "other": -ids} if number != 20 else {"other": -ids, "id": ids}
        write(given, f"t/{number:02}.parquet", row_group_size=2 if number == 15 else 4)
    batch = hr.ParquetDataset("t").batch(200).get_single_element()
    assert (batch["id"].tolist(), batch["id"].dtype) == (list(range(120)), np.int64)
    assert (batch["other"] == -batch["id"]).all()
    assert joined


def test_files_whose_key_value_pairs_differ_are_still_joined(write, joined):
    Path("t").mkdir()
    for number in range(7):
        pq.write_table(pa.table({"id": [number]}, metadata={"n": str(number)}), f"t/{number}")
    assert [row["id"] for row in hr.ParquetDataset("t")] == list(range(7))
    assert sorted(joined) == [1, 2, 4]


@pytest.mark.parametrize("filters", [None, [("flag", "==", False)]])
def test_each_state_is_that_of_reading_one_by_one_and_resumes(write, monkeypatch, filters):
    for number in range(9):
        write(columns(number), f"t/{number}.parquet")
    dataset = hr.ParquetDataset("t", columns=["id"], filters=filters)

    def states():
        elements = iter(dataset)
        return [elements.state_dict() for _ in elements]

    rows, found = list(dataset), states()
    for done, state in enumerate(found, 1):
        resumed = iter(dataset)
        resumed.load_state_dict(state)
        assert list(resumed) == rows[done:]
    monkeypatch.setattr(reading, "_JOINED_FILES", 1)
    assert found == states()


def test_damage_costs_and_is_blamed_on_its_own_file(write):
    for number in range(7):
        given = {name: columns(number + 3)[name] for name in ("id", "text", "list")}
        write(given, f"t/{number}.parquet", compression="none", store_schema=False)
    intact, chance = Path("t/4.parquet").read_bytes(), random.Random(0)
    for _ in range(150):
        data = bytearray(intact)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        Path("t/4.parquet").write_bytes(data)
        dataset = hr.ParquetDataset("t")
        for each in dataset, dataset.ignore_errors():
            assert outcome(each) == one_by_one(each)


def test_a_list_column_with_a_row_too_many_shifts_no_other_file(write):
    for number in range(7):
        given = {"id": [number] * 2, "list": [[number] * 2] * 2}
        write(given, f"t/{number}.parquet", compression="none", data_page_version="1.0")
    # The repetition levels 0, 1, 0, 1 become 0, 0, 0, 1.
    intact, levels = Path("t/4.parquet").read_bytes(), b"\x02\0\0\0\x03"
    assert intact.count(levels + b"\x0a") == 1
    Path("t/4.parquet").write_bytes(intact.replace(levels + b"\x0a", levels + b"\x08"))
    rows = [row for row in hr.ParquetDataset("t").ignore_errors() if row["id"] != 4]
    assert [row["list"].tolist() for row in rows] == [[row["id"]] * 2 for row in rows]
    assert len(rows) == 12


def test_strings_that_a_dictionary_repeats_are_not_all_held_at_once(write):
    content = Path(write({"text": ["x" * 10_000] * 100})).read_bytes()
    assert kernel.joined((content,) * 2, 3_000_000)
    assert kernel.joined((content,) * 4, 3_000_000) is None


def test_a_file_that_changes_after_its_footer_was_read_is_noticed(write):
    for number in range(7):
        write({"id": [number]}, f"t/{number}.parquet")
    dataset = hr.ParquetDataset("t")
    assert len(dataset) == 7
    write({"id": [5, 5]}, "t/5.parquet")
    with pytest.raises(hr.FileChangedError, match=r"5\.parquet"):
        list(dataset.ignore_errors())
