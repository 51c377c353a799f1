"""Tables of numbers, and plain text."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import fields
from itertools import islice
from typing import Any

import numpy as np

from headrace._cli.fields import FieldBatch, batch_of, json_value
from headrace._cli.output import Report, printable, with_progress
from headrace._cli.summary import column_stats, field_stats
from headrace._cli.views.digits import RoundingGuard
from headrace._cli.views.view import ReadPrefix, View, call, or_else
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Failure, Item
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.properties import cached_property
from headrace._core.settings import settings
from headrace._dataset import Dataset
from headrace._formats.table.messages import RoundingError
from headrace._formats.table.reader import TableFormat, TableReader
from headrace._sources.tables import TableDataset
from headrace._sources.text import TextLineDataset

PREFIX_BYTES = 1 << 16
DELIMITERS = {None: "blanks", "\t": "tab", " ": "space"}

_PREFIX_ITEMS = 16
_COMMENT = re.compile(rb"#[^\r\n]*")
_WORD = re.compile(rb"[^\s,;|]+")
_NUMBER = re.compile(rb'["+.-]*\d[-+.\dEeDd"]*')


class DialectView(View):
    """A format whose dialect and header only the reader of a file can tell."""

    uniform = True

    def readers(self) -> Iterable[Any]:
        raise NotImplementedError

    @cached_property
    def first(self) -> Any:
        """The reader of the first file that has rows, if any has."""
        for reader in self.readers():
            if reader.spec is not None:
                break
        return reader

    def items(self, count: int, dataset: Dataset | None = None) -> Generator[Item, None, None]:
        # That reader holds the start of a pipe, so the dataset cannot open the pipe again.
        if self.is_pipe and dataset is None:
            return with_progress(self.first.stream(settings().block_bytes), None, "records", len)
        return super().items(count, dataset)


class TableView(DialectView):
    name, title, reader = "table", "tables", TableDataset
    takes = frozenset(option.name for option in fields(TableFormat)) - {"rounds"}

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        """It takes anything, since this reader's errors say the most about a file."""
        return True

    def arguments(self) -> dict[str, Any]:
        """float32, the reader's default, would not show all the digits of a file."""
        return {"dtype": "float64", **self.options}

    def call(self) -> str:
        return call("TableDataset", self.path, self.options)

    def readers(self) -> Iterator[TableReader]:
        return (TableReader(file, TableFormat.of(**self.arguments())) for file in self.files())

    @cached_property
    def header(self) -> list[str]:
        """The file's name for each selected column, or else its index in the file."""
        dialect = self.first.dialect
        indices = dialect.columns or range(dialect.width)
        return [(dialect.names and dialect.names[index]) or str(index) for index in indices]

    @property
    def named(self) -> bool:
        return bool(self.first.dialect.names)

    def dialect(self) -> Report:
        dialect = self.first.dialect
        delimiter = DELIMITERS.get(dialect.delimiter, dialect.delimiter)
        return {
            "delimiter": "fixed widths" if self.first.options.widths else delimiter,
            "trailing_delimiters": dialect.trailing,
            "header": dialect.names and list(dialect.names),
            "header_line": dialect.header_line,
            "first_data_line": dialect.first_line or None,
        }

    def inspect(self) -> Report:
        view = TableView(self.path, {"dtype": None, **self.options}, self.paths)
        try:
            rows = view.count()
        except RoundingError:
            if len(self.paths) > 1 or self.is_pipe:
                raise
            view, rows = self, self.count()  # `read_table` falls back to float64 too.
        shape, dtype = (rows, view.first.row_length or 0), view.first.options.dtype.name
        shown = self.call() if self.paths[1:] else call("read_table", self.path, self.options)
        return self.report(**view.dialect(), shape=shape, dtype=dtype) | {"call": shown}

    def head(self, count: int) -> Report:
        return {"columns": self.header, "rows": json_value(self.first_records(count))}

    def stats(self) -> Report:
        return column_stats(self._rows(), self.header)

    def raw_batches(self) -> Iterator[FieldBatch]:
        return (batch_of(rows, self.header) for rows in self.arrays())

    def arrays(self) -> Iterator[Array]:
        return map(RoundingGuard(self.paths, self.options).check, self._rows())

    def _rows(self) -> Iterator[Array]:
        empty = np.empty((0, self.first.row_length or 0), self.first.options.dtype)
        return or_else((block.columns() for block in self.blocks()), empty)


def has_a_row(path: str, options: dict[str, Any]) -> bool:
    """Whether a row of numbers stands near the top."""
    try:
        with closing(TableView(path, options).first.stream(PREFIX_BYTES)) as items:
            return not all(isinstance(item, Failure) for item in islice(items, _PREFIX_ITEMS))
    except (FormatError, ArgumentError):
        return False


class TextView(View):
    name, title, reader = "text", "plain text", TextLineDataset
    uniform = True

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        """Text is mostly words, with no row of numbers. Anything else may be a faulty table."""
        if self.unknown_options() or b"\0" in prefix():
            return False
        words = _WORD.findall(_COMMENT.sub(b"", prefix()))
        numbers = sum(1 for word in words if _NUMBER.fullmatch(word))
        return 2 * numbers < len(words) and not has_a_row(self.path, self.options)

    def inspect(self) -> Report:
        shown = self.call() if self.paths[1:] or self.options else call("read_text", self.path, {})
        return self.report(shape=(self.count(),), dtype="string") | {"call": shown}

    def stats(self) -> Report:
        return field_stats({"a line": objects(lines)} for lines in self.elements())

    def head(self, count: int) -> Report:
        return {"rows": json_value(self.first_records(count))}

    def print_head(self, head: Report) -> None:
        for line in head["rows"]:
            print(printable(line))

    def raw_batches(self) -> Iterator[FieldBatch]:
        return ({"line": objects(lines)} for lines in self.elements())

    def records(self) -> Iterator[list[bytes]]:
        return self.elements()
