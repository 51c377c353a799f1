"""Inputs, generated once from fixed seeds and kept under build/."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "build" / "benchmark-data"
COLUMNS = 12


class MissingInput(Exception):
    """What a case reads is not on this machine, and cannot be generated."""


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


def tenfold(path: Path, header_lines: int = 0) -> Path:
    """Ten copies of a file in one."""

    def write(large: Path) -> None:
        with path.open("rb") as small, large.open("wb") as file:
            file.writelines(small.readline() for _ in range(header_lines))
            file.writelines([small.read()] * 10)

    return generated(f"ten-times-{path.name}", write)


def table(rows: int, cell: str, delimiter: str = " ") -> Path:
    """Normal numbers of both signs. They depend only on `rows`."""

    def write(path: Path) -> None:
        values = np.random.default_rng(0).normal(0, 100, (rows, COLUMNS))
        np.savetxt(path, values, cell, delimiter)

    suffix = {",": "csv", " ": "txt"}.get(delimiter, "tsv")
    return generated(f"{rows}-{cell[1:]}.{suffix}", write)
