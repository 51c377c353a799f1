"""The blocks that a reader's stages pass on, and making tuples of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from headrace._core import values
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block
from headrace._formats.arrow import number_array
from headrace._formats.columnar.footers import Group
from headrace._ops.indexed import as_array
from headrace._schema.arrow_types import size_of
from headrace._schema.unischema import Unischema

_NUMPY_TEXTS: dict[type, type] = {str: np.str_, bytes: np.bytes_}


class _LazyBlock(Block):
    """Rows that a reader makes into objects one at a time, as its user asks for them. Objects
    that die young reuse their memory, and never wake the garbage collector."""

    regular = False

    def elements(self) -> Any:
        return self

    def take(self, rows: Array) -> Block:
        raise NotImplementedError("a reader's blocks are only cut")


@dataclass(frozen=True)
class ArrowRows(_LazyBlock):
    """Some rows of a record batch, as they are in the file."""

    batch: Any
    rows: range | Array
    """The indices of the rows in `batch`, in the order that they are given."""
    group: Group
    numbers: range | Array
    """For each row of `batch`, its number in the row group."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        return size_of(self.batch) * len(self) // max(len(self.batch), 1)

    def cut(self, start: int, stop: int) -> ArrowRows:
        return replace(self, rows=self.rows[start:stop])

    def kept(self, mask: Array) -> ArrowRows:
        return self if mask.all() else replace(self, rows=as_array(self.rows)[mask])

    def cells(self, names: Iterable[str]) -> Any:
        batch, rows = self.batch.select(list(names)), self.rows
        if isinstance(rows, range):
            return batch.slice(rows.start, len(rows))
        return batch.take(number_array(rows))

    def where(self, row: int) -> str:
        return f"{self.group.path}: row {self.group.first + self.numbers[self.rows[row]]}"

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice would be pickled with all of its buffers.
        rows = as_array(self.rows)
        numbers = self.numbers
        numbers = rows + numbers.start if isinstance(numbers, range) else numbers[rows]
        batch = self.batch.take(number_array(rows))
        return ArrowRows, (batch, range(len(rows)), self.group, numbers)


@dataclass(frozen=True)
class Decoded(_LazyBlock):
    """Rows as one array for each field. For a batch reader there is one row, of whole columns."""

    data: dict[str, Array]
    length: int
    verbatim: bool = False
    """Whether each field is an object array of the values that a transform returned."""

    def __len__(self) -> int:
        return self.length

    @property
    def nbytes(self) -> int:
        return sum(map(_size, self.data.values()))

    def cut(self, start: int, stop: int) -> Decoded:
        data = {name: column[start:stop] for name, column in self.data.items()}
        return Decoded(data, stop - start, self.verbatim)

    def gathered(self, names: Iterable[str], rows: Array) -> Decoded:
        return Decoded({name: self.data[name][rows] for name in names}, len(rows), self.verbatim)

    def column(self, name: str) -> Array:
        """The field's values, stacked if they all have one shape and dtype."""
        column = self.data[name]
        if not self.verbatim:
            return column
        items = column.tolist()
        dense = all(type(item) is np.ndarray or type(item) in values.SCALARS for item in items)
        if dense and len({(item.shape, item.dtype) for item in items}) == 1:
            return np.array(items)
        return column

    def columns(self) -> dict[str, Array]:
        return {name: self.column(name) for name in self.data}

    def values(self, name: str) -> Iterable[Any]:
        """Each row's value, with text as NumPy's scalars, as petastorm has it."""
        column = self.data[name]
        if column.ndim > 1:
            return column
        if not column.dtype.hasobject:
            return column.flat
        items: list[Any] = column.tolist()
        kinds = set() if self.verbatim else set(map(type, items))
        if kinds.isdisjoint(_NUMPY_TEXTS):
            return items
        if len(kinds) == 1:
            return list(map(_NUMPY_TEXTS[kinds.pop()], items))
        return [cast(item) if (cast := _NUMPY_TEXTS.get(type(item))) else item for item in items]

    def dicts(self) -> Iterator[dict[str, Any]]:
        rows = zip(*map(self.values, self.data), strict=True)
        return map(dict, map(zip, repeat(tuple(self.data)), rows))

    def tuples(self, schema: Unischema) -> tuple[Iterator[Any], Iterator[Any]]:
        """The rows as namedtuples, and an iterator that is used up in step with them."""
        left, names = repeat(schema._get_namedtuple(), self.length), schema.fields
        rows = zip(*map(self.values, names), strict=False) if names else repeat(())
        return map(tuple.__new__, left, rows), left

    @staticmethod
    def joined(blocks: list[Decoded]) -> Decoded:
        first = blocks[0]
        if len(blocks) == 1:
            return first
        data = {name: _joined([block.data[name] for block in blocks]) for name in first.data}
        return Decoded(data, sum(map(len, blocks)), first.verbatim)


def _size(column: Array) -> int:
    if not column.dtype.hasobject or len(column) <= 256:
        return values.size_of(column)
    # Sizing every object would take longer than making the rows.
    sample = column[:: len(column) // 128]
    return values.size_of(sample) * len(column) // len(sample)


def _joined(parts: list[Array]) -> Array:
    if len({(part.dtype, part.shape[1:]) for part in parts}) == 1:
        return np.concatenate(parts)
    return objects(chain.from_iterable(parts), sum(map(len, parts)))


@dataclass(frozen=True)
class Windows(_LazyBlock):
    """An NGram's windows, by the first row of each."""

    rows: Decoded
    starts: Array
    steps: Mapping[int, Unischema]
    """The schema of each offset, with no offset left out."""

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    def cut(self, start: int, stop: int) -> Windows:
        return replace(self, starts=self.starts[start:stop])

    def _step(self, view: Unischema, shift: int) -> Decoded:
        step = self.rows.gathered(view.fields, self.starts + shift)
        for name, column in step.data.items():
            if column.dtype.hasobject and _has_arrays(column):
                step.data[name] = values.copy(column)  # Windows overlap, and may be written to.
        return step

    def columns(self) -> dict[int, dict[str, Array]]:
        steps = enumerate(self.steps.items())
        return {offset: self._step(view, shift).columns() for shift, (offset, view) in steps}

    def tuples(self, _: Any) -> tuple[Iterator[Any], Iterator[Any]]:
        first, views = int(self.starts[0]), list(self.steps.values())
        rows = self.rows.cut(first, int(self.starts[-1]) + len(views))
        shared: dict[Unischema, list[Any]] = {}
        steps: list[Iterator[Any]] = []
        for shift, view in enumerate(views):
            if view not in shared and self._worth_sharing(view, rows):
                shared[view] = list(rows.tuples(view)[0])
            if view in shared:
                steps.append(map(shared[view].__getitem__, (self.starts + shift - first).tolist()))
            else:
                # These are made now, or the garbage collector could switch threads in mid-window.
                steps.append(iter(list(self._step(view, shift).tuples(view)[0])))
        left = repeat(tuple(self.steps), len(self))
        return map(dict, map(zip, left, zip(*steps, strict=False))), left

    def _worth_sharing(self, view: Unischema, rows: Decoded) -> bool:
        """An immutable row is made once, for all the windows that it is in."""
        uses = len(self) * list(self.steps.values()).count(view)
        return uses > len(rows) and not any(_has_arrays(rows.data[name]) for name in view.fields)


def _has_arrays(column: Array) -> bool:
    return column.ndim > 1 or (column.dtype.hasobject and np.ndarray in map(type, column.tolist()))
