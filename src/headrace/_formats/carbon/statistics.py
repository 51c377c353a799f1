"""The statistics that can be trusted, as bounds. Any that look wrong are ignored."""

from __future__ import annotations

import struct
from dataclasses import replace
from fractions import Fraction
from typing import Any

from headrace._formats.carbon import columns
from headrace._formats.carbon.codecs import EMPTY
from headrace._formats.carbon.columns import CarbonColumn, CarbonType, Encoding
from headrace._formats.carbon.page import codec_of
from headrace._formats.columnar.matching import Bounds
from headrace._formats.columnar.thrift import Damage, Struct, field, items

_WHOLE = (CarbonType.SHORT, CarbonType.INT, CarbonType.LONG, CarbonType.TIMESTAMP)


def bounds_in(
    statistics: Any, at: int, column: CarbonColumn, kind: Any, exact: bool = False
) -> Bounds:
    """Entry `at` of a MinMax, in the keys of `kind`. `exact` says that no float is scaled."""
    if not isinstance(statistics, dict):
        return Bounds()
    try:
        low, high = (items(statistics, id, bytes, 0, "")[at] for id in (1, 2))
        if 3 in statistics and not items(statistics, 3, bool, 0, "")[at]:
            return Bounds()
        ends = _key(low, column, kind), _key(high, column, kind)
    except (Damage, IndexError, struct.error):
        return Bounds()
    if None in ends or not high or not ends[0] <= ends[1]:
        return Bounds()
    if column.kind in (CarbonType.SHORT, CarbonType.INT):  # Their statistics are stored as longs.
        limit = 1 << column.arrow_type.bit_width - 1
        if ends[0] < -limit or ends[1] >= limit:
            return Bounds()
    if column.kind in (CarbonType.FLOAT, CarbonType.DOUBLE) and not exact:
        # Statistics are taken before scaling, which can move a value by one in its last decimal.
        slack = 0.1 + max(map(abs, ends)) / 2**20
        return Bounds(ends[0] - slack, ends[1] + slack)
    return Bounds(*ends)


def page_bounds(page: Struct, column: CarbonColumn, kind: Any) -> Bounds:
    """The bounds in a DataChunk2."""
    try:
        exact = items(page, 8, int, 0, "")[:1] == [Encoding.DIRECT_COMPRESS]
        codec = codec_of(page, 0)
        bitmap = field(field(page, 6, dict, 0, ""), 2, bytes, 0, "")
    except Damage:
        return Bounds()
    bounds = bounds_in(page.get(10), 0, column, kind, exact)
    numeric = column.kind in columns.NUMBERS or column.kind == CarbonType.DECIMAL
    # No other input compresses to as few bytes as an empty bitmap does.
    empty = codec in EMPTY and len(bitmap) == len(EMPTY[codec])
    return replace(bounds, nulls=not (numeric and empty))


def _key(stored: bytes, column: CarbonColumn, kind: Any) -> Any:
    if column.kind in columns.STRINGS:
        return stored
    if column.kind == CarbonType.DATE:
        return int.from_bytes(stored) - columns.DAY_ZERO if len(stored) == 4 else None
    if column.dimension:
        if column.kind not in _WHOLE or len(stored) != column.arrow_type.byte_width:
            return None
        return int.from_bytes(stored) - 2 ** (8 * len(stored) - 1)
    if column.kind == CarbonType.DECIMAL and 1 < len(stored) <= 18 and stored[0] <= column.scale:
        return int.from_bytes(stored[1:], signed=True) * Fraction(10) ** (kind.scale - stored[0])
    if (number := columns.NUMBERS.get(column.kind)) and number.statistic:
        return struct.unpack(number.statistic, stored)[0]
    return None
