"""The `IterableDataset`, and its iterator."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Self

from torch.utils.data import IterableDataset, get_worker_info

from headrace._core.settings import settings
from headrace._plan import checks
from headrace._plan.handle import Handle
from headrace._plan.iterator import DatasetIterator, States
from headrace._plan.node import UNKNOWN, Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.ranks import ranked
from headrace._plan.run import Run
from headrace._plan.turns import Turns
from headrace.bridges._torch.epochs import Epochs
from headrace.bridges._torch.ranks import RankWorker, resumed
from headrace.bridges._torch.tensors import tensors_of


@operator("worker", stored=False)
class Worker(Stage):
    """One worker's elements. A process with no workers runs it too, so that failures match."""

    num_workers: int
    index: int

    def cardinality(self) -> int:
        return UNKNOWN

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return self.source.select(Turns(self.num_workers, self.index, 1)).chunks(run, at, demand)


class TorchIterator:
    """One pass, or one worker's part of it. `StatefulDataLoader` saves and loads its state."""

    def __init__(self, elements: DatasetIterator, epochs: Epochs) -> None:
        self._elements, self._epochs = elements, epochs

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return tensors_of(next(self._elements))

    def state_dict(self) -> dict[str, Any]:
        return self._elements.state_dict()

    def load_state_dict(self, state: States, *, check_files: bool = True) -> None:
        self._elements.load_state_dict(state, check_files=check_files)
        self._epochs.follow((state if isinstance(state, Mapping) else self.state_dict())["draws"])

    def close(self) -> None:
        self._elements.close()


class TorchDataset(IterableDataset):  # type: ignore[misc]
    """A dataset's elements as tensors, in the same order for any number of workers."""

    def __init__(self, dataset: Handle) -> None:
        self._dataset = dataset
        # Workers cannot count on the dataset, and one that is bridged in each epoch must move on.
        first = Run.counted(dataset._node.chances).draws
        self._epochs = Epochs([list(draw) for draw in first.values()])

    def set_epoch(self, epoch: int) -> None:
        """Makes every pass from now on this epoch. Until then, each pass is the next epoch."""
        self._epochs.fix(checks.at_least(0)("epoch", epoch))

    def resume(self, state: States, *, check_files: bool = True) -> None:
        """After `for_rank`: makes the next pass go on from `state`, with any number of workers.

        It is the `state_dict()` of a `StatefulDataLoader` or of `iter(self)`, from a world of any
        size, or a list with that of each rank.
        """
        draws, position = resumed(self._dataset._node, state, check_files)
        self._epochs.resume(draws, [position, check_files])

    def __iter__(self) -> TorchIterator:
        node, worker = self._dataset._node, get_worker_info()
        count, index = (worker.num_workers, worker.id) if worker else (1, 0)
        if worker:
            os.environ.setdefault("HEADRACE_THREADS", str(max(settings().threads // count, 1)))
        draws, rest = self._epochs.begin()
        position, check_files = rest or (None, True)
        pairs = zip(node.chances, draws, strict=True)
        run = Run(
            {chance: (seed, epoch) for chance, (seed, epoch) in pairs}, check_files=check_files
        )
        own = (RankWorker if ranked(node) else Worker)(node, count, index)
        return TorchIterator(DatasetIterator(own, run, at=position), self._epochs)


class SizedTorchDataset(TorchDataset):
    """A class of its own, since trainers take the mere presence of `__len__` for a length."""

    def __len__(self) -> int:
        return self._dataset._node.cardinality()


def to_torch(dataset: Handle) -> TorchDataset:
    return (SizedTorchDataset if dataset._node.cardinality() >= 0 else TorchDataset)(dataset)
