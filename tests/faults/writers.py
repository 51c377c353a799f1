"""A program that stops every writer part of the way, and prints what each left.

Past RLIMIT_FSIZE a write fails, or if the signal is not ignored, the process is killed on the spot.
"""

import contextlib
import io
import json
import os
import resource
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import headrace as hr
from headrace._cli import run
from headrace._cli.targets import TARGETS
from headrace.compat import petastorm as ps

SCHEMA = hr.Unischema("Numbers", [hr.UnischemaField("n", np.int64, ())])


def numbers(count):
    return np.random.default_rng(0).integers(0, 1 << 24, count)


def tfrecord(path, count):
    with hr.TFRecordWriter(path) as writer:
        for n in numbers(count):
            writer.write(b"%d" % n)


def dataset(count, **options):
    rows = ({"n": n} for n in numbers(count))
    hr.write_dataset("out/data", rows, SCHEMA, **options)


def index(count):
    dataset = hr.TextLineDataset(f"../{count}.txt").global_shuffle(0)
    assert sorted(map(int, dataset)) == sorted(numbers(count))


def reader_cache(count):
    url = Path(f"../{count}.parquet").resolve().as_uri()
    with ps.make_batch_reader(url, cache_type="local-disk", cache_location="out") as reader:
        assert sorted(n for batch in reader for n in batch.n) == sorted(numbers(count))


def convert(format, count):
    with contextlib.redirect_stderr(io.StringIO()) as told:
        status = run(["convert", f"../{count}.txt", "out/data", "--to", format])
    if status:
        raise OSError(told.getvalue())


WRITERS = {
    "write_literal": lambda count: hr.write_literal("out/data", numbers(count)),
    "TFRecordWriter": partial(tfrecord, "out/data"),
    "TFRecordWriter, gzip": partial(tfrecord, "out/data.gz"),
    "write_dataset": partial(dataset, mode="overwrite"),
    "write_dataset, append": partial(dataset, mode="append", row_group_rows=500),
    "write_dataset, carbon": partial(dataset, mode="append", format="carbon"),
    "write_carbon": lambda count: hr.write_carbon(
        "out/data", pa.table({"n": numbers(count)}), mode="overwrite"
    ),
    "offset index": index,
    "reader's cache": reader_cache,
} | {f"convert to {format}": partial(convert, format) for format in TARGETS}
FEW, MANY, LIMIT_BYTES = 3, 2000, 2000


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def litter():
    return sorted(str(path) for path in Path().rglob(".*"))


def stopped(write, kill):
    """The exit status of a process that writes under the limit, and its error."""
    ours, theirs = os.pipe()
    if not (child := os.fork()):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kill else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (LIMIT_BYTES, LIMIT_BYTES))
        try:
            write(MANY)
        except BaseException as error:
            os.write(theirs, f"{isinstance(error, OSError)} {error}".encode())
        os._exit(0)
    os.close(theirs)
    with open(ours) as pipe:
        return pipe.read(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def trial(name, write):
    os.mkdir(name)
    with contextlib.chdir(name):
        write(FEW)
        old, found = files(), {}
        for fault in "full", "killed":
            error, status = stopped(write, fault == "killed")
            shown = {path: data for path, data in files().items() if "/." not in f"/{path}"}
            shown = {path: data for path, data in shown.items() if not path.endswith(".lock")}
            found[fault] = {"error": error, "status": status, "whole": shown == old}
            found[fault]["litter"] = litter()
        write(MANY)
        return found | {"litter afterwards": litter()}


def main():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ["HEADRACE_CACHE"] = "out"
    for count in FEW, MANY:
        np.savetxt(f"{count}.txt", numbers(count), "%d")
        pq.write_table(pa.table({"n": numbers(count)}), f"{count}.parquet")
    Path("report.json").write_text(json.dumps({n: trial(n, write) for n, write in WRITERS.items()}))


if __name__ == "__main__":
    main()
