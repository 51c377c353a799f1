"""The `IterableDataset`, and its iterator."""

from __future__ import annotations

import math
import os
from contextlib import closing
from functools import cache, partial
from multiprocessing.context import get_spawning_popen
from typing import Any, Self

from torch.utils.data import IterableDataset, get_worker_info

from headrace._core.errors import ArgumentError, StateError
from headrace._core.settings import settings
from headrace._plan import checks
from headrace._plan.epochs import next_run, run_of, shared_random_states
from headrace._plan.functions.generators import reseed
from headrace._plan.handle import Handle
from headrace._plan.indices import EVERY, Strides
from headrace._plan.iterator import DatasetIterator, States
from headrace._plan.node import UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import After, Chunks, Demand, Position
from headrace._plan.random_state import Pass
from headrace._plan.ranks import ranked
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.walks import walk
from headrace.bridges._torch import accelerate, lightning
from headrace.bridges._torch.alike import deciding, hide_other_workers, require_same, tried
from headrace.bridges._torch.callers import caller
from headrace.bridges._torch.epochs import Epochs, Seeds
from headrace.bridges._torch.ranks import RankWorker, resumed
from headrace.bridges._torch.splitting import is_split, job
from headrace.bridges._torch.tensors import tensors_of


@operator("worker", stored=False)
class Worker(Stage):
    """One worker's elements. A process with no workers runs it too, so that failures match.

    In a pass whose position is `{"alone": ...}`, the first worker gives them all.
    """

    num_workers: int
    index: int

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if isinstance(at, dict) and "alone" in at:
            return self._alone(run, at["alone"], demand)
        return select(self.source, Strides(self.num_workers, self.index, 1)).chunks(run, at, demand)

    def _alone(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if self.index == 0:
            with closing(select(self.source, EVERY).chunks(run, at, demand)) as chunks:
                for item, after in chunks:
                    yield item, partial(_alone_at, after)


def _alone_at(after: After, rows: int) -> Position:
    return {"alone": after(rows)}


class TorchIterator:
    """One pass, or one worker's part of it. `StatefulDataLoader` saves and loads its state."""

    def __init__(
        self, elements: DatasetIterator, epochs: Epochs, length: int, refusals: list[Exception]
    ) -> None:
        self._elements, self._epochs, self._refusals = elements, epochs, refusals
        self._left = length
        """The elements still to give, since a trainer that knows the length may ask no more."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._refusals:
            raise self._refusals[0]
        try:
            element = next(self._elements)
        except StopIteration:
            self._finish()
            raise
        self._left -= 1
        if not self._left:
            self._finish()
        return tensors_of(element)

    def _finish(self) -> None:
        self._left = -1
        self._epochs.finish()

    def state_dict(self) -> dict[str, Any]:
        return self._elements.state_dict()

    def load_state_dict(
        self, state: States, *, check_files: bool = True, strict: bool = True
    ) -> None:
        with lightning.postponing(self._refusals):
            try:
                self._elements.load_state_dict(state, check_files=check_files, strict=strict)
            except StateError as error:
                if job()[1] > 1:
                    error.add_note("A state of to_dataloader() holds the positions of all ranks.")
                raise
        self._epochs.follow([list(draw) for draw in self._elements._run.seeds.values()])

    def close(self) -> None:
        self._elements.close()


def divide_threads(workers: int) -> None:
    os.environ.setdefault("HEADRACE_THREADS", str(max(settings().threads // workers, 1)))


class WorkerDataset(IterableDataset):  # type: ignore[misc]
    """A plan's elements, in the same order for any number of workers."""

    def __init__(self, node: Node, epochs: Epochs) -> None:
        self._node, self._epochs = node, epochs
        self._reseeded = False

    def _elements(self, seeds: Seeds, rest: Any, after_break: bool) -> DatasetIterator:
        """This worker's, in the pass that starts so."""
        node, worker = self._node, get_worker_info()
        count, index = (worker.num_workers, worker.id) if worker else (1, 0)
        if worker:
            divide_threads(count)
        position, check_files = rest or (None, True)
        if worker and self._prepare(worker):
            alone = {"step": 0, "at": None, "first": 0} | (position or {}) | {"alone": True}
            position = alone if ranked(node) else {"alone": None}
        pairs = zip(node.random_states, seeds, strict=True)
        run = run_of(
            node,
            {random_state: (seed, epoch) for random_state, (seed, epoch) in pairs},
            check_files=check_files,
            counted=Pass(out_of_step=after_break and bool(shared_random_states(node)[1])),
        )
        return self._iterator(run, position, count, index)

    def _iterator(self, run: Run, at: Position, count: int, index: int) -> DatasetIterator:
        own = (RankWorker if ranked(self._node) else Worker)(self._node, count, index)
        return DatasetIterator(own, run, at=at)

    def _prepare(self, worker: Any) -> bool:
        """Readies a worker's process. Tells whether the first worker is to make all the elements,
        as it must where each would make other rows."""
        node = self._node
        stages = deciding(node)
        in_full = {part for stage in stages for part in walk(stage)}
        own = [part for part in walk(node) if part not in in_full]
        if stages:
            hide_other_workers(fn for part in own for fn in part.functions())
        alone = worker.num_workers == 1 or self._would_differ(stages, worker.id)
        if not self._reseeded:  # A worker that persists keeps its generators going.
            self._reseeded = True
            # A generator's function keeps its own, so that a replay gives the same rows.
            parts = [part for part in walk(node) if part.inputs] if alone else own
            reseed((fn for part in parts for fn in part.functions()), worker.seed)
        return alone and worker.num_workers > 1

    def _would_differ(self, stages: list[Node], worker: int) -> bool:
        if not stages:
            return False
        sums = cache(partial(tried, stages))
        if (first := self._epochs.agreed("rows", sums)) is None:
            return True
        if not self._epochs.agreed(f"known {worker}", bool):
            require_same(stages, first, sums())
            self._epochs.note(**{f"known {worker}": True})
        return False


class TorchDataset(WorkerDataset):
    """What `to_torch` gives."""

    def __init__(self, node: Node, replicated: bool) -> None:
        # Workers cannot count on the dataset, and one that is bridged in each epoch must move on.
        first = next_run(node)
        super().__init__(node, Epochs([list(draw) for draw in first.seeds.values()]))
        if first.counted:
            first.counted.bridge = self._epochs.broken_off
            if first.counted.out_of_step:
                self._epochs.note(doubt=True)
        self._replicated, self._epoch_unknown = replicated, False
        self._length = node.cardinality()
        self._refusals: list[Exception] = []
        accelerate.leave_split_datasets_whole()

    def set_epoch(self, epoch: int) -> None:
        """Makes every pass from now on this epoch. Until then, each pass is the next epoch."""
        epoch = checks.at_least(0)("epoch", epoch)
        if (loader := accelerate.wrapper()) is None:
            self._epochs.note(fixed=epoch)
            self._epoch_unknown = False
        elif self._epoch_unknown:
            raise StateError(
                "accelerate's checkpoint does not hold the epoch of to_torch(), which would start "
                "again at its first. Call set_epoch on the loader, or prepare ds.to_dataloader()"
            )
        elif accelerate.splits(loader):
            raise ArgumentError(
                "accelerate was imported after to_torch(), and would split these batches among "
                "the ranks by itself. Import it earlier, or prepare ds.to_dataloader()"
            )
        elif loader.skip_batches and self._node.cardinality() == UNKNOWN:
            raise StateError(
                "batches are being skipped to resume, but with an unknown length their count does "
                "not tell the epoch. Use ds.to_dataloader(), or headrace.bridges.transformers"
            )
        else:
            self._epochs.advance_to(epoch, unfix=True)

    def resume(self, state: States, *, check_files: bool = True, strict: bool = True) -> None:
        """After `for_rank`: makes the next pass go on from `state`, with any number of workers.

        It is the `state_dict()` of a `StatefulDataLoader` or of `iter(self)`, from a world of any
        size, or a list with that of each rank.
        """
        seeds, position = resumed(self._node, state, check_files, strict)
        self._epochs.note(resumed=(seeds, [position, check_files]))

    def _forget_epoch(self) -> None:
        """accelerate has loaded a checkpoint, which does not tell the epoch."""
        self._epoch_unknown = bool(self._node.random_states)

    def _require_split(self, rank: int, world_size: int) -> None:
        if world_size > 1 and not self._replicated and not is_split(self._node, rank, world_size):
            raise ArgumentError(
                f"each of the {world_size} ranks would get all the rows of this to_torch(). Use "
                "ds.to_dataloader(), which gives each its slice of every batch. If the ranks are "
                "meant to read what the dataset gives them, pass replicated=True to to_torch"
            )

    def _require_true_length(self) -> None:
        """Each worker ends with a short batch of its own, and trainers stop at the length."""
        loader = caller("DataLoader._get_iterator", "StatefulDataLoader._get_iterator")
        if loader is None or loader.dataset is not self or self._length < 0:
            return
        count, size = loader.num_workers, loader.batch_size
        if not (count and size) or loader.drop_last:
            return
        steps = sum(math.ceil(len(range(i, self._length, count)) / size) for i in range(count))
        if steps > len(loader) and (
            lightning.is_opening() or caller("Trainer._inner_training_loop") is not None
        ):
            raise ArgumentError(
                f"the {count} workers would make {steps} batches of this to_torch(), but the "
                f"trainer stops after the loader's length of {len(loader)}, and would lose rows. "
                f"Use ds.batch({size}).to_dataloader(), or headrace.bridges.transformers"
            )

    def _check_job(self) -> list[Exception]:
        """Raises an error, or gives it for the first batch to raise."""
        with lightning.postponing(refusals := list(self._refusals)):
            self._require_split(*job())
            self._require_true_length()
            if (epoch := lightning.resumed_epoch(self, self._epochs.is_resumed)) is not None:
                self._epochs.advance_to(epoch, unfix=False)
        return refusals

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker knows nothing of the job.
        return vars(self) | {"_refusals": self._check_job() if get_spawning_popen() else []}

    def __iter__(self) -> TorchIterator:
        refusals, worker = self._check_job(), get_worker_info()
        elements = self._elements(*self._epochs.begin())
        count, index = (worker.num_workers, worker.id) if worker else (1, 0)
        length = len(range(index, self._length, count))
        return TorchIterator(elements, self._epochs, length, refusals)


class SizedTorchDataset(TorchDataset):
    """A class of its own, since trainers take the mere presence of `__len__` for a length."""

    def __len__(self) -> int:
        if lightning.is_measuring():  # It may take no batch of the pass that holds the refusal.
            lightning.resumed_epoch(self, self._epochs.is_resumed)
        return self._length


def to_torch(dataset: Handle, replicated: bool) -> TorchDataset:
    kind = SizedTorchDataset if dataset._node.cardinality() >= 0 else TorchDataset
    return kind(dataset._node, checks.flag("replicated", replicated))
