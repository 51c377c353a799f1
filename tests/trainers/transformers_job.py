"""A small job for Hugging Face's Trainer, for tests in this process and for `launching`."""

import numpy as np
import torch
import transformers
from trainers.launching import kill, record

import headrace as hr
from headrace.bridges.transformers import Trainer

MADE = []
"""The rows that this process has made."""


def row(index):
    """Rows differ in their number of labels, so a mean over slices is not that of the batch."""
    MADE.append(int(index))
    tokens = (index * np.arange(1, 5) + index // 7) % 7
    labels = np.where(np.arange(4) <= index % 4, (tokens + 1) % 7, -100)
    return {"index": index, "input_ids": tokens, "labels": labels, "unused": "text"}


def dataset(kind, rows=52, size=6):
    numbers = hr.Dataset.range(rows)
    if kind == "known":
        return numbers.global_shuffle(seed=1).map(row).batch(size)
    if kind == "endless":
        return numbers.global_shuffle(seed=1).repeat().map(row).batch(size)
    if kind == "ordered":
        return numbers.map(row).batch(size)
    if kind == "lanes":
        shuffled = numbers.shuffle(8, seed=1)
        return hr.Dataset.from_lanes(6, lambda at: shuffled.partition(6, at).map(row).batch(1))
    # The shuffle decides how many rows pass, so each epoch has its own length.
    some = numbers.shuffle(rows, seed=3).take(rows // 2).filter(lambda index: index % 3 > 0)
    return (
        some.flat_map(lambda index: hr.Dataset.range(2 * index, 2 * index + 2))
        .map(row)
        .batch(size, drop_remainder=True)
    )


class Model(torch.nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.dropout = torch.nn.Embedding(7, 7), torch.nn.Dropout(dropout)
        self.seen = []

    def forward(self, index, input_ids, labels, **options):
        if self.training:
            self.seen.append(index.tolist())
        logits = self.dropout(self.table(input_ids))
        total = torch.nn.functional.cross_entropy(logits.mT, labels, reduction="sum")
        count = options.get("num_items_in_batch", (labels != -100).sum())
        return {"loss": total / count, "logits": logits, "index": index}


class RowModel(Model):
    """Without `**options`, the Trainer takes its loss for a mean over rows."""

    def forward(self, index, input_ids, labels):
        return {"loss": (self.table(input_ids).mean((1, 2)) * index).mean(), "index": index}


class At(transformers.TrainerCallback):
    """Calls `act(control)` at each such event, or only at one step."""

    def __init__(self, event, step, act):
        def hear(args, state, control, **_):
            if step in (None, state.global_step):
                act(control)

        setattr(self, event, hear)


def arguments(folder, kind=transformers.TrainingArguments, **options):
    usual = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "learning_rate": 0.05}
    usual |= {
        "logging_steps": 1,
        "save_steps": 1,
        "label_names": ["labels"],
        "optim": "adamw_torch",
    }
    return kind(str(folder), **usual | options)


def steps(trainer):
    logs = [log for log in trainer.state.log_history if "loss" in log]
    return [[log["step"], log["epoch"], log["learning_rate"]] for log in logs]


def train(folder, kind, rows=52, resume=None, kill_at=None, **options):
    # With several processes on a CPU, transformers 4 loads the optimizer to a device "cpu:0".
    torch.serialization.register_package(99, lambda _: None, lambda storage, _: storage)
    model = Model()
    trainer = Trainer(model, arguments(folder, **options), train_dataset=dataset(kind, rows))

    def report(_=None):
        record("batches", model.seen)
        record("made", MADE)

    if kill_at:
        trainer.add_callback(At("on_save", kill_at, report))
        trainer.add_callback(At("on_save", kill_at, lambda _: kill()))
    trainer.train(resume)
    report()
    record("weights", model.table.weight.flatten().tolist())
    record("steps", steps(trainer))


def evaluation(folder, kind, rows, by_rows=False, tensor_parallel=1, **options):
    model = RowModel() if by_rows else Model()
    seen = []

    def metrics(found, compute_result=True):
        seen.extend((found.predictions if by_rows else found.predictions[-1]).tolist())
        return {"rows": list(seen)} if compute_result else {}

    trainer = Trainer(model, arguments(folder, **options), compute_metrics=metrics)
    model._tp_size = tensor_parallel
    data = dataset(kind, rows)
    found = trainer.evaluate(data)
    made = list(MADE)
    labels = trainer.predict(data).label_ids
    return {"loss": found["eval_loss"], "rows": found["eval_rows"], "labels": labels.tolist()}, made


def evaluate(folder, cases):
    for case in cases:
        MADE.clear()
        found, made = evaluation(folder, **case)
        record("found", found)
        record("made", made)
