"""What the pass found, as a short text for a position, so that resuming needs no such pass."""

from __future__ import annotations

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from headrace._formats.csv.inference import TypeStats
from headrace._formats.csv.options import CsvOptions
from headrace._formats.csv.type_pass import StatsByDelimiter
from headrace._plan.random_state import hashed


def digest_of(options: CsvOptions, names: Sequence[str], stamps: Iterable[object]) -> str:
    """Of all that the types follow from. It has no paths, since a state may move with its files."""
    return f"{hashed(ascii([options, names, sorted(map(ascii, stamps))]).encode()):x}"


def packed(digest: str, findings: StatsByDelimiter, columns: Sequence[int]) -> str:
    """It is the same whichever thread saw which cells."""
    distinct: dict[TypeStats, int] = {}
    numbers: dict[str, list[int]] = {delimiter: [] for delimiter in sorted(findings)}
    reduced = cache(TypeStats.reduced)
    for at in columns:
        parts = [findings[delimiter].get(at, TypeStats()) for delimiter in numbers]
        if any(part.is_text for part in parts):  # The pass has stopped looking at it.
            parts = [TypeStats("text", formatted=False)] * len(parts)
        for own, part in zip(numbers.values(), parts, strict=True):
            own.append(distinct.setdefault(reduced(part), len(distinct)))
    text = json.dumps([numbers, *map(_as_json, distinct)], separators=(",", ":"))
    return f"{digest} {b64encode(zlib.compress(text.encode())).decode()}"


def unpacked(saved: str, digest: str, columns: Sequence[int]) -> StatsByDelimiter | None:
    """None if it was saved for other files or options."""
    then, _, data = saved.partition(" ")
    if then != digest:
        return None
    numbers, *listed = json.loads(zlib.decompress(b64decode(data)))
    distinct = list(map(_from_json, listed))
    return {
        delimiter: {at: distinct[number] for at, number in zip(columns, own, strict=True)}
        for delimiter, own in numbers.items()
    }


def _as_json(stats: TypeStats) -> list[Any]:
    patterns = sorted(pattern.decode("latin-1") for pattern in stats.patterns)
    return list(
        (stats._asdict() | {"patterns": patterns, "dayfirst": sorted(stats.dayfirst)}).values()
    )


def _from_json(values: list[Any]) -> TypeStats:
    stats: Any = TypeStats(*values)
    patterns = frozenset(pattern.encode("latin-1") for pattern in stats.patterns)
    return TypeStats(*values)._replace(patterns=patterns, dayfirst=frozenset(stats.dayfirst))
