"""Runs of a training job, each in its own process. An argument has `main`'s options as JSON."""

import json
import multiprocessing
import os
import signal
import sys

if os.environ["KERAS_BACKEND"] != "tensorflow":
    sys.modules["tensorflow"] = None  # Keras imports it on any backend if it can, which is slow.

import keras
import numpy as np
from recording import KINDS, Told, X, recording

import headrace as hr


def for_ranks():
    """Two ranks and three divide each batch evenly, so their mean gradient is the same."""
    rows = hr.Dataset.from_tensor_slices((X[:18], 2 * X[:18]))
    return rows.global_shuffle(seed=1).batch(6)


class Kill(keras.callbacks.Callback):
    """After a step of an epoch, or at the epoch's end if the step is None."""

    def __init__(self, epoch, step, wait):
        self.place, self.wait = (epoch, step), wait

    def on_epoch_begin(self, epoch, logs):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs):
        if (self.epoch, batch) == self.place:
            self.wait()
            os.kill(os.getpid(), signal.SIGKILL)

    def on_epoch_end(self, epoch, logs):
        self.on_train_batch_end(None, logs)


def join(rank, world_size, port):
    """Gives the function that waits for all ranks."""
    if keras.backend.backend() == "torch":
        import torch.distributed as dist

        dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=world_size)
        return dist.barrier
    import jax
    from jax.experimental.multihost_utils import sync_global_devices

    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, world_size, rank, coordinator_bind_address=address)
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    return lambda: sync_global_devices("all")


def fit(ds, *callbacks):
    model, told, made = recording(), Told(), []
    steps = 4 if ds.cardinality() == hr.INFINITE_CARDINALITY else None
    # Keras adds up the ranks' metrics, so only this shows the rows of each.
    ds = ds.map(lambda x, y: made.append(x.ravel().tolist()) or (x, y))
    options = {"epochs": 4, "steps_per_epoch": steps, "verbose": 0}
    model.fit(ds.to_keras(), callbacks=[told, *callbacks], **options)
    weights = np.concatenate([each.ravel() for each in model.get_weights()]).tolist()
    print(json.dumps({"epochs": told.epochs, "made": made, "weights": weights}), flush=True)


def main(kind, folder=None, save_freq="epoch", kill=None, ranks=None):
    """Prints the result of a fit with backups, and then of an unbroken one if it is alone."""
    make = for_ranks if kind == "for_ranks" else KINDS[kind]
    wait = join(*ranks) if ranks else lambda: None
    if folder:
        backup = keras.callbacks.BackupAndRestore(folder, save_freq)
        ds = make().for_rank(*ranks[:2]) if ranks else make()
        fit(ds, backup, *([Kill(*kill, wait)] if kill else []))
    if not ranks:
        fit(make())
    wait()


if __name__ == "__main__":
    *killed, last = map(json.loads, sys.argv[1:])
    for options in killed:
        # A fork has seen no model and no data, and spares the import of Keras.
        process = multiprocessing.get_context("fork").Process(target=main, kwargs=options)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    main(**last)
