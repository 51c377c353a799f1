"""The position in the training data, and how a checkpoint keeps it.

The Trainer works out its place from `global_step`, which holds only for epochs of one known length,
and reaches it by making batches again. So it is told to skip nothing, and takes each pass as it
comes, while the epoch and the step in it are counted here.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import ExitStack
from copy import copy
from pathlib import Path
from typing import Any
from unittest.mock import patch

from transformers import TrainerCallback
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, has_length

from headrace._core.errors import StateError
from headrace._plan.cursor import unrepeatable
from headrace._storage.atomic import AtomicWrite
from headrace.bridges._torch.callers import caller
from headrace.bridges.transformers._batches import Batches

STATE_NAME = "headrace_state.json"


class TrainingBatches(Batches):
    def __init__(self, trainer: Any, data: Any) -> None:
        super().__init__(trainer, data, "training", each_row=False)
        self.length = len(self) if has_length(self) else None
        self.go_to(0)

    def go_to(self, epoch: int, step: int = 0) -> None:
        """Says where the next pass starts. The loader has the state for a step after the first."""
        self.epoch, self.step = self._start = epoch, step

    def __iter__(self) -> Iterator[Any]:
        if caller("CallbackHandler.call_event"):  # A callback's peek must not move the training.
            (other := copy(self.loader)).set_epoch(self.epoch)
            return map(self.inputs, other)
        self.epoch, self.step = self._start
        self._start = self.epoch + 1, 0
        return self._rest(self.read(self.epoch))

    def _rest(self, batches: Iterator[Any]) -> Iterator[Any]:
        first = self.step
        for batch in batches:
            self.step += 1
            if self.step == self.length:
                next(batches, None)  # The Trainer would stop short of the end, which seals a cache.
            yield self.inputs(batch)
        if self.step == first > 0:
            # The checkpoint had the epoch's last batch, and the Trainer stops at an empty pass.
            yield from self


class Progress(TrainerCallback):  # type: ignore[misc]
    """Follows one call of `train`. It is the first callback, so the others see its changes."""

    def __init__(self, batches: TrainingBatches, checkpoint: str | None) -> None:
        self.batches, self._args = batches, batches.trainer.args
        self._length = batches.length
        self._has_position = self._args.should_save and not unrepeatable(batches.node)
        self._changed_args = ExitStack()
        self._before_step: dict[str, Any] | None = None
        self._saved: dict[str, Any] | None = None
        self._shift = 0
        """How many more optimizer steps the earlier epochs had than they would have now."""
        self._resumes = checkpoint is not None
        if checkpoint is not None and not self._args.ignore_data_skip:
            self._saved = _read(checkpoint)

    def plan(self, epochs: int, per_epoch: int, max_steps: int) -> tuple[int, int]:
        """The Trainer's count of epochs and of steps, such that it runs just what is left."""
        self._per_epoch = per_epoch
        self._change_args(ignore_data_skip=True)
        if not self._saved:
            return epochs, max_steps
        done, epoch = self._saved["global_step"], self._saved["loader"]["epoch"]
        if self._length is not None:
            left = max(self._length - self._saved["loader"]["step"], 0)
            left *= not _is_over(self._saved)
            self._shift = self._saved["shift"]
            if per_epoch != self._saved["steps_per_epoch"]:
                # Another world size can keep or drop the last batch, and accumulation can change.
                steps_left = -(-left // self._args.gradient_accumulation_steps)
                self._shift = done + steps_left - (epoch + 1) * per_epoch
            if self._args.max_steps > 0:
                epochs = -(-(max_steps - self._shift) // per_epoch)
            else:
                max_steps += self._shift
            epochs += done // per_epoch - epoch - (not left)
        return (epochs if done < max_steps else done // per_epoch), max_steps

    def _change_args(self, **values: Any) -> None:
        self._changed_args.enter_context(patch.multiple(self._args, **values))

    def restore_args(self) -> None:
        self._changed_args.close()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.restore_args()
        if not self._saved:
            self.batches.go_to(int(state.epoch or 0) if self._resumes else 0)
            return
        position = self._saved["loader"]
        self.batches.loader.load_state_dict(position)
        if _is_over(self._saved):
            self.batches.go_to(position["epoch"] + 1)
        else:
            self.batches.go_to(position["epoch"], position["step"])

    def before_step(self) -> None:
        """A checkpoint in the middle of a step must resume at the first of that step's batches."""
        args = self._args
        may_be_cut = args.gradient_accumulation_steps > 1 and args.save_strategy != "no"
        if self._has_position and (may_be_cut or saves_on_signal(args)):
            self._before_step = self.batches.loader.state_dict()

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self._taken = 0

    def group(self, batches: list[Any]) -> list[Any]:
        """Takes the batches of one optimizer step."""
        self._taken += len(batches)
        if 0 < len(batches) < self._args.gradient_accumulation_steps:
            return _ShortGroup(batches, self, self._taken)
        if not batches:
            self._before_step = None
        return batches

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        self.restore_args()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._before_step = None
        length = self._length or args.max_steps * args.gradient_accumulation_steps
        state.epoch = self.batches.epoch + self.batches.step / length

    def save(self, folder: str, global_step: int, epoch_stopped: bool) -> None:
        if not self._has_position:
            return
        saved = {
            "loader": self._before_step or self.batches.loader.state_dict(),
            "global_step": global_step,
            "epoch_stopped": epoch_stopped,
            "steps_per_epoch": self._per_epoch,
            "shift": self._shift,
        }
        with AtomicWrite(str(Path(folder, STATE_NAME))) as file:
            file.write(json.dumps(saved).encode())


class _ShortGroup(list[Any]):
    """Makes the Trainer step after the last of these batches.

    In transformers 4 it steps only where its count of batches is a multiple of the accumulation
    steps, or at a known length. It would carry these gradients into the next epoch.
    """

    def __init__(self, batches: list[Any], progress: Progress, count: int) -> None:
        super().__init__(batches)
        self._progress, self._count = progress, count

    def __iter__(self) -> Iterator[Any]:
        yield from self[:-1]
        # The first batch must also be at a multiple, or `on_step_begin` is not called.
        self._progress._change_args(gradient_accumulation_steps=self._count if self[1:] else 1)
        yield self[-1]


def _is_over(saved: dict[str, Any]) -> bool:
    return bool(saved["epoch_stopped"] or saved["loader"]["ended"])


def saves_on_signal(args: Any) -> bool:
    return bool(getattr(args, "enable_jit_checkpoint", False))


def last_complete(output_dir: str) -> str | None:
    """The Trainer takes the newest checkpoint, even if a kill left it half written."""
    folders = Path(output_dir).glob(f"{PREFIX_CHECKPOINT_DIR}-*")
    steps = {int(end): at for at in folders if (end := at.name.partition("-")[2]).isdecimal()}
    newest_first = (steps[step] for step in sorted(steps, reverse=True))
    return next((str(at) for at in newest_first if _json(at / TRAINER_STATE_NAME)), None)


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def _read(checkpoint: str) -> dict[str, Any]:
    folder = Path(checkpoint)
    saved: dict[str, Any] | None = _json(folder / STATE_NAME)
    if not saved or saved["global_step"] != _json(folder / TRAINER_STATE_NAME)["global_step"]:
        raise StateError(
            f"{checkpoint} has no position in the data: {STATE_NAME} is missing, damaged or of "
            "another step. To resume at the start of its epoch, pass ignore_data_skip=True to "
            "TrainingArguments"
        )
    return saved
