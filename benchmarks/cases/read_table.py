"""One large table, read at once as float32."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

import headrace as hr
from benchmarks.data import COLUMNS, table
from benchmarks.harness import (
    Job,
    race,
    reading,
)
from benchmarks.rows import Row

NAMES = [f"c{index}" for index in range(COLUMNS)]


def compare(rows: int, cell: str, unpadded: str) -> Row:
    # Polars and Arrow cannot read padded columns. No peer pays for joining its columns.
    path, twin = table(rows, cell), table(rows, unpadded, ",")
    schema = dict.fromkeys(NAMES, pl.Float32)
    arrow_options = (
        csv.ReadOptions(column_names=NAMES),
        csv.ParseOptions(quote_char=False),
        csv.ConvertOptions(column_types=dict.fromkeys(NAMES, pa.float32()), null_values=[]),
    )
    peers: dict[str, Job] = {
        "Polars": lambda: [pl.read_csv(twin, has_header=False, schema=schema, quote_char=None)],
        "Arrow": lambda: [csv.read_csv(twin, *arrow_options)],
        "pandas": lambda: [
            pd.read_csv(path, sep=r"\s+", header=None, dtype=np.float32, na_filter=False)
        ],
        "loadtxt": lambda: [np.loadtxt(path, np.float32, comments=None)],
    }
    size = path.stat().st_size / 1e6
    result = race(
        lambda: [hr.read_table(path)], peers, size, "MB", content=as_array, bare=reading(path)
    )
    work = f"`read_table`, {size:.0f} MB of `{cell}`, {COLUMNS} columns, to float32"
    return result.row(f"read_table, {cell}", work, reach=4, aim=6)


def mixed_spaces() -> Row:
    spaced, commas = table(500_000, "%.4f", " \t "), table(500_000, "%.4f", ",")
    peers: dict[str, Job] = {"commas": lambda: [hr.read_table(commas)]}
    result = race(
        lambda: [hr.read_table(spaced)], peers, 0.5, "million rows", content=as_array, bare=None
    )
    return result.row("mixed spaces", "`read_table`, with spaces and a tab between the cells")


def as_array(results: list[Any]) -> NDArray[Any]:
    return np.asarray(results[0])


def measure() -> Iterator[Row]:
    yield compare(500_000, "%16.8e", "%.8e")
    yield compare(1_000_000, "%.4f", "%.4f")
    yield mixed_spaces()
