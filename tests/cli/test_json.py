import gzip
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

ROWS = [
    {"x": 1, "text": "é", "meta": {"n": 2}, "ids": [], "messages": [{"role": "user"}]},
    {"x": 0.5, "text": None, "meta": {"n": 3}, "ids": [1, 2], "messages": [{"role": "tool"}]},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("a.jsonl", LINES),
        ("a.ndjson.gz", gzip.compress(LINES)),
        ("a.json", json.dumps(ROWS, indent=2).encode()),
        ("plain", LINES),
        ("folder/a.jsonl", LINES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_looking_and_converting(report, output, path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content)
    path = path.partition("/")[0]
    found = report("inspect", path)
    assert (found["format"], found["shape"]) == ("json", [2])
    assert found["call"] == f"hr.JsonDataset({path!r})"
    assert report("head", path)["rows"] == [list(row.values()) for row in ROWS]
    assert report("stats", path)["columns"][0]["mean"] == 0.75
    output("convert", path, "b.parquet")
    assert pq.read_table("b.parquet").to_pylist() == ROWS
    output("convert", path, "b.csv", "--columns", "meta.n,x")
    assert Path("b.csv").read_text().split() == ["meta.n,x", "2,1.0", "3,0.5"]


def test_a_bad_line(error):
    Path("a.jsonl").write_bytes(LINES + b"{oops}\n")
    assert "a.jsonl:3: this is not JSON" in error("inspect", "a.jsonl")


def test_half_of_a_surrogate_pair_is_refused_by_its_column(error):
    Path("a.jsonl").write_text('{"text": "cut \\ud83d"}')
    assert "all of 'text'" in error("convert", "a.jsonl", "b.parquet")
