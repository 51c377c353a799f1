"""`global_shuffle` of Parquet that is ten times its memory bound, beside a pass in order."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import peak_memory, race, reading
from benchmarks.rows import SLACK, Row, memory
from headrace._plan.groups import BUFFER_BYTES

GROUP_BYTES, FILES, BATCH = 16 << 20, 10, 256


def _scalars(rng: np.random.Generator, rows: int) -> dict[str, Any]:
    return {f"x{at}": rng.normal(size=rows) for at in range(15)}


def _vectors(rng: np.random.Generator, rows: int) -> dict[str, Any]:
    return {"x": pa.FixedSizeListArray.from_arrays(rng.random(rows * 256, np.float32), 256)}


def _texts(rng: np.random.Generator, rows: int) -> dict[str, Any]:
    words = rng.integers(ord("a"), ord("z") + 1, (5000, 8), np.uint8)
    words[:, -1] = ord(" ")
    ends = np.cumsum([0, *rng.integers(12, 500, rows)], dtype=np.int32)
    text = words[rng.zipf(1.3, ends[-1]) % len(words)]
    return {"x": pa.StringArray.from_buffers(rows, pa.py_buffer(8 * ends), pa.py_buffer(text))}


TABLES = {
    "scalars": (_scalars, 128, "16 columns of numbers"),
    "vectors": (_vectors, 1032, "vectors of 256 floats"),
    "texts": (_texts, 2056, "texts of 2 kB"),
}


def write(columns: Callable[..., dict[str, Any]], row_bytes: int, folder: Path) -> None:
    """Each file is as large as the bound."""
    rng, rows, first = np.random.default_rng(0), GROUP_BYTES // row_bytes, 0
    folder.mkdir()
    for file in range(FILES):
        groups = [pa.table(columns(rng, rows)) for _ in range(BUFFER_BYTES // GROUP_BYTES)]
        table = pa.concat_tables(groups)
        table = table.append_column("id", [np.arange(first, first := first + len(table))])
        pq.write_table(table, folder / f"{file}.parquet", row_group_size=rows)


def _passing(files: Any, shuffled: bool) -> Iterator[Any]:
    rows = hr.ParquetDataset(files)
    for batch in (rows.global_shuffle(0) if shuffled else rows).batch(BATCH):
        yield batch["id"], next(iter(batch.values()))


def _content(batches: list[Any]) -> NDArray[Any]:
    """Each row's number with a value of its own, since all the rows would not fit."""
    parts = []
    for ids, cells in batches:
        values = (
            list(map(len, cells)) if cells.dtype == object else cells.reshape(len(ids), -1)[:, 0]
        )
        parts.append(np.column_stack([ids, values]))
    rows = np.concatenate(parts)
    return rows[np.argsort(rows[:, 0])]


def _whole_pass(files: Any) -> None:
    deque(_passing(files, shuffled=True), maxlen=0)


def measure() -> Iterator[Row]:
    for name, (columns, row_bytes, what) in TABLES.items():
        folder = generated(f"row-groups-{name}", partial(write, columns, row_bytes))
        peers = {"in order": partial(_passing, folder, False)}
        ours, megabytes = partial(_passing, folder, True), FILES * BUFFER_BYTES / 1e6
        result = race(ours, peers, megabytes, "MB", content=_content, bare=reading(folder))
        work = f"`global_shuffle().batch(256)` of Parquet ten times its bound, {what}"
        yield result.row(f"global_shuffle of Parquet {name}", work, reach=0.5, aim=0.8)
    base = peak_memory(_whole_pass, sorted(folder.iterdir())[:3])
    work = "`global_shuffle` of Parquet texts, ten times its bound"
    yield memory(work, peak_memory(_whole_pass, folder), base, "at three times", SLACK)
