"""One epoch of the reference job's input, beside a plain generator with `loadtxt`."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    joined,
    race,
    reading,
)
from benchmarks.rows import Row
from examples.spectra import pipeline
from examples.spectra.generate import BUMPS, generate
from examples.spectra.pipeline import COPIES, K_MAX, NOISE, REDSHIFTS, ROW_STEP, Array

# The real job has 20,000 ids, 1,000 curves, and 250 ids in a batch.
IDS, CURVES, IDS_PER_BATCH, SEED = 200, 10, 10, 0

Seeds = list[tuple[list[str], Any]]
"""For each batch, the names of its files and the state of its generator."""


def ours(folder: Path) -> Iterator[Any]:
    return chain.from_iterable(pipeline.datasets(folder, IDS_PER_BATCH, SEED))


def our_draws(folder: Path) -> Seeds:
    """With these, the peer must give our batches bit for bit."""
    draws: Seeds = []
    for subset in hr.table_dataset_from_directory(
        folder / "train", class_names=["dgp"], validation_split=pipeline.VALIDATION, subset="both"
    ):
        files = hr.Dataset.from_tensor_slices(subset.file_paths).shuffle(IDS, SEED)
        for paths, rng in files.batch(IDS_PER_BATCH).random_map(lambda *both: both, SEED):
            draws.append(([Path(path.decode()).name for path in paths], rng.bit_generator.state))
    return draws


def parse(path: str, rows: int) -> Array:
    table = np.loadtxt(path, np.float32, comments=None, usecols=REDSHIFTS, max_rows=rows)
    return table[::ROW_STEP].copy()


def generator(folder: Path, draws: Seeds, load: Callable[[str, int], Array]) -> Iterator[Any]:
    table = np.loadtxt(folder / "planck_ee2.txt", np.float32)
    rows = int(np.count_nonzero(table[:, 0] <= K_MAX))
    reference = table[:rows:ROW_STEP, REDSHIFTS].copy()
    sigma = np.tile(NOISE * table[:rows:ROW_STEP, :1] ** -1.5, len(REDSHIFTS))
    curves = sorted(map(str, (folder / "curves").iterdir()))
    one_hot, rng = np.eye(len(BUMPS), dtype=np.float32), np.random.default_rng()
    for names, rng.bit_generator.state in draws:
        paths = [f"{folder}/train/{kind}/{name}" for name in names for kind in BUMPS]
        x = np.empty((len(paths), COPIES, *reference.shape), np.float32)
        drawn = rng.integers(len(curves), size=x.shape[:2]).tolist()
        for index, path in enumerate(paths):
            errors = np.array([load(curves[number], rows) for number in drawn[index]])
            noise = sigma * rng.standard_normal(errors.shape, np.float32)
            x[index] = load(path, rows) / reference * errors - 1 + noise
        labels = np.arange(len(paths)).repeat(COPIES) % len(BUMPS)
        yield x.reshape(-1, *reference.shape), one_hot[labels]


def measure() -> Iterator[Row]:
    folder = generated("spectra", partial(generate, ids=IDS, curves=CURVES))
    draws, files = our_draws(folder), IDS * len(BUMPS)
    plain, cached = "a generator with loadtxt", "the generator with every file cached"
    peers = {
        plain: partial(generator, folder, draws, parse),
        cached: partial(generator, folder, draws, cache(parse)),
    }
    result = race(
        partial(ours, folder),
        peers,
        files,
        "files",
        content=lambda batches: joined(list(chain.from_iterable(batches))),
        bare=reading(folder / "train", folder / "curves", folder / "planck_ee2.txt"),
    )
    work = f"An epoch of the reference job on {files:,} files, {IDS_PER_BATCH} ids in a batch"
    yield result.row("reference job", work, reach=20, aim=50, peers=[plain])
    work = "The same, where only the peer keeps what it parsed"
    yield result.row("reference job, peer cached", work, peers=[cached])
