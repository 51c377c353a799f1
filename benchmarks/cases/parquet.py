"""Numeric Parquet columns in batches."""

from collections.abc import Iterator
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
    peak_memory,
    race,
    reading,
)
from benchmarks.rows import STREAM_BYTES, Row, flat, memory

ROWS, BATCH = 2 << 20, 4096
NAMES = [f"c{number}" for number in range(10)]


def rows_of(rng: np.random.Generator, rows: int) -> Any:
    columns = [rng.normal(size=rows).astype(dtype) for dtype in ["f4"] * 4 + ["f8"] * 2]
    columns += [rng.integers(10**digits, size=rows) for digits in (1, 3, 6, 9)]
    return pa.table(columns, NAMES)


def table(rows: int, group_rows: int) -> Path:
    def write(path: Path) -> None:
        group = rows_of(np.random.default_rng(0), group_rows)
        with pq.ParquetWriter(path, group.schema) as writer:
            for _ in range(rows // group_rows):
                writer.write_table(group, group_rows)

    return generated(f"{rows}-in-groups-of-{group_rows}.parquet", write)


def batches(path: Path) -> hr.Dataset:
    return hr.ParquetDataset(path).batch(BATCH)


def stream(path: Path, rows: int, epochs: int = 1) -> None:
    assert sum(len(batch["c0"]) for batch in batches(path).repeat(epochs)) == rows * epochs


def peers(path: Path) -> dict[str, Job]:
    import pyarrow.dataset as ds  # Not at the top, where it would count as our memory.

    # pyarrow's batches stay Arrow's: it is not charged for making NumPy arrays, as we are.
    return {
        "pyarrow iter_batches": lambda: pq.ParquetFile(path).iter_batches(BATCH),
        "pyarrow on one thread": lambda: pq.ParquetFile(path).iter_batches(
            BATCH, use_threads=False
        ),
        "pyarrow dataset": lambda: ds.dataset(path).to_batches(batch_size=BATCH),
    }


def content(batches: list[Any]) -> Any:
    return np.stack([np.concatenate([np.asarray(b[name]) for b in batches]) for name in NAMES])


def measure() -> Iterator[Row]:
    for size, group_rows in {"small": 1 << 17, "large": 1 << 20}.items():
        path = table(ROWS, group_rows)
        ours, bare = partial(batches, path), reading(path)
        result = race(ours, peers(path), ROWS / 1e6, "million rows", content=content, bare=bare)
        work = f"`ParquetDataset(...).batch(4096)`, ten numeric columns, groups of {group_rows:,}"
        yield result.row(f"Parquet, {size} groups", work, reach=0.8, aim=1)

    path = table(ROWS, 1 << 17)
    one, ten = (peak_memory(stream, path, ROWS, epochs) for epochs in (1, 10))
    work = "`ParquetDataset(...).batch(4096)`, ten epochs of 2 million rows"
    yield memory(work, ten, one, "for one", flat(one))
    single = peak_memory(stream, table(ROWS, ROWS), ROWS)
    yield memory("One epoch of those rows in one row group", single, STREAM_BYTES, "allowed")
