"""Converting raw cells to a block: in the kernel, but for the columns that it leaves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Fields
from headrace._core.properties import cached_property
from headrace._core.spans import Spans
from headrace._formats.arrow import binary_array
from headrace._formats.csv.cells import RawCells
from headrace._formats.csv.columns import Converter, Faults, as_arrow
from headrace._formats.csv.parsing import MISSING
from headrace._kernel.csv import Columns

_GROUP_CELLS = 1 << 14


class RowConverter:
    """For the files that have these columns at these positions."""

    def __init__(self, columns: Sequence[Converter], positions: Sequence[int]) -> None:
        self.columns, self.positions = columns, positions
        self.spec = {column.key: specs.TensorSpec((), column.dtype) for column in columns}
        numbers, texts, others = list[int](), list[int](), list[int]()
        for at, column in enumerate(columns):
            if column.dtype.hasobject and column.keeps_cells:
                texts.append(at)
            elif not column.words and (column.dtype.kind in "iu" or column.dtype.char in "fd"):
                numbers.append(at)
            else:
                others.append(at)
        self._order, self._others = numbers + texts, others
        alike = {columns[at] for at in numbers}
        ways = {c: (c.dtype.name, c.style.decimal, _fill_bits(c)) for c in alike}
        options = columns[0].options
        markers = (*([""] if options.verbatim else MISSING), *options.na_values)
        self.kernel = Columns(
            [(positions[at], *ways[columns[at]]) for at in numbers],
            [positions[at] for at in texts],
            [marker.encode() for marker in markers],
        )

    @cached_property
    def shown(self) -> str:
        return specs.show(self.spec)

    def convert(self, raw: RawCells) -> tuple[Fields, Faults]:
        """The rows, and for each bad one the fault of its first bad cell."""
        fields: dict[str, Any] = dict.fromkeys(self.spec)
        left = self._others.copy()
        for at, values in zip(self._order, raw.values or self.kernel.read(raw.cells), strict=True):
            if values is None:
                left.append(at)
            elif type(values) is tuple:
                text, bounds = values
                values = Spans(text, bounds[:-1], bounds[1:])
            else:
                values = values.view(self.columns[at].dtype)
            fields[self.columns[at].key] = values
        faults = self._convert_slowly(raw, left, fields) if left and raw.cells.rows else {}
        return Fields(fields, raw.cells.rows), faults

    def _convert_slowly(self, raw: RawCells, left: list[int], fields: dict[str, Any]) -> Faults:
        count, columns = raw.cells.rows, self.columns
        alike: dict[Converter, list[int]] = defaultdict(list)
        for at in left:
            alike[columns[at]].append(at)
        causes: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for column, ats in alike.items():
            for group in _in_groups(ats, count):
                cells = raw.cells.strings([self.positions[at] for at in group])
                values, faults = column.convert(as_arrow(*cells))
                for start, at in zip(range(0, len(values), count), group, strict=True):
                    stop = start + count
                    fields[columns[at].key] = (
                        values.cut(start, stop) if isinstance(values, Spans) else values[start:stop]
                    )
                for cell, cause in faults.items():
                    causes[cell % count].append((group[cell // count], cause))
        firsts = ((row, *min(found)) for row, found in causes.items())
        return {row: f"in column {columns[at].key!r}, {cause}" for row, at, cause in firsts}


def _in_groups(columns: list[int], rows: int) -> Iterator[list[int]]:
    """Groups short columns, or a wide file would spend its time on a call for each column."""
    size = max(_GROUP_CELLS // rows, 1)
    return (columns[at : at + size] for at in range(0, len(columns), size))


def _fill_bits(column: Converter) -> int | None:
    """What a missing value becomes. None if it is a fault."""
    values, faults = column.convert(binary_array([b""]))
    return None if faults else int.from_bytes(np.asarray(values).tobytes(), "little")
