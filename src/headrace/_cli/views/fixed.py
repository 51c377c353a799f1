"""Records of one length: bytes, or with a dtype, rows of numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._cli.fields import RECORD, Batch, batch_of, plain, whole
from headrace._cli.output import Report
from headrace._cli.summary import Summary
from headrace._cli.views.view import Top, View, all_columns, call, first_records
from headrace._core.arrays import Array, objects
from headrace._core.errors import ArgumentError
from headrace._formats.records.fixed import FixedLengthFormat, FixedLengthReader


class FixedLength(View):
    title = "fixed-length records"
    takes = frozenset({"record_bytes", "header_bytes", "footer_bytes", "dtype"})
    utf8 = False

    def recognises(self, top: Top) -> bool:
        return "record_bytes" in self.options

    def inspect(self) -> Report:
        options = {name: value for name, value in self.options.items() if name != "dtype"}
        return {
            **self.stored(),
            "shape": (sum(map(len, self._records())),),
            "dtype": "string",
            "call": call("FixedLengthRecordDataset", self.path, options),
        }

    def head(self, count: int) -> Report:
        records = first_records(self._readers(), count)
        if "dtype" not in self.options:
            return {"columns": ["hexadecimal"], "rows": [[record.hex()] for record in records]}
        rows = self._numbers(records)
        return {"columns": list(batch_of(rows)), "rows": plain(rows)}

    def stats(self) -> Report:
        summary = Summary(list(map(str, range(self._numbers([]).shape[1]))))
        for rows in self.arrays():
            summary.add(rows)
        return {"rows": summary.rows, "columns": summary.records()}

    def batches(self) -> Iterator[Batch]:
        if "dtype" in self.options:
            return map(batch_of, self.arrays())
        return ({RECORD: objects(records)} for records in self._records())

    def features(self) -> Iterator[Batch]:
        return map(whole, self.arrays())

    def arrays(self) -> Iterator[Array]:
        self.named = False
        return map(self._numbers, self._records())

    def records(self) -> Iterator[list[bytes]] | None:
        return None if "dtype" in self.options else self._records()

    def _records(self) -> Iterator[list[bytes]]:
        return (records.tolist() for records in all_columns(self._readers(), objects([])))

    def _readers(self) -> Iterator[FixedLengthReader]:
        return map(self._format().open, self.files())

    def _format(self) -> FixedLengthFormat:
        if "record_bytes" not in self.options:
            raise ArgumentError("fixed-length records need --record-bytes")
        sizes = (self.options.get(f"{part}_bytes", 0) for part in ("record", "header", "footer"))
        record, header, footer = sizes
        return FixedLengthFormat(record, header, footer)

    def _numbers(self, records: list[bytes]) -> Array:
        dtype, size = _dtype(self.options.get("dtype", "uint8")), self._format().record_bytes
        if size % dtype.itemsize:
            raise ArgumentError(f"records of {size} bytes are no whole number of {dtype} values")
        rows = np.frombuffer(b"".join(records), dtype).reshape(-1, size // dtype.itemsize)
        return rows.astype(dtype.newbyteorder("="), copy=False)


def _dtype(name: str) -> np.dtype[Any]:
    try:
        dtype = np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise ArgumentError(f"--dtype is one of integers or floats, such as '>f4', not {name!r}")
    return dtype
