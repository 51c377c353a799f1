"""Every reader gives from a store what it gives from a folder with the same files."""

import gzip
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import headrace as hr
from headrace.testing import assert_resumes

BIG = b"a,b\n" + b"".join(b"%d,%d.5\n" % (n, n) for n in range(20_000))
FILES = {
    "big.csv": BIG,
    "big.csv.gz": gzip.compress(BIG),
    "empty.txt": b"",
    "odd [1].txt": b"odd\n",
    "pets/.hidden/0.txt": b"hidden\n",
    "pets/cat/Thumbs.db": b"litter\n",
    "pets/cat/deep/er/9.txt": b"x y\n9 9\n",
    **{
        f"pets/{pet}/{name}.txt": b"x y\n%d %d\n" % (len(pet), number)
        for pet in ("cat", "grey dög")
        for number, name in enumerate(["1", "a b", "a!", "é", "z"])
    },
}


@pytest.fixture
def both(store, tmp_path):
    """Calls a reader on both copies, checks that they agree, and gives the result."""
    for name, data in FILES.items():
        store.put(name, data)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)

    def read(reader, name, then=list, **options):
        local = then(reader(f"{tmp_path}/{name}", **options))
        remote = then(reader(f"{store.url}/{name}", storage_options=store.options, **options))
        np.testing.assert_equal(remote, local)
        return remote

    return read


def rows(dataset):
    return list(dataset.batch(100_000))


def test_whole_files_and_ranges(both):
    for name in ("big.csv", "big.csv.gz"):
        assert len(both(hr.read_text, name, np.array)) == 20_001
        assert both(hr.read_table, name, np.array).shape == (20_000, 2)
    assert both(hr.read_text, "big.csv", offset=200_001, length=100)
    assert both(hr.read_table, "big.csv", np.array, offset=100_000, length=200_000).size
    assert both(hr.read_text, "empty.txt") == []


def test_folders_and_globs(both):
    counts = {"pets": 22, "pets/": 22, "pets/*/[!a].txt": 12, "**/[19].txt": 6, "p*/c*": 12}
    counts |= {"pets/.h*/*": 1, "odd [1].txt": 1, "pets/**": 22, "*/cat/1.txt": 2, "e*": 0}
    for pattern, count in counts.items():
        assert len(both(hr.TextLineDataset, pattern)) == count, pattern
    assert both(hr.read_tables, "pets", np.array).shape == (11, 1, 2)
    assert len(both(hr.TableDataset, "big*", rows)[0]) == 40_000


def test_csv_and_records_of_one_size(both):
    assert len(both(hr.CsvDataset, "big*", rows)[0]["b"]) == 40_000
    assert len(both(hr.FixedLengthRecordDataset, "big.csv", rows, record_bytes=1)[0]) == 100_000


def test_class_folders(both):
    def contents(pair):
        return [(part.class_names, list(part)) for part in pair]

    options = {"seed": 1, "validation_split": 0.4, "subset": "both"}
    training, _ = both(hr.table_dataset_from_directory, "pets", contents, **options)
    assert training[0] == ["cat", "grey dög"]


def test_shares_and_shuffled_splits(both):
    shares = both(hr.TextLineDataset, "*.*", lambda d: [rows(d.partition(3, n)) for n in range(3)])
    assert sum(len(batch) for share in shares for batch in share) == 40_003
    both(hr.TableDataset, "big.csv", lambda d: rows(d.shuffle_splits(1, split_bytes=50_000)))


def test_listed_files_bring_their_options(both, store):
    def lines(paths):
        return list(hr.TextLineDataset(paths))

    assert len(both(hr.Dataset.list_files, "pets/*/*.txt", lines, seed=1)) == 20
    paths = hr.Dataset.from_tensor_slices([f"{store.url}/pets/cat/1.txt"])
    assert list(hr.TextLineDataset(paths, storage_options=store.options)) == [b"x y", b"3 0"]


def test_a_pickled_dataset_reads_and_resumes(both):
    def resumed(dataset):
        ends = pickle.loads(pickle.dumps(dataset)).batch(15_000).map(lambda batch: batch[-1])
        assert_resumes(ends)
        return list(ends)

    assert len(both(hr.TextLineDataset, "big*", resumed)) == 3


@pytest.mark.usefixtures("both")
def test_what_is_missing_or_a_folder(store):
    for name in ("gone.txt", "gone/", "pets/*.csv", "gone/*"):
        with pytest.raises(FileNotFoundError, match=f"{store.url}/{name[:4]}"):
            list(hr.TextLineDataset(f"{store.url}/{name}", storage_options=store.options))
    with pytest.raises(FileNotFoundError):
        hr.read_text(f"{store.url}/gone.txt", storage_options=store.options)
    with pytest.raises(ValueError, match="this is a folder"):
        hr.read_text(f"{store.url}/pets", storage_options=store.options)


def test_a_bad_row_has_its_line(store):
    store.put("bad.csv", BIG + b"1,x\n")
    with pytest.raises(hr.FormatError, match=r"bad\.csv:20002"):
        hr.read_table(f"{store.url}/bad.csv", storage_options=store.options)


def test_a_state_from_a_changed_object_is_refused(store):
    for name in "abc":
        store.put(f"d/{name}.txt", b"1\n2\n")
    dataset = hr.TextLineDataset(f"{store.url}/d", storage_options=store.options)
    with iter(dataset) as iterator:
        next(iterator)
        state = iterator.state_dict()
    iter(dataset).load_state_dict(state)
    store.put("d/c.txt", b"1\n3\n")
    with pytest.raises(hr.StateError, match=r"c\.txt was 4 bytes"):
        iter(dataset).load_state_dict(state)
    assert list(dataset)[-1] == b"3"


def test_an_object_replaced_in_mid_read_is_an_error(store):
    store.put("long.txt", b"old\n" * 1_000_000)
    dataset = hr.TextLineDataset(
        f"{store.url}/long.txt", None, None, 1, storage_options=store.options
    )
    seen = set()
    with iter(dataset.batch(1000)) as iterator:
        next(iterator)
        store.put("long.txt", b"new\n" * 1_000_000)
        with pytest.raises(OSError, match="changed or replaced"):
            seen.update(line for batch in iterator for line in batch)
    assert seen == {b"old"}


def test_a_listing_of_many_pages_gives_the_sizes(s3, monkeypatch):
    import s3fs

    for number in range(1100):
        s3.put(f"many/{number:04}.txt", b"%04d\n" % number)
    s3.put("many/", b"")  # What a console leaves to stand for a folder.
    calls, call = [], s3fs.S3FileSystem._call_s3

    def counted(self, method, *args, **kwargs):
        calls.append(method)
        return call(self, method, *args, **kwargs)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    share = hr.TextLineDataset(f"{s3.url}/many/*", storage_options=s3.options).partition(100, 99)
    assert list(share) == [b"%04d" % number for number in range(1089, 1100)]
    assert (calls.count("get_object"), calls.count("head_object")) == (11, 0)


def test_the_shares_of_one_pass_ask_for_the_sizes_once(web):
    web.files["a.txt"] = b"".join(b"%03d\n" % number for number in range(100))
    lines = hr.TextLineDataset(f"{web.url}/a.txt")
    shares = tuple(lines.partition(5, index).shuffle_splits(seed=0) for index in range(5))
    together = hr.Dataset.zip(shares)
    assert len(list(together)) == 20
    web.log.clear()
    web.files["a.txt"] *= 2
    assert len(list(together)) == 40
    assert len(web.log) == 1 + len(shares)


def test_each_pass_of_a_shuffled_share_has_the_files_as_they_are_then(web):
    web.files["a.txt"] = b"old\n" * 2
    share = hr.TextLineDataset(f"{web.url}/a.txt").partition(2, 1).shuffle_splits(seed=0)
    with iter(share.repeat(2)) as lines:
        assert next(lines) == b"old"
        web.files["a.txt"] = b"new\n" * 6
        assert list(lines) == [b"new"] * 3


def test_a_chain_of_stores(memory, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("d/1.txt", "one\n")
        archive.writestr("d/2.txt.gz", gzip.compress(b"two\n"))
    memory.put("all.zip", (tmp_path / "all.zip").read_bytes())
    assert list(hr.TextLineDataset(f"zip://d/*::{memory.url}/all.zip")) == [b"one", b"two"]


def run(code, *arguments):
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, timeout=60)


def test_local_files_never_import_fsspec(tmp_path):
    (tmp_path / "a b.txt").write_text("1 2\n")
    code = """if True:
        import sys, headrace as hr
        assert hr.read_tables(sys.argv[1]).shape == hr.read_tables(sys.argv[2]).shape == (1, 1, 2)
        hr.TableDataset(sys.argv[1]).save(sys.argv[1] + "/saved")
        assert "fsspec" not in sys.modules
    """
    run(code, tmp_path.as_uri(), (tmp_path / "a b.txt").as_uri())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_parent_and_child_both_read_after_a_fork(web):
    web.files["a.txt"] = b"a\n"
    code = """if True:
        import gc, os, sys, headrace as hr
        lines = hr.TextLineDataset(sys.argv[1])
        assert list(lines) == [b"a"]
        if not (child := os.fork()):
            good = list(lines) == [b"a"]
            gc.collect()
            os._exit(not good)
        assert os.waitpid(child, 0)[1] == 0 and list(lines) == [b"a"]
    """
    run(code, f"{web.url}/a.txt")
