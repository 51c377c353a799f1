"""The main job: small tables in class folders, as shuffled and labelled batches."""

import ctypes
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from torch.utils.data import DataLoader

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import BARE, Job, compiled, labelled_rows, race
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of
from headrace._core.pool import thread_count

FILES, CLASSES, SHAPE, BATCH = 3000, 5, (500, 5), 64


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for index in range(FILES):
        path = folder / str(index % CLASSES) / f"{index}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, rng.lognormal(3, 3, SHAPE), "%.10e", delimiter="  ")


@dataclass
class Loadtxt:
    paths: list[str]
    labels: list[int]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return np.loadtxt(self.paths[index], np.float32, comments=None), self.labels[index]


def parse(path: Any, label: Any) -> tuple[Any, Any]:
    cells = tf.strings.split(tf.io.read_file(path))
    return tf.reshape(tf.strings.to_number(cells), SHAPE), label


def only_reading(paths: list[str]) -> Job:
    """A C loop on each core, which opens the files in a shuffled order and reads each once."""
    read_all, threads = compiled(Path(__file__).with_suffix(".c")).read_all, thread_count()
    shuffled = np.random.default_rng(0).permutation(list(map(str.encode, paths)))
    parts = [(ctypes.c_char_p * len(part))(*part) for part in np.array_split(shuffled, threads)]
    pool, size = ThreadPoolExecutor(threads), sum(Path(path).stat().st_size for path in paths)

    def job() -> Iterator[None]:
        np.testing.assert_equal(sum(pool.map(read_all, parts, map(len, parts))), size)
        yield

    return job


def tables() -> Path:
    return generated("class-folders-.10e", write)


def measure() -> Iterator[Row]:
    folder = tables()
    paths = sorted(map(str, folder.glob("*/*.txt")))
    labels = [int(Path(path).parent.name) for path in paths]

    ours = hr.table_dataset_from_directory(folder, batch_size=BATCH, seed=0).prefetch(2)
    tf_data = (
        tf.data.Dataset.from_tensor_slices((paths, labels))
        .shuffle(FILES)
        .map(parse, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
        .batch(BATCH)
        .prefetch(tf.data.AUTOTUNE)
    )
    loader = DataLoader(
        Loadtxt(paths, labels),
        BATCH,
        shuffle=True,
        num_workers=thread_count(),
        persistent_workers=True,
    )
    peers = {"DataLoader with loadtxt": lambda: loader, **settings_of(tf_data)}
    bare = only_reading(paths)
    result = race(lambda: ours, peers, FILES, "files", content=labelled_rows, bare=bare)
    work = "3,000 files of 500 x 5 in class folders, shuffled batches of 64"
    yield result.row("class folders", work, reach=12, aim=20)
    work = "The same, beside C threads that only open and read the files"
    yield result.row("class folders, reading alone", work, reach=0.4, aim=0.6, peers=[BARE])
