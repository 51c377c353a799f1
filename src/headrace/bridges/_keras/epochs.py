"""Which batches of a dataset make up each epoch of Keras."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from headrace._core.errors import StateError
from headrace._plan.epochs import named_run, next_run, resumed_run
from headrace._plan.indices import EVERY
from headrace._plan.iterator import DatasetIterator
from headrace._plan.node import UNKNOWN, Node
from headrace._plan.protocol import ALL
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.walks import shown_length
from headrace.bridges._keras.adapter import UNKNOWN_KERAS

Steps = Iterator[tuple[int, int, Iterator[Any]]]
"""For each call of the model: its first step, its last step, and where to take their batches."""

_trained: weakref.WeakKeyDictionary[RandomState, int] = weakref.WeakKeyDictionary()
"""The epoch after the last that `fit` has had of each random stage. Other passes do not count, or a
look at the data would set a run apart from one that starts at an `initial_epoch`."""


class Epochs:
    """Takes the place of `EpochIterator._enumerate_iterator`: a call gives the steps of an epoch.

    Without `steps_per_epoch`, an epoch of Keras is a pass over the dataset. With it, an epoch
    continues where the last one stopped, and the epoch after the end of a pass starts a new one.
    """

    def __init__(self, owner: Any, in_fit: bool) -> None:
        # A cycle would keep the pipeline's threads alive after Keras is done.
        self._owner = weakref.proxy(owner)
        self._in_fit = in_fit
        self.node: Node = owner.data_adapter.node
        self._length = shown_length(self.node)
        self._limit: int = owner.steps_per_epoch or ALL
        self._together: int = owner.steps_per_execution
        self._stride = -(-self._limit // self._together) * self._together
        """The batches of a full epoch. Keras rounds the steps up to whole executions."""

        self.first = 0
        """The dataset's epoch that is pass 0."""
        self.epoch: int | None = None
        """The epoch of `fit` that comes next, once `seek` has been called."""
        self.next_run: Run | None = None
        """For the next pass outside training, if it is not to be the dataset's next epoch."""
        self._pass = self._taken = self._step = 0
        self._begun = False
        """Whether an epoch has been trained on since `seek`."""
        self._batches: Iterator[Any] = iter(())
        self._peeked: list[Any] | None = None
        """None unless the pass is one whose end is found by looking at the next batch."""

    def first_untrained(self) -> int:
        return max((_trained.get(each, 0) for each in self.node.random_states), default=0)

    def seek(self, epoch: int, step: int = 0) -> int:
        """Goes to a step of `fit`. Returns its epoch, or the next if no step of that is left."""
        if step >= self._limit:
            epoch, step = epoch + 1, 0
        self._pass, before = (epoch, 0) if self._limit == ALL else (0, epoch)
        while True:
            self._open(self._training_run(), before * self._stride + step)
            if not self._taken or self._has_more():
                break
            held = self._epochs_in_pass()
            if held > before:
                epoch, step, before = epoch + bool(step), 0, held
            self._pass, before = self._pass + 1, before - held
        self.epoch, self._step, self._begun = epoch, step, False
        return epoch

    def __call__(self) -> Steps:
        return self._single_pass() if self.epoch is None else self._training_epoch(self.epoch)

    def _training_epoch(self, epoch: int) -> Steps:
        if self._begun and (self._limit == ALL or not self._has_more()):
            self._pass += 1
            self._open(self._training_run(), 0)
        _trained.update(dict.fromkeys(self.node.random_states, self.first + self._pass + 1))
        steps = self._steps(self._batches, self._step)
        self.epoch, self._step, self._begun = epoch + 1, 0, True
        return steps

    def _single_pass(self) -> Steps:
        """For `evaluate` and `predict`, and for the one batch on which Keras builds a model."""
        if self.next_run is None:
            self.next_run = named_run(self.node, 0) if self._in_fit else _counted_run(self.node)
        self._open(self.next_run, 0)
        steps = self._steps(self._batches, 0)
        yield from islice(steps, 1)
        # Keras wants more than one batch, so it is not building, and the epoch is used up.
        self.next_run = None
        if self._in_fit:
            raise StateError(UNKNOWN_KERAS)
        yield from steps

    def _steps(self, batches: Iterator[Any], start: int) -> Steps:
        together, step = self._together, start
        end = start + self._length - self._taken if self._length >= 0 else ALL
        while step < self._limit and self._has_more():
            peeked = self._peeked
            self._taken += together
            yield step, step + together - 1, chain([peeked.pop()], batches) if peeked else batches
            step += together
        if step >= end:
            next(batches, None)  # Keras would stop short of the end, which seals a cache.
        if min(step, end) < self._limit < ALL:
            warnings.warn(
                f"Your input ran out of data before the {self._limit} steps that were asked for. "
                "Call repeat() before to_keras(), or ask for fewer",
                stacklevel=2,
            )

    def _open(self, run: Run, skip: int) -> None:
        node = self.node.select(EVERY.moved(skip)) if skip else self.node
        self._batches, self._taken = self._owner.data_adapter.open(self._owner, node, run), skip
        # On TensorFlow, Keras 3.12 changes the model in a single step that finds no batch. Several
        # steps at once do not, and can read inside the graph if they get the iterator itself.
        peeks = self._length == UNKNOWN and (skip or self._limit < ALL or self._together == 1)
        self._peeked = [] if peeks else None

    def _has_more(self) -> bool:
        """True too where it is left to Keras to find the end."""
        if self._peeked is None:
            return self._length < 0 or self._taken < self._length
        self._peeked = self._peeked or list(islice(self._batches, 1))
        return bool(self._peeked)

    def _training_run(self) -> Run:
        # As after a state is loaded, the dataset's next iterator has the epoch after this one.
        return resumed_run(self.node, named_run(self.node, self.first + self._pass).seeds)

    def _epochs_in_pass(self) -> int:
        if self._limit == ALL:
            return 1
        if (length := self._length) == UNKNOWN:
            length = sum(1 for _ in DatasetIterator(self.node, self._training_run()))
        return max(-(-length // self._stride), 1)


def _counted_run(node: Node) -> Run:
    """Keras breaks a pass off on all ranks alike, so that puts none of them an epoch ahead."""
    run = next_run(node)
    return run if run.counted and run.counted.out_of_step else replace(run, counted=None)
