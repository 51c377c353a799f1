"""Training with Lightning, under the package name that `LIGHTNING` gives."""

import logging
import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from trainers import plans
from trainers.launching import kill, record
from trainers.torch_parts import linear, loader

from headrace import StateError

pl = import_module(os.environ.get("LIGHTNING", "lightning.pytorch"))
logging.disable(logging.INFO)


class Model(pl.LightningModule):
    asks_steps = False

    def __init__(self):
        super().__init__()
        self.linear, self.seen = linear(), []

    def training_step(self, batch):
        rows = torch.cat(batch) if isinstance(batch, list) else batch
        self.seen.append(rows.tolist())
        return plans.loss(self.linear, rows)

    def validation_step(self, batch):
        if isinstance(batch, tuple):
            record("validated", batch[0][batch[1]].tolist())

    def predict_step(self, batch):
        return batch.tolist()

    def configure_optimizers(self):
        if self.asks_steps:
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self):
        record("weight", self.linear.weight.item())


class Data(pl.LightningDataModule):
    def __init__(self, make):
        super().__init__()
        self.make = make

    def train_dataloader(self):
        return self.make()


class Killer(pl.Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.step:
            kill()


class Peeker(pl.Callback):
    def on_train_start(self, trainer, _):
        next(iter(trainer.train_dataloader))

    on_train_epoch_start = on_validation_end = on_train_start


def make_trainer(callbacks=(), **options):
    ranks = int(os.environ.get("WORLD_SIZE", "1"))
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(each, pl.callbacks.ModelCheckpoint) for each in callbacks)
    world = {"accelerator": "cpu", "devices": ranks, "strategy": "ddp" if ranks > 1 else "auto"}
    options = quiet | world | options
    return pl.Trainer(callbacks=list(callbacks), enable_checkpointing=saves, **options)


def validation():
    return plans.shuffled(29).batch(plans.BATCH).to_dataloader(pad=True)


def train(data, folder, every=None, killed=None, resume=False, **options):
    """Saves after `every` steps, or else after each epoch, and is killed after `killed` steps."""
    saver = pl.callbacks.ModelCheckpoint(
        folder, "saved", every_n_train_steps=every, enable_version_counter=False
    )
    trainer = make_trainer([saver, Killer(killed)], **options)
    trainer.fit(Model(), loader(**data), ckpt_path=f"{folder}/saved.ckpt" if resume else None)


def train_on_rows(size, remedy=False):
    """The DataLoader makes the batches, in two workers."""
    rows = plans.shuffled()
    if remedy:
        batches = rows.batch(size).to_dataloader(num_workers=2)
    else:
        batches = DataLoader(rows.to_torch(), size, num_workers=2)
    make_trainer(max_epochs=1).fit(Model(), batches)


def evaluate():
    trainer = make_trainer()
    trainer.validate(Model(), validation(), verbose=False)
    for rows in trainer.predict(Model(), plans.shuffled(25).batch(plans.BATCH).to_dataloader()):
        record("predicted", rows)


class Saver(pl.Callback):
    """Saves a checkpoint at each call of these hooks."""

    def __init__(self, folder, hooks):
        self.folder, self.saved, self.earlier = folder, [], 0
        for hook in hooks:
            setattr(self, hook, lambda trainer, *_, hook=hook: self.save(trainer, hook))

    def save(self, trainer, moment):
        # A checkpoint has no gradients, so ModelCheckpoint too waits for the optimizer's step.
        waits = trainer.accumulate_grad_batches > 1 and trainer.fit_loop._should_accumulate()
        if not trainer.sanity_checking and not waits:
            path = Path(self.folder, f"{len(self.saved)}.ckpt")
            trainer.save_checkpoint(path)
            self.saved.append((moment, self.earlier + len(trainer.lightning_module.seen), path))


def _fit(trainer, data, given, validate, path=None):
    model, others = Model(), {"val_dataloaders": validation()} if validate else {}
    model.asks_steps = given == "estimated"
    if given == "twice":
        trainer.callbacks.insert(0, Peeker())
        trainer.fit(model, same := loader(**data), same, ckpt_path=path)
    elif given == "module":
        trainer.fit(model, datamodule=Data(lambda: loader(**data)), ckpt_path=path)
    elif given == "list":
        trainer.fit(model, DataLoader(list(loader(**data)), batch_size=None), ckpt_path=path)
    elif given == "two":
        trainer.fit(model, [loader(**data), loader("known")], ckpt_path=path, **others)
    else:
        trainer.fit(model, loader(**data), ckpt_path=path, **others)
    return {"batches": model.seen, "weight": model.linear.weight.item()}


def _resume_each(saver, options, data, *how):
    """Where `to_torch` is refused before its first step, it does what the error says."""
    for moment, steps, path in saver.saved:
        trainer, refused = make_trainer(**options), False
        try:
            run = _fit(trainer, data, *how, path)
        except StateError as error:
            if "to_dataloader" not in str(error) or trainer.lightning_module.seen:
                raise
            run, refused = _fit(make_trainer(**options), data | {"route": "ours"}, *how, path), True
        record("resumed", {"moment": moment, "steps": steps, "refused": refused, **run})


def sweep(data, folder, hooks, given="loader", validate=False, **options):
    """One whole run, which saves at every call of `hooks`, and a run from each checkpoint."""
    saver = Saver(folder, hooks)
    record("unbroken", _fit(make_trainer([saver], **options), data, given, validate))
    _resume_each(saver, options, data, given, validate)


def extend(data, folder, stops, **options):
    """Shorter runs up to each of `stops`, each from the last, and a whole run from each of them.

    They save at the end of each epoch, and once more after `fit`.
    """
    saver, path = Saver(folder, ["on_train_epoch_end"]), None
    record("unbroken", _fit(make_trainer(**options), data, "loader", False))
    for stop in stops:
        trainer = make_trainer([saver], **options | stop)
        _fit(trainer, data, "loader", False, path)
        saver.save(trainer, "after fit")
        _, saver.earlier, path = saver.saved[-1]
    _resume_each(saver, options, data, "loader", False)


class Failing(pl.Callback):
    def __init__(self, hook, step):
        def fail(trainer, *_):
            if trainer.global_step == step:
                raise ZeroDivisionError

        setattr(self, hook, fail)


def fail(data, folder, hook, steps, **options):
    """For each of `steps`, a run that saves as `hook` raises there, and a whole run from there."""
    saver = Saver(folder, ["on_exception"])
    record("unbroken", _fit(make_trainer(**options), data, "loader", False))
    for step in steps:
        with suppress(ZeroDivisionError):
            _fit(make_trainer([saver, Failing(hook, step)], **options), data, "loader", False)
    _resume_each(saver, options, data, "loader", False)


def with_fabric(data, folder, epochs, killed=None, resume=False):
    ranks = int(os.environ["WORLD_SIZE"])
    fabric = import_module("lightning").Fabric(accelerator="cpu", devices=ranks, strategy="ddp")
    fabric.launch()
    model = linear()
    model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.1))
    own = loader(**data)
    batches = fabric.setup_dataloaders(own)
    state = {"model": model, "loader": own, "epoch": 0, "step": 0}
    if resume:
        fabric.load(f"{folder}/saved.ckpt", state)
    for epoch in range(state["epoch"], epochs):
        state["epoch"] = epoch
        for rows in batches:
            optimizer.zero_grad()
            fabric.backward(plans.loss(model, rows))
            optimizer.step()
            state["step"] += 1
            if state["step"] == killed:
                fabric.save(f"{folder}/saved.ckpt", state)
                kill()
    record("weight", model.weight.item())
