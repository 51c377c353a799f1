"""One file's rows, by byte range or as a stream."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

from headrace._core.blocks import Failure, Item
from headrace._core.errors import FormatError
from headrace._core.spans import Spans
from headrace._core.specs import TensorSpec
from headrace._formats.arrow import Fields
from headrace._formats.csv.cells import CellReader, RawCells
from headrace._formats.csv.columns import ColumnConverter, Faults, concatenated, in_groups
from headrace._formats.reader import Reader


class CsvReader(Reader):
    def __init__(
        self, reader: CellReader, columns: Sequence[ColumnConverter], positions: Sequence[int]
    ) -> None:
        super().__init__(reader.file, reader.splittable)
        self._cell_reader, self.columns, self._positions = reader, columns, positions
        self.dialect = reader.dialect
        self._alike: dict[ColumnConverter, list[int]] = defaultdict(list)
        for at, column in enumerate(columns):
            self._alike[column].append(at)
        self.spec = {c.key: TensorSpec((), c.dtype) for c in columns} or None

    def where(self) -> str:
        return f"{self.file.path}:{self.dialect.line if self.dialect else 1}"

    def read(self, start: int, stop: int) -> list[Item]:
        return list(self._items(self._cell_reader.within(start, stop, self._positions)))

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        with closing(self._cell_reader.streamed(block_bytes, self._positions)) as reader:
            yield from self._items(reader)

    def _items(self, reader: Iterable[RawCells]) -> Iterator[Item]:
        for raw in reader:
            fields, faults = self._converted(raw)
            rows, done = Fields(fields, raw.rows), 0
            for start, stop, line, cause in raw.faults(faults):
                if start > done:
                    yield rows.cut(done, start)
                yield Failure(FormatError(f"{self.file.path}:{line}: {cause}"))
                done = stop
            if done < len(rows):
                yield rows.cut(done, len(rows)) if done else rows

    def _converted(self, raw: RawCells) -> tuple[dict[str, Any], Faults]:
        """A row with several bad cells is blamed for the first."""
        count, keys = raw.rows, [column.key for column in self.columns]
        fields: dict[str, Any] = dict.fromkeys(keys)
        causes: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for column, alike in self._alike.items():
            for group in in_groups(alike, count):
                values, faults = column.convert(concatenated([raw.columns[at] for at in group]))
                for start, at in zip(range(0, len(values), count), group, strict=True):
                    stop = start + count
                    fields[keys[at]] = (
                        values.cut(start, stop) if isinstance(values, Spans) else values[start:stop]
                    )
                for cell, cause in faults.items():
                    causes[cell % count].append((group[cell // count], cause))
        firsts = ((row, *min(found)) for row, found in causes.items())
        return fields, {row: f"in column {keys[at]!r}, {cause}" for row, at, cause in firsts}
