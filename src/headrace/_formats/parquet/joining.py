"""Reading many small files in one call of pyarrow, which has a high cost for each call."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headrace._core.errors import FormatError
from headrace._formats.parquet.file import ParquetFile
from headrace._kernel import parquet as kernel


def read_joined(
    files: Sequence[ParquetFile], columns: Iterable[str], most_bytes: int
) -> dict[str, Any] | None:
    """Those of the columns that the files have. None if fewer of them must be tried."""
    content = kernel.joined(tuple(file.content() for file in files), most_bytes)
    if content is None:
        return None
    try:
        reader = pq.ParquetReader()
        reader.open(pa.BufferReader(content), pre_buffer=False, page_checksum_verification=True)
        table = reader.read_all(files[0].leaves(columns), use_threads=False).combine_chunks()
    except pa.ArrowException as error:
        raise FormatError(str(error)) from None
    rows, cells = sum(file.rows[0] for file in files), {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if len(column) != rows or column.num_chunks != 1:
            raise FormatError(f"column {name!r} does not have {rows} rows")
        cells[name] = column.chunk(0)
    return cells
