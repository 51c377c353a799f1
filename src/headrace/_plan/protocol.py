"""What passes between stages. A stage is a generator of chunks; see `Node.chunks`."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeAlias

from headrace._core.blocks import Item

Position: TypeAlias = Any
"""JSON values from which a stage continues. `None` is its start."""

After: TypeAlias = Callable[[int], Position]
"""The position after the first 1 to n rows of an item.

Called only when a state is saved, which may be much later and on another thread. So it closes
over values that do not change, and never over rows, which it would keep alive.
"""

LazyPosition: TypeAlias = Callable[[], Position]
"""One position, not yet worked out."""

Chunk: TypeAlias = tuple[Item, After]
"""A block that is not empty, or one failure, and how to continue from within it."""

Chunks: TypeAlias = Generator[Chunk, None, None]

ALL = 1 << 62


@dataclass(slots=True)
class Demand:
    """Set by the consumer before each chunk. A chunk may be of any size all the same."""

    want: int = 1
    """The rows asked for now. A user's per-element function runs for no others."""
    most: int = ALL
    """The rows that could ever be used. Cheap work may run ahead this far."""
    draining: bool = False
    """Set by a `shuffle` whose remaining rows are all in buffers, so reading on runs nothing."""


class Cancelled(BaseException):
    """Unwinds a thread whose iterator has been closed."""
