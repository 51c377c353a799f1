"""Every reader, over a file of the numbers from 0 on."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import headrace as hr

COUNT = 600
NUMBERS = list(range(COUNT))


def text(name="a.txt", top=""):
    Path(name).write_text(top + "".join(f"{n}\n" for n in NUMBERS))
    return name


def packed():
    """Several reads long."""
    lines = b"".join(b"%4000d\n" % n for n in NUMBERS)
    Path("a.txt.gz").write_bytes(gzip.compress(lines, compresslevel=0))
    return "a.txt.gz"


def tfrecord():
    with hr.TFRecordWriter("a.tfrecord") as writer:
        for n in NUMBERS:
            writer.write(b"%d" % n)
    return "a.tfrecord"


def fixed():
    Path("a.bin").write_bytes(b"".join(b"%8d" % n for n in NUMBERS))
    return "a.bin"


def parquet():
    pq.write_table(pa.table({"n": NUMBERS}), "a.parquet", row_group_size=20)
    return "a.parquet"


def carbon():
    hr.write_carbon("table", pa.table({"n": NUMBERS}), blocklet_rows=20)
    return next(Path("table").glob("*.carbondata"))


def literal():
    hr.write_literal("a.literal", np.arange(COUNT))
    return "a.literal"


def saved():
    hr.Dataset.range(COUNT).save("saved")
    return "saved/data.headrace"


def _cached(_):
    return hr.Dataset.range(COUNT).map(abs, vectorized=True).cache("kept")


def cached():
    list(_cached(None))
    return "kept.headrace"


def _by_index(make):
    """In the first epoch, gives the place of each row that is the right one for its place."""
    places = list(hr.Dataset.range(COUNT).global_shuffle(0))

    def dataset(path):
        rows = make(path).global_shuffle(0).enumerate()
        return rows.map(lambda at, row: at if number(row) == places[at] else -1)

    return dataset


def number(element):
    return int(np.ravel(element["n"] if isinstance(element, dict) else element)[0])


def block_bytes(reader):
    """Several blocks to a file."""
    return 1 << 18 if reader == "gzip" else 500


def _fixed_records(path):
    return hr.FixedLengthRecordDataset(path, 8)


STREAMS = {
    "lines": (text, hr.TextLineDataset),
    "lines on threads": (text, lambda path: hr.TextLineDataset(path, num_parallel_reads=3)),
    "gzip": (packed, hr.TextLineDataset),
    "table": (text, hr.TableDataset),
    "csv": (lambda: text("a.csv", "n\n"), hr.CsvDataset),
    "tfrecord": (tfrecord, hr.TFRecordDataset),
    "fixed": (fixed, _fixed_records),
    "parquet": (parquet, hr.ParquetDataset),
    "carbon": (carbon, lambda _: hr.CarbonDataset("table")),
    "load": (saved, lambda _: hr.Dataset.load("saved")),
    "cache": (cached, _cached),
    "indexed lines": (text, _by_index(hr.TextLineDataset)),
    "indexed table": (text, _by_index(hr.TableDataset)),
    "indexed tfrecord": (tfrecord, _by_index(hr.TFRecordDataset)),
    "indexed fixed": (fixed, _by_index(_fixed_records)),
}
WHOLE = {
    "read_text": (text, hr.read_text),
    "read_table": (text, hr.read_table),
    "read_literal": (literal, hr.read_literal),
    "read_carbon": (carbon, lambda _: hr.read_carbon("table")["n"].to_pylist()),
}
