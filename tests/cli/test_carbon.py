from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

TABLE = pa.table({"id": [1, None, 3], "word": ["a", "é", None], "tags": [[1.5], [], [2.5, 3.5]]})


@pytest.fixture
def table():
    hr.write_carbon("table", TABLE, blocklet_rows=2)
    return "table"


def test_looking(report, table):
    found = report("inspect", table)
    assert (found["format"], found["blocklets"], found["shape"]) == ("carbon", 2, [3, 3])
    assert found["call"] == "hr.CarbonDataset('table')"
    file = str(next(Path(table).glob("*.carbondata")))
    assert report("head", file, "-n", "2")["rows"] == [[1, "a", [1.5]], [None, "é", []]]
    assert [column["max"] for column in report("stats", table)["columns"]] == [3, 2, 3.5]


def test_to_parquet_and_back(output, table):
    output("convert", table, "b.parquet")
    assert pq.read_table("b.parquet").to_pylist() == TABLE.to_pylist()
    output("convert", "b.parquet", "b.carbon")
    assert hr.read_carbon("b.carbon").to_pylist() == TABLE.to_pylist()


def test_from_csv_and_a_refusal_leaves_the_old_table(output, error, table):
    Path("a.csv").write_text("n,word\n1,a\n2,@NU#LL$!\n")
    assert "row 1" in error("convert", "a.csv", table, "--to=carbon")
    assert hr.read_carbon(table).to_pylist() == TABLE.to_pylist()
    output("convert", "a.csv", table, "--to=carbon", "--columns=n")
    assert hr.read_carbon(table).to_pydict() == {"n": [1, 2]}


def test_a_cut_file_names_itself(error, table):
    path = next(Path(table).glob("*.carbondata"))
    path.write_bytes(path.read_bytes()[:-9])
    assert path.name in error("inspect", table)


@pytest.mark.parametrize("case", ["deleted_rows", "nested", "primitives_zstd"])
def test_the_sdks_tables(output, report, shared, case):
    folder = shared / "fixtures/carbon" / case
    expected = pq.read_table(folder / "expected.parquet")
    output("convert", str(folder), "b.parquet")
    assert pq.read_table("b.parquet")["id"] == expected["id"]
    assert report("stats", str(folder))["rows"] == len(expected)
    assert len(report("head", str(folder), "-n", "3")["rows"]) == 3
