"""What in a folder is data, and the folders of table formats."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

AUXILIARY = {
    "README.md": b"# About\n",
    "LICENSE": b"Apache\n",
    "readme.txt": b"more\n",
    "_SUCCESS": b"",
    "_committed_123": b'{"added": []}',
    "_temporary/0/part-9": b"9 9\n",
    "dataset_info.json": b'{"a": 1}\n',
}
ID = "0b8f4a52-3c1d-4e6f-9a7b-1c2d3e4f5a6b"


def parquet(*values):
    pq.write_table(pa.table({"x": values}), stored := io.BytesIO())
    return stored.getvalue()


@pytest.fixture
def folder(put):
    def write(name, files):
        for path, data in files.items():
            written = put(f"{name}/{path}", data)
        return written.removesuffix(f"/{path}")

    return write


def test_auxiliary_files_are_not_data_for_any_reader(folder):
    auxiliary = AUXILIARY | {"stats.json": b"{}"}
    tables = folder("t", auxiliary | {"a.csv": b"x,y\n1,2\n", "z.csv": b"x,y\n3,4\n"})
    assert hr.read_tables(tables).tolist() == [[[1, 2]], [[3, 4]]]
    assert [row.tolist() for row in hr.TableDataset(tables)] == [[1, 2], [3, 4]]
    assert list(hr.CsvDataset(tables)) == [{"x": 1, "y": 2}, {"x": 3, "y": 4}]
    assert list(hr.FixedLengthRecordDataset(folder("f", auxiliary | {"a": b"ab"}), 1)) == [
        b"a",
        b"b",
    ]
    assert list(hr.ParquetDataset(folder("p", auxiliary | {"a.parquet": parquet(1)}))) == [{"x": 1}]
    assert list(hr.TextLineDataset(folder("l", AUXILIARY | {"part-0": b"a\n"}))) == [b"a"]
    folder("c/a", auxiliary | {"0.txt": b"1 2\n"})
    folder("c/b", {"README.md": b"none yet"})
    ((x, y),) = hr.table_dataset_from_directory(folder("c", AUXILIARY))
    assert (x.tolist(), y.tolist()) == ([[[1, 2]]], [0])


@pytest.mark.parametrize(
    "names",
    [
        ["a.json", "b.json", "metadata.json"],
        ["a.json", "b.txt"],
        ["metadata.json"],
        ["one/README.md", "two/README.md"],
        ["README.csv", "_a.txt", "license.txt", "licensed.txt", "notice.txt", "readme_1.txt"],
    ],
)
def test_what_may_be_data_is_kept(folder, names):
    top = folder("d", {name: name.encode() for name in names} | {"_SUCCESS": b"{}"})
    assert list(hr.TextLineDataset(top)) == [name.encode() for name in names]


def test_what_is_named_or_globbed_is_data(folder):
    top = folder("d", {"README.md": b"about\n", "a": b"a\n"})
    assert list(hr.TextLineDataset(f"{top}/*")) == [b"about", b"a"]
    assert b"about" in list(hr.TextLineDataset([top, f"{top}/README.md"]))


def test_a_folder_of_auxiliary_files_alone_says_so(folder):
    top = folder("d", {"README": b"1 2\n"})
    with pytest.raises(hr.MissingFileError, match=r"only such as .*README. To read that, name it"):
        hr.read_tables(top)
    assert hr.read_tables(f"{top}/README").tolist() == [[[1, 2]]]


def test_partitions_and_shuffles_skip_auxiliary_files(tmp_path):
    for name, data in {"README": b"x\n" * 9, "a": b"1\n2\n3\n", "b": b"4\n5\n"}.items():
        (tmp_path / name).write_bytes(data)
    ds, lines = hr.TextLineDataset(tmp_path), [b"1", b"2", b"3", b"4", b"5"]
    for way in (
        lambda d: d,
        lambda d: d.shuffle_splits(split_bytes=2),
        lambda d: d.global_shuffle(),
    ):
        assert sorted(way(ds)) == lines
        assert sorted(line for at in range(7) for line in way(ds.partition(7, at))) == lines


def test_a_position_counts_the_marker_as_the_first_release_did(tmp_path):
    for name in ("_SUCCESS", "part-0", "part-1"):
        (tmp_path / name).write_bytes(b"" if name == "_SUCCESS" else b"a\nb\n")
    states = []
    for files in (tmp_path, tmp_path / "*"):
        with iter(hr.TextLineDataset(files)) as lines:
            for _ in range(3):
                next(lines)
            states.append(json.dumps(lines.state_dict()))
    with iter(hr.TextLineDataset(tmp_path)) as lines:
        lines.load_state_dict(json.loads(states[1]))
        assert list(lines) == [b"b"]


@pytest.mark.parametrize(
    ("kind", "log", "data"),
    [
        ("Delta Lake", f"_delta_log/{0:020}.json", f"k=1/part-00000-{ID}-c000.snappy.parquet"),
        ("Delta Lake", f"_delta_log/{9:020}.checkpoint.parquet", f"Zq/20240101_{ID}"),
        ("Iceberg", f"metadata/00001-{ID}.metadata.json", f"data/k=1/00000-0-{ID}.parquet"),
        ("Hudi", ".hoodie/hoodie.properties", f"2024/01/{ID}-0_1-22-33_20240101120000000.parquet"),
        ("Paimon", "snapshot/snapshot-1", f"k=1/bucket-0/data-{ID}-0.parquet"),
        ("Hive ACID", "base_0000001/000000_0", "delta_0000002_0000002_0000/000000_0"),
    ],
)
def test_a_table_format_is_refused_however_it_is_named(folder, kind, log, data):
    top = folder("lake/t", {log: b"", data: parquet(1)})
    part = f"{top}/{data}".rpartition("/")[0]
    for files in (top, top[:-2], part, f"{part}/*"):
        with pytest.raises(hr.FormatError, match=f"lake/t: this is an? {kind} table.* read that"):
            list(hr.ParquetDataset(files))
    with pytest.raises(hr.FormatError, match=f"lake/t: this is an? {kind} table"):
        list(hr.Dataset.list_files(f"{part}/*").interleave(hr.ParquetDataset))
    for files in (f"{top}/{data}", hr.Dataset.list_files([f"{top}/{data}"])):
        assert [row["x"] for row in hr.ParquetDataset(files)] == [1]


def test_a_link_or_a_relative_path_does_not_hide_the_table(tmp_path, monkeypatch):
    for name in (f"_delta_log/{0:020}.json", "k=1/a.parquet"):
        (tmp_path / "t" / name).parent.mkdir(parents=True)
        (tmp_path / "t" / name).write_bytes(parquet(1))
    (tmp_path / "link").symlink_to(tmp_path / "t/k=1")
    monkeypatch.chdir(tmp_path / "t/k=1")
    for files in ("*.parquet", ".", tmp_path / "link"):
        with pytest.raises(hr.FormatError, match="Delta Lake"):
            list(hr.ParquetDataset(files))


def test_ordinary_folders_with_such_names_are_read(folder):
    files = ["metadata/run.metadata.json", "snapshot/a.json", f"data/base_20240101/{ID}.parquet"]
    assert list(hr.ParquetDataset(folder("t", dict.fromkeys(files, parquet(1))))) == [{"x": 1}]
