"""Elements that are moved to devices on a thread, ahead of their consumer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from headrace._core.blocks import Failure, Item, Rows
from headrace._core.errors import SpecError
from headrace._core.nests import field_name
from headrace._ops.prefetch import Prefetch
from headrace._plan.cursor import Cursor
from headrace._plan.handle import Handle, wrap
from headrace._plan.iterator import DatasetIterator
from headrace._plan.node import Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Traits

Move: TypeAlias = Callable[[Any], Any]

_AHEAD = 2


@operator("moved", stored=False)
class _Moved(Stage):
    """One element at a time, since a device has room for few."""

    move: Move

    def cardinality(self) -> int:
        return self.source.cardinality()

    def traits(self) -> Traits:
        """States leave it out, so that they fit the dataset's plain iterators too."""
        return Traits(transparent=True, counts=True)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        with Cursor(self.source, run, at) as source:
            while chunk := source.pull(demand.want, demand.most, 1):
                yield self._moved(chunk[0]), chunk[1]

    def _moved(self, item: Item) -> Item:
        if isinstance(item, Failure):
            return item
        try:
            return Rows([self.move(item.owned().elements()[0])])
        except Exception as error:
            return Failure(error)


class OnDevices(ABC):
    """A dataset's elements on devices. Each `iter` is the next epoch."""

    def __init__(self, dataset: Handle) -> None:
        self._node = dataset._node

    @property
    def element_spec(self) -> Any:
        return self._node.spec(guess=True)

    @abstractmethod
    def iterator(self, epoch: int | None = None) -> DatasetIterator:
        """The next epoch, as `iter` gives; or the one named, which leaves the count as it is."""

    def _moved(self, move: Move, epoch: int | None) -> DatasetIterator:
        """`move` runs on another thread than the consumer's."""
        made: DatasetIterator = wrap(Prefetch(_Moved(self._node, move), _AHEAD)).iterator(epoch)
        return made

    def __iter__(self) -> DatasetIterator:
        return self.iterator()

    def __len__(self) -> int:
        return len(wrap(self._node))

    def __bool__(self) -> bool:
        return True


def indivisible(path: str, size: int, count: int, among: str) -> SpecError:
    return SpecError(
        f"{field_name(path)}: a batch of {size} does not divide among {count} {among}. Make the "
        f"batch size a multiple of {count}, and leave out a short last batch with "
        "batch(size, drop_remainder=True)"
    )
