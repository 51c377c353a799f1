"""A numeric table read by Ray's workers and summed."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr
from benchmarks.data import COLUMNS, generated, table
from benchmarks.harness import (
    joined,
    race,
    reading,
)
from benchmarks.rows import Row
from examples.local_ray import local_ray

ROWS = 2_000_000


def _total(columns: list[Any]) -> dict[str, Any]:
    """Of the numbers' bits, since a sum of floats would depend on where the blocks are cut."""
    return {"sum": np.array([sum(part.view(np.uint32).sum(dtype=np.int64) for part in columns)])}


def summed(dataset: Any) -> list[Any]:
    sums = dataset.map_batches(
        lambda batch: _total(list(batch.values())), batch_size=None, zero_copy_batch=True
    )
    return [sum(row["sum"] for row in sums.take_all())]


def in_files(twin: Path, count: int) -> Path:
    """Ray reads a file in one task, so it needs one for each core to use them all."""

    def write(folder: Path) -> None:
        folder.mkdir()
        lines = twin.read_bytes().splitlines(keepends=True)
        for at in range(count):
            part = lines[ROWS * at // count : ROWS * (at + 1) // count]
            (folder / f"{at}.csv").write_bytes(b"".join(part))

    return generated(f"{twin.stem}-in-{count}", write)


def read_csv(path: Path, tasks: int, block_size: int) -> list[Any]:
    import pyarrow as pa
    import ray
    from pyarrow import csv

    names = [f"c{number}" for number in range(COLUMNS)]
    dataset = ray.data.read_csv(
        str(path),
        read_options=csv.ReadOptions(block_size=block_size, column_names=names),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float32())),
        override_num_blocks=tasks,
    )
    return summed(dataset)


def measure() -> Iterator[Row]:
    path, twin = table(ROWS, "%.6f"), table(ROWS, "%.6f", ",")
    cores = len(os.sched_getaffinity(0))
    files = in_files(twin, cores)
    peers = {
        "read_csv": partial(read_csv, twin, 1, 8 << 20),
        "read_csv, a file a core": partial(read_csv, files, cores, 1 << 20),
        "read_csv, a file a core, 8 MiB blocks": partial(read_csv, files, cores, 8 << 20),
    }
    with local_ray(cores):
        result = race(
            lambda: summed(hr.TableDataset(path).to_ray()),
            peers,
            ROWS / 1e6,
            "million rows",
            content=joined,
            bare=reading(path),
        )
    yield result.row("to_ray", "A numeric table through `to_ray`, summed", reach=1, aim=2)
