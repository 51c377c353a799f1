"""The class-folder job as each framework's tensors, beside its own rate as NumPy arrays."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import Job, Speed, labelled_rows, race

EPOCHS = 5
"""In a round, since one is over in less than a tenth of a second."""
FEEDERS = {
    "tensorflow": "TFEpochIterator",
    "torch": "TorchEpochIterator",
    "jax": "JAXEpochIterator",
}


def epochs(job: Job) -> Iterator[Any]:
    for _ in range(EPOCHS):
        yield from job()


def as_fit_takes_it(ds: hr.Dataset, framework: str) -> Job:
    """All that `fit` does to a batch before the model gets it."""
    feeder = getattr(import_module(f"keras.src.backend.{framework}.trainer"), FEEDERS[framework])
    options = {}
    if framework == "tensorflow":
        options["distribute_strategy"] = import_module(framework).distribute.get_strategy()
    job: Job = feeder(x=ds.to_keras(), **options)._get_iterator
    return job


def measure_in(framework: str, folder: Path, batch: int) -> list[Speed]:
    os.environ["KERAS_BACKEND"] = framework
    tables = hr.table_dataset_from_directory(folder, batch_size=batch, seed=0)
    files, ds = len(tables.file_paths), tables.prefetch(2)
    tensors = getattr(ds, f"to_{framework}")()

    def speed(way: str, job: Job) -> Speed:
        def finished() -> Iterator[Any]:
            # JAX hands out an array before its copy is done.
            wait = import_module("jax").block_until_ready
            return map(wait, job())

        rates = race(
            partial(epochs, finished if framework == "jax" else job),
            {"as NumPy arrays": partial(epochs, lambda: ds)},
            amount=EPOCHS * files,
            content=labelled_rows,
        )
        return Speed(f"The class-folder job through {way}", "files", *rates, reach=0.8, aim=0.95)

    return [
        speed(f"`to_{framework}`", lambda: tensors),
        speed(f"`to_keras`, on its `{framework}` backend", as_fit_takes_it(ds, framework)),
    ]


def measure() -> Iterator[Speed]:
    # Here, so that the processes below do not import the peers of that benchmark.
    from benchmarks.cases.class_folders import BATCH, write

    folder = generated("class-folders", write)
    for framework in FEEDERS:
        # Keras has one backend for each process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield from process.submit(measure_in, framework, folder, BATCH).result()
