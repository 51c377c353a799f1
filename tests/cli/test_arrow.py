import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrow.tables import write

TABLE = pa.table({"id": [1, None, 3], "word": ["a", "é", None], "tags": [[1.5], [], [2.5, 3.5]]})


@pytest.mark.parametrize(
    ("path", "stream"), [("a.feather", False), ("plain", False), ("saved/a.arrow", True)]
)
def test_looking_and_converting(report, output, path, stream):
    write(TABLE, path, 2, stream)
    path = path.partition("/")[0]
    found = report("inspect", path)
    assert (found["format"], found["shape"]) == ("arrow", [3, 3])
    assert found["call"] == f"hr.ArrowDataset({path!r})"
    assert report("head", path, "-n", "2")["rows"] == [[1, "a", [1.5]], [None, "é", []]]
    assert [column["max"] for column in report("stats", path)["columns"]] == [3, 2, 3.5]
    output("convert", path, "b.parquet")
    assert pq.read_table("b.parquet").to_pylist() == TABLE.to_pylist()
