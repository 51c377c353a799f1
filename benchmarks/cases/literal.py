"""An XLA text literal of 5 million cells. No other library for Python reads the format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    peak_memory,
    race,
    reading,
)
from benchmarks.rows import Row, memory

ROWS, COLUMNS = 2500, 2000
# The blocks that threads hold, whatever the size of the file.
SLACK_BYTES = 16e6


def literal(rows: int) -> Path:
    def write(path: Path) -> None:
        values = np.random.default_rng(0).normal(0, 100, (rows, COLUMNS))
        hr.write_literal(path, values.astype(np.float32))

    return generated(f"literal-{rows}.txt", write)


def plain_python(path: Path) -> NDArray[Any]:
    """It checks nothing, and knows that there are two dimensions."""
    with path.open("rb") as file:
        rows, columns = map(int, next(file).strip()[4:-1].split(b","))
        array = np.full(rows * columns, np.nan, np.float32)
        cells = array.data
        for line in file:
            place, value = line.split(b"):")
            row, column = place[1:].split(b",")
            cells[int(row) * columns + int(column)] = float(value)  # type: ignore[call-overload]
    return array.reshape(rows, columns)


def measure() -> Iterator[Row]:
    path, millions = literal(ROWS), ROWS * COLUMNS / 1e6
    speed = race(
        lambda: [hr.read_literal(path)],
        {"plain Python": lambda: [plain_python(path)]},
        millions,
        "million cells",
        content=np.stack,
        bare=reading(path),
    )
    yield speed.row("read_literal", f"`read_literal`, {millions:g} million f32", reach=10, aim=30)

    result = ROWS * COLUMNS * 4
    peak = peak_memory(hr.read_literal, path) - peak_memory(hr.read_literal, literal(1))
    work = f"`read_literal` of {millions:g} million f32, beyond a read of one row"
    yield memory(work, peak, result, "in the result", 1 + SLACK_BYTES / result)
