"""A CSV file of integers, floats and text in batches."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    Race,
    race,
    reading,
)
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of

ROWS, BATCH = 1_000_000, 4096
DTYPES: dict[str, Any] = {
    **dict.fromkeys(["id", "user", "count"], np.int64),
    **dict.fromkeys(["x", "y", "score"], np.float32),
    **dict.fromkeys(["word", "town"], object),
}


def write(path: Path, quoted: bool = False) -> None:
    """Rows of about 60 bytes. In the quoted form, every town has a comma."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(rng.choice(letters, size)) for size in rng.integers(3, 12, 20_000)]
    towns = [f'"{word}, NY"' for word in words] if quoted else words
    integers = rng.integers(0, [10**6, 100, len(words), len(words)], (ROWS, 4)).tolist()
    floats = rng.normal(0, [1, 100, 1], (ROWS, 3)).tolist()
    with path.open("w") as file:
        print(*DTYPES, sep=",", file=file)
        file.writelines(
            f"{n},{user},{count},{x:.6f},{y:.4f},{score:.6f},{words[word]},{towns[town]}\n"
            for n, ((user, count, word, town), (x, y, score)) in enumerate(
                zip(integers, floats, strict=True)
            )
        )


def rows(batches: list[Any]) -> NDArray[Any]:
    found = np.empty(ROWS, [(key, "S16" if t is object else t) for key, t in DTYPES.items()])
    for key in DTYPES:
        found[key] = np.concatenate([np.asarray(batch[key]) for batch in batches])
    return found


def beside_tf_data(path: Path, dtypes: dict[str, Any]) -> Race:
    required = [tf.constant([], tf.string if t is object else t) for t in DTYPES.values()]
    lines = tf.data.TextLineDataset(str(path), buffer_size=1 << 20).skip(1).batch(BATCH)
    decoded = lines.map(
        lambda batch: dict(zip(DTYPES, tf.io.decode_csv(batch, required), strict=True)),
        num_parallel_calls=tf.data.AUTOTUNE,
    ).prefetch(tf.data.AUTOTUNE)
    # tf.data's text stays in tensors: it is not charged for making `bytes` objects, as we are.
    return race(
        lambda: hr.CsvDataset(path, dtypes=dtypes).batch(BATCH),
        settings_of(decoded),
        ROWS / 1e6,
        "million rows",
        content=rows,
        bare=reading(path),
    )


def beside_file_order(path: Path) -> Race:
    """The pass that is not timed builds the index."""
    return race(
        lambda: hr.CsvDataset(path, dtypes=DTYPES).global_shuffle(0).batch(BATCH),
        {"in file order": lambda: hr.CsvDataset(path, dtypes=DTYPES).batch(BATCH)},
        ROWS / 1e6,
        "million rows",
        content=lambda batches: (found := rows(batches))[np.argsort(found["id"])],
        bare=reading(path),
    )


def measure() -> Iterator[Row]:
    plain = generated("mixed.csv", write)
    quoted = generated("mixed-quoted.csv", lambda path: write(path, quoted=True))

    work = f"`CsvDataset(..., dtypes=...).batch({BATCH})`: 3 integers, 3 floats and 2 texts a row"
    yield beside_tf_data(plain, DTYPES).row("CSV", work, reach=2, aim=4)
    yield beside_tf_data(quoted, DTYPES).row("CSV, quoted", "The same, with quotes in every row")
    # The floats are declared, since they would be found to be float64.
    floats = {key: dtype for key, dtype in DTYPES.items() if dtype is np.float32}
    work = "The same without quotes, in a first epoch that finds the types of 5 columns"
    yield beside_tf_data(plain, floats).row("CSV, finding types", work)
    work = "The same with all types given and `global_shuffle()`, indexed"
    yield beside_file_order(plain).row("CSV, global_shuffle", work)
