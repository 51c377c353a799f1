"""Random access to the rows of an archive, a block at a time."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.blocks import Block, Item
from headrace._core.properties import cached_property
from headrace._formats.archive.file import Archive
from headrace._formats.sequential import SequentialAccess
from headrace._plan.groups import RowGroups

# Stored positions depend on these.
_SAMPLES, _FEWEST_GROUPS, _GROUP_BYTES = 16, 64, 4 << 20


class ArchiveRows(SequentialAccess):
    def __init__(self, archive: Archive) -> None:
        rows, sizes = archive.block_sizes()
        super().__init__([archive.path], [archive.path] * len(rows), rows, sizes)
        self.archive = archive

    def stream(self, group: int, block_bytes: int) -> Generator[Item, None, None]:
        yield self.archive.block(group)

    @cached_property
    def even_groups(self) -> RowGroups:
        """For a cache, whose order must be the same on each machine that fills one. Where its
        blocks end depends on the settings and the threads, so these go by some rows' sizes."""
        numbers = sorted({self.count * at // _SAMPLES for at in range(_SAMPLES)})[: self.count]
        items = (item for number in numbers for item in self.read(np.array([number]), 0))
        sizes = [_bytes_in(item.elements()[0]) for item in items if isinstance(item, Block)]
        row_bytes = sum(sizes) // max(len(sizes), 1) or 1
        step = min(self.count // _FEWEST_GROUPS, _GROUP_BYTES // row_bytes)
        return RowGroups.even(self.count, max(step, 1), row_bytes)


def _bytes_in(value: Any) -> int:
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = value.ravel().tolist()
    if isinstance(value, list | tuple | dict):
        return sum(map(_bytes_in, nests.parts_of(value)))
    return len(value) if isinstance(value, bytes | str) else max(getattr(value, "nbytes", 0), 8)
