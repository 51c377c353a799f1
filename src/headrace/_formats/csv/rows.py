"""Converting raw cells to a block: in the kernel, but for the columns that it leaves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Fields
from headrace._core.properties import cached_property
from headrace._core.spans import Spans
from headrace._formats.arrow import binary_array
from headrace._formats.csv.cells import RawCells
from headrace._formats.csv.columns import Converter, Faults, as_arrow, in_groups
from headrace._formats.csv.parsing import MISSING
from headrace._kernel.csv import Numbers


class RowConverter:
    """For the files that have these columns at these positions."""

    def __init__(self, columns: Sequence[Converter], positions: Sequence[int]) -> None:
        self.columns, self.positions = columns, positions
        self.spec = {column.key: specs.TensorSpec((), column.dtype) for column in columns}
        self._numbers: list[int] = []
        self._texts: list[int] = []
        self._others: list[int] = []
        for at, column in enumerate(columns):
            if column.dtype.hasobject and column.keeps_cells:
                self._texts.append(at)
            elif not column.words and (column.dtype.kind in "iu" or column.dtype.char in "fd"):
                self._numbers.append(at)
            else:
                self._others.append(at)
        numbers = [columns[at] for at in self._numbers]
        self._dtypes = [column.dtype for column in numbers]
        ways = {c: (c.dtype.name, c.style.decimal, _fill_bits(c)) for c in set(numbers)}
        options = columns[0].options
        markers = (*([""] if options.verbatim else MISSING), *options.na_values)
        self._kernel = Numbers(
            [(positions[at], *ways[columns[at]]) for at in self._numbers],
            [marker.encode() for marker in markers],
        )

    @cached_property
    def shown(self) -> str:
        return specs.show(self.spec)

    def convert(self, raw: RawCells) -> tuple[Fields, Faults]:
        """The rows, and for each bad one the fault of its first bad cell."""
        count, columns = raw.cells.rows, self.columns
        arrays = tuple([np.empty(count, dtype) for dtype in self._dtypes])
        values: dict[int, Any] = dict(zip(self._numbers, arrays, strict=True))
        left = self._others + [self._numbers[at] for at in self._kernel.read(raw.cells, arrays)]
        for group in in_groups(self._texts, count):
            cells, is_ascii = raw.strings([self.positions[at] for at in group])
            if is_ascii:
                values.update(_divided(cells, group))
            else:
                left += group
        faults = self._convert_slowly(raw, left, values) if left else {}
        fields = {column.key: values.get(at) for at, column in enumerate(columns)}
        return Fields(fields, count), faults

    def _convert_slowly(self, raw: RawCells, left: list[int], values: dict[int, Any]) -> Faults:
        count, columns = raw.cells.rows, self.columns
        alike: dict[Converter, list[int]] = defaultdict(list)
        for at in left:
            alike[columns[at]].append(at)
        causes: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for column, ats in alike.items():
            for group in in_groups(ats, count):
                cells, _ = raw.strings([self.positions[at] for at in group])
                converted, faults = column.convert(as_arrow(cells))
                values.update(_divided(converted, group))
                for cell, cause in faults.items():
                    causes[cell % count].append((group[cell // count], cause))
        firsts = ((row, *min(found)) for row, found in causes.items())
        return {row: f"in column {columns[at].key!r}, {cause}" for row, at, cause in firsts}


def _divided(values: Any, group: Sequence[int]) -> Iterable[tuple[int, Any]]:
    """Each of a group of columns, with its part of the values of all."""
    if len(group) == 1:
        return [(group[0], values)]
    count = len(values) // len(group)
    cut = values.cut if isinstance(values, Spans) else lambda start, stop: values[start:stop]
    return [(at, cut(n * count, (n + 1) * count)) for n, at in enumerate(group)]


def _fill_bits(column: Converter) -> int | None:
    """What a missing value becomes. None if it is a fault."""
    values, faults = column.convert(binary_array([b""]))
    return None if faults else int.from_bytes(np.asarray(values).tobytes(), "little")
