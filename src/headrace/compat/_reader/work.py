"""Decoding and transforming stored rows. This is what a worker thread or process does."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.blocks import Failure, Item, around
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._ops.parallel import TaskSizer
from headrace._plan.protocol import Demand
from headrace._schema.columns import decode_column
from headrace._schema.field import UnischemaField, dtype_of
from headrace._schema.unischema import Unischema
from headrace.compat._reader import batches
from headrace.compat._reader.blocks import ArrowRows, Decoded
from headrace.compat._reader.errors import DecodeFieldError
from headrace.compat._reader.predicates import PredicateBase, mask_of

ProcessRows = Callable[[Any], Iterator[Item]]


@dataclass(frozen=True)
class RowProcessor:
    """Gives a row or a failure for each row. For a batch reader, it gives one for all of them."""

    read: Unischema
    given: Unischema
    """The schema after the transform."""
    func: Callable[[Any], Any] | None
    removed: frozenset[str]
    batched: bool
    block_bytes: int

    @property
    def fn(self) -> Callable[[Any], Any] | None:
        """The user's function, by the name under which a worker looks for its generators."""
        return self.func

    @property
    def costly(self) -> bool:
        """Whether a row may take long, or grow much."""
        return self.func is not None or (
            not self.batched and any(field.shape != () for field in self.read.fields.values())
        )

    def items(self, stored: Any, demand: Demand | None = None) -> Iterator[Item]:
        if self.func is None:
            self._check_names(self.read.fields)
        if self.batched:
            yield self._batch(stored)
            return
        for item in around(*_decoded(stored, self.read.fields.values())):
            if self.func and isinstance(item, Decoded):
                yield from self._transformed(item, self.func)
            else:
                yield item

    def _check_names(self, names: Iterable[str]) -> None:
        """A transform need not drop the removed fields itself."""
        found, declared = set(names), self.given.fields.keys()
        extra, missing = found - declared - self.removed, declared - found
        if extra or missing:
            differences = ("has", extra), ("lacks", missing)
            parts = [f"{verb} {sorted(map(str, some))}" for verb, some in differences if some]
            raise (ArgumentError if self.batched else ArgumentTypeError)(
                f"what the transform gives differs from its schema: it {' and '.join(parts)}. "
                "Declare each change in edit_fields, removed_fields or selected_fields"
            )

    def _transformed(self, rows: Decoded, func: Callable[[Any], Any]) -> Iterator[Item]:
        results: list[list[Any]] = []
        for row in rows.dicts():
            try:
                results.append(self._result(func(row)))
            except Exception as error:
                yield from self._verbatim(results)
                yield Failure(error)
                results = []
        yield from self._verbatim(results)

    def _result(self, row: Any) -> list[Any]:
        if not hasattr(row, "keys"):
            raise ArgumentTypeError(f"the transform must return a dict, not {type(row).__name__}")
        names = self.given.fields
        if row.keys() != names.keys():
            self._check_names(row)
        # A function may reuse its buffer.
        return [v.copy() if type(v) is np.ndarray else v for v in map(row.__getitem__, names)]

    def _verbatim(self, results: list[list[Any]]) -> Iterator[Decoded]:
        if results:
            columns = map(objects, zip(*results, strict=True))
            yield Decoded(dict(zip(self.given.fields, columns, strict=True)), len(results), True)

    def _batch(self, stored: ArrowRows) -> Item:
        try:
            cells = stored.cells(self.read.fields)
            if self.func is None:
                columns = batches.columns_of(cells)
            else:
                frame = self.func(batches.frame_of(cells))
                if not hasattr(frame, "columns") or not hasattr(frame, "iloc"):
                    raise ArgumentTypeError(
                        "a batch reader's transform must return a DataFrame, "
                        f"not {type(frame).__name__}"
                    )
                self._check_names(frame.columns)
                columns = batches.columns_from(frame, self.given)
        except Exception as error:
            error.add_note(f"While reading row group {stored.group.number} of {stored.group.path}.")
            return Failure(error)
        return Decoded({name: objects([column]) for name, column in columns.items()}, 1, True)

    def in_blocks(self, worker: ProcessRows, stored: ArrowRows) -> Iterator[Item]:
        """What `worker` makes of these rows, with about a block of them decoded at a time."""
        if self.batched:  # Only one item is taken, or a process would be asked for more rows.
            batch = next(worker(stored))
            # As in petastorm, a transform that keeps no row gives no batch.
            if not isinstance(batch, Decoded) or any(len(c[0]) for c in batch.data.values()):
                yield batch
            return
        if not self.costly:
            yield from worker(stored)
            return
        sizer, start = TaskSizer(self.block_bytes, math.inf), 0
        while len(piece := stored.cut(start, start + sizer.rows)):
            size = 0
            for item in worker(piece):
                size += item.nbytes
                yield item
            sizer.note(len(piece), size)
            start += len(piece)


def _decoded(
    stored: ArrowRows, fields: Iterable[UnischemaField]
) -> tuple[Decoded, dict[int, Exception]]:
    named = {field.name: field for field in fields}
    cells = stored.cells(named)
    data: dict[str, Array] = {}
    errors: dict[int, Exception] = {}
    for name, field in named.items():
        data[name], reasons = decode_column(field, cells.column(name))
        for row, reason in reasons.items():
            message = f"{stored.where(row)}: field {name!r} cannot be decoded: {reason}"
            errors.setdefault(row, DecodeFieldError(message))
    return Decoded(data, len(stored)), errors


class RowFilter:
    """Finds the rows that a predicate keeps, and decodes only the fields that it names."""

    def __init__(
        self, predicate: PredicateBase, schema: Unischema, batched: bool, block_bytes: int
    ) -> None:
        self._predicate, self._batched, self._block_bytes = predicate, batched, block_bytes
        self._fields = {n: f for n, f in schema.fields.items() if n in predicate.get_fields()}
        self.names = list(self._fields)

    def mask(self, stored: ArrowRows) -> Array:
        if self._batched:
            column = partial(self._column, stored, None)
            return mask_of(self._predicate, column, partial(self._ask_with_frame, stored))
        scalars = all(field.shape == () for field in self._fields.values())
        sizer = TaskSizer(self._block_bytes, math.inf, len(stored) if scalars else 1)
        masks, start = [], 0
        while len(piece := stored.cut(start, start + sizer.rows)):
            rows = _decoded_or_raise(piece, self._fields.values())
            column = partial(self._column, piece, rows)
            masks.append(mask_of(self._predicate, column, partial(_ask_each_row, rows)))
            sizer.note(len(piece), rows.nbytes)
            start += len(piece)
        return np.concatenate(masks)

    def _column(
        self, stored: ArrowRows, rows: Decoded | None, name: str, for_hashing: bool
    ) -> Iterable[Any]:
        """A split must hash the values that petastorm does, to hold the same rows. petastorm
        leaves the text in a folder's name escaped, and turns a null float into NaN."""
        field, group = self._fields[name], stored.group
        kind = dtype_of(field).kind if for_hashing else None
        if name in group.partition and kind in ("U", "S"):
            folders = (part.partition("=") for part in group.path.split("/")[:-1])
            if texts := [text for key, sign, text in folders if sign and unquote(key) == name]:
                return [texts[-1] if kind == "U" else texts[-1].encode()] * len(stored)
        values = (rows or _decoded_or_raise(stored, [field])).values(name)
        if kind == "f" and field.shape == ():
            return [math.nan if value is None else value for value in values]
        return values

    def _ask_with_frame(self, stored: ArrowRows, predicate: PredicateBase) -> Array:
        answers = np.asarray(predicate.do_include(batches.frame_of(stored.cells(self.names))))
        if answers.dtype != bool or answers.shape != (len(stored),):
            raise ArgumentTypeError(
                f"in a batch reader a predicate gets a DataFrame, and must return a boolean for "
                f"each of its {len(stored)} rows, not {answers.dtype}{list(answers.shape)}"
            )
        return answers


def _ask_each_row(rows: Decoded, predicate: PredicateBase) -> Array:
    return np.fromiter(map(bool, map(predicate.do_include, rows.dicts())), bool)


def _decoded_or_raise(stored: ArrowRows, fields: Iterable[UnischemaField]) -> Decoded:
    rows, errors = _decoded(stored, fields)
    if errors:
        raise errors[min(errors)]
    return rows
