"""Formats whose rows are parts of one array of numbers: fixed-length records and literals."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._cli.fields import RECORD, FieldBatch, batch_of, columns_of, json_value
from headrace._cli.output import Report, with_progress
from headrace._cli.summary import column_stats, field_stats
from headrace._cli.views.view import ReadPrefix, View, call
from headrace._core.arrays import Array, objects
from headrace._core.errors import ArgumentError
from headrace._core.settings import settings
from headrace._formats.literal.reading import read_literal
from headrace._formats.literal.shape import LiteralShape
from headrace._sources.records import FixedLengthRecordDataset


class FixedLengthView(View):
    """Records of one length: bytes, or with a dtype, rows of numbers."""

    name, title, reader = "fixed", "fixed-length records", FixedLengthRecordDataset
    takes = ("record_bytes", "header_bytes", "footer_bytes", "compression_type")
    applies = ("dtype",)
    uniform, utf8 = True, False

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        return "record_bytes" in self.options

    def arguments(self) -> dict[str, Any]:
        if "record_bytes" not in self.options:
            raise ArgumentError("fixed-length records need --record-bytes")
        return super().arguments()

    def inspect(self) -> Report:
        return self.report(shape=(self.count(),), dtype="string")

    def head(self, count: int) -> Report:
        records = self.first_records(count)
        if "dtype" in self.options:
            return head_of(self._numbers(records))
        return {"columns": ["hexadecimal"], "rows": [[record.hex()] for record in records]}

    def stats(self) -> Report:
        return column_stats(self.arrays())

    @property
    def named(self) -> bool:
        return "dtype" not in self.options

    def raw_batches(self) -> Iterator[FieldBatch]:
        if "dtype" in self.options:
            return map(batch_of, self.arrays())
        return ({RECORD: objects(records)} for records in self.elements())

    def arrays(self) -> Iterator[Array]:
        return map(self._numbers, self.elements())

    def records(self) -> Iterator[list[bytes]] | None:
        return None if "dtype" in self.options else self.elements()

    def _numbers(self, records: list[bytes]) -> Array:
        dtype, size = _dtype(self.options.get("dtype", "uint8")), self.arguments()["record_bytes"]
        if size % dtype.itemsize:
            raise ArgumentError(f"records of {size} bytes are no whole number of {dtype} values")
        rows = np.frombuffer(b"".join(records), dtype).reshape(-1, size // dtype.itemsize)
        return rows.astype(dtype.newbyteorder("="), copy=False)


def head_of(rows: Array) -> Report:
    names = [name for name, _ in columns_of(batch_of(rows))]
    return {"columns": names, "rows": json_value(rows.reshape(len(rows), len(names)))}


def _dtype(name: str) -> np.dtype[Any]:
    try:
        dtype = np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise ArgumentError(f"--dtype is one of integers or floats, such as '>f4', not {name!r}")
    return dtype


class LiteralView(View):
    """An XLA text literal. Its cells come in any order, so every command reads it whole."""

    name, title, suffixes = "literal", "literals", (".literal",)
    signature = (
        rb"(?i)(?:\xef\xbb\xbf)?\s*(?:pred|(?:[sufc]|bf)\d\w*)[ \t]*\[[^\]\n]*\]\s*(?:[{(]|\Z)"
    )
    takes = ("fill_value", "max_bytes", "compression_type")
    uniform, named = True, False

    def call(self) -> str:
        return call("read_literal", self.path, self.options)

    def inspect(self) -> Report:
        array = self._array()
        stored = LiteralShape.of(array.dtype, array.shape)
        return self.report(type=stored.type, shape=array.shape, dtype=array.dtype.name)

    def head(self, count: int) -> Report:
        return head_of(np.atleast_1d(self._array())[:count])

    def stats(self) -> Report:
        return field_stats({"cells": np.atleast_1d(part)} for part in self.arrays())

    def raw_batches(self) -> Iterator[FieldBatch]:
        return map(batch_of, self.arrays())

    def arrays(self) -> Iterator[Array]:
        array = self._array()
        if not array.ndim or not array.size:
            return iter([array])
        # The parts are small, since a cell takes several times its size once it is text.
        step = settings().block_bytes // (16 * math.prod(array.shape[1:])) + 1
        parts = (array[start : start + step] for start in range(0, len(array), step))
        return with_progress(parts, len(array), "rows", len)

    def _array(self) -> Array:
        if len(self.paths) > 1:
            raise ArgumentError(f"{self.path}: it matches several literals, and each is one array")
        return read_literal(self.path, **self.options)
