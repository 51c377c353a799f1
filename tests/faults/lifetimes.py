"""A program that forks, interrupts and starves itself. Each function asserts what must hold.

Its argument is the number of files to read with 32 descriptors: `python -m faults.lifetimes 100000`
in an empty folder, with tests/ on PYTHONPATH, is the full size.
"""

import faulthandler
import os
import random
import resource
import signal
import sys
import threading
import time
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from faults.readers import NUMBERS, STREAMS, block_bytes, number
from faults.watching import eventually, open_files
from pyarrow import csv

import headrace as hr
from headrace._core.pool import pool
from headrace._core.settings import tuned
from headrace._plan import random_state

D = hr.Dataset


_datasets = {}


def each_reader():
    for name, (write, read) in STREAMS.items():
        os.makedirs(name, exist_ok=True)
        with chdir(name), tuned(block_bytes=block_bytes(name), threads=2):
            if name not in _datasets:
                _datasets[name] = read(write())
            yield name, _datasets[name]


def numbers_in(dataset):
    return list(map(number, dataset.iterator(0)))


def in_a_child(check):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(0 if check() else 1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def fork():
    """While the threads are at work, and while another thread starts an iterator."""
    for name, dataset in each_reader():
        with dataset.prefetch(300).iterator(0) as elements:
            next(elements)

            def goes_on(elements=elements):
                return [0, *map(number, elements)] == NUMBERS

            assert in_a_child(goes_on), name
            assert goes_on(), name
    counting = threading.Event()

    def count():
        with random_state._counting:
            counting.set()
            time.sleep(0.05)

    threading.Thread(target=count).start()
    counting.wait()
    assert in_a_child(lambda: list(D.range(2)) == [0, 1])


def fork_with_workers():
    with iter(D.range(40).map(lambda x: (x, os.getpid()), 1, processes=True)) as elements:
        _, worker = next(elements)

        def has_its_own():
            numbers, workers = zip(*elements, strict=True)
            return numbers == tuple(range(1, 40)) and worker not in workers

        assert in_a_child(has_its_own)
        assert list(elements) == [(n, worker) for n in range(1, 40)]


def ctrl_c(rounds=1):
    """At any moment. The iterator goes on, and lacks at most an element that it had handed over.

    It comes after `fork`, so that no import is interrupted.
    """
    rng, armed, interrupts = random.Random(0), [], 0

    def interrupt(*_):
        if armed:
            raise armed.pop()

    signal.signal(signal.SIGALRM, interrupt)
    # Python reports an interrupt that lands in a finalizer, and goes on.
    sys.unraisablehook = lambda told: (
        told.exc_type is KeyboardInterrupt or sys.__unraisablehook__(told)
    )
    for name, dataset in each_reader():
        for _ in range(rounds):
            found = []
            with dataset.map(number, 2).batch(7).unbatch().prefetch(9).iterator(0) as elements:
                for _ in range(5):
                    try:
                        armed.append(KeyboardInterrupt)
                        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 2e-3))
                        found.extend(elements)
                        armed.clear()
                    except KeyboardInterrupt:
                        interrupts += 1
                found.extend(elements)
            assert found == sorted(set(found)), name
            assert len(set(NUMBERS) - set(found)) <= 5, name
    assert interrupts


def sigterm():
    """A handler that only takes note, as a trainer's does, costs no reader a row."""
    noted, ended = [], threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: noted.append(True))

    def send():
        while not ended.wait(0.002 if len(noted) < 30 else 0.02):
            os.kill(os.getpid(), signal.SIGTERM)

    (sender := threading.Thread(target=send, daemon=True)).start()
    Path("long.csv").write_text("n\n" + "1\n" * 100_000)
    with tuned(threads=1, block_bytes=20_000):
        assert sum(batch["n"].sum() for batch in hr.CsvDataset("long.csv").batch(9999)) == 100_000
    for name, dataset in each_reader():
        with tuned(threads=1):
            assert numbers_in(dataset) == NUMBERS, name
    ended.set()
    sender.join()
    assert noted


def many_files(count):
    os.mkdir("many")
    os.chdir("many")
    names = [f"{'ab'[2 * n // count]}/{n:06}" for n in range(count)]
    with hr.TFRecordWriter("one") as writer:
        writer.write(b"7")
    pq.write_table(pa.table({"n": [7]}), "two")
    hr.write_carbon("three", pa.table({"n": [7]}))
    carbon = next(Path("three").glob("*.carbondata"))
    same = {"tfrecord": Path("one"), "parquet": Path("two"), "carbondata": carbon}
    for kind in "txt", *same:
        for label in "ab":
            os.makedirs(f"{kind}/{label}")
        for n, name in enumerate(names):
            content = same[kind].read_bytes() if kind in same else b"%7d\n" % n
            Path(f"{kind}/{name}.{kind}").write_bytes(content)
    resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
    lines, paths = hr.TextLineDataset("txt"), D.list_files("txt/*/*", shuffle=False)
    classes = hr.table_dataset_from_directory("txt", batch_size=64, seed=0)
    readers = {
        "lines": lines,
        "lines on threads": hr.TextLineDataset("txt", num_parallel_reads=8),
        "tables": hr.TableDataset("txt"),
        "csv": hr.CsvDataset("txt", names=["n"], header=False),
        "fixed": hr.FixedLengthRecordDataset("txt", 8),
        "class folders": classes.unbatch().map(lambda table, _: table),
        "global_shuffle": lines.global_shuffle(0),
        "shuffle_splits": lines.shuffle_splits(0),
        "all open at once": paths.interleave(hr.TextLineDataset, count),
        "all open on threads": paths.interleave(hr.TextLineDataset, count, num_parallel_calls=4),
        "tfrecord": hr.TFRecordDataset("tfrecord"),
        "parquet": hr.ParquetDataset("parquet"),
        "carbon": hr.CarbonDataset("carbondata/*/*"),
    }
    for name, dataset in readers.items():
        expected = [7] * count if name in ("tfrecord", "parquet", "carbon") else range(count)
        assert sorted(map(number, dataset)) == list(expected), name
    assert np.array_equal(hr.read_tables("txt").ravel(), range(count))


TRIALS = fork, fork_with_workers, ctrl_c, sigterm, many_files  # The last lowers a limit for good.


def main(files):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    csv.read_csv(pa.BufferReader(b"n\n1\n"))  # Arrow opens a pipe for signals, once and for good.
    before = sorted(open_files())
    for trial in TRIALS:
        faulthandler.dump_traceback_later(120 + files / 50, exit=True)
        trial(files) if trial is many_files else trial()
        assert eventually(lambda: not pool._busy)
        assert eventually(lambda: sorted(open_files()) == before), (trial, open_files())
        with suppress(ChildProcessError):
            raise AssertionError(f"a child is left: {os.waitpid(-1, os.WNOHANG)}")
        print(trial.__name__)


if __name__ == "__main__":
    main(int(sys.argv[1]))
