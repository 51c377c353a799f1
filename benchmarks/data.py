"""Inputs, generated once from fixed seeds and kept under build/."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "build" / "benchmark-data"
COLUMNS = 12


def generated(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder that `write` makes. One that was left unfinished is made again."""
    path = FOLDER / name
    if not path.exists():
        print(f"  writing {name}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=FOLDER) as unfinished:
            write(Path(unfinished, name))
            Path(unfinished, name).rename(path)
    return path


def table(rows: int, cell: str, delimiter: str = " ") -> Path:
    """Normal numbers of both signs. They depend only on `rows`."""

    def write(path: Path) -> None:
        values = np.random.default_rng(0).normal(0, 100, (rows, COLUMNS))
        np.savetxt(path, values, cell, delimiter)

    return generated(f"{rows}-{cell[1:]}.{'csv' if delimiter == ',' else 'txt'}", write)
