"""Forks, threads, limits on open files, stores, and files that change during a pass."""

import os
import resource
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
from arrays.reading import assert_rows, groups_of, numbers
from stores.web import Web

import headrace as hr
from headrace._core.settings import tuned
from headrace.testing import check_format


def hdf5(path, x, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, **options)


def numpy(path, x, save=np.save):
    with open(path, "wb") as file:
        save(file, x) if save is np.save else save(file, x=x)


def tokens(files):
    return hr.TokenDataset(files, 8, dtype="u2")


KINDS = {
    "npy": (numpy, hr.NpyDataset),
    "fortran": (lambda path, x: numpy(path, np.asfortranarray(x)), hr.NpyDataset),
    "npz": (partial(numpy, save=np.savez), hr.NpyDataset),
    "deflated": (partial(numpy, save=np.savez_compressed), hr.NpyDataset),
    "tokens": (lambda path, x: x.astype("u2").tofile(path), tokens),
    "hdf5": (hdf5, hr.Hdf5Dataset),
    "chunked": (partial(hdf5, chunks=(2, 3)), hr.Hdf5Dataset),
    "gzip": (partial(hdf5, compression="gzip"), hr.Hdf5Dataset),
    "lzf": (partial(hdf5, compression="lzf"), hr.Hdf5Dataset),
}


def x_of(batch):
    return batch["x"] if isinstance(batch, dict) else batch


def total(dataset):
    return sum(int(x_of(batch).sum()) for batch in dataset.batch(512))


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"deflated"}))
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("kept", [0, -1])
def test_a_file_that_shrinks_during_a_pass_is_a_format_error(kind, shuffled, kept):
    write, read = KINDS[kind]
    write("a", numbers(2000, 8, dtype="i4"))
    dataset = read("a").global_shuffle(seed=0, buffer_bytes=999) if shuffled else read("a")
    with tuned(threads=1, block_bytes=256), iter(dataset) as rows:
        next(rows)
        os.truncate("a", kept % os.path.getsize("a"))
        with pytest.raises(hr.FormatError, match="a: it was changed") as caught:
            list(rows)
    assert isinstance(caught.value, hr.FileChangedError)


FOREIGN_SIGNAL = """
import faulthandler, os, time, numpy as np, headrace as hr
np.save("a", np.zeros((1 << 16, 8)))
rows = iter(hr.NpyDataset("a.npy", num_parallel_reads=1).global_shuffle())
next(rows)
time.sleep(0.5)  # A gather that is under way has checked the handler already.
faulthandler.enable()
theirs = np.load("a.npy", mmap_mode="r")
os.truncate("a.npy", 0)
try:
    list(rows)
except hr.FormatError:
    print("refused", flush=True)
theirs[-1].sum()
"""


def test_only_our_own_bus_errors_are_caught_whoever_installs_a_handler():
    done = subprocess.run([sys.executable, "-c", FOREIGN_SIGNAL], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-signal.SIGBUS, "refused\n")
    assert "Fatal Python error: Bus error" in done.stderr


@pytest.mark.parametrize(("kind", "count"), [("npy", 2000), ("deflated", 150), ("lzf", 150)])
def test_many_files_need_few_descriptors(kind, count):
    write, read = KINDS[kind]
    write("a", np.ones((2, 8), "i4"))
    for number in range(count):
        os.link("a", f"part-{number}")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 32, limits[1]))
    try:
        with tuned(threads=4):
            assert total(read("part-*")) == total(read("part-*").global_shuffle()) == 16 * count
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("kind", ["npy", "deflated", "gzip", "lzf"])
def test_a_child_reads_while_its_parents_threads_do(kind, request):
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(2e-5)  # So that a thread is often stopped while it holds a lock.
    write, read = KINDS[kind]
    write("a", x := numbers(500, 8, dtype="i4"))
    dataset, done = read("a").global_shuffle(seed=0), threading.Event()
    totals = [total(dataset)]

    def keep_reading():
        while not done.is_set():
            totals.append(total(dataset))

    threads = [threading.Thread(target=keep_reading) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(5):
            if not (child := os.fork()):
                signal.alarm(20)
                try:
                    os._exit(int(total(dataset) != x.sum()))
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert set(totals) == {x.sum()}


@pytest.fixture
def web():
    with Web().running() as server:
        yield server


def served(web, kind, x):
    write, read = KINDS[kind]
    write("a", x)
    web.files["a"] = Path("a").read_bytes()
    return read, f"{web.url}/a"


@pytest.mark.usefixtures("small_groups")
@pytest.mark.parametrize("kind", KINDS)
def test_a_url_gives_the_rows_of_the_file(web, kind):
    read, url = served(web, kind, x := numbers(40, 8, dtype="i4"))
    assert_rows(read(url), x if kind in ("npy", "fortran", "tokens") else {"x": x})
    if kind in ("npy", "gzip"):
        check_format(read, url)


@pytest.mark.parametrize("kind", ["npy", "npz", "hdf5", "gzip"])
def test_a_remote_group_takes_one_request(web, kind):
    x = np.random.default_rng(0).integers(0, 2**31, (5000, 256), "i4")
    read, url = served(web, kind, x)
    ends, sizes = groups_of(dataset := read(url))
    assert len(ends) > 2
    assert sum(sizes) == x.nbytes
    web.log.clear()
    rows = np.arange(ends[0], ends[1], 3)
    (block,) = dataset._node.every_record().read(rows, 1 << 20)
    np.testing.assert_array_equal(x_of(block.columns()), x[rows])
    assert len(web.log) == 1
    assert web.sent() <= 1.1 * sizes[1]
    web.log.clear()
    assert total(dataset) == x.sum()
    assert web.sent() < 1.7 * x.nbytes


@pytest.mark.parametrize("kind", ["npy", "deflated", "lzf"])
def test_a_store_that_is_down_is_no_bad_row(web, kind, monkeypatch):
    monkeypatch.setenv("HEADRACE_RETRY_SECONDS", "0")
    read, url = served(web, kind, np.random.default_rng(0).integers(0, 2**31, (900, 256), "i4"))
    dataset = read(url).global_shuffle(seed=0).ignore_errors()
    next(iter(dataset))
    web.fault = lambda number: 503
    with pytest.raises(hr.StoreError):
        list(dataset)


@pytest.mark.parametrize(
    "use",
    [
        lambda rows: list(rows.global_shuffle(0).batch(8).for_rank(0, 2)),
        lambda rows: list(rows.skip(10).global_shuffle(0)),
        lambda rows: len(rows.global_shuffle(0)),
        lambda rows: rows[5],
    ],
    ids=range(4),
)
def test_files_of_which_none_opens_do_not_pass_for_an_empty_dataset(use):
    np.save("cut.npy", np.arange(99))
    os.truncate("cut.npy", 500)
    Path("tokens.bin").write_bytes(bytes(99))
    with pytest.raises(hr.FormatError, match="It was cut short"):
        use(hr.NpyDataset("cut.npy"))
    with pytest.raises(hr.ArgumentError, match="Give it with dtype="):
        use(hr.TokenDataset("tokens.bin", 4))
