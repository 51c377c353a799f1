"""`CsvDataset`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal

from headrace._formats.csv import CsvFormat, ReadCsv
from headrace._sources.base import FileDataset
from headrace._storage.urls import StorageOptions


class CsvDataset(FileDataset):
    r"""The rows of CSV files, as dicts by column name. docs/csv.md describes the options.

    A column that `dtypes` leaves out gets the type that fits all its cells in all the files.
    Finding that takes one pass before the first row, and is kept for later epochs.

    >>> _ = Path("towns.csv").write_text('town,zip,area\n"Salem, MA",01970,21.5\nTroy,12180,27\n')
    >>> next(iter(hr.CsvDataset("towns.csv")))
    {'town': b'Salem, MA', 'zip': b'01970', 'area': np.float64(21.5)}
    >>> next(iter(hr.CsvDataset("towns.csv", columns=["area"], dtypes=np.float32).batch(2)))
    {'area': array([21.5, 27. ], dtype=float32)}
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[int | str] | None = None,
        dtypes: Any = None,
        delimiter: str | None = None,
        header: bool | Literal["auto"] = "auto",
        names: Sequence[str] | None = None,
        skip_rows: int = 0,
        skip_empty_rows: bool | None = None,
        comments: str | Sequence[str] | None = None,
        quotes: bool | Literal["double", "backslash"] = True,
        multiline: bool = True,
        decimal: str | None = None,
        thousands: str | None = None,
        na_values: str | float | Sequence[str | float] = (),
        fill_value: float | Mapping[str, float | str | bytes] = math.nan,
        dayfirst: bool | None = None,
        date_format: str | Mapping[str, str] | None = None,
        encoding: str = "utf-8",
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        storage_options: StorageOptions = None,
        name: str | None = None,
    ) -> None:
        given = locals()  # The options of the format are parameters of the same names.
        format = CsvFormat(**{f.name: given[f.name] for f in fields(CsvFormat) if f.name in given})
        self._read(files, format, None, num_parallel_reads, name, storage_options, ReadCsv)
