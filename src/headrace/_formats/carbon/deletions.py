"""The rows that `.deletedelta` files remove."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import FormatError
from headrace._formats.carbon.sidecars import DATA, DELTA, content, json_in, member

Deleted: TypeAlias = dict[tuple[int, int], Array]
"""Sorted row numbers, by blocklet and page."""


def deltas_by_file(folder: str, names: Collection[str]) -> dict[str, list[str]]:
    """Among the names in one folder. A delta is named as its file is, up to the first `_`."""
    found: dict[str, list[str]] = defaultdict(list)
    if not (deltas := sorted(name for name in names if name.endswith(DELTA))):
        return found
    files: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if name.endswith(DATA):
            files[name.partition("_")[0]].append(name)
    renamed = [names[0] for start, names in files.items() if not start.startswith("part-")]
    for delta in deltas:
        owners = files.get(delta.partition("_")[0], [])
        if len(owners) > 1:  # Segments that share a folder differ in what comes before the time.
            start = delta.rpartition("-")[0]
            owners = [name for name in owners if name.rpartition("-")[0] == start] or owners
        if len(owners) > 1 or (renamed and not owners):
            raise FormatError(
                f"{folder}{delta}: its name does not tell whose rows it deletes. "
                f"They may be those of {' or '.join(sorted(owners or renamed)[:2])}"
            )
        for owner in owners:
            found[owner].append(delta)
    return found


def deleted_rows(deltas: Sequence[str], pages: Sequence[Sequence[int]]) -> Deleted:
    """`pages` has the count of rows in each page of each blocklet."""
    found: dict[tuple[int, int], set[int]] = defaultdict(set)
    for path in deltas:
        for entry in member(
            json_in(path, content(path)), "blockletDetailsMap", dict, path
        ).values():
            id, page = member(entry, "id", str, path), member(entry, "pageId", int, path)
            rows = member(entry, "deletedRows", list, path)
            blocklet = int(id) if id.isdecimal() and len(id) < 10 else len(pages)
            if blocklet >= len(pages) or not 0 <= page < len(pages[blocklet]):
                raise FormatError(f"{path}: its data file has no page {page} in blocklet {id!r}")
            count = pages[blocklet][page]
            if not all(type(row) is int and 0 <= row < count for row in rows):
                raise FormatError(
                    f"{path}: it deletes a row that is not among the {count} of page {page} "
                    f"in blocklet {blocklet}"
                )
            found[blocklet, page].update(rows)
    return {place: np.array(sorted(rows), "<i4") for place, rows in found.items() if rows}
