"""Many small Parquet files, from the constructor to the last batch."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from benchmarks.cases.parquet import BATCH, batches, content, rows_of
from benchmarks.data import generated
from benchmarks.harness import Job, race, reading
from benchmarks.rows import Row

FILES, ROWS = 5000, 100


def write(folder: Path) -> None:
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(FILES):
        pq.write_table(rows_of(rng, ROWS), folder / f"part-{number:05}.parquet")


def peers(folder: Path) -> dict[str, Job]:
    # The scan gives a batch for each file. It is not charged for joining them, or for NumPy arrays.
    return {
        "pyarrow dataset": lambda: ds.dataset(folder).to_batches(batch_size=BATCH),
        "pyarrow on one thread": lambda: ds.dataset(folder).to_batches(use_threads=False),
        "pyarrow to_table": lambda: [ds.dataset(folder).to_table()],
    }


def measure() -> Iterator[Row]:
    folder = generated(f"{FILES}-parquet-files-of-{ROWS}", write)
    ours, bare = partial(batches, folder), reading(folder)
    result = race(ours, peers(folder), FILES, "files", content=content, bare=bare)
    work = f"`ParquetDataset(folder).batch(4096)`, {FILES:,} files of {ROWS} rows of ten numbers"
    yield result.row("Parquet, small files", work, reach=1, aim=1.5)
