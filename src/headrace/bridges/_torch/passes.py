"""One pass of a loader, with or without workers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import torch
from torch.utils.data import DataLoader

from headrace._ops.ranks.handover import repeats_work
from headrace._plan.cursor import unrepeatable
from headrace._plan.epochs import named_run
from headrace._plan.iterator import DatasetIterator
from headrace._plan.node import Node
from headrace._plan.random_state import key_of
from headrace._plan.ranks import State
from headrace._plan.walks import walk
from headrace.bridges._torch.dataset import WorkerDataset
from headrace.bridges._torch.devices import Mover
from headrace.bridges._torch.epochs import Epochs, Start
from headrace.bridges._torch.progress import Checkpoint, History, Progress
from headrace.bridges._torch.ranks import RankWorker, resumed
from headrace.bridges._torch.reader import ReadOnce
from headrace.bridges._torch.tensors import tensors_of

Step = tuple[Any, Callable[[], State]]
"""A batch, and what gives the state after it."""
Collate = Callable[[Any], Any]


def unchanged(batch: Any) -> Any:
    return batch


def steps_here(node: Node, start: Checkpoint, check_files: bool, collate: Collate) -> _Steps:
    node = RankWorker(node, 1, 0)
    elements = DatasetIterator(node, named_run(node, start.epoch), at=start.position())
    if start.states:
        elements.load_state_dict(start.states, check_files=check_files)
    return _Steps(elements, collate)


def steps_in_workers(
    loader: Any, rank: int, node: Node, start: Checkpoint, check_files: bool, collate: Collate
) -> Iterator[Step]:
    seeds = [[random_state.seed, start.epoch] for random_state in node.random_states]
    position = start.position()
    if start.states:
        seeds, position = resumed(node, start.states, check_files)
    # Without a generator of its own it would draw from the model's, which a resume shifts.
    seed = key_of(torch.initial_seed(), rank, start.epoch, start.step)
    generator = torch.Generator().manual_seed(seed)
    names = ["worker_init_fn", "multiprocessing_context", "prefetch_factor"]

    def started(dataset: Any, count: int, **changes: Any) -> Iterator[Any]:
        options = {name: getattr(loader, name) for name in names} | {"generator": generator}
        options |= changes
        workers: Iterable[Any] = DataLoader(
            dataset, None, num_workers=count, collate_fn=unchanged, **options
        )
        return iter(workers)

    count, begin = loader.num_workers, (seeds, [position, check_files], False)
    if count > 1 and repeats_work(node):
        if collate is not unchanged or any(stage.functions() for stage in walk(node)):
            return ReadOnce(loader, node, begin, collate, started)
        count = 1  # Its threads do all that there is to do.
    workers = started(_Stateful(node, loader.dataset.trials, begin, collate), count)
    return map(lambda made: (made[0], made[1].copy), workers)  # noqa: C417


class _Steps:
    def __init__(self, elements: DatasetIterator, collate: Collate) -> None:
        self._elements, self._collate = elements, collate

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Step:
        return self._collate(tensors_of(next(self._elements))), self._elements._mark()

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not finalizing():  # The modules that closing needs may be torn down.
            self._elements.close()  # The marks keep it alive.


class _Stateful(WorkerDataset):
    """Each batch with the state after it, which tells where all the workers are."""

    def __init__(self, node: Node, epochs: Epochs, start: Start, collate: Collate) -> None:
        super().__init__(node, epochs)
        self._start, self._collate = start, collate

    def __iter__(self) -> Iterator[tuple[Any, State]]:
        elements = self._elements(*self._start)
        state = dict if unrepeatable(self._node) else elements.state_dict
        return map(lambda b: (self._collate(tensors_of(b)), state()), elements)  # noqa: C417


class LoaderIterator:
    """An error leaves it usable, which a generator would not be."""

    def __init__(
        self,
        open_steps: Callable[[], Iterator[Step]],
        progress: Progress,
        history: History,
        publish: Callable[[State], None] | None,
        mover: Mover,
        looks_ahead: bool,
    ) -> None:
        self._open, self._progress, self._publish = open_steps, progress, publish
        self._history, self._mover = history, mover
        self._steps: Iterator[Step] | None = None
        self._thread = ThreadPoolExecutor(1, "headrace-loader") if mover or looks_ahead else None
        self._ahead: Future[Step | None] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        progress = self._progress
        self._history.move_to(progress)
        if self._steps is None:
            self._steps = iter(()) if progress.start.ended else self._open()
        if (step := self._read_ahead() if self._thread else next(self._steps, None)) is None:
            progress.ended, progress.is_open = True, False
            raise StopIteration
        # One batch alone is a peek, whose iterator a script may well keep.
        progress.is_open |= progress.steps > progress.start.step
        progress.steps += 1
        progress.states.append(step[1])
        if self._publish:
            self._publish(step[1]())
        return step[0]

    def _read_ahead(self) -> Step | None:
        assert self._thread is not None
        read = partial(self._thread.submit, _moved, self._steps, self._mover)
        ready = self._ahead = self._ahead or read()
        ready.exception()  # Ctrl-C during this wait must leave the batch for the next call.
        self._ahead = None
        if (step := ready.result()) is not None:
            self._ahead = read()
            self._mover.hand_over(step[0])
        return step

    def __del__(self) -> None:
        self._progress.is_open = False

    def is_at_end(self, length: int) -> bool:
        """For one that looks ahead, after a batch. With an unknown length it waits for the next."""
        if length >= 0:
            return self._progress.steps == length
        assert self._ahead is not None
        return not self._ahead.exception() and self._ahead.result() is None


def _moved(steps: Any, mover: Mover) -> Step | None:
    step: Step | None = next(steps, None)
    return (mover.move(step[0]), step[1]) if step and mover else step
