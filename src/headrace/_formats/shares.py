"""Even partitions of files that may not be splittable, such as a few compressed ones.

A partition is an interval of all the stored bytes. If it covers the second quarter of a file that
cannot be split, it reads the whole file, and keeps the rows whose numbers map to that quarter.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np

from headrace._core.blocks import Failure, Item
from headrace._formats.ranges import FileRange
from headrace._formats.reader import RecordOffset
from headrace._plan.protocol import ALL

# Stored positions depend on these.
_WHOLE = 1 << 32
_NEAR = Fraction(1, 20)
"""A border moves by this much of a partition, if that saves reading a file twice."""

_REVERSED = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


def divided(
    paths: Sequence[str],
    sizes: Sequence[int],
    counts: Sequence[int],
    index: int,
    prefer_whole: bool,
) -> dict[int, FileRange]:
    """By file number, the ranges of one of the parts that cutting into each of `counts` gives."""
    edges = [0, *accumulate(sizes)]
    low, high = Fraction(0), Fraction(edges[-1])
    for depth, count in enumerate(counts):
        own, step = index // math.prod(counts[depth + 1 :]) % count, (high - low) / count
        reach = step * _NEAR * prefer_whole
        start, stop = low + own * step, low + (own + 1) * step
        low = _nearest_edge(edges, start, reach) if own else low
        high = _nearest_edge(edges, stop, reach) if own + 1 < count else high
    ranges = {}
    for number in range(bisect_right(edges, low) - 1, bisect_left(edges, high)):
        size, at = sizes[number], edges[number]
        start, stop = max(low - at, Fraction(0)), min(high - at, Fraction(size))
        share = math.ceil(start / size * _WHOLE), math.ceil(stop / size * _WHOLE)
        borders = math.floor(start), math.floor(stop) if stop < size else ALL
        ranges[number] = FileRange(
            paths[number],
            *borders,
            start <= size // 2 < stop,
            share=None if share == (0, _WHOLE) else share,
            borders=borders,
        )
    return ranges


def _nearest_edge(edges: list[int], border: Fraction, reach: Fraction) -> Fraction:
    after = bisect_left(edges, border)
    edge = min(edges[max(after - 1, 0) : after + 1], key=lambda edge: abs(edge - border))
    return Fraction(edge) if abs(edge - border) <= reach else border


def rows_in_share(items: Iterable[Item | RecordOffset], share: tuple[int, int]) -> Iterator[Item]:
    """A row's number with its bits reversed is spread evenly over any interval, so a share needs no
    count of the rows. With 2, 4 or 8 equal shares, they take the rows in turn."""
    done = 0
    for item in items:
        if isinstance(item, RecordOffset):
            continue
        numbers = np.arange(done, done := done + len(item)).astype("<u4")
        places = _REVERSED[numbers.view(np.uint8)].view(">u4").astype(np.int64)
        if len(rows := np.flatnonzero((share[0] <= places) & (places < share[1]))):
            yield item if isinstance(item, Failure) else item.take(rows)
