"""Statistics of each column, gathered a block at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace._cli.fields import Batch, values_in


class Summary:
    """Figures of the finite values. NaN and infinities are only counted."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.rows = 0
        self._count, self._nan = np.zeros((2, len(names)), np.int64)
        self._mean, self._std = np.zeros((2, len(names)))
        self._extremes: NDArray[Any] | None = None

    def add(self, rows: NDArray[Any]) -> None:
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

        # Scaled by a power of two, so that squares neither overflow nor vanish.
        _, exponent = np.frexp(np.abs(values).max(axis=1))
        np.ldexp(values, -exponent[:, None], out=values)
        mean = values.sum(axis=1) / np.maximum(count, 1)
        values -= mean[:, None]
        values *= finite
        std = np.sqrt(np.einsum("ij,ij->i", values, values) / np.maximum(count, 1))
        self._merge(count, np.ldexp(mean, exponent), np.ldexp(std, exponent))
        self.rows += len(rows)

    def add_absent(self, rows: int) -> None:
        self._nan += rows
        self.rows += rows

    def _widen(self, values: NDArray[Any]) -> None:
        """Keeps the dtype of `values`, so that large integers stay exact."""
        if self._extremes is not None:
            values = np.hstack([values, self._extremes])
        self._extremes = np.column_stack([np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)])

    def _merge(self, count: NDArray[Any], mean: NDArray[Any], std: NDArray[Any]) -> None:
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


class FieldSummary:
    """A row of figures for each field, over all its values. Text counts by its length."""

    def __init__(self) -> None:
        self._summaries: dict[str, Summary] = {}
        self._dates: dict[str, np.dtype[Any]] = {}

    def add(self, batch: Batch) -> None:
        for name, field in batch.items():
            cells = np.ma.asarray(values_in(field))
            values = cells.compressed()
            nulls = cells.size - len(values)
            if values.dtype.hasobject:
                sizes = np.fromiter(map(len, values), np.int64)
                self._add(f"bytes in {name}", sizes).add_absent(nulls)
            elif values.dtype.kind == "c":
                self._add(f"{name}, real", values.real)
                self._add(f"{name}, imaginary", values.imag)
            elif values.dtype.kind == "M":
                self._dates[name] = values.dtype
                absent = np.isnat(values)
                nulls += int(absent.sum())
                self._add(name, values[~absent].view(np.int64)).add_absent(nulls)
            else:
                self._add(name, values).add_absent(nulls)

    def _add(self, name: str, values: NDArray[Any]) -> Summary:
        if name not in self._summaries:
            self._summaries[name] = Summary([name])
        self._summaries[name].add(values[:, None])
        return self._summaries[name]

    def records(self) -> list[dict[str, Any]]:
        records = [summary.records()[0] for summary in self._summaries.values()]
        for record in records:
            if record["count"] and (dtype := self._dates.get(record["column"])):
                record["mean"] = min(max(round(record["mean"]), record["min"]), record["max"])
                for figure in ("min", "max", "mean"):
                    record[figure] = str(np.array(record[figure], dtype))
                record["std"] = np.nan
        return records
