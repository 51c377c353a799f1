"""A CSV file whose columns may be text and dates too."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from headrace._cli.fields import Batch, plain, rows_in
from headrace._cli.output import Report
from headrace._cli.views.table import TOP_BYTES, Table, has_a_row, open_table
from headrace._cli.views.view import (
    Top,
    View,
    all_columns,
    call,
    first_records,
    stored,
    suffix_of,
)
from headrace._formats.csv import CsvFormat
from headrace._formats.reader import Reader
from headrace._storage.files import File

_SUFFIXES = (".csv", ".tsv")


class Csv(View):
    title = "CSV"
    takes = Table.takes - {"max_rows", "widths", "fortran"} | {
        "thousands",
        "dayfirst",
        "date_format",
    }

    def recognises(self, top: Top) -> bool:
        if Table(self.path, self.options).strays():
            return not self.strays()
        if suffix_of(self.path) not in _SUFFIXES or self.strays():
            return False
        return bool(top()) and not has_a_row(self.path, self.options)

    def inspect(self) -> Report:
        options = self._options()
        rows = 0
        for batch in self.batches():
            rows += rows_in(batch)
        columns = [
            {"column": name, "dtype": "string" if dtype.hasobject else str(dtype)}
            for name, field in batch.items()
            for dtype in [np.asarray(field).dtype]
        ]
        return {
            **stored(self.file()),
            "shape": (rows, len(columns)),
            "call": call("CsvDataset", self.path, options),
            "columns": columns,
        }

    def head(self, count: int) -> Report:
        reader, _, empty = self._open()
        rows = [list(map(plain, row.values())) for row in first_records(reader, count)]
        return {"columns": list(empty), "rows": rows}

    def batches(self) -> Iterator[Batch]:
        return all_columns(*self._open(), self.options.get("threads"))

    def _options(self) -> dict[str, Any]:
        return {
            "dtypes" if name == "dtype" else name: value
            for name, value in self.options.items()
            if name != "threads"
        }

    def _open(self) -> tuple[Reader, File, Batch]:
        format, file = CsvFormat(**self._options()), self.file()
        format.schema.learn(one for one in [file])
        reader = format.open(file)
        specs: Any = reader.spec or {}
        return reader, file, {name: np.empty(0, spec.dtype) for name, spec in specs.items()}


def typed(view: View) -> View:
    """A CSV file of numbers as CSV, so that its integers stay integers and 007 stays text.

    It stays a table unless it has a header, and that is no comment.
    """
    csv = Csv(view.path, view.options)
    if not (isinstance(view, Table) and view.detected and suffix_of(view.path) in _SUFFIXES):
        return view
    if csv.strays() or "dtype" in view.options or view.file().size is None:
        return view
    dialect = open_table(view.path, view.options).dialect
    if not dialect.header_line or not dialect.delimiter:
        return view
    with closing(view.file().stream(TOP_BYTES)) as pieces:
        above_the_rows = next(pieces).splitlines()[: dialect.header_line]
    return view if b"#" in above_the_rows[-1] or "comments" in view.options else csv
