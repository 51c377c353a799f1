"""The main job: small tables in class folders, as shuffled and labelled batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from torch.utils.data import DataLoader

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    labelled_rows,
    race,
    reading,
)
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of
from headrace._core.pool import thread_count

FILES, CLASSES, SHAPE, BATCH = 3000, 5, (500, 5), 64


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for index in range(FILES):
        path = folder / str(index % CLASSES) / f"{index}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, rng.lognormal(3, 3, SHAPE), "%14.6e", delimiter="")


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


def measure() -> Iterator[Row]:
    folder = generated("class-folders", write)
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
    result = race(lambda: ours, peers, FILES, "files", content=labelled_rows, bare=reading(folder))
    work = "3,000 files of 500 x 5 in class folders, shuffled batches of 64"
    yield result.row("class folders", work, reach=8, aim=15)
