"""Evaluation in which each row counts once.

All ranks must take every step, so the loader pads. The padding is cut off again before the model
sees it. A rank that is left with nothing runs one borrowed row, whose results are not gathered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from accelerate.utils import gather_object, recursively_apply

from headrace.bridges.transformers._batches import Batches


class EvaluationBatches(Batches):
    def __init__(self, trainer: Any, data: Any, purpose: str) -> None:
        super().__init__(trainer, data, purpose, each_row=True)
        self._accelerator = trainer.accelerator
        self._own_rows = self._step_rows = self._all_rows = 0
        self._labels: Any = None
        self._loss_is_next = False
        if trainer.args.batch_eval_metrics:
            self._accelerator.prepare(self.loader)  # So that it tells which batch is the last.

    def __iter__(self) -> Iterator[Any]:
        first_replica = self.trainer.args.process_index % self.replicas == 0
        for batch, rows in self.read(0):
            self._own_rows = rows * first_replica
            yield self.inputs(batch)

    def evaluate(self, loop: Callable[[], Any]) -> Any:
        """Runs the Trainer's loop. Subclasses replace these methods, so the object is changed."""
        trainer, self._all_rows = self.trainer, 0
        with patch.multiple(
            trainer,
            prediction_step=partial(self._step, trainer.prediction_step),
            _get_num_items_in_batch=partial(self._count, trainer._get_num_items_in_batch),
            gather_function=self._gather,
        ):
            return loop()._replace(num_samples=self._all_rows)

    def _count(self, count: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Counts labels as if all ranks had this one's, so that its loss is the mean of its own."""
        args = self.trainer.args
        with patch.multiple(args, average_tokens_across_devices=False):
            self._labels = count(*arguments, **options)
        if self._labels is None or not args.average_tokens_across_devices:
            return self._labels
        # One process with several GPUs has no other ranks, and splits its labels in its own way.
        return self._labels * args.world_size if args.n_gpu <= 1 else count(*arguments, **options)

    def _step(self, step: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """The Trainer's step, with the loss of the whole global batch in place of the slice's."""
        self._labels = None
        loss, *outputs = step(*arguments, **options)
        weight = self._own_rows
        if weight and self._labels is not None:
            weight = self._labels.flatten()[0].item()
        total = float(loss) * weight if weight and loss is not None else 0.0
        own = torch.tensor([[self._own_rows, weight, total]], device=self._accelerator.device)
        rows, weights, totals = self._accelerator.gather(own).sum(0)
        self._step_rows = int(rows)
        self._all_rows += self._step_rows
        self._loss_is_next = loss is not None
        return (totals / weights if self._loss_is_next else None), *outputs

    def _gather(self, value: Any) -> Any:
        if self._loss_is_next:
            self._loss_is_next = False
            return value[:1].repeat(self._step_rows)
        if self.trainer.args.eval_use_gather_object and isinstance(value, list):
            return gather_object(value if self._own_rows else [])
        return recursively_apply(self._gather_rows, value)

    def _gather_rows(self, tensor: Any) -> Any:
        if self._accelerator.num_processes == 1:
            return tensor
        tensor = torch.atleast_1d(tensor)
        own = torch.tensor([len(tensor) if self._own_rows else 0], device=tensor.device)
        counts = self._accelerator.gather(own).tolist()
        parts = self._accelerator.gather(self._accelerator.pad_across_processes(tensor, dim=0))
        parts = parts.unflatten(0, (len(counts), -1))
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
