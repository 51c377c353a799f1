"""Statistics of each column, gathered a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._cli.fields import RawBatch, is_regular, is_text, rows_in
from headrace._cli.output import Report
from headrace._core.arrays import Array, encoded
from headrace._core.ragged import RaggedTensor


def column_stats(arrays: Iterable[Array], names: Sequence[str] = ()) -> Report:
    """For the parts of one table, of which there is at least one."""
    summary = None
    for rows in arrays:
        summary = summary or ColumnStats(names or list(map(str, range(rows.shape[1]))))
        summary.add(rows)
    assert summary
    return {"rows": summary.rows, "columns": summary.records()}


def field_stats(batches: Iterable[RawBatch]) -> Report:
    """A row of figures for each field, over all its values."""
    summaries, dates, rows = dict[str, ColumnStats](), {}, 0
    for batch in batches:
        rows += rows_in(batch)
        for name, values, nulls in _numbers(batch):
            if values.dtype.kind == "M":
                dates[name], values = values.dtype, values.view(np.int64)
            summary = summaries.get(name) or summaries.setdefault(name, ColumnStats([name]))
            summary.add(values[:, None], nulls)
    records = [summary.records()[0] for summary in summaries.values()]
    for record in records:
        if record["count"] and (dtype := dates.get(record["column"])):
            record["mean"] = min(max(round(record["mean"]), record["min"]), record["max"])
            record |= {key: str(np.array(record[key], dtype)) for key in ("min", "max", "mean")}
            record["std"] = np.nan
    return {"rows": rows, "columns": records}


def _numbers(batch: RawBatch) -> Iterator[tuple[str, Array, int]]:
    """The flattened values of each field, and the count of its nulls. Text gives its lengths."""
    for name, field in (leaf for item in batch.items() for leaf in _leaves(*item)):
        cells = np.ma.asarray(field)
        values = cells.compressed()
        values = values[~np.isnat(values)] if values.dtype.kind == "M" else values
        nulls = cells.size - len(values)
        if values.dtype.hasobject:
            yield f"bytes in {name}", np.fromiter(map(len, values), np.int64), nulls
        elif values.dtype.kind == "c":
            yield from ((f"{name}, real", values.real, 0), (f"{name}, imaginary", values.imag, 0))
        else:
            yield name, values, nulls


def _leaves(name: str, column: Any) -> Iterable[tuple[str, Array]]:
    column = column.values if isinstance(column, RaggedTensor) else column
    if is_regular(column) or is_text(column):
        return [(name, column)]
    present = [c for c in column.flat if c is not None] if isinstance(column, np.ndarray) else []
    if present and all(isinstance(cell, np.ndarray | np.number) for cell in present):
        parts = [cell if is_regular(cell) else encoded(cell) for cell in present]
        nulls = np.zeros(column.size - len(parts), parts[0].dtype)  # One for each missing array.
        values = np.concatenate([nulls, *parts], axis=None)
        return [(name, np.ma.masked_array(values, np.arange(len(values)) < len(nulls)))]
    from headrace._cli.arrow import all_values

    return all_values(name, column)


class ColumnStats:
    """Figures of the finite values. NaN and infinities are only counted."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.rows = 0
        self._count, self._nan = np.zeros((2, len(names)), np.int64)
        self._mean, self._std = np.zeros((2, len(names)))
        self._extremes: Array | None = None

    def add(self, rows: Array, nulls: int = 0) -> None:
        self._nan += nulls
        self.rows += nulls
        if not rows.size:
            return
        # NumPy is several times faster along a contiguous axis.
        values = np.array(rows.T, np.float64, order="C")
        finite = np.isfinite(values)
        count = np.count_nonzero(finite, axis=1)
        if finite.all():
            self._widen(rows.T.copy() if rows.dtype.kind in "iu" else values)
        else:
            self._nan += np.count_nonzero(np.isnan(values), axis=1)
            self._widen(np.where(finite, values, np.nan))
            values[~finite] = 0

        # The values are scaled by a power of two, so that squares neither overflow nor vanish.
        _, exponent = np.frexp(np.abs(values).max(axis=1))
        np.ldexp(values, -exponent[:, None], out=values)
        mean = values.sum(axis=1) / np.maximum(count, 1)
        values -= mean[:, None]
        values *= finite
        std = np.sqrt(np.einsum("ij,ij->i", values, values) / np.maximum(count, 1))
        self._merge(count, np.ldexp(mean, exponent), np.ldexp(std, exponent))
        self.rows += len(rows)

    def _widen(self, values: Array) -> None:
        """Keeps the dtype of `values`, so that large integers stay exact."""
        if self._extremes is not None:
            values = np.hstack([values, self._extremes])
        self._extremes = np.column_stack([np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)])

    def _merge(self, count: Array, mean: Array, std: Array) -> None:
        total = np.maximum(self._count + count, 1)
        old, new = self._count / total, count / total
        within = np.hypot(np.sqrt(old) * self._std, np.sqrt(new) * std)
        weight = np.sqrt(old * new)
        self._std = np.hypot(within, weight * mean - weight * self._mean)
        self._mean = old * self._mean + new * mean
        self._count += count

    def records(self) -> list[dict[str, Any]]:
        extremes = self._extremes
        if extremes is None:
            extremes = np.full((len(self.names), 2), np.nan)
        figures = {
            "count": self._count,
            "nan": self._nan,
            "inf": self.rows - self._count - self._nan,
            "min": extremes[:, 0],
            "max": extremes[:, 1],
            "mean": np.where(self._count, self._mean, np.nan),
            "std": np.where(self._count, self._std, np.nan),
        }
        rows = zip(self.names, *(figure.tolist() for figure in figures.values()), strict=True)
        return [dict(zip(["column", *figures], row, strict=True)) for row in rows]
