"""CarbonData, beside pyarrow reading the same rows from Parquet with the same codec."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import Job, Memory, Speed, peak_memory, race

ROWS, BATCH, WIDTH = 1_000_000, 4096, 20
SLACK = 1.1
FEW = 4
"""How many blocklets a stream may hold."""
SDK_FOLDER = Path(__file__).parents[3] / "shared" / "fixtures" / "carbon"
# All three are compressed with zstd, and are too small to time one read of.
SDK_TABLES = ("multi_page", "local_dict_on", "array_embeddings")
SDK_READS = 50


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


def speed(work: str, folder: Path, name: str, table: Any, codec: str, reads: int = 1) -> Speed:
    twin = generated(
        f"carbon-{name}-{codec}.parquet", partial(pq.write_table, table, compression=codec)
    )

    def job(read: Callable[[], Any]) -> Job:
        return lambda: (read() for _ in range(reads))

    def content(tables: list[Any]) -> Any:
        assert tables[-1].equals(table)
        return np.array([len(each) for each in tables])

    peers = {
        "read_table": job(lambda: pq.read_table(twin)),
        "ParquetFile.read": job(lambda: pq.ParquetFile(twin).read()),
        "on one thread": job(lambda: pq.ParquetFile(twin).read(use_threads=False)),
    }
    ours = job(lambda: hr.read_carbon(folder))
    rates = race(ours, peers, amount=reads * len(table) / 1e6, content=content)
    return Speed(f"`read_carbon`, {work}, {codec}", "million rows", *rates, reach=0.5, aim=1)


def share_fetched() -> float:
    """Of a table's bytes, to read one of its columns. The system counts them."""

    def wide() -> Any:
        columns = np.random.default_rng(0).normal(size=(WIDTH, ROWS // 4))
        return pa.table(list(columns), [f"c{number}" for number in range(WIDTH)])

    def bytes_read() -> int:
        return int(re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())[0])

    folder = as_carbon("wide", wide)
    hr.read_carbon(folder, columns=["c0"])  # So that no import is counted.
    before = bytes_read()
    hr.read_carbon(folder, columns=["c7"])
    return (bytes_read() - before) / sum(path.stat().st_size for path in folder.iterdir())


def stream(folder: Path, rows: int) -> None:
    assert sum(len(batch["id"]) for batch in hr.CarbonDataset(folder).batch(BATCH)) == rows


def streaming_peak(times: int, blocklet_rows: int | None = None) -> int:
    def write(path: Path) -> None:
        table = mixed().select(["id", "count", "score", "flag", "time", "key"])
        batches = pa.RecordBatchReader.from_batches(table.schema, table.to_batches() * times)
        hr.write_carbon(path, batches, blocklet_rows=blocklet_rows)

    folder = generated(f"carbon-{times}-million-in-blocklets-of-{blocklet_rows or '64MB'}", write)
    return peak_memory(stream, folder, times * ROWS)


def measure() -> Iterator[Speed | Memory]:
    table = mixed()
    for codec in ("snappy", "zstd", "gzip"):
        folder = as_carbon("mixed", mixed, codec)
        yield speed("a million rows of 11 columns of mixed types", folder, "mixed", table, codec)

    for name in SDK_TABLES:
        if not (folder := SDK_FOLDER / name).is_dir():
            print(f"  left out, since there is no {folder}", file=sys.stderr)
            continue
        rows = pq.read_table(folder / "expected.parquet")
        yield speed(f"the SDK's `{name}`", folder, name, rows, "zstd", SDK_READS)

    print(f"\nOne CarbonData column of {WIDTH} fetches {share_fetched():.2%} of the table's bytes.")

    peak = streaming_peak(1, 64_000)
    work = "`CarbonDataset(...).batch(4096)`, six columns, a million rows in blocklets of 64,000"
    yield Memory(work, peak, 300e6)
    yield Memory("The same, 10 million rows", streaming_peak(10, 64_000), min(SLACK * peak, 300e6))
    yield Memory("The same in blocklets of 64 MB", streaming_peak(10), peak + FEW * (64 << 20))
