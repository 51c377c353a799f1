"""Parquet lists of several lengths, shuffled and padded, beside lists of one length."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import race, reading
from benchmarks.rows import Row

ROWS, MEAN, BATCH = 1 << 18, 64, 64


def table(spread: int) -> Path:
    """Each pair of rows has the same ids, whatever the spread of their lengths."""

    def write(path: Path) -> None:
        rng = np.random.default_rng(0)
        ids = rng.integers(1, 50_000, ROWS * MEAN, np.int32)
        splits = np.arange(ROWS + 1, dtype=np.int32) * MEAN
        splits[1::2] += rng.integers(-spread, spread + 1, ROWS // 2, np.int32)
        lists = pa.ListArray.from_arrays(splits, ids)
        pq.write_table(pa.table({"ids": lists, "pair": np.arange(ROWS) // 2}), path, 1 << 15)

    return generated(f"lists-of-{MEAN}-give-or-take-{spread}.parquet", write)


def batches(path: Path) -> hr.Dataset:
    return hr.ParquetDataset(path).shuffle(10_000, seed=1).padded_batch(BATCH)


def content(batches: list[Any]) -> Any:
    """The order of the rows, and the count and sum of each pair's ids, of which none is 0."""
    pairs = np.concatenate([batch["pair"] for batch in batches])
    totals = [
        np.bincount(pairs, np.concatenate([total(batch["ids"], axis=1) for batch in batches]))
        for total in (np.count_nonzero, np.sum)
    ]
    return np.concatenate([pairs, *totals])


def measure() -> Iterator[Row]:
    ragged, fixed = table(MEAN - 1), table(0)
    ours, peers = partial(batches, ragged), {"lists of 64": partial(batches, fixed)}
    result = race(ours, peers, ROWS / 1e6, "million rows", content=content, bare=reading(ragged))
    work = "`ParquetDataset(...).shuffle(10_000).padded_batch(64)`, lists of 1 to 127 ids"
    yield result.row("ragged lists", work, reach=0.7, aim=1)
