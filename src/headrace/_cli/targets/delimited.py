"""CSV and tables in text, with every digit, and with no cell that starts a formula."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._cli.fields import (
    CannotHold,
    DecimalText,
    FieldBatch,
    columns_of,
    dense,
    is_number,
    rows_in,
)
from headrace._cli.targets.columnar import arrow
from headrace._cli.targets.conversion import Conversion
from headrace._core.arrays import Array, encode, objects

# Spreadsheets skip leading spaces, and some start a formula at the full-width signs too.
_FORMULA = r"^([\s\pZ\pC]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r])"
_NEEDS_QUOTES = r'[",;|#\t\r\n]|^\s|\s$|^$'


def _write(conversion: Conversion, delimiter: str, only_numbers: bool = False) -> None:
    formatter = _CellFormatter()
    for index, batch in enumerate(conversion.batches()):
        columns = list(columns_of(_numbers(batch) if only_numbers else batch))
        if not columns:
            continue
        if not index and (conversion.view.named or len(columns) != len(batch)):
            names = formatter.cells("the header", objects(encode(name) for name, _ in columns))
            conversion.write(f"{delimiter.join(names.to_pylist())}\n".encode())
        if rows_in(batch):
            cells = [formatter.cells(name, column) for name, column in columns]
            lines = pc.binary_join_element_wise(*cells, delimiter)
            (text,) = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            conversion.write(text.as_buffer())
            conversion.write(b"\n")
    if formatter.escaped:
        conversion.notes.append(
            f"a ' was put before {formatter.escaped:,} of its texts, "
            "which a spreadsheet would otherwise run as formulas"
        )


write_csv = partial(_write, delimiter=",")
write_tsv = partial(_write, delimiter="\t")
write_table = partial(_write, delimiter="\t", only_numbers=True)


def _numbers(batch: FieldBatch) -> FieldBatch:
    for name, field in batch.items():
        values = dense(name, field)
        if not is_number(values.dtype):
            raise CannotHold(f"{name!r}, which is not numbers. CSV can")
        if values.dtype == bool:
            batch[name] = values.astype(np.uint8)
    return batch


class _CellFormatter:
    def __init__(self) -> None:
        self.escaped = 0

    def cells(self, name: str, column: Array) -> Any:
        if isinstance(column, np.ma.MaskedArray):
            return pc.if_else(pa.array(column.mask), '""', self.cells(name, column.data))
        if column.dtype.kind == "M":
            return pa.array(np.where(np.isnat(column), '""', column.astype(str)), pa.string())
        cells = arrow(name, column, utf8=True)
        if pa.types.is_floating(cells.type):
            cells = cells.cast(pa.string())
            # A point makes a number read back as a float. A space keeps -inf from being a formula.
            whole = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-"))
            cells = pc.if_else(whole, pc.binary_join_element_wise(cells, ".0", ""), cells)
            return pc.if_else(pc.equal(cells, "-inf"), " -inf", cells)
        if not column.dtype.hasobject or isinstance(column[0], DecimalText):
            return cells.cast(pa.string())
        if pc.any(pc.match_substring(cells, "\0")).as_py():
            raise CannotHold(f"the zero bytes in {name!r}. Parquet can")
        formulas = pc.match_substring_regex(cells, _FORMULA)
        self.escaped += formulas.true_count
        cells = pc.if_else(formulas, pc.binary_join_element_wise("'", cells, ""), cells)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(cells, _NEEDS_QUOTES), quoted, cells)
