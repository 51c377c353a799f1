import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._cli import run

MIXED = pa.table(
    {
        "id": pa.array([2**63 + 1, None, 3], pa.uint64()),
        "word": pa.array(["é", None, "=x"]).dictionary_encode(),
        "price": [Decimal("1.50"), Decimal("-0.25"), None],
        "day": [dt.date(2024, 2, 29), None, dt.date(1969, 12, 31)],
        "box": pa.array(
            [{"w": 1.5, "h": 2}, None, {"w": 3.5, "h": None}],
            pa.struct({"w": pa.float64(), "h": pa.int64()}),
        ),
        "pair": [[1, 2], [3, 4], [5, 6]],
        "tags": [[1], [], [2, 6]],
        "deep": [[[1], [2, 3]], None, [[6]]],
    }
)
SCHEMA = hr.Unischema(
    "Pictures",
    [
        hr.UnischemaField("id", np.uint8, (), hr.ScalarCodec()),
        hr.UnischemaField("side", np.str_, ()),
        hr.UnischemaField("image", np.uint8, (2, 3), hr.CompressedImageCodec("png")),
        hr.UnischemaField("trace", np.float32, (None,), hr.NdarrayCodec(), nullable=True),
    ],
)
IMAGES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)


@pytest.fixture
def mixed():
    pq.write_table(MIXED, "mixed", row_group_size=2)
    return "mixed"


@pytest.fixture
def pictures():
    rows = [
        {"id": n, "side": "ab"[n // 2], "image": image, "trace": np.ones(n, "f4") if n else None}
        for n, image in enumerate(IMAGES)
    ]
    hr.write_dataset("pictures", rows, SCHEMA, partition_by=["side"])
    return "pictures"


def by_name(records, key="column"):
    return {record.pop(key): record for record in records}


def test_inspect(report, mixed):
    found = report("inspect", mixed)
    assert (found["format"], found["row_groups"], found["shape"]) == ("parquet", 2, [3, 8])
    assert by_name(found["columns"])["id"] == {"stored_as": "uint64", "nulls": 1}
    assert len(list(eval(report("inspect", mixed, "--columns=-1,id")["call"]))) == 3


def test_inspect_prints_the_unischema(report, output, pictures):
    found = report("inspect", pictures)
    assert (found["unischema"], found["partitions"], found["files"]) == ("Pictures", ["side"], 2)
    trace = by_name(found["fields"], "field")["trace"]
    assert (trace["dtype"], trace["shape"], trace["nullable"]) == ("float32", [None], True)
    assert "CompressedImageCodec" in output("inspect", pictures)


def test_head(report, output, mixed, pictures):
    first, second = report("head", mixed, "-n", "2")["rows"]
    box = {"w": 1.5, "h": 2}
    assert first == [2**63 + 1, "é", "1.50", "2024-02-29", box, [1, 2], [1], [[1], [2, 3]]]
    assert second == [None, None, "-0.25", None, None, [3, 4], [], None]
    assert report("head", pictures)["rows"][1] == [1, "a", IMAGES[1].tolist(), [1.0]]
    assert "1.50" in output("head", mixed)


def test_stats(report, mixed, pictures):
    def figures(path):
        found = by_name(report("stats", path)["columns"])
        return {
            name: [of[key] for key in ("count", "nan", "min", "max")] for name, of in found.items()
        }

    assert figures(mixed) == {
        "id": [2, 1, 3, 2**63 + 1],
        "bytes in word": [2, 1, 2, 2],
        "price": [2, 1, -0.25, 1.5],
        "day": [2, 1, "1969-12-31", "2024-02-29"],
        "box.w": [2, 1, 1.5, 3.5],
        "box.h": [1, 2, 2, 2],
        "pair": [6, 0, 1, 6],
        "tags": [3, 0, 1, 6],
        "deep": [4, 0, 1, 6],
    }
    found = figures(pictures)
    assert (found["image"], found["trace"]) == ([24, 0, 0, 23], [6, 1, 1, 1])


def test_parquet_to_parquet_keeps_everything(output, mixed):
    output("convert", mixed, "b.parquet")
    assert pq.read_table("b.parquet").to_pylist() == MIXED.to_pylist()


def test_to_csv(mixed):
    assert run(["convert", mixed, "b.csv", "--columns=id,word,price,day,box,pair"]) == 0
    assert Path("b.csv").read_text().splitlines() == [
        "id,word,price,day,box.w,box.h,pair[0],pair[1]",
        f"{2**63 + 1},é,1.50,2024-02-29,1.5,2,1,2",
        '"","",-0.25,"","","",3,4',
        '3,\'=x,"",1969-12-31,3.5,"",5,6',
    ]


def test_images_become_arrays(output, pictures):
    output("convert", pictures, "b.npz", "--columns=id,image")
    with np.load("b.npz") as arrays:
        np.testing.assert_array_equal(arrays["image"], IMAGES, strict=True)
        np.testing.assert_array_equal(arrays["id"], np.arange(4, dtype=np.uint8), strict=True)


@pytest.mark.parametrize(
    ("column", "target", "why"),
    [
        ("id", "b.npy", "the nulls in 'id'"),
        ("id", "b.npz", "the nulls in 'id'"),
        ("id", "b.txt", "the nulls in 'id'"),
        ("id", "b.tfrecord", "the nulls in 'id'"),
        ("tags", "b.csv", "whose length varies"),
        ("deep", "b.tfrecord", "whose shape varies"),
        ("nope", "b.csv", "there is no column 'nope'"),
    ],
)
def test_what_would_be_lost_is_refused(error, mixed, column, target, why):
    assert why in error("convert", mixed, target, f"--columns={column}")
    assert not Path(target).exists()


def test_a_bad_cell_names_its_file_row_and_field(error, pictures):
    path = next(Path(pictures, "side=b").iterdir())
    table = pq.ParquetFile(path).read()
    images = pa.array([table["image"][0].as_py(), b"no picture"])
    pq.write_table(table.set_column(table.column_names.index("image"), "image", images), path)
    assert f"{path.name}: row 1: field 'image'" in error("inspect", pictures)


def test_a_cut_file_names_itself(error, mixed):
    Path("cut.parquet").write_bytes(Path(mixed).read_bytes()[:-20])
    assert "cut.parquet" in error("head", "cut.parquet")


def test_no_rows(report, output):
    pq.write_table(MIXED.select(["id", "tags"]).slice(0, 0), "empty.parquet")
    assert report("stats", "empty.parquet")["rows"] == 0
    output("convert", "empty.parquet", "b.csv", "--columns=id")
    assert Path("b.csv").read_text() == "id\n"


def test_small_decimals_have_no_exponent(output):
    texts = ["0.0000000000", "-0.0000000100", "1.5000000000"]
    pq.write_table(pa.table({"x": list(map(Decimal, texts))}), "small.parquet")
    output("convert", "small.parquet", "small.csv")
    assert Path("small.csv").read_text().split() == ["x", *texts]
