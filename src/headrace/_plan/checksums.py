"""Checksums of rows, by which a replay knows that it has been given the same ones again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zlib import crc32

import numpy as np

from headrace._core import values
from headrace._core.composite import Composite
from headrace._core.errors import StateError
from headrace._plan.fields import per_node
from headrace._plan.lifetime import Attempt, Seen
from headrace._plan.node import Node
from headrace._plan.stamps import sealed
from headrace._plan.walks import walk

# The others have padding, whose bytes are anything.
_PACKED = "?bBhHiIlLqQefdFD"
_NUMBERS = frozenset(np.dtype(code).type for code in _PACKED)
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)
_PRINTED = (str, int, float, Decimal, PurePath, UUID, *_TIMES)
_WHOLE_BYTES = 1024
_SAMPLES = 64


def add_to_checksum(value: Any, before: int) -> tuple[int, int]:
    """The checksum `before`, carried on over an element, and about how many bytes that has.

    It is the same in every process, and so leaves out an object that has only its address to tell
    it from another.
    """
    kind = type(value)
    if kind in _NUMBERS:
        return crc32(value, before), 40
    if kind is tuple or kind is dict:
        total, size = 0, 64
        for part in value if kind is tuple else value.values():
            if type(part) in _NUMBERS:
                own, added = crc32(part, before), 40
            else:
                own, added = add_to_checksum(part, before)
            size += added
            if kind is tuple:
                before = total = own
            else:  # The order of its keys may be a set's.
                total += own
        return total & 0xFFFFFFFF if value else before, size
    if kind is bytes:
        return crc32(value, before), len(value) + 48
    if kind is np.ndarray and value.dtype.char in _PACKED:
        if (size := value.nbytes) > _WHOLE_BYTES:  # An odd step meets every channel of an image.
            value = value.ravel()[:: value.size // _SAMPLES | 1]
        return crc32(value.tobytes(), before), size
    return add_to_checksum(_plain(value), before)[0], values.size_of(value)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return tuple(value.flat[:: value.size // _SAMPLES + 1])
    if isinstance(value, _PRINTED):
        return str(value).encode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return tuple(value)
    return value._components()[:2] if isinstance(value, Composite) else ()


@per_node
def latest_pass(generator: Node) -> list[Seen]:
    """What any iterator last read from this generator, since a cache may serve those rows."""
    return []


@per_node
def _generators(last: Node) -> list[tuple[Node, bool]]:
    """Each generator of the plan, with whether a cache follows it."""
    nodes = walk(last)
    cached = {part for node in nodes if node.traits().pins_epoch for part in walk(node)}
    return [(node, node in cached) for node in nodes if node.traits().checksummed]


def with_checksums(state: dict[str, Any], last: Node, attempt: Attempt) -> dict[str, Any]:
    """Adds what each generator has given. Its own position would not show that behind a shuffle or
    a cache, which go back to an earlier row."""
    sums = {}
    for number, (node, cached) in enumerate(_generators(last)):
        if seen := attempt.seen.get(node) or (cached and next(iter(latest_pass(node)), None)):
            sums[str(number)] = list(seen.rows)
    return sealed(state | {"rows": sums}) if sums and state["position"] is not None else state


def checksums_in(states: Any, last: Node) -> dict[Node, Seen]:
    """Those of a state, or of a list of them. A state may have none, and is then taken on trust."""
    try:
        return {
            _generators(last)[int(number)][0]: Seen((int(count), int(checksum)))
            for state in ([states] if isinstance(states, Mapping) else states)
            for number, (count, checksum) in state.get("rows", {}).items()
        }
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise StateError("the state is damaged: its checksums of rows fit no generator") from error
