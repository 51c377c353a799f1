import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._formats.parquet.file_writer import stem_after
from headrace._schema.stored import COUNTS_KEY, SCHEMA_KEY
from headrace._storage import leases
from headrace._storage.remote.store import Store

SCHEMA = hr.Unischema(
    "S", [hr.UnischemaField("id", np.int64, ()), hr.UnischemaField("k", np.int32, ())]
)
OLD, NEW = [0, 1, 2], [3, 4, 5]
AFTER = {"error": NEW, "append": OLD + NEW, "overwrite": NEW}


def write(path, ids, **options):
    rows = ({"id": i, "k": i % 2} for i in ids)
    hr.write_dataset(path, rows, SCHEMA, partition_by="k", **options)


def ids_in(path):
    try:
        return sorted(int(row["id"]) for row in hr.ParquetDataset(path))
    except FileNotFoundError:
        return []


def ids_by_counts(path):
    """By petastorm's rules: every file is looked up in the counts, which say how much to read."""
    files = [
        file
        for file in path.rglob("*")
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(path).parts)
    ]
    if not files:
        return []
    keys = pq.read_metadata(path / "_common_metadata").metadata
    counts = json.loads(keys[COUNTS_KEY])
    groups = [(file, n) for file in files for n in range(counts[str(file.relative_to(path))])]
    assert SCHEMA_KEY in keys or not groups
    return sorted(i for f, n in groups for i in pq.ParquetFile(f).read_row_group(n)[0].to_pylist())


def tree(path):
    return {str(f.relative_to(path)): f.is_file() and f.read_bytes() for f in path.rglob("*")}


def assert_tidy(path):
    assert os.listdir(path.parent) == [path.name]
    counts = json.loads(pq.read_metadata(path / "_common_metadata").metadata[COUNTS_KEY])
    assert {name for name, data in tree(path).items() if data} == {*counts, "_common_metadata"}
    assert all(counts.values())


KILLER = """
import itertools, os, shutil, signal, sys
import numpy as np, headrace as hr

top = sys.argv[1]
fields = [hr.UnischemaField("id", np.int64, ()), hr.UnischemaField("k", np.int32, ())]
CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.link", "ctypes.dlopen"}

def write(path, ids, mode):
    rows = [{"id": i, "k": i % 2} for i in ids]
    hr.write_dataset(path, rows, hr.Unischema("S", fields), partition_by="k", mode=mode)

def run(path, mode, way, step):
    steps = itertools.count()
    def hook(event, args):
        changes = event in CHANGES or (event == "open" and args[1] in ("a", "x"))
        if changes and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
    if way == "steps":  # The working folder cannot be exchanged.
        os.makedirs(path, exist_ok=True)
        os.chdir(path)
    sys.addaudithook(hook)
    write(path, [3, 4, 5], mode)
    os._exit(0)

write(f"{top}/old", [0, 1, 2], "error")
for mode, way in itertools.product(["error", "append", "overwrite"], ["exchange", "steps"]):
    for step in itertools.count():
        path = f"{top}/{mode}-{way}/{step}/data"
        if mode != "error":
            shutil.copytree(f"{top}/old", path)
        if not (child := os.fork()):
            run(path, mode, way, step)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            assert status == 0
            break
"""


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """What is left by writes that are killed just before each of their changes to the disk."""
    top = tmp_path_factory.mktemp("killed")
    environment = os.environ | {"HEADRACE_THREADS": "1"}
    subprocess.run([sys.executable, "-c", KILLER, top], check=True, env=environment)
    return top


@pytest.mark.parametrize("way", ["exchange", "steps"])
@pytest.mark.parametrize("mode", list(AFTER))
def test_a_killed_write_leaves_the_old_rows_or_all_the_new(killed, mode, way):
    before, committed = [] if mode == "error" else OLD, []
    for folder in sorted((killed / f"{mode}-{way}").iterdir(), key=lambda f: int(f.name)):
        path = folder / "data"
        found = ids_by_counts(path)
        assert found in (before, AFTER[mode]), folder
        assert ids_in(path) == found, folder
        committed.append(found != before)

        write(path, [9], mode="append" if found else "error")
        assert ids_by_counts(path) == [*found, 9]
        assert_tidy(path)
    assert committed == sorted(committed)
    assert committed.count(False) > 3
    assert committed[-1]


@pytest.mark.parametrize("mode", list(AFTER))
def test_a_store_holds_a_whole_dataset_after_every_request(tmp_path, monkeypatch, mode):
    url, fs, seen = f"memory:/{tmp_path}", fsspec.filesystem("memory"), []
    lock = threading.Lock()
    if mode != "error":
        write(url, OLD)

    def watched(request):
        def call(*args):
            with lock:
                request(*args)
                shutil.rmtree(tmp_path / "copy", ignore_errors=True)
                for name in fs.find(url):
                    copy = tmp_path / "copy" / Path(name).relative_to(tmp_path)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(fs.cat_file(name))
                seen.append(ids_by_counts(tmp_path / "copy"))
                assert ids_in(url) == seen[-1]

        return call

    monkeypatch.setattr(Store, "put", watched(Store.put))
    monkeypatch.setattr(Store, "remove", watched(Store.remove))
    write(url, NEW, mode=mode)
    first = seen.index(AFTER[mode])
    assert first > 3
    assert seen == [[] if mode == "error" else OLD] * first + [AFTER[mode]] * (len(seen) - first)
    assert_tidy(tmp_path / "copy")


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_failed_write_changes_nothing(tmp_path, mode):
    def failing():
        yield from range(10_000)
        raise KeyError("mine")

    write(tmp_path / "data", OLD)
    before = tree(tmp_path)
    with pytest.raises(KeyError, match="mine"):
        write(tmp_path / "data", failing(), mode=mode, row_group_rows=1000)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("place", ["local", "store", "working folder"])
def test_writers_at_once_all_add_their_rows(tmp_path, monkeypatch, place):
    path = f"memory:/{tmp_path}" if place == "store" else tmp_path / "data"
    if place == "working folder":
        path.mkdir()
        monkeypatch.chdir(path)
    together = threading.Barrier(4, timeout=30)

    def ids(first):
        together.wait()
        yield from range(first, first + 5)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: write(path, ids(n), mode="append"), range(0, 20, 5)))
    assert ids_in(path) == list(range(20))
    if place != "store":
        assert_tidy(path)


def test_a_dataset_that_appears_meanwhile_is_not_replaced(tmp_path):
    def ids():
        write(tmp_path / "data", OLD)
        yield from NEW

    with pytest.raises(FileExistsError, match="there is a dataset here"):
        write(tmp_path / "data", ids())
    assert ids_in(tmp_path / "data") == OLD


def test_the_lease_of_a_dead_writer_runs_out(tmp_path, monkeypatch):
    url, fs = f"memory:/{tmp_path}", fsspec.filesystem("memory")
    fs.pipe_file(lease := f"{url}/_headrace-{'0' * 16}.lease", b"%f" % leases.time.time())
    monkeypatch.setattr(leases, "LEASE_SECONDS", 0.2)
    write(url, OLD)
    assert ids_in(url) == OLD
    assert not fs.exists(lease)


def test_a_writer_that_lost_its_lease_commits_nothing(tmp_path, monkeypatch):
    url, fs, put = f"memory:/{tmp_path}", fsspec.filesystem("memory"), Store.put
    write(url, OLD)

    def stalling(store, source, target):
        put(store, source, target)
        if "k=0" in target:
            fs.rm(fs.glob(f"{url}/*.lease"))

    monkeypatch.setattr(Store, "put", stalling)
    with pytest.raises(hr.FileChangedError, match="another took its place"):
        write(url, NEW, mode="append")
    assert ids_in(url) == OLD


@pytest.mark.parametrize("mode", list(AFTER))
def test_other_files_are_never_replaced(tmp_path, mode):
    write(tmp_path / "mixed", OLD)
    (tmp_path / "photos").mkdir()
    for file in ("mixed/notes.txt", "photos/notes.txt", "file"):
        (tmp_path / file).write_text("mine")
    before = tree(tmp_path)
    for name, why in [("mixed", "notes.txt"), ("photos", "notes.txt"), ("file", "is a file")]:
        with pytest.raises(hr.ExistingFileError, match=why):
            write(tmp_path / name, NEW, mode=mode)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_hidden_files_links_and_permissions_stay(tmp_path, mode):
    write(path := tmp_path / "data", OLD)
    (path / "_notes").write_text("mine")
    (path / ".git" / "refs").mkdir(parents=True)
    path.chmod(0o750)
    (tmp_path / "link").symlink_to(path)
    write(tmp_path / "link", NEW, mode=mode)
    assert ids_in(path) == AFTER[mode]
    assert (path / "_notes").read_text() == "mine"
    assert (path / ".git" / "refs").is_dir()
    assert path.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("name", ["a", "zz.parquet", "part-99999-f", "part-7", "k=1/part-00009-f"])
def test_new_names_sort_last_and_stop_growing(name):
    names = [name]
    for _ in range(12):
        names.append(f"{stem_after(names)}-0.parquet")
    bases = list(map(os.path.basename, names))
    assert bases == sorted(bases)
    assert len(names[-1]) == len(names[1])
