import resource
import shutil
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace._schema.stored import INDEX_KEY, SCHEMA_KEY, load_schema

Field = hr.UnischemaField
ID = Field("id", np.int32, ())
IDS = hr.Unischema("Ids", [ID])
SCHEMA = hr.Unischema(
    "Frames",
    [
        ID,
        Field("image", np.uint8, (4, 4, 3), hr.CompressedImageCodec()),
        Field("points", np.float32, (None,), hr.NdarrayCodec()),
        Field("note", np.str_, (), nullable=True),
    ],
)


def frame(i):
    image, points = np.full((4, 4, 3), i % 256, np.uint8), np.arange(i % 3, dtype=np.float32)
    return {"id": i, "image": image, "points": points, **({"note": "é"} if i % 2 else {})}


def keyed(dtype, codec=None):
    return hr.Unischema("Keyed", [ID, Field("k", dtype, (), codec, nullable=True)])


def ids_in(path):
    return [int(row["id"]) for row in hr.ParquetDataset(path)]


def groups_in(path):
    footers = map(pq.read_metadata, sorted(path.rglob("*.parquet")))
    return [f.row_group(n).num_rows for f in footers for n in range(f.num_row_groups)]


def text(value):
    return value.decode() if isinstance(value, bytes) else value


@pytest.mark.parametrize("form", ["dicts", "namedtuples", "dataset"])
def test_rows_come_back_in_order(tmp_path, form):
    rows = map(frame, range(50))
    if form == "namedtuples":
        kind = namedtuple("Row", "note points image id", defaults=[None] * 4)
        rows = (kind(**row) for row in rows)
    if form == "dataset":
        hr.write_dataset(tmp_path / "first", rows, SCHEMA)
        rows = hr.ParquetDataset(tmp_path / "first")
    with tuned(block_bytes=300, threads=3):
        hr.write_dataset(tmp_path / "data", rows, SCHEMA, row_group_rows=20)
    read = [row | {"note": text(row["note"])} for row in hr.ParquetDataset(tmp_path / "data")]
    np.testing.assert_equal(read, [{"note": None} | frame(i) for i in range(50)])
    assert groups_in(tmp_path / "data") == [20, 20, 10]


def test_a_generator_may_fill_the_same_row_again(tmp_path):
    def rows():
        row = frame(0)
        for row["id"] in range(5):
            row["image"][:] = row["id"]
            yield row

    hr.write_dataset(tmp_path, rows(), SCHEMA)
    assert [row["image"].max() for row in hr.ParquetDataset(tmp_path)] == list(range(5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extra": 1}, "row 13, field 'extra': the schema has only id, image"),
        ({"id": ...}, "row 13, field 'id': it is missing"),
        ({"id": None}, "row 13, field 'id'"),
        ({"id": 2**31}, "row 13, field 'id'"),
        ({"id": 1.5}, "row 13, field 'id'"),
        ({"image": np.zeros((4, 5, 3), np.uint8)}, "row 13, field 'image'"),
        ({"note": 3}, "row 13, field 'note'"),
    ],
)
def test_the_first_bad_row_is_named(tmp_path, change, message):
    rows = list(map(frame, range(20)))
    rows[13] = {name: v for name, v in (rows[13] | change).items() if v is not ...}
    rows[14]["id"], rows[15] = "later", "no row"
    with tuned(block_bytes=300), pytest.raises(hr.SpecError, match=message):
        hr.write_dataset(tmp_path / "data", rows, SCHEMA)
    assert not list(tmp_path.iterdir())


def test_a_dataset_gives_its_text_as_bytes(tmp_path):
    rows = hr.Dataset.from_tensor_slices({"id": [0, 1, 2], "k": ["é", "b", b"\xff"]})
    hr.write_dataset(tmp_path, rows.take(2), keyed(np.str_))
    assert [text(row["k"]) for row in hr.ParquetDataset(tmp_path)] == ["é", "b"]
    with pytest.raises(hr.SpecError, match="row 2, field 'k'"):
        hr.write_dataset(tmp_path, rows, keyed(np.str_), mode="append")


def test_a_dataset_is_checked_too(tmp_path):
    ids = np.arange(10_000)
    ids[9000] = 2**40
    with tuned(block_bytes=8000), pytest.raises(hr.SpecError, match="row 9000, field 'id'"):
        hr.write_dataset(tmp_path, hr.Dataset.from_tensor_slices({"id": ids}), IDS)
    with pytest.raises(hr.SpecError, match="row 0 must be a dict or a namedtuple, not int64"):
        hr.write_dataset(tmp_path, hr.Dataset.range(3), IDS)
    with pytest.raises(hr.ArgumentError, match="no end"):
        hr.write_dataset(tmp_path, hr.Dataset.from_tensors({"id": 1}).repeat(), IDS)


@pytest.mark.parametrize("block_bytes", [1000, 1 << 20])
def test_groups_by_size_do_not_depend_on_blocks(tmp_path, block_bytes):
    rows = hr.Dataset.from_tensor_slices({"id": np.arange(2500, dtype=np.int32)})
    with tuned(block_bytes=block_bytes):
        hr.write_dataset(tmp_path, rows, IDS, row_group_size_mb=1 / 256, compression="zstd")
    assert groups_in(tmp_path) == [1024, 1024, 452]
    (file,) = tmp_path.glob("*.parquet")
    assert pq.read_metadata(file).row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize(
    ("dtype", "folders"),
    [
        (
            np.str_,
            {
                "x/y:z": "x%2Fy%3Az",
                "a b%20é": "a b%2520é",
                "007": "007",
                "": "",
                "..": "..",
                "old~": "old%7E",
                None: "__HIVE_DEFAULT_PARTITION__",
                "__HIVE_DEFAULT_PARTITION__": "%5F_HIVE_DEFAULT_PARTITION__",
            },
        ),
        (np.bool_, {False: "0", True: "1"}),
        (np.uint64, {2**64 - 1: "18446744073709551615"}),
        (np.float32, {np.float32(0.1): "0.1"}),
        (Decimal, {Decimal("-1.5"): "-1.500000000000000000"}),
        (np.datetime64, {np.datetime64("2020-01-02T03:04:05.5"): "2020-01-02 03%3A04%3A05.500000"}),
    ],
)
def test_partition_values_come_back(tmp_path, dtype, folders):
    rows = [{"id": i, "k": key} for i, key in enumerate(folders)]
    hr.write_dataset(tmp_path, rows, keyed(dtype), partition_by=["k"])
    assert {f.name for f in tmp_path.glob("k=*")} == {f"k={text}" for text in folders.values()}
    read = sorted(hr.ParquetDataset(tmp_path), key=lambda row: row["id"])
    assert [text(row["k"]) for row in read] == list(folders)


def test_a_value_too_long_for_a_folder_names_its_row(tmp_path):
    rows = [{"id": 0, "k": "a"}, {"id": 1, "k": "/" * 90}]
    with pytest.raises(hr.SpecError, match=r"row 1, field 'k'.* 255 bytes"):
        hr.write_dataset(tmp_path, rows, keyed(np.str_), partition_by="k")


def test_many_partitions_need_little_memory_and_few_descriptors(tmp_path):
    schema = hr.Unischema("Wide", [*keyed(np.int32).fields.values(), Field("pad", np.bytes_, ())])
    held, base = [], pa.total_allocated_bytes()

    def rows():
        for i in range(4000):
            held.append(pa.total_allocated_bytes() - base)
            yield {"id": i, "k": i % 100, "pad": b"x" * 4000}

    with open(__file__) as file:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (file.fileno() + 30, limits[1]))
    try:
        with tuned(block_bytes=100_000, queue_bytes=3_000_000, threads=2):
            hr.write_dataset(tmp_path, rows(), schema, partition_by="k")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert max(held) < 6_000_000  # Twice queue_bytes. The rows come to 16 MB.
    assert ids_in(tmp_path) == sorted(range(4000), key=lambda i: f"{i % 100}/")


def test_appended_rows_follow_the_old_ones_of_their_partition(tmp_path):
    schema = keyed(np.int32)
    hr.write_dataset(tmp_path, [{"id": 0, "k": 0}], schema, partition_by="k", mode="append")
    for i in range(1, 12):
        hr.write_dataset(tmp_path, [{"id": i, "k": i % 2}], schema, mode="append")
    assert ids_in(tmp_path) == [*range(0, 12, 2), *range(1, 12, 2)]


@pytest.mark.parametrize("by", [None, "k"])
def test_no_rows_make_a_dataset_too(tmp_path, by):
    hr.write_dataset(tmp_path, [], keyed(np.int32), partition_by=by)
    assert ids_in(tmp_path) == []
    for rows in ([{"id": 1, "k": 2}], []):
        hr.write_dataset(tmp_path, rows, keyed(np.int32), partition_by=by, mode="append")
        assert list(hr.ParquetDataset(tmp_path)) == [{"id": 1, "k": 2}]


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        (IDS, {}, "only its schema has the field 'k'"),
        (keyed(np.int64), {}, "field 'k' has the dtype int32, not int64"),
        (keyed(np.int32, hr.NdarrayCodec()), {}, "has the codec ScalarCodec, not NdarrayCodec"),
        (keyed(np.int32), {"partition_by": "k"}, r"it has partition_by=\[\], not \['k'\]"),
    ],
)
def test_an_append_must_agree(tmp_path, schema, options, message):
    hr.write_dataset(tmp_path, [{"id": 0}], keyed(np.int32))
    with pytest.raises(hr.ArgumentError, match=message):
        hr.write_dataset(tmp_path, [], schema, mode="append", **options)


@pytest.mark.parametrize("case", ["rich", "summary", "nulls", "timeseries", "legacy-0.7.6"])
def test_appending_to_what_petastorm_wrote(tmp_path, shared, case):
    source = shared / "fixtures" / "petastorm" / case / "dataset"
    path = shutil.copytree(source, tmp_path / "data", copy_function=shutil.copyfile)
    for folder in (path, *path.rglob("*/")):
        folder.chmod(0o755)
    keys = pq.read_metadata(path / "_common_metadata").metadata
    schema, old = load_schema(keys[SCHEMA_KEY]), list(hr.ParquetDataset(path))
    new = [row | {"id": row["id"] + 1000} for row in old]
    if INDEX_KEY in keys:
        with pytest.raises(hr.ArgumentError, match="drop_indexes=True"):
            hr.write_dataset(path, new, schema, mode="append")
    hr.write_dataset(path, new, schema, mode="append", drop_indexes=True)

    now = pq.read_metadata(path / "_common_metadata").metadata
    assert now[SCHEMA_KEY] == keys[SCHEMA_KEY]
    assert INDEX_KEY not in now
    assert not (path / "_metadata").exists()
    exact = [name for name, field in schema.fields.items() if "jp" not in repr(field.codec)]
    read = {int(row["id"]): row for row in hr.ParquetDataset(path, columns=exact)}
    np.testing.assert_equal(read, {int(r["id"]): {n: r[n] for n in exact} for r in old + new})
    assert all(list(read).index(r["id"]) < list(read).index(r["id"] + 1000) for r in old)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "replace"}, "mode must be one of"),
        ({"compression": "rar"}, "compression must be one of"),
        ({"row_group_rows": 0}, "row_group_rows must be 1 or more"),
        ({"row_group_size_mb": 0}, "row_group_size_mb must be above 0"),
        ({"partition_by": "nothing"}, "not a field"),
        ({"partition_by": "image"}, "only a scalar"),
        ({"partition_by": ["id", "id"]}, "twice"),
        ({"partition_by": "id", "schema": IDS}, "every field"),
        ({"schema": hr.Unischema("S", [Field("class", np.int8, ())])}, "needs another name"),
        ({"schema": {"id": int}}, "must be a Unischema"),
        ({"rows": frame(0)}, "not a dict"),
    ],
)
def test_bad_arguments(tmp_path, options, message):
    with pytest.raises(hr.HeadraceError, match=message):
        hr.write_dataset(tmp_path, **{"rows": [], "schema": SCHEMA} | options)
