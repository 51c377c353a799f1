"""CarbonData, beside pyarrow reading the same rows from Parquet with the same codec."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    Job,
    bytes_read,
    peak_memory,
    race,
    reading,
)
from benchmarks.rows import Row, megabytes, memory

ROWS, BATCH, WIDTH = 1_000_000, 4096, 20
FEW = 4
"""How many blocklets a stream may hold."""


def mixed() -> Any:
    rng = np.random.default_rng(0)
    words = pa.array([f"word-{number}" for number in rng.integers(10**6, size=1000)])
    cents = np.column_stack([rng.integers(10**7, size=ROWS), np.zeros(ROWS, np.int64)])
    ends = np.cumsum(rng.integers(8, size=ROWS), dtype=np.int32)
    columns = {
        "id": np.arange(ROWS),
        "count": rng.integers(1000, size=ROWS, dtype=np.int32),
        "score": rng.normal(size=ROWS).astype(np.float32),
        "weight": pa.array(rng.normal(size=ROWS), mask=rng.random(ROWS) < 0.1),
        "flag": rng.random(ROWS) < 0.5,
        "price": pa.Array.from_buffers(pa.decimal128(12, 2), ROWS, [None, pa.py_buffer(cents)]),
        "day": pa.array(rng.integers(18000, 20000, ROWS, np.int32), pa.date32()),
        "time": pa.array(17 * 10**11 + rng.integers(2000, size=ROWS).cumsum(), pa.timestamp("ms")),
        "label": words.take(pa.array(rng.integers(1000, size=ROWS), mask=rng.random(ROWS) < 0.1)),
        "key": pa.array(rng.integers(10**16, size=ROWS)).cast(pa.string()),
        "tokens": pa.ListArray.from_arrays(
            np.insert(ends, 0, 0), rng.integers(30000, size=ends[-1], dtype=np.int32)
        ),
    }
    return pa.table(columns)


def as_carbon(name: str, make: Callable[[], Any], codec: str = "snappy") -> Path:
    return generated(
        f"carbon-{name}-{codec}", lambda path: hr.write_carbon(path, make(), compression=codec)
    )


def speed(name: str, work: str, folder: Path, table: Any, codec: str, reads: int = 1) -> Row:
    twin = generated(f"{folder.name}.parquet", partial(pq.write_table, table, compression=codec))

    def job(read: Callable[[], Any]) -> Job:
        return lambda: (read() for _ in range(reads))

    def content(tables: list[Any]) -> Any:
        assert tables[-1].equals(table)
        return np.array([len(each) for each in tables])

    peers = {
        "pyarrow read_table": job(lambda: pq.read_table(twin)),
        "pyarrow ParquetFile": job(lambda: pq.ParquetFile(twin).read()),
        "pyarrow on one thread": job(lambda: pq.ParquetFile(twin).read(use_threads=False)),
    }
    ours = job(lambda: hr.read_carbon(folder))
    bare = reading(*folder.glob("*.carbon*"), times=reads)
    result = race(ours, peers, reads * len(table) / 1e6, "million rows", content=content, bare=bare)
    return result.row(f"read_carbon, {name}", f"`read_carbon`, {work}, {codec}", reach=0.5, aim=1)


def one_column() -> Row:
    def wide() -> Any:
        columns = np.random.default_rng(0).normal(size=(WIDTH, ROWS // 4))
        return pa.table(list(columns), [f"c{number}" for number in range(WIDTH)])

    folder = as_carbon("wide", wide)
    hr.read_carbon(folder, columns=["c0"])  # So that no import is counted.
    before = bytes_read()
    hr.read_carbon(folder, columns=["c7"])
    read, whole = bytes_read() - before, sum(path.stat().st_size for path in folder.iterdir())
    work = f"Bytes read for one CarbonData column of {WIDTH}"
    return Row(work, f"{read / 1e6:.2f} MB", f"{megabytes(whole)} in the table", read / whole)


def stream(folder: Path, rows: int) -> None:
    assert sum(len(batch["id"]) for batch in hr.CarbonDataset(folder).batch(BATCH)) == rows


def six_columns(times: int, blocklet_rows: int | None = 64_000) -> Path:
    def write(path: Path) -> None:
        table = mixed().select(["id", "count", "score", "flag", "time", "key"])
        batches = pa.RecordBatchReader.from_batches(table.schema, table.to_batches() * times)
        hr.write_carbon(path, batches, blocklet_rows=blocklet_rows)

    return generated(f"carbon-{times}-million-in-blocklets-of-{blocklet_rows or '64MB'}", write)


def measure() -> Iterator[Row]:
    table = mixed()
    for codec in ("snappy", "zstd", "gzip"):
        folder = as_carbon("mixed", mixed, codec)
        yield speed(codec, "a million rows of 11 columns of mixed types", folder, table, codec)
    yield one_column()

    small = peak_memory(stream, six_columns(1), ROWS)
    large = peak_memory(stream, six_columns(10, None), 10 * ROWS)
    work = "`CarbonDataset(...).batch(4096)`, 10 million rows in blocklets of 64 MB"
    yield memory(work, large, small + FEW * (64 << 20), f"allowed, for {FEW} blocklets")
