import json
import shutil
import uuid

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from carbon.tables import SAMPLES, copied, data_file, delete, edit_file, edit_json, expected, ids

import headrace as hr


@pytest.fixture
def table(tmp_path):
    return copied(SAMPLES / "transactional_table", tmp_path)


@pytest.fixture
def deleted(tmp_path):
    return copied(SAMPLES / "deleted_rows", tmp_path)


def in_memory(folder):
    url = f"memory://{uuid.uuid4().hex}"
    for path in folder.rglob("*"):
        if path.is_file():
            fsspec.filesystem("memory").pipe(f"{url}/{path.relative_to(folder)}", path.read_bytes())
    return url


@pytest.mark.parametrize("name", ["transactional_table", "deleted_rows"])
def test_no_way_of_naming_brings_rows_back(name, tmp_path, monkeypatch):
    table = copied(SAMPLES / name, tmp_path)
    wanted = expected(table)["id"].to_pylist()
    (table / "expected.parquet").unlink()
    files, url = sorted(table.rglob("*.carbondata")), in_memory(table)
    for named in [
        table,
        tmp_path,
        f"{table}/**/*.carbondata",
        f"{table}/*",
        files,
        sorted(path for path in table.rglob("*") if path.is_file()),
        sorted({file.parent for file in files}),
        [f"{file.parent}/../{file.parent.name}//./{file.name}" for file in files],
        [f"{file.parent.parent}//./{file.parent.name}/{file.name}" for file in files],
        table.as_uri(),
        url,
        f"{url}/**/*.carbondata",
        [f"{url}/{file.relative_to(table)}" for file in files],
    ]:
        assert ids(named) == wanted, named
    paths = hr.Dataset.list_files(f"{table}/**/*.carbondata", shuffle=False)
    assert [row["id"] for row in hr.CarbonDataset(paths)] == wanted
    monkeypatch.chdir(files[0].parent)
    assert ids([files[0].name, *(f"../{f.parent.name}/{f.name}" for f in files[1:])]) == wanted
    (tmp_path / "links").mkdir()
    for number, file in enumerate(files):
        (tmp_path / f"links/{number}.carbondata").symlink_to(file)
    assert ids(tmp_path / "links") == wanted


def test_a_dead_segment_alone_says_so(table, monkeypatch):
    dead = table / "Fact/Part0/Segment_1"
    monkeypatch.chdir(dead)
    for named in [dead, data_file(dead), ".", f"{in_memory(table)}/Fact/Part0/Segment_1"]:
        with pytest.raises(hr.MissingFileError, match="live segment"):
            hr.read_carbon(named)
    with pytest.raises(hr.MissingFileError, match="live segment"):
        hr.read_carbon(shutil.copytree(dead, table / "any/where"))
    shutil.rmtree(table / "Metadata")
    with pytest.raises(hr.MissingFileError, match="tablestatus"):
        hr.read_carbon(table)


@pytest.mark.parametrize(
    ("status", "rows"),
    [
        *((live, 150) for live in ["Success", "Partial Success", "Marked for Update"]),
        *((dead, 100) for dead in ["Compacted", "Failure", "In Progress", "Overwrite In Progress"]),
    ],
)
def test_segment_states(table, status, rows):
    edit_json(table / "Metadata/tablestatus", lambda loads: loads[1].update(loadStatus=status))
    assert len(ids(table)) == rows


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loadStatus": "Streaming Finish"}, "Streaming Finish"),
        ({"loadStatus": None}, "loadStatus"),
        ({"fileFormat": "parquet"}, "parquet"),
        ({"path": "/elsewhere"}, "path of its own"),
        ({"updateStatusFileName": "tableupdatestatus-1"}, "UPDATE"),
        ({"segmentFile": "../schema"}, "out of the table"),
        ({"segmentFile": "é" * 128}, "no file has a name as long"),
        ({"segmentFile": None, "loadName": "0/../.."}, "out of the table"),
    ],
)
def test_loads_that_are_refused(table, change, message):
    edit_json(table / "Metadata/tablestatus", lambda loads: loads[0].update(change))
    with pytest.raises(hr.FormatError, match=f"tablestatus: .*{message}"):
        hr.read_carbon(table)


def relocate(table, folder, **change):
    def move(segment):
        (entry,) = segment["locationMap"].values()
        segment["locationMap"] = {folder: entry | change}

    edit_json(min((table / "Metadata/segments").iterdir()), move)


@pytest.mark.parametrize(
    ("folder", "change"),
    [
        ("/../other", {}),
        ("/other", {"isRelative": False}),
        ("/Fact", {"files": ["../../a.carbonindex"]}),
        ("/Fact", {"mergeFileName": "/a.carbonindexmerge"}),
    ],
)
def test_a_segment_cannot_lead_outside(table, folder, change):
    relocate(table, folder, **change)
    with pytest.raises(hr.FormatError, match=r"\.segment: .* of the table"):
        hr.read_carbon(table)


@pytest.mark.parametrize(
    ("name", "message"), [("tablestatus_17", "version"), ("tableupdatestatus-17", "UPDATE")]
)
def test_other_status_files_are_refused(table, name, message):
    (table / "Metadata" / name).write_text("[]")
    with pytest.raises(hr.FormatError, match=f"{name}: .*{message}"):
        hr.read_carbon(data_file(table))


def test_partitions_have_only_the_files_that_live_indexes_name(table):
    wanted, folder = ids(table), table / "country=x"
    (table / "Fact/Part0/Segment_0").rename(folder)
    shutil.copytree(table / "Fact/Part0/Segment_1", folder, dirs_exist_ok=True)
    relocate(table, "/country=x")
    assert ids(folder) == ids(f"{folder}/*.carbondata") == wanted[:50]
    assert sorted(ids(table)) == sorted(wanted)
    relocate(table, "/country=x", status="Marked for Delete")
    assert ids(table) == wanted[50:]


@pytest.mark.parametrize("change", [{"files": [], "mergeFileName": "m.carbonindexmerge"}, {}])
def test_a_segment_with_a_merged_index(table, change):
    from headrace._formats.carbon.writing import thrift as out

    wanted, (index,) = ids(table), table.glob("Fact/Part0/Segment_0/*.carbonindex")
    parts = (
        out.record({1: out.items(out.BINARY, [out.binary(part)])})[1]
        for part in (index.name, index.read_bytes())
    )
    index.with_name("m.carbonindexmerge").write_bytes(b"".join(parts))
    index.unlink()
    relocate(table, "/Fact/Part0/Segment_0", **change)
    assert ids(table) == wanted


def test_a_segment_with_no_segment_file(table):
    wanted = ids(table)
    edit_json(table / "Metadata/tablestatus", lambda loads: loads[0].pop("segmentFile"))
    assert ids(table) == wanted


def test_an_altered_table_is_refused(table):
    schema = table / "Metadata/schema"
    schema.write_bytes(schema.read_bytes().replace(b"salary", b"income"))
    with pytest.raises(hr.FormatError, match=r"'income'.*ALTER TABLE"):
        hr.read_carbon(table)


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("merged_index", "part-0-1*"),
        ("multi_file_mixed_sort", "part-0-1*"),
        ("transactional_table", "Fact/*/Segment_2/*.carbondata"),
        ("transactional_table", "Fact/*/Segment_2/*.carbonindex"),
        ("transactional_table", "Fact/*/Segment_2/*"),
        ("transactional_table", "Metadata/segments/2*"),
        ("transactional_table", "Metadata/tablestatus"),
    ],
)
def test_a_missing_file_is_an_error(name, lost, tmp_path):
    table = copied(SAMPLES / name, tmp_path)
    names = [path.unlink() or path.name for path in list(table.glob(lost))]
    with pytest.raises(hr.MissingFileError, match="|".join(names)):
        hr.read_carbon(table)


def test_deltas_add_up(deleted):
    wanted = ids(deleted)
    delete(data_file(deleted), {(0, 0): [0, 0, 10, 899]})
    assert ids(deleted) == wanted[1:-1]


@pytest.mark.parametrize(
    "rows", [{(1, 0): [0]}, {(0, 1): [0]}, {(0, -1): [0]}, {(0, 0): [900]}, {(0, 0): [-1, "1"]}]
)
def test_a_delta_must_fit_its_file(deleted, rows):
    delta = delete(data_file(deleted), rows)
    with pytest.raises(hr.FormatError, match=delta.name):
        hr.read_carbon(deleted)


@pytest.mark.parametrize("name", ["part-0-0_batchno0-0-null-2.carbondata", None])
def test_a_delta_must_tell_its_file(deleted, name):
    file = data_file(deleted)
    shutil.copy(file, deleted / name) if name else file.rename(deleted / "a.carbondata")
    with pytest.raises(hr.FormatError, match="whose rows it deletes"):
        hr.read_carbon(f"{deleted}/*.carbondata")


@pytest.mark.parametrize("as_paths", [False, True])
def test_a_state_notices_other_deletions(table, as_paths):
    def dataset():
        return hr.CarbonDataset(hr.Dataset.from_tensors(str(table)) if as_paths else table)

    status = table / "Metadata/tablestatus"
    for change in [
        lambda: delete(data_file(table), {(0, 0): [0]}),
        lambda: delete(data_file(table), {(0, 0): [1, 2]}),
        lambda: edit_json(status, lambda loads: loads[1].update(loadStatus="Success")),
    ]:
        with iter(dataset()) as iterator:
            next(iterator)
            state = json.loads(json.dumps(iterator.state_dict()))
        change()
        with iter(dataset()) as iterator, pytest.raises(hr.StateError, match="have changed"):
            next(iterator.load_state_dict(state) or iterator)


def test_files_with_other_columns(tmp_path):
    hr.write_carbon(tmp_path / "a", pa.table({"id": pa.array([1], pa.int16()), "x": [1.5]}))
    hr.write_carbon(tmp_path / "b", pa.table({"y": ["y"], "id": [2**40]}))
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "notes.txt").touch()
    assert hr.read_carbon(tmp_path).to_pydict() == {
        "id": [1, 2**40],
        "x": [1.5, None],
        "y": [None, "y"],
    }
    assert hr.read_carbon(tmp_path, columns=["y"])["y"].to_pylist() == [None, "y"]
    assert ids(tmp_path, filters=[("x", "in", [None])]) == [2**40]
    hr.write_carbon(tmp_path / "c", pa.table({"id": [3], "x": ["text"]}))
    with pytest.raises(hr.FormatError, match="column 'x' is string, but double in"):
        hr.read_carbon(tmp_path)
    assert ids(tmp_path) == [1, 2**40, 3]


def test_dropped_columns_and_global_dictionaries(tmp_path):
    table = copied(SAMPLES / "minimal", tmp_path)
    edit_file(data_file(table), lambda header, _: header[2][0].update({5: [0]}))
    with pytest.raises(hr.FormatError, match="'name' has a global dictionary"):
        hr.read_carbon(table)
    assert ids(table) == [0, 1, 2]
    edit_file(data_file(table), lambda header, _: header[2][0].update({14: True}))
    assert hr.read_carbon(table).equals(expected(table).drop_columns("name"))


@pytest.mark.parametrize("nullable", [False, True])
def test_a_unischema_finds_the_columns_that_the_sdk_put_in_lower_case(tmp_path, nullable):
    fields = [hr.UnischemaField(name, np.int64, (), None, nullable) for name in ("id", "Label")]
    schema, rows = hr.Unischema("S", fields), [{"id": n, "Label": n + 5} for n in range(3)]
    hr.write_dataset(tmp_path, rows[:2], schema, format="carbon")
    edit_file(data_file(tmp_path), lambda header, _: [c.pop(13, None) for c in header[2]])
    assert list(hr.CarbonDataset(tmp_path)) == rows[:2]
    hr.write_dataset(tmp_path, rows[2:], schema, format="carbon", mode="append")
    assert hr.read_carbon(tmp_path).to_pylist() == rows
    assert ids(tmp_path, filters=[("Label", ">", 5)]) == [1, 2]
