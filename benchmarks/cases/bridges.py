"""The class-folder job as each framework's tensors, beside its own rate as NumPy arrays."""

import os
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    Job,
    apart,
    labelled_rows,
    race,
    reading,
)
from benchmarks.rows import Row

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


def measure_in(framework: str, folder: Path, batch: int) -> list[Row]:
    os.environ["KERAS_BACKEND"] = framework
    tables = hr.table_dataset_from_directory(folder, batch_size=batch, seed=0)
    files, ds = len(tables.file_paths), tables.prefetch(2)
    tensors = getattr(ds, f"to_{framework}")()

    def speed(name: str, way: str, job: Job) -> Row:
        def finished() -> Iterator[Any]:
            # JAX hands out an array before its copy is done.
            wait = import_module("jax").block_until_ready
            return map(wait, job())

        result = race(
            partial(epochs, finished if framework == "jax" else job),
            {"as NumPy arrays": partial(epochs, lambda: ds)},
            EPOCHS * files,
            "files",
            content=labelled_rows,
            bare=reading(folder, times=EPOCHS),
        )
        return result.row(name, f"The class-folder job through {way}", reach=0.8, aim=0.95)

    keras = as_fit_takes_it(ds, framework)
    return [
        speed(f"to_{framework}", f"`to_{framework}`", lambda: tensors),
        speed(f"to_keras on {framework}", f"`to_keras`, on its `{framework}` backend", keras),
    ]


def measure() -> Iterator[Row]:
    # Here, so that the processes below do not import the peers of that benchmark.
    from benchmarks.cases.class_folders import BATCH, write

    folder = generated("class-folders", write)
    for framework in FEEDERS:
        # Keras has one backend for each process.
        yield from apart(measure_in, framework, folder, BATCH)
