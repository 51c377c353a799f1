import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._schema.stored import SCHEMA_KEY

OLD, NEW = [0, 1, 2], [3, 4, 5]
AFTER = {"error": NEW, "append": OLD + NEW, "overwrite": NEW}
IDS = hr.Unischema("Ids", [hr.UnischemaField("id", np.int64, ())])


def write(path, ids, **options):
    hr.write_carbon(path, pa.table({"id": pa.array(ids, pa.int64())}), **options)


def ids_in(path):
    try:
        return hr.read_carbon(path)["id"].to_pylist()
    except FileNotFoundError:
        return []


def tree(path):
    return {file: file.is_file() and file.read_bytes() for file in path.rglob("*")}


def copied(shared, case, tmp_path):
    source = shared / "fixtures" / "carbon" / case
    ignore = shutil.ignore_patterns("expected*")
    shutil.copytree(source, tmp_path / "t", ignore=ignore, copy_function=shutil.copyfile)
    for folder in [tmp_path / "t", *filter(os.path.isdir, tmp_path.rglob("*"))]:
        folder.chmod(0o755)
    return tmp_path / "t"


@pytest.mark.parametrize("scheme", ["", "memory:/"])
def test_modes(tmp_path, scheme):
    path = f"{scheme}{tmp_path}/t"
    write(path, [], mode="append")
    assert hr.read_carbon(path) == pa.table({"id": pa.array([], pa.int64())})
    with pytest.raises(hr.ExistingFileError, match="there is a table here"):
        write(path, OLD)
    for n in range(12):
        write(path, [n], mode="append")
    write(path, [], mode="append")
    assert ids_in(path) == list(range(12))
    write(path, NEW, mode="overwrite")
    assert ids_in(path) == NEW


def test_appends_at_once_all_arrive(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write(tmp_path / "t", [n], mode="append"), range(12)))
    assert sorted(ids_in(tmp_path / "t")) == list(range(12))


KILLER = """
import itertools, os, shutil, signal, sys
import numpy as np, pyarrow as pa, headrace as hr
from headrace._formats.arrow import number_array

top = sys.argv[1]
CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.link", "ctypes.dlopen"}

def write(path, ids, mode):
    table = pa.Table.from_arrays([number_array(np.array(ids))], ["id"])
    hr.write_carbon(path, table, mode=mode, blocklet_rows=2, file_size_mb=1e-6)

write(f"{top}/old", [0, 1, 2], "error")
for mode, way in itertools.product(["error", "append", "overwrite"], ["exchange", "steps"]):
    for step in itertools.count():
        path, steps = f"{top}/{mode}-{way}/{step}/data", itertools.count()
        if mode != "error":
            shutil.copytree(f"{top}/old", path)
        if not (child := os.fork()):
            if way == "steps":  # The working folder cannot be exchanged.
                os.makedirs(path, exist_ok=True)
                os.chdir(path)
            def hook(event, _):
                if event in CHANGES and next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
            sys.addaudithook(hook)
            write(path, [3, 4, 5], mode)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            assert status == 0
            break
"""


def test_a_killed_write_leaves_the_old_rows_or_all_the_new(tmp_path):
    environment = os.environ | {"HEADRACE_THREADS": "1"}
    subprocess.run([sys.executable, "-c", KILLER, tmp_path], check=True, env=environment)
    trials = list(tmp_path.glob("*-*"))
    assert len(trials) == 6
    for trial in trials:
        mode = trial.name.split("-")[0]
        before, committed = [] if mode == "error" else OLD, []
        for step in sorted(trial.iterdir(), key=lambda folder: int(folder.name)):
            found = ids_in(path := step / "data")
            assert found in (before, AFTER[mode]), step
            committed.append(found != before)
            write(path, [9], mode="append" if found else "error")
            assert ids_in(path) == [*found, 9]
            endings = sorted(file.suffix for file in path.iterdir())
            assert endings == sorted([".carbondata", ".carbonindex"] * (len(found) // 3 * 2 + 1))
        assert committed == sorted(committed)
        assert (committed[0], committed[-1]) == (False, True)


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_failed_write_changes_nothing(tmp_path, mode):
    hr.write_carbon(tmp_path / "t", pa.table({"x": [b"old"]}))
    before = tree(tmp_path)
    table = pa.table({"x": [b"new"] * 70000 + [b""]})
    with pytest.raises(hr.SpecError, match="row 70000, column 'x'"):
        hr.write_carbon(tmp_path / "t", table, mode=mode, blocklet_rows=10000)
    assert tree(tmp_path) == before


@pytest.mark.parametrize(
    ("columns", "error", "why"),
    [
        ({"n": [1]}, hr.ArgumentError, "only the table has the column 's'"),
        ({"n": [1], "s": ["a"], "t": [1]}, hr.ArgumentError, "only the new rows have .* 't'"),
        ({"n": [0.5], "s": ["a"]}, hr.ArgumentError, "its column 'n' is int64"),
        ({"n": [1], "s": ["a" * 32001]}, hr.SpecError, "row 0, column 's': .* as string"),
    ],
)
def test_an_append_must_fit(tmp_path, columns, error, why):
    hr.write_carbon(tmp_path, pa.table({"n": [1], "s": ["a"]}))
    with pytest.raises(error, match=why):
        hr.write_carbon(tmp_path, pa.table(columns), mode="append")


def test_an_append_keeps_the_order_of_columns_and_a_varchar(tmp_path):
    hr.write_carbon(tmp_path, pa.table({"n": [1], "s": ["a" * 32001]}))
    hr.write_carbon(tmp_path, pa.table({"s": ["b"], "n": [2]}), mode="append")
    assert hr.read_carbon(tmp_path) == pa.table({"n": [1, 2], "s": ["a" * 32001, "b"]})


def test_an_append_fails_if_the_table_changed_its_kinds_meanwhile(tmp_path):
    def batches():
        hr.write_carbon(tmp_path / "t", pa.table({"s": ["a" * 32001]}))
        yield pa.record_batch({"s": ["b"]})

    reader = pa.RecordBatchReader.from_batches(pa.schema([("s", pa.string())]), batches())
    with pytest.raises(hr.FileChangedError, match="as varchar"):
        hr.write_carbon(tmp_path / "t", reader, mode="append")


@pytest.mark.parametrize(
    "case",
    [
        "block_rollover",
        "merged_index",
        "deleted_rows",
        "avro_input",
        "primitives_gzip",
        "v161_sorted",
    ],
)
def test_a_table_of_the_sdk_is_appended_to_and_overwritten(shared, tmp_path, case):
    old = hr.read_carbon(path := copied(shared, case, tmp_path))
    hr.write_carbon(path, old[:20], mode="append")
    hr.write_carbon(path, old[20:30], mode="append")
    assert hr.read_carbon(path) == pa.concat_tables([old, old[:30]])
    write(path, NEW, mode="overwrite")
    assert (ids_in(path), len(os.listdir(path))) == (NEW, 2)


@pytest.mark.parametrize("inside", ["", "Fact/Part0/Segment_0", "Fact/Part0/Segment_9", "a=1/b=2"])
@pytest.mark.parametrize("mode", list(AFTER))
def test_a_transactional_table_is_never_written_to(shared, tmp_path, mode, inside):
    path = copied(shared, "transactional_table", tmp_path)
    before = tree(tmp_path)
    with pytest.raises(hr.ExistingFileError, match="transactional"):
        write(path / inside, NEW, mode=mode)
    assert tree(tmp_path) == before


def test_other_files_and_other_kinds_of_dataset_are_refused(tmp_path):
    hr.write_dataset(tmp_path / "parquet", [{"id": 1}], IDS)
    hr.write_dataset(tmp_path / "rows", [{"id": 1}], IDS, format="carbon")
    write(tmp_path / "plain", OLD)
    before = tree(tmp_path)
    for path in (tmp_path, tmp_path / "parquet"):
        with pytest.raises(hr.ExistingFileError, match="no part of a CarbonData table"):
            write(path, NEW, mode="overwrite")
    with pytest.raises(hr.ExistingFileError, match="other files"):
        hr.write_dataset(tmp_path / "rows", [{"id": 1}], IDS, mode="append")
    with pytest.raises(hr.ArgumentError, match="it has a Unischema"):
        write(tmp_path / "rows", NEW, mode="append")
    with pytest.raises(hr.ArgumentError, match="it has no Unischema"):
        hr.write_dataset(tmp_path / "plain", [{"id": 1}], IDS, format="carbon", mode="append")
    assert tree(tmp_path) == before
    write(tmp_path / "rows", NEW, mode="overwrite")
    assert not (tmp_path / "rows" / "_common_metadata").exists()


@pytest.mark.parametrize(
    "options",
    [{"compression": "lz4"}, {"compression": None}, {"partition_by": "a"}, {"format": "orc"}],
)
def test_options_that_the_format_lacks_are_refused(tmp_path, options):
    with pytest.raises(hr.ArgumentError, match=next(iter(options))):
        hr.write_dataset(tmp_path, [], IDS, **{"format": "carbon", **options})


def test_only_arrow_is_taken(tmp_path):
    with pytest.raises(hr.ArgumentTypeError, match="not dict"):
        hr.write_carbon(tmp_path, {"x": [1]})


def test_unischema_rows_come_back_as_from_parquet(tmp_path):
    image = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    numbers = "uint8 uint16 uint32 uint64 int8 int64 float16 float32 bool".split()  # noqa: SIM905
    row = {f"Of{name}": np.dtype(name).type(100) for name in numbers}
    fields = [hr.UnischemaField(name, type(value), (), None, True) for name, value in row.items()]
    for name, dtype, codec, value in [
        ("Image", np.uint8, hr.CompressedImageCodec("png"), image),
        ("matrix", np.float32, hr.NdarrayCodec(), np.eye(2, dtype=np.float32)),
        ("packed", np.int16, hr.CompressedNdarrayCodec(), np.zeros(0, np.int16)),
        ("text", np.str_, hr.ScalarCodec(), ""),
        ("raw", np.bytes_, None, b"\xff"),
        ("price", Decimal, None, Decimal("1.25")),
        ("when", np.datetime64, None, np.datetime64("2020-01-02T03:04:05.006")),
    ]:
        fields.append(hr.UnischemaField(name, dtype, (None,) * np.ndim(value), codec, True))
        row[name] = value
    schema, found = hr.Unischema("All", fields), {}
    for name, dataset in [("carbon", hr.CarbonDataset), ("parquet", hr.ParquetDataset)]:
        hr.write_dataset(tmp_path / name, [row, {}], schema, format=name, row_group_rows=1)
        hr.write_dataset(
            tmp_path / name, dataset(tmp_path / name), schema, format=name, mode="append"
        )
        found[name] = list(dataset(tmp_path / name))
    assert len(found["carbon"]) == 4
    for ours, theirs in zip(found["carbon"], found["parquet"], strict=True):
        assert list(ours) == list(row)
        for name, value in theirs.items():
            np.testing.assert_array_equal(ours[name], value, strict=name != "when", err_msg=name)
    keys = pq.read_metadata(tmp_path / "carbon" / "_common_metadata").metadata
    assert {SCHEMA_KEY, b"dataset-toolkit.num_blocklets_per_file.v1"} <= set(keys)


def test_a_unischema_row_that_does_not_fit_is_named(tmp_path):
    schema = hr.Unischema("S", [hr.UnischemaField("Text", np.str_, ())])
    rows = [{"Text": "a"}] * 5000 + [{"Text": "@NU#LL$!"}]
    with pytest.raises(hr.SpecError, match=r"^row 5000, field 'Text': CarbonData spells null"):
        hr.write_dataset(tmp_path, rows, schema, format="carbon")


def test_a_dataset_of_pycarbon_is_appended_to(shared, tmp_path):
    from headrace._formats.carbon.catalog import CarbonCatalog

    path = copied(shared, "pycarbon_unischema", tmp_path)
    old, schema = list(hr.CarbonDataset(path)), CarbonCatalog(path).unischema
    hr.write_dataset(path, hr.CarbonDataset(path), schema, format="carbon", mode="append")
    np.testing.assert_equal(list(hr.CarbonDataset(path)), old * 2)
