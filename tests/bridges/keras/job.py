"""A training job that kills itself. Its one argument is a JSON object of `main`'s options."""

import json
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
    model, told = recording(), Told()
    steps = 4 if ds.cardinality() == hr.INFINITE_CARDINALITY else None
    model.fit(
        ds.to_keras(), epochs=4, steps_per_epoch=steps, callbacks=[told, *callbacks], verbose=0
    )
    weights = np.concatenate([each.ravel() for each in model.get_weights()])
    print(json.dumps({"epochs": told.epochs, "weights": weights.tolist()}), flush=True)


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
    main(**json.loads(sys.argv[1]))
