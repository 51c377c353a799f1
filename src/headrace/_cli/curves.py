"""Columns as curves of a bounded number of points, which keep every peak."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from headrace._cli.fields import FieldBatch, columns_of, is_number, rows_in, widen_half_floats
from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError
from headrace._core.ragged import RaggedTensor

MAX_COLUMNS = 12
# At least half of the buckets are used, which is still more than the pixels across a picture.
_MAX_BUCKETS = 4096
# matplotlib overflows when it adds margins and ticks to larger values.
_MAX_VALUE = 1e300


@dataclass
class Curves:
    points: dict[str, tuple[Array, Array, Array]] = field(default_factory=dict)
    """The rows that were kept of each column, with their x and their y."""
    ordered: bool = True
    """Whether x only rises or only falls, so that a line through the points means something."""
    more_columns: bool = False


def curves_of(batches: Iterable[FieldBatch], x_name: str | None, path: str) -> Curves:
    curves, count, width = Curves(), 0, 1
    last: Array | None = None
    rises = falls = False
    for batch in batches:
        rows = np.arange(count, count + rows_in(batch))
        count += len(rows)
        while count > width * _MAX_BUCKETS:
            width *= 2
        x = rows if x_name is None else _x(batch, x_name, path)
        joined = x if last is None else np.concatenate([last, x])
        rises |= bool((joined[1:] > joined[:-1]).any())
        falls |= bool((joined[1:] < joined[:-1]).any())
        last = joined[-1:]

        drawable = (
            columns_of({name: part})
            for name, part in batch.items()
            if name != x_name and not isinstance(part, RaggedTensor) and is_number(part.dtype)
        )
        columns = list(islice(chain.from_iterable(drawable), MAX_COLUMNS + 1))
        curves.more_columns = len(columns) > MAX_COLUMNS
        for name, column in columns[:MAX_COLUMNS]:
            if column.dtype.kind == "c":
                raise ArgumentError(f"{path}: complex numbers cannot be drawn")
            new = rows, x, column.astype(np.float64)
            old = curves.points.get(name, [part[:0] for part in new])
            at, xs, ys = map(np.concatenate, zip(old, new, strict=True))
            kept = _extreme_indices(at // width, ys)
            curves.points[name] = at[kept], xs[kept], ys[kept]
    if not count or not curves.points:
        raise ArgumentError(f"{path}: there is no column of numbers to draw")
    for name, (_, _, y) in curves.points.items():
        if (np.isfinite(y) & (np.abs(y) > _MAX_VALUE)).any():
            raise ArgumentError(
                f"{path}: column {name!r} goes beyond {_MAX_VALUE:g}, which cannot be drawn. "
                "If such a value means missing, name it in --na-values"
            )
    curves.ordered = not (rises and falls)
    return curves


def _x(batch: FieldBatch, name: str, path: str) -> Array:
    x = batch.get(name)
    if x is None:
        names = ", ".join(islice(batch, 20))
        raise ArgumentError(f"{path}: --x names no column that is read. They are {names}")
    if isinstance(x, RaggedTensor) or x.ndim != 1 or x.dtype.kind in "Oc":
        raise ArgumentError(f"{path}: --x needs a column of numbers or dates, unlike {name!r}")
    return widen_half_floats(x)


def _extreme_indices(bucket: Array, y: Array) -> Array:
    """The indices of the lowest, the highest and a missing value of each bucket, and the ends."""
    if not len(y):
        return np.empty(0, np.intp)
    starts = np.flatnonzero(np.diff(bucket, prepend=-1))
    sizes = np.diff(starts, append=len(y))
    y = np.where(np.isfinite(y), y, np.nan)
    lowest, highest = (
        y == np.repeat(pick.reduceat(y, starts), sizes) for pick in (np.fmin, np.fmax)
    )
    kept = [np.array([0, len(y) - 1])]
    for chosen in map(np.flatnonzero, (lowest, highest, np.isnan(y))):
        kept.append(chosen[np.diff(bucket[chosen], prepend=-1) > 0])
    return np.unique(np.concatenate(kept))
