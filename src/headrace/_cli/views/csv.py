"""A CSV file whose columns may be text and dates too."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from itertools import islice
from typing import Any

import numpy as np

from headrace._cli.fields import RawBatch
from headrace._cli.output import Report
from headrace._cli.views.table import DELIMITERS, DialectView, TableView, has_a_row
from headrace._cli.views.view import ReadPrefix, or_else
from headrace._core.errors import FormatError
from headrace._core.properties import cached_property
from headrace._formats.csv import CsvFormat
from headrace._plan.protocol import ALL
from headrace._sources.csv import CsvDataset


class CsvView(DialectView):
    name, title, reader, suffixes = "csv", "CSV", CsvDataset, (".csv", ".tsv")
    takes = frozenset({"dtype", *(option.name for option in fields(CsvFormat))} - {"verbatim"})
    applies = ("threads",)

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        if TableView(self.path, self.options).unknown_options():
            return not self.unknown_options()
        if not super().recognises(files, prefix) or self.unknown_options():
            return False
        start = prefix()
        return bool(start) and (not has_a_row(self.path, self.options) or self._has_names(start))

    def arguments(self) -> dict[str, Any]:
        return {"dtypes" if name == "dtype" else name: v for name, v in super().arguments().items()}

    @cached_property
    def dataset(self) -> Any:
        threads = self.options.get("threads")
        return CsvDataset(self.path, num_parallel_reads=threads, **self.arguments())

    def readers(self, rows: int = ALL) -> Iterator[Any]:
        """The first call fixes the dataset's types, from `rows` at the top of each file."""
        format = self.dataset._node.format
        format.schema.learn((file for file in islice(self.files(), rows or 1)), rows)
        return map(format.open, self.files())

    @property
    def header(self) -> list[str]:
        return list(self.first.spec or ())

    def inspect(self) -> Report:
        columns = [
            {"column": name, "dtype": "string" if spec.dtype.hasobject else str(spec.dtype)}
            for name, spec in (self.first.spec or {}).items()
        ]
        report = self.report(**self._dialect(), shape=(self.count(), len(columns)))
        return report | {"columns": columns}

    def head(self, count: int) -> Report:
        self.readers(count)
        return super().head(count)

    def raw_batches(self) -> Iterator[RawBatch]:
        empty = {name: np.empty(0, spec.dtype) for name, spec in (self.first.spec or {}).items()}
        return or_else((block.columns() for block in self.blocks()), empty)

    def _has_names(self, prefix: bytes) -> bool:
        """Whether a file of numbers has a header that is no comment. Its integers then stay
        integers, and 007 stays text."""
        if "dtype" in self.options or "comments" in self.options:
            return False
        with suppress(FormatError):
            heading = next(self.readers(1)).dialect
            if heading and heading.header[:2] == (b"0", b"1"):
                return True
        dialect = TableView(self.path, self.options).first.dialect
        above_the_rows = prefix.splitlines()[: dialect.header_line or 0]
        return bool(dialect.delimiter and above_the_rows) and b"#" not in above_the_rows[-1]

    def _dialect(self) -> Report:
        if (heading := self.first.dialect) is None:
            return {}
        delimiter = heading.syntax.delimiter.decode()
        numbers = [column for column in self.first.columns if column.dtype.kind in "iuf"]
        return {
            "delimiter": DELIMITERS.get(delimiter, delimiter),
            "trailing_delimiters": heading.width - len(heading.names),
            "header_line": heading.line if heading.header else None,
            "decimal": sorted({c.style.decimal for c in numbers if c.dtype.kind == "f"}),
            "thousands": sorted({column.style.thousands for column in numbers} - {""}),
        }
