"""Peak memory of reading a large table at once."""

from collections.abc import Iterator
from pathlib import Path

import headrace as hr
from benchmarks.data import COLUMNS, table, tenfold
from benchmarks.harness import (
    peak_memory,
)
from benchmarks.rows import SLACK, Row, memory

ROWS = 500_000


def read(path: Path, rows: int) -> None:
    assert hr.read_table(path).shape == (rows, COLUMNS)


def measure() -> Iterator[Row]:
    large = tenfold(table(ROWS, "%16.8e"))
    idle = peak_memory(read, table(1, "%16.8e"), 1)
    result = 10 * ROWS * COLUMNS * 4
    work = "`read_table` of 1 GB, beyond a read of one row"
    yield memory(work, peak_memory(read, large, 10 * ROWS) - idle, result, "in the result", SLACK)
