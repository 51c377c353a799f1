import gzip
import shutil
import subprocess
import tarfile
from itertools import chain

import numpy as np
import pytest
from images.pictures import passing, saved, scene, write_tar

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.tar import reader
from headrace._storage.files import File
from headrace.testing import check_format


def samples(count=9, first=0):
    return [
        {"__key__": f"d.1/{n:03}", "seg.png": bytes([n]) * (171 * n), "cls": b"%d" % n}
        for n in range(first, first + count)
    ]


def members(rows):
    return [(f"{r['__key__']}.{ext}", data) for r in rows for ext, data in [*r.items()][1:]]


def by_key(rows):
    return sorted(rows, key=lambda row: row["__key__"])


def test_shards_of_the_webdataset_library(tmp_path):
    webdataset = pytest.importorskip("webdataset")
    for suffix in "tar", "tar.gz":
        with webdataset.ShardWriter(f"{tmp_path}/%02d.{suffix}", maxcount=4, verbose=0) as shards:
            for n in range(10):
                shards.write({"__key__": f"é/{n}", "jpg": saved(scene(seed=n)), "json": {"n": n}})
        pattern = f"{tmp_path}/{{00..02}}.{suffix}"
        ours = hr.WebDataset(pattern)
        streams = (
            {"stream": path.open("rb"), "url": ""} for path in sorted(tmp_path.glob(f"*.{suffix}"))
        )
        theirs = webdataset.tariterators.group_by_keys(
            webdataset.tariterators.tar_file_expander(streams := list(streams))
        )
        assert list(ours) == [
            {key: row[key] for key in ("__key__", "jpg", "json")} for row in theirs
        ]
        for each in streams:
            each["stream"].close()
        batches = ours.decode_images("jpg", size=(8, 8)).batch(4)
        assert [len(batch["jpg"]) for batch in batches] == [4, 4, 2]
        assert batches.element_spec["jpg"].shape == (None, 8, 8, 3)


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names(tmp_path, format, mode):
    keys = ["a" * 96, "b" * 120 + "/" + "c" * 90, "../../ü", "/etc/x"]
    keys += ["z" * 3000] * (format != tarfile.USTAR_FORMAT)
    rows = [{"__key__": key, "txt": key.encode(), "cls": b""} for key in keys]
    assert list(hr.WebDataset(write_tar(tmp_path / "shard", members(rows), format, mode))) == rows


@pytest.mark.parametrize("format", ["v7", "ustar", "gnu", "pax"])
def test_shards_of_the_tar_program(tmp_path, format):
    if b"GNU" not in subprocess.run(["tar", "--version"], capture_output=True).stdout:
        pytest.skip("needs GNU tar")
    for name, data in members(rows := samples()):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(data)
    subprocess.run(["tar", f"--format={format}", "-cf", "a.tar", "d.1"], cwd=tmp_path, check=True)
    assert by_key(hr.WebDataset(tmp_path / "a.tar")) == rows


def test_what_belongs_to_no_sample(tmp_path):
    names = "README", "a.JPG", "._a.JPG", "__meta__/x.json", "a.cls", "x/.hidden", "b.png"
    shard = write_tar(tmp_path / "a.tar", [(name, b"1") for name in names])
    expected = [{"__key__": "a", "jpg": b"1", "cls": b"1"}, {"__key__": "b", "png": b"1"}]
    assert list(hr.WebDataset(shard)) == by_key(hr.WebDataset(shard).global_shuffle()) == expected
    assert list(hr.WebDataset(write_tar(tmp_path / "none.tar", []))) == []


@pytest.mark.parametrize("optional", [[], [("b.json", b"{}")]])
def test_pairs_made_with_map_have_a_spec_and_errors_have_their_key(tmp_path, optional):
    listed = [("a.jpg", saved(scene())), ("b.jpg", b"bad"), *optional, ("c.jpg", saved(scene()))]
    pairs = hr.WebDataset(write_tar(tmp_path / "a.tar", listed)).map(lambda row: (row["jpg"], 0))
    found, (error,) = passing(images := pairs.shuffle(3).decode_images(0, size=4))
    assert (len(found), images.element_spec[0].shape) == (2, (4, 4, 3))
    assert error.startswith("b.jpg: this is not")


def test_joined_archives(tmp_path):
    parts = (write_tar(tmp_path / "part", members(samples(3, n))).read_bytes() for n in (0, 3))
    (tmp_path / "a.tar").write_bytes(b"".join(parts))
    assert list(hr.WebDataset(tmp_path / "a.tar")) == samples(6)


def _spoil(path, kind):
    listed, data = members(samples()), path.read_bytes()
    at = data.index(b"d.1/005.cls")
    if kind == "unsorted":
        write_tar(path, listed[::2] + listed[::-2])
    elif kind == "twice":
        write_tar(path, listed[:12] + listed[11:])
    elif kind != "sound":
        rest = {"cut": b"", "cut within": data[at : at + 600], "header": b"!" + data[at + 1 :]}
        path.write_bytes(data[:at] + rest[kind])


@pytest.mark.parametrize("kind", ["sound", "unsorted", "twice", "cut", "cut within", "header"])
def test_every_way_of_reading_agrees(tmp_path, kind):
    _spoil(first := write_tar(tmp_path / "0.tar", members(samples())), kind)
    write_tar(tmp_path / "1.tar", members(samples(4, 20)))
    check_format(hr.WebDataset, tmp_path)
    kept = {"sound": range(9), "unsorted": range(9), "twice": [0, 1, 2, 3, 4, 6, 7, 8]}
    expected = [samples()[at] for at in kept.get(kind, range(5))]
    found, errors = passing(shards := hr.WebDataset(tmp_path))
    assert found == expected + samples(4, 20)
    assert len(shards) == len(found) + len(errors)
    assert [f"{first}: " in e and "d.1/005" in e for e in errors] == [True] * (len(expected) < 9)
    if kind != "unsorted":
        (packed := tmp_path / "0.tgz").write_bytes(gzip.compress(first.read_bytes()))
        with tuned(block_bytes=100):
            assert passing(hr.WebDataset(packed)) == (
                expected,
                [e.replace(".tar", ".tgz") for e in errors],
            )


def test_members_that_lie_apart_in_a_stream(tmp_path, monkeypatch):
    listed = members(samples())
    shard = write_tar(tmp_path / "a.tar.gz", listed[::2] + listed[1::2], mode="w:gz")
    with pytest.raises(hr.FormatError, match=r"a\.tar\.gz: .* 'd\.1/000' lie apart"):
        next(iter(hr.WebDataset(shard)))
    (plain := tmp_path / "a.tar").write_bytes(gzip.decompress(shard.read_bytes()))
    assert list(hr.WebDataset(plain)) == samples()
    monkeypatch.setattr(reader, "_HELD_BYTES", 1000)
    with pytest.raises(hr.FormatError, match="lie apart"):
        list(hr.WebDataset(shard))


def test_a_link_is_not_followed(tmp_path):
    with tarfile.open(write_tar(tmp_path / "a.tar", [("a.txt", b"1")]), "a") as shard:
        (link := tarfile.TarInfo("b.txt")).type, link.linkname = tarfile.SYMTYPE, __file__
        shard.addfile(link)
    found, (error,) = passing(hr.WebDataset(tmp_path / "a.tar"))
    assert (len(found), "b.txt is a link" in error) == (1, True)


def test_ranks_and_resuming_read_only_what_they_need(tmp_path, monkeypatch):
    rows = [{"__key__": str(n), "bin": bytes([n]) * 20_000} for n in range(60)]
    shards = hr.WebDataset(write_tar(tmp_path / "a.tar", members(rows)))
    read, sizes = File.read, []
    monkeypatch.setattr(File, "read", lambda *a: sizes.append(len(data := read(*a))) or data)
    ranks = [list(shards.batch(6).for_rank(rank, 3).unbatch()) for rank in range(3)]
    assert sorted(chain(*ranks), key=lambda row: int(row["__key__"])) == rows
    with tuned(block_bytes=10_000), iter(shards) as first, iter(shards) as second:
        assert [next(first) for _ in range(55)] == rows[:55]
        state = first.state_dict()
        first.close()
        sizes.clear()
        second.load_state_dict(state)
        assert list(second) == rows[55:]
    assert 0 < sum(sizes) < 20 * 20_000


def test_other_files_and_other_readers(tmp_path):
    shard = write_tar(tmp_path / "0.tar", members(samples()))
    for content, message in (b"", "is empty"), (b"PAR1" * 999, "starts with b'PAR1"):
        (tmp_path / "0.parquet").write_bytes(content)
        with pytest.raises(hr.FormatError, match=f"not a tar file.* {message}"):
            list(hr.WebDataset(tmp_path))
    with pytest.raises(hr.FormatError, match="read its samples with WebDataset"):
        list(hr.TextLineDataset(shard))
    for files, message in ("pipe:cat 0.tar", "runs no commands"), ("{0..9999}{0..999}", "limit"):
        with pytest.raises(hr.ArgumentError, match=message):
            hr.WebDataset(files)


def test_braces(tmp_path):
    for number, name in enumerate(["a08", "a09", "a10", "b08", "b09", "b10", "{1..2}"]):
        write_tar(tmp_path / name, [(f"{number}.cls", b"")])
    for pattern, keys in ("{b,a}{10..08}", "543210"), ("{1..2}", "6"), ("{a,b}1*", "25"):
        assert "".join(row["__key__"] for row in hr.WebDataset(f"{tmp_path}/{pattern}")) == keys
    with pytest.raises(hr.MissingFileError, match="a11"):
        list(hr.WebDataset(f"{tmp_path}/a{{09..11}}"))


def test_equal_keys_in_two_shards_stay_two_samples(tmp_path):
    shutil.copy(write_tar(tmp_path / "0.tar", members(samples(1))), tmp_path / "1.tar")
    np.testing.assert_equal(
        list(hr.WebDataset(tmp_path).global_shuffle().repeat(2)), samples(1) * 4
    )
