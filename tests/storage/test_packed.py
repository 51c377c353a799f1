"""Zips, compression under a plain name, and what cannot be unpacked, through every reader."""

import gzip
import io
import lzma
import os
import tarfile
import threading
import zipfile

import numpy as np
import pytest

import headrace as hr
from headrace._core.errors import StoreError
from headrace._core.settings import tuned
from headrace._storage.zips import is_zip

LINES = b"".join(b"%d\n" % n for n in range(300))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stored = io.BytesIO()
    with zipfile.ZipFile(stored, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stored.getvalue()


def by_finder(data):
    return zipped({"d/": b"", "d/a": data, "d/.DS_Store": b"x", "__MACOSX/d/._a": b"\0\5\x16\7"})


def tarred(data, format=tarfile.PAX_FORMAT):
    stored, info = io.BytesIO(), tarfile.TarInfo("a.txt")
    info.size = len(data)
    with tarfile.open(fileobj=stored, mode="w", format=format) as archive:
        archive.addfile(info, io.BytesIO(data))
    return stored.getvalue()


def records(tmp_path, *payloads):
    with hr.TFRecordWriter(tmp_path / "plain") as writer:
        for payload in payloads:
            writer.write(payload)
    return (tmp_path / "plain").read_bytes()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        (".zip", by_finder),
        (".ZIP", lambda data: zipped({"README.md": b"about", "a": data}, zipfile.ZIP_STORED)),
        ("", lambda data: zipped({"a": data}, zipfile.ZIP_BZIP2)),
        ("", lambda data: zipped({"a": data}, zipfile.ZIP_LZMA)),
        ("", gzip.compress),
        ("", lzma.compress),
    ],
)
def test_every_reader_unpacks(put, tmp_path, suffix, pack):
    def packed(name, data):
        return put(name + suffix, pack(data))

    table, rows = packed("a.csv", b"x,y\n1,2\n3,4\n"), [[1, 2], [3, 4]]
    assert hr.read_text(table).tolist() == list(hr.TextLineDataset(table))
    assert hr.read_text(table).tolist() == [b"x,y", b"1,2", b"3,4"]
    assert hr.read_table(table).tolist() == [row.tolist() for row in hr.TableDataset(table)] == rows
    assert [[row["x"], row["y"]] for row in hr.CsvDataset(table)] == rows
    assert hr.read_literal(packed("b.txt", b"s32[1]\n(0): 7\n")).tolist() == [7]
    assert list(hr.FixedLengthRecordDataset(packed("c.bin", b"ab"), 1)) == [b"a", b"b"]
    assert list(hr.TFRecordDataset(packed("d.rec", records(tmp_path, b"a", b"")))) == [b"a", b""]

    put("classes/a/0.csv", b"x,y\n1,2\n3,4\n")
    paths = [packed(f"classes/{name}.csv", b"x,y\n1,2\n3,4\n") for name in ("a/1", "b/2")]
    assert hr.read_tables(paths).tolist() == [rows] * 2
    top = paths[0].rpartition("/a/")[0]
    ((tables, labels),) = hr.table_dataset_from_directory(top, shuffle=False)
    assert (tables.tolist(), labels.tolist()) == ([rows] * 3, [0, 0, 1])


@pytest.mark.parametrize("pack", [by_finder, gzip.compress])
def test_a_plain_name_shares_and_resumes_as_a_compressed_one(put, pack):
    ds = hr.TextLineDataset(put("a.txt", pack(LINES)))
    with tuned(block_bytes=64):
        assert sorted(x for at in range(3) for x in ds.partition(3, at)) == sorted(LINES.split())
        assert list(ds.shuffle_splits(split_bytes=32, seed=0)) == LINES.split()
        first, second = iter(ds), iter(ds)
        top = [next(first) for _ in range(100)]
        second.load_state_dict(first.state_dict())
        first.close()
        assert [*top, *second] == LINES.split()
    lanes = hr.Dataset.from_lanes(2, lambda at: ds.partition(2, at).batch(10))
    assert sorted(np.concatenate(list(lanes))) == sorted(LINES.split())


def test_what_needs_a_range_says_that_the_file_is_compressed(tmp_path):
    (tmp_path / "a.txt").write_bytes(gzip.compress(LINES))
    with pytest.raises(hr.ArgumentError, match="compressed file"):
        hr.read_text(tmp_path / "a.txt", 5, 5)


ONE = zipped({"a": LINES}, zipfile.ZIP_STORED)
CENTRAL = ONE.index(b"PK\1\2")


@pytest.mark.parametrize(
    ("name", "stored", "message"),
    [
        ("a.zip", zipped({"a": b"1", "b": b"2"}), r"holds 2 files \('a', 'b'\).*Unpack it"),
        ("a.txt", zipped({"a.json": b"1", "b": b"2"}), "holds 2 files"),
        ("a.xlsx", zipped({"xl/workbook.xml": b"", "b": b""}), "Save it as CSV"),
        ("a.zip", zipped({}), "holds no data file"),
        ("a.zip", ONE[:-30], "damaged or cut short"),
        ("a.txt", ONE[:-30], "damaged or cut short"),
        ("a.zip", ONE.replace(b"123", b"321"), "damaged.*CRC"),
        ("a.zip", ONE * 2, "several zips"),
        ("a.zip", ONE[: CENTRAL + 8] + b"\1" + ONE[CENTRAL + 9 :], "encrypted"),
        ("a.zip", ONE[: CENTRAL + 10] + b"\x09" + ONE[CENTRAL + 11 :], "not supported.*Unpack"),
        ("a.zip", LINES, "not zip data.*Take the suffix off"),
        ("a.zip", zipped({"a.gz": gzip.compress(LINES)}), "zip data holds gzip data"),
        ("a.tgz", gzip.compress(tarred(LINES)), "gzip data holds tar data"),
        ("a.txt", tarred(LINES, tarfile.GNU_FORMAT), "this is tar data"),
        ("a.txt", lzma.compress(LINES, lzma.FORMAT_ALONE, preset=0), "this is lzma data"),
        ("a.txt", b"7z\xbc\xaf\x27\x1c\0\4", "this is 7z data"),
        ("a.txt", b"Rar!\x1a\7\1\0", "this is rar data"),
        ("a.txt", b"\4\x22\x4d\x18\x64\x40", "this is lz4 data"),
        ("a.txt", b"\x1f\x9d\x90\x30", r"this is compress \(.Z\) data"),
        ("a.txt.br", b"\x1b\x41\4\0\x8c", "this is brotli data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_what_was_found(tmp_path, name, stored, message):
    (tmp_path / name).write_bytes(stored)
    for read in (hr.read_text, hr.read_table, hr.CsvDataset):
        with pytest.raises(hr.FormatError, match=message):
            list(read(tmp_path / name))


def test_unpacking_a_zip_of_several_files_works(tmp_path):
    zipfile.ZipFile(io.BytesIO(zipped({"a": b"1", "b": b"2"}))).extractall(tmp_path)
    assert list(hr.TextLineDataset(tmp_path)) == [b"1", b"2"]


@pytest.mark.parametrize("name", ["a.z", "a.br", "a.tar"])
def test_text_under_the_name_of_an_archive_is_text(tmp_path, name):
    (tmp_path / name).write_bytes(LINES)
    assert hr.read_text(tmp_path / name).tolist() == LINES.split()


@pytest.mark.parametrize(
    "top", [b"\x1f\x8b\x08", b"PK\3\4", b"\x1f\x9d", b"\x5d\0\0", b"\xff\xfe", b"\xef\xbb\xbf", ONE]
)
def test_binary_records_may_begin_with_any_bytes(tmp_path, top):
    record = top.ljust(len(ONE), b"\0")
    (tmp_path / "a.bin").write_bytes(record * 2)
    ds = hr.FixedLengthRecordDataset(tmp_path / "a.bin", len(record))
    assert list(ds) == list(ds.global_shuffle(seed=0)) == [record] * 2


@pytest.mark.parametrize("size", [0x5D, 0x9D1F, 0x088B1F])
def test_a_first_record_may_have_any_length(tmp_path, size):
    (tmp_path / "a.gz").write_bytes(gzip.compress(records(tmp_path, bytes(size)), 1))
    assert list(hr.TFRecordDataset([tmp_path / "plain", tmp_path / "a.gz"])) == [bytes(size)] * 2


def test_binary_readers_refuse_an_archive_too(tmp_path):
    for name, pack in [("a.tar", bytes), ("a.tar.gz", gzip.compress)]:
        (tmp_path / name).write_bytes(pack(tarred(LINES)))
        with pytest.raises(hr.FormatError, match="tar data"):
            list(hr.FixedLengthRecordDataset(tmp_path / name, 512))
        with pytest.raises(hr.FormatError, match="tar data"):
            list(hr.TFRecordDataset(tmp_path / name))
    assert list(hr.FixedLengthRecordDataset(tmp_path / "a.tar", 512, compression_type=""))


def test_a_pipe_may_be_gzip_but_not_zip(tmp_path):
    def through_pipe(stored):
        writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[stored])
        writer.start()
        try:
            return hr.read_text(tmp_path / "pipe").tolist()
        finally:
            writer.join()

    os.mkfifo(tmp_path / "pipe")
    assert through_pipe(gzip.compress(LINES)) == LINES.split()
    with pytest.raises(hr.FormatError, match="Save it to a file"):
        through_pipe(ONE)


def test_an_outage_is_not_a_damaged_zip():
    def read(start, stop):
        raise StoreError("it is down")

    with pytest.raises(StoreError):
        is_zip(read, 1000)


def test_a_writer_makes_the_zip_that_its_name_promises(tmp_path):
    hr.write_literal(tmp_path / "a.txt.zip", np.arange(3))
    with zipfile.ZipFile(tmp_path / "a.txt.zip") as archive:
        assert (archive.namelist(), archive.testzip()) == (["a.txt"], None)
    assert hr.read_literal(tmp_path / "a.txt.zip").tolist() == [0, 1, 2]
