"""The methods of the Trainer that meet a dataset."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import transformers

from headrace._core.errors import ArgumentTypeError
from headrace.bridges.transformers._batches import Batches, is_ours
from headrace.bridges.transformers._evaluation import EvaluationBatches
from headrace.bridges.transformers._training import (
    Progress,
    TrainingBatches,
    last_complete,
    saves_on_signal,
)

if TYPE_CHECKING:
    from transformers import Trainer as _Base
else:
    _Base = object


class TrainerMixin(_Base):  # type: ignore[misc]
    """Lets a subclass of Hugging Face's `Trainer` take batched datasets. It must come first:

        class MyTrainer(TrainerMixin, transformers.Seq2SeqTrainer): ...

    The dataset's batch size is that over all devices. Other datasets go the usual way.
    """

    _checkpoint: str | None = None
    _training_batches: TrainingBatches | None = None
    _progress: Progress | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if transformers.Trainer in cls.__mro__[: cls.__mro__.index(TrainerMixin)]:
            raise ArgumentTypeError(
                f"TrainerMixin has no effect after the Trainer. Put it first in the bases of "
                f"{cls.__name__}"
            )

    def train(self, resume_from_checkpoint: Any = None, *others: Any, **options: Any) -> Any:
        checkpoint = resume_from_checkpoint
        if checkpoint is True and is_ours(self.train_dataset):
            checkpoint = last_complete(self.args.output_dir) or True
        with patch.multiple(self, _checkpoint=checkpoint or None):
            try:
                return super().train(checkpoint, *others, **options)
            finally:
                self._end_progress()

    def _end_progress(self) -> None:
        if self._progress:
            self._progress.restore_args()
            self.remove_callback(self._progress)
            self._progress = None

    def get_train_dataloader(self) -> Any:
        if not is_ours(self.train_dataset):
            return super().get_train_dataloader()
        self._training_batches = TrainingBatches(self, self.train_dataset)
        return self._training_batches

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        if not is_ours(data):
            return super().get_eval_dataloader(eval_dataset)
        return EvaluationBatches(self, data, "evaluation")

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not is_ours(test_dataset):
            return super().get_test_dataloader(test_dataset)
        return EvaluationBatches(self, test_dataset, "prediction")

    def num_examples(self, dataloader: Any) -> Any:
        ours = isinstance(dataloader, Batches)
        return dataloader.rows() if ours else super().num_examples(dataloader)

    def get_total_train_batch_size(self, args: Any) -> Any:
        if self._training_batches is None or not is_ours(self.train_dataset):
            return super().get_total_train_batch_size(args)
        return self._training_batches.batch_size * args.gradient_accumulation_steps

    def set_initial_training_values(self, args: Any, dataloader: Any, *others: Any) -> Any:
        self._end_progress()  # `auto_find_batch_size` starts over within one call of `train`.
        values = super().set_initial_training_values(args, dataloader, *others)
        if not isinstance(dataloader, TrainingBatches):
            return values
        epochs, per_epoch, *middle, max_steps = values
        self._progress = Progress(dataloader, self._checkpoint)
        self.callback_handler.callbacks.insert(0, self._progress)
        epochs, max_steps = self._progress.plan(epochs, per_epoch, max_steps)
        return epochs, per_epoch, *middle, max_steps

    def get_batch_samples(self, epoch_iterator: Iterator[Any], *others: Any, **options: Any) -> Any:
        if not self._progress:
            return super().get_batch_samples(epoch_iterator, *others, **options)
        self._progress.before_step()
        batches, labels = super().get_batch_samples(epoch_iterator, *others, **options)
        return self._progress.group(batches), labels

    def evaluation_loop(self, dataloader: Any, *others: Any, **options: Any) -> Any:
        loop = partial(super().evaluation_loop, dataloader, *others, **options)
        return dataloader.evaluate(loop) if isinstance(dataloader, EvaluationBatches) else loop()

    def _save_rng_state(self, output_dir: str) -> None:
        """Comes just before trainer_state.json, which makes a checkpoint complete."""
        super()._save_rng_state(output_dir)
        if not self._progress:
            return
        self._progress.save(output_dir, self.state.global_step, self.control.should_epoch_stop)
        # That file must wait for every rank's random state. On a signal, a rank may save alone.
        if not saves_on_signal(self.args):
            self.accelerator.wait_for_everyone()


class Trainer(TrainerMixin, transformers.Trainer):  # type: ignore[misc]
    """Hugging Face's `Trainer`, which also takes batched datasets, and resumes them exactly.

    Batches are dicts, and their size is the total over all devices, so
    `per_device_train_batch_size` is not used. An unknown or endless length needs `max_steps`.
    `evaluate` and `predict` read epoch 0, and count each row once.

    No collator is needed. A `data_collator` gets this rank's rows as a list of dicts of tensors. A
    loader from `to_dataloader` works too, and its `collate_fn` then replaces the collator. A
    checkpoint with no position, as from `save_only_model`, is refused, unless
    `ignore_data_skip=True` restarts its epoch.
    """
