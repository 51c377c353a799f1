"""The class-folder job as each framework's tensors, beside its own rate as NumPy arrays."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import headrace as hr
from benchmarks.harness import (
    Job,
    all_true,
    apart,
    labelled_rows,
    race,
    reading,
)
from benchmarks.rows import Row

EPOCHS = 5
"""In a round, since one is over in less than a tenth of a second."""
BATCH, EARLY, LATE, RESUMES = 256, 10, 100_000, 200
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
    steps = feeder(x=ds.to_keras(), **options)

    def job() -> Iterator[Any]:
        with steps.catch_stop_iteration():
            for _, _, batches in steps:
                yield batches[0] if framework == "torch" else next(batches)

    return job


def resuming() -> Row:
    def loader() -> Any:
        rows = hr.Dataset.range(BATCH * 2 * LATE).global_shuffle(seed=0)
        return rows.batch(BATCH).to_dataloader(rank=1, world_size=2)

    def from_step(step: int) -> Job:
        batches = iter(stopped := loader())
        deque(islice(batches, step), maxlen=0)
        state, following = stopped.state_dict(), next(batches)

        def job() -> Iterator[bool]:
            for _ in range(RESUMES):
                (resumed := loader()).load_state_dict(state)
                yield next(iter(resumed)).equal(following)

        return job

    peers = {f"at step {EARLY}": from_step(EARLY)}
    result = race(from_step(LATE), peers, RESUMES, "resumes", content=all_true, bare=None)
    work = "A new `to_dataloader` and its first batch, resumed at step 100,000"
    return result.row("to_dataloader, resuming late", work, reach=1 / 1.5)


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
    rows = [
        speed(f"to_{framework}", f"`to_{framework}`", lambda: tensors),
        speed(f"to_keras on {framework}", f"`to_keras`, on its `{framework}` backend", keras),
    ]
    if framework == "torch":
        loader = ds.to_dataloader()
        through = speed("to_dataloader", "`to_dataloader`", lambda: loader)
        rows += [replace(through, reach=0.85), resuming()]
    return rows


def measure() -> Iterator[Row]:
    # Here, so that the processes below do not import the peers of that benchmark.
    from benchmarks.cases import class_folders

    folder = class_folders.tables()
    for framework in FEEDERS:
        # Keras has one backend for each process.
        yield from apart(measure_in, framework, folder, class_folders.BATCH)
