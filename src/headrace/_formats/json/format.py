"""The options of `JsonDataset`, and decoding a block of records."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns, Failure, Item, Rows, around, from_columns
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.properties import cached_property
from headrace._core.spans import Spans
from headrace._core.specs import Spec
from headrace._formats.arrays.access import column_names
from headrace._formats.custom.records import NonBlankLineFormat
from headrace._formats.decoding import DecodedFormat, LocatedRecords, MakeMapper
from headrace._formats.json.columns import Cells, filled
from headrace._formats.json.framing import JsonRecords
from headrace._formats.json.values import as_dtype, converted, loaded, picked, spec_covering
from headrace._kernel import json as kernel
from headrace._plan import checks
from headrace._plan.node import Node
from headrace._plan.protocol import Demand
from headrace._plan.sampling import first_elements
from headrace._plan.stored.kinds import record
from headrace._storage.compression import check_compression

_SAMPLES = 128
_MOST_SHAPES = 3
_RARE = 32
"""If fewer rows than one in so many are unusual, the others stay in columns."""

Paths = list[tuple[Sequence[str], int]]


@dataclass(frozen=True)
class JsonFormat(DecodedFormat):
    columns: Sequence[str] | None = None
    dtypes: Mapping[str, Any] | None = None
    fill_value: Mapping[str, Any] | None = None
    compression_type: str | None = None

    uniform, whole_blocks, json_values = False, True, True

    def __post_init__(self) -> None:
        own = self.__dict__
        own["columns"] = column_names(self.columns)
        own["compression_type"] = check_compression(self.compression_type)
        own["dtypes"] = self._by_key("dtypes", _dtype)
        own["fill_value"] = self._by_key("fill_value", _fill)
        try:
            _ = self._fills
        except ValueError as error:
            raise ArgumentError(f"fill_value: {error}") from None

    def _by_key(self, name: str, check: checks.Check[Any]) -> dict[str, Any] | None:
        if (given := getattr(self, name)) is None:
            return None
        if not isinstance(given, Mapping):
            raise ArgumentTypeError(f"{name} must be a dict by key, not {given!r}")
        for key in given:
            if checks.text(name, key) not in (self.columns or given):
                raise ArgumentError(f"{name} names {key!r}, which is not among the columns")
        return {key: check(f"{name}[{key!r}]", value) for key, value in given.items()}

    @cached_property
    def _fills(self) -> dict[str, Any]:
        fills = (self.fill_value or {}).items()
        return {key: self._typed(key, converted(value)) for key, value in fills}

    def _typed(self, key: str, value: Any) -> Any:
        dtype = (self.dtypes or {}).get(key)
        return value if dtype is None else as_dtype(key, value, dtype)

    def undecoded(self) -> JsonRecords:
        return JsonRecords(NonBlankLineFormat(self.compression))

    def label(self) -> str:
        return "JSON"

    def infer_spec(self, stage: Node) -> Spec:
        with closing(first_elements(stage)) as elements:
            rows = list(islice((e for e in elements if not isinstance(e, Failure)), _SAMPLES))
        return spec_covering(rows) if rows else super().infer_spec(stage)

    def decode_block(
        self, block: LocatedRecords, demand: Demand, mapper: MakeMapper
    ) -> Iterator[Item]:
        records = Spans.of(block.records)
        usual, declined = self.in_columns(records)
        if not declined:
            yield usual
            return
        rows, errors, left = dict[int, Any](), dict[int, Exception](), np.array(declined)
        # Records that have other keys than the first may be like each other.
        for _ in range(0 if self.columns else _MOST_SHAPES):
            if len(left) < _RARE:
                break
            others, unlike = self.in_columns(_picked(records, left))
            rows.update(zip(np.delete(left, unlike).tolist(), others.elements(), strict=True))
            left = left[unlike]
        for at, line in zip(left.tolist(), _picked(records, left).elements(), strict=True):
            try:
                rows[at] = self.row(line)
            except ValueError as error:
                rows[at], errors[at] = None, FormatError(f"{block.where(at)}: {error}")
        if len(declined) * _RARE > len(block):
            rest = iter(usual.elements())
            merged = [rows[at] if at in rows else next(rest) for at in range(len(block))]
            yield from around(Rows(merged), errors)
            return
        done = 0
        for before, at in enumerate([*declined, len(block)]):
            if done < at - before:
                yield usual.cut(done, done := at - before)
            if at in rows:
                yield Failure(errors.pop(at)) if at in errors else Rows([rows[at]])

    def row(self, line: bytes) -> dict[str, Any]:
        """Any record, through the JSON library. Raises `ValueError`."""
        found = loaded(line)
        row = converted(
            {key: picked(found, key) for key in self.columns} if self.columns else found
        )
        for key in self.dtypes or ():
            if key in row:
                row[key] = self._typed(key, row[key])
        row |= {key: values.copy(v) for key, v in self._fills.items() if row.get(key) is None}
        return dict(row)

    def in_columns(self, records: Spans) -> tuple[Block, list[int]]:
        """The rows that the kernel takes, and the numbers of the other records."""
        size = int(records.lengths().sum())
        model = dict.fromkeys(self.columns) if self.columns else _first_record(records)
        paths = self._paths or _paths_in(model)
        # Most records cannot have more keys than bytes, and a column for each would be too large.
        if paths and (self.columns or len(paths) * len(records) <= size):
            texts = np.empty(size + kernel.TEXT_ROOM, np.uint8)
            spans = records.buffer, records.starts, records.ends
            found, declined = kernel.parse(*spans, paths, not self.columns, texts)
            if count := len(records) - len(declined):
                cells = (Cells(*column, texts) for column in found)
                with suppress(ValueError, OverflowError):  # `row` finds the ones at fault.
                    return from_columns(self._blocks(model, cells, count), count), declined
        return Rows([]), list(range(len(records)))

    @cached_property
    def _paths(self) -> Paths:
        named = enumerate(self.columns or ())
        return [(keys, at) for at, name in named for keys in {(name,), tuple(name.split("."))}]

    def _blocks(self, model: dict[str, Any], cells: Iterator[Cells], count: int) -> dict[str, Any]:
        def column(key: str, value: Any, top: bool) -> Any:
            dtype = (self.dtypes or {}).get(key) if top else None
            if type(value) is dict and value:
                if dtype is not None:
                    raise ValueError(key)
                return {inner: column(inner, part, False) for inner, part in value.items()}
            return next(cells).block(key, dtype, self._fills.get(key) if top else None)

        blocks = {key: column(key, value, True) for key, value in model.items()}
        for key in self._fills:
            if key not in blocks:
                blocks[key] = filled(count, self._fills[key])
        return dict(nests.map_leaves(lambda b: b.data if type(b) is Columns else b, blocks))


record("json", JsonFormat)


def _picked(records: Spans, rows: Array) -> Spans:
    return Spans(records.buffer, records.starts[rows], records.ends[rows])


def _first_record(records: Spans) -> dict[str, Any]:
    """The others are expected to have its keys."""
    try:
        return loaded(records.cut(0, 1).elements()[0])
    except ValueError:
        return {}


def _paths_in(model: dict[str, Any]) -> Paths:
    def leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        if type(value) is not dict or not value:
            yield keys
            return
        for key, part in value.items():
            key.encode()
            yield from leaves(part, (*keys, key))

    try:
        return [(keys, at) for at, keys in enumerate(leaves(model, ())) if keys]
    except UnicodeEncodeError:  # A key has half of a surrogate pair.
        return []


def _dtype(name: str, value: Any) -> np.dtype[Any]:
    dtype = specs.as_dtype(value, name)
    if dtype.kind in "cmM" or dtype.names:
        raise ArgumentError(f"{name} must be for real numbers, booleans or text, unlike {dtype}")
    return dtype


def _fill(name: str, value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if type(value) is list:
        return [_fill(name, item) for item in value]
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise ArgumentTypeError(f"{name} must be a number, a str or a list, not {value!r}")
