"""The callback that keeps a dataset at the epoch of `fit`, and at the step of a backup."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from keras.callbacks import BackupAndRestore, Callback, ProgbarLogger
from keras.src.utils import file_utils

from headrace._plan.epochs import named_run
from headrace.bridges._keras.epochs import Epochs

NOTES = "headrace.json"
"""In the backup's folder. It has what Keras does not save, and does not change during a fit."""


class FollowFit(Callback):  # type: ignore[misc]
    """Made after the other callbacks' `on_train_begin`, in which a backup is restored.

    `BackupAndRestore` saves an epoch and a step, but restores only the epoch. So after a backup in
    mid-epoch, Keras alone would train on the start of that epoch twice.
    """

    def __init__(self, epochs: Epochs, model: Any, callbacks: Sequence[Any]) -> None:
        super().__init__()
        self.set_model(model)
        self._epochs, self._begun, self._restored = epochs, False, False
        self._bars = {bar: bar.target for bar in callbacks if isinstance(bar, ProgbarLogger)}
        self._backups = [each for each in callbacks if isinstance(each, BackupAndRestore)]
        self._drawn = [each for each in epochs.node.random_states if each.drawn]
        # Each restores in turn, so the weights are those of the last.
        for backup in reversed(self._backups):
            if position := _read(backup._training_metadata_path):
                self._restore(backup, position)
                break

    def _restore(self, backup: Any, position: dict[str, int]) -> None:
        notes = _read(_notes_path(backup))
        by_step = notes.get("by_step", backup.save_freq != "epoch")
        # Batch 0 stands both for the start of an epoch and for the end of its first step.
        step = position.get("step", position["batch"] + 1 if position["batch"] or by_step else 0)
        if by_step != (backup.save_freq != "epoch"):
            # The notes are about to change, and this backup must keep its meaning.
            _write(backup._training_metadata_path, position | {"step": step})
        for random_state, seed in zip(self._drawn, notes.get("seeds", ()), strict=False):
            random_state.seed = seed
        self._epochs.first, self._restored = notes.get("first_epoch", 0), True
        backup.model._initial_epoch = self._epochs.seek(position["epoch"], step)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if not self._begun:
            self._begin(epoch)
        if epoch != self._epochs.epoch:
            self._epochs.seek(epoch)
        self._epoch = epoch
        for backup in self._backups:
            # Keras would label each backup in the first epoch of a resumed fit as of epoch 0.
            backup._current_epoch = epoch
        for bar, target in self._bars.items():
            bar.target = target  # With no known length, it would keep that of the first epoch.

    def _begin(self, epoch: int) -> None:
        self._begun = True
        if not (epoch or self._restored):
            self._epochs.first = self._epochs.first_untrained()
        for backup in self._backups:
            notes = {
                "first_epoch": self._epochs.first,
                "seeds": [random_state.seed for random_state in self._drawn],
                "by_step": backup.save_freq != "epoch",
            }
            if not self._restored or notes != _read(_notes_path(backup)):
                with suppress(FileExistsError):
                    file_utils.makedirs(backup.backup_dir)
                _write(_notes_path(backup), notes)

    def on_test_begin(self, logs: Any = None) -> None:
        iterator = getattr(self._model, "_eval_epoch_iterator", None)
        if iterator and isinstance(validation := iterator._enumerate_iterator, Epochs):
            validation.next_run = named_run(validation.node, self._epochs.first + self._epoch)

    def on_train_end(self, logs: Any = None) -> None:
        if self._restored:
            # Keras would start the model's next fit at the restored epoch too.
            self._model._initial_epoch = None


def _notes_path(backup: Any) -> str:
    return str(file_utils.join(backup.backup_dir, NOTES))


def _read(path: str) -> dict[str, Any]:
    if not file_utils.exists(path):
        return {}
    with file_utils.File(path, "r") as file:
        return dict(json.loads(file.read()))


def _write(path: str, values: dict[str, Any]) -> None:
    with file_utils.File(path, "w") as file:
        file.write(json.dumps(values))
