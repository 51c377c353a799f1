"""CSV files of integers, floats and text in batches."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import tensorflow as tf
from numpy.typing import NDArray

import headrace as hr
from benchmarks.cases.gil import batches
from benchmarks.data import generated
from benchmarks.gil import gil_share
from benchmarks.harness import (
    OURS,
    ROUNDS,
    Job,
    Race,
    best,
    race,
    reading,
    timed,
)
from benchmarks.rows import Row, duration
from benchmarks.tfdata import settings_of

ROWS, BATCH = 1_000_000, 4096
FILES, FILE_ROWS = 2000, 20
DTYPES: dict[str, Any] = {
    **dict.fromkeys(["id", "user", "count"], np.int64),
    **dict.fromkeys(["x", "y", "score"], np.float32),
    **dict.fromkeys(["word", "town"], object),
}


def some_words(rng: np.random.Generator) -> list[str]:
    letters = list("abcdefghijklmnopqrstuvwxyz")
    return ["".join(rng.choice(letters, size)) for size in rng.integers(3, 12, 20_000)]


def numbers_and_text(count: int) -> pl.DataFrame:
    """Rows of about 130 bytes: 5 integers, 10 floats with 6 decimals, and a word."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {f"n{at}": rng.integers(0, 10 ** (at + 2), count) for at in range(5)}
        | {f"x{at}": rng.normal(0, 10 ** (at % 3), count).round(6) for at in range(10)}
        | {"word": rng.choice(some_words(rng), count)}
    )


def write_small(folder: Path) -> None:
    folder.mkdir()
    for at, part in enumerate(numbers_and_text(FILES * FILE_ROWS).iter_slices(FILE_ROWS)):
        part.write_csv(folder / f"{at:04}.csv")


def write(path: Path, quoted: bool = False) -> None:
    """Rows of about 60 bytes. In the quoted form, every town has a comma."""
    rng = np.random.default_rng(0)
    words = some_words(rng)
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


def rows(parts: list[Any]) -> NDArray[Any]:
    found = np.empty(ROWS, [(key, "S16" if t is object else t) for key, t in DTYPES.items()])
    for key in DTYPES:
        found[key] = np.concatenate([np.asarray(batch[key]) for batch in parts])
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
        content=lambda parts: (found := rows(parts))[np.argsort(found["id"])],
        bare=reading(path),
    )


def all_columns(parts: list[Any]) -> NDArray[Any]:
    """Of batches or data frames, with the types that each has found."""
    keys = [*(f"n{at}" for at in range(5)), *(f"x{at}" for at in range(10)), "word"]
    columns = [np.concatenate([np.asarray(part[key]) for part in parts]) for key in keys]
    return np.rec.fromarrays([c.astype("S16") if c.dtype.kind in "OU" else c for c in columns])


def first_pass(path: Path) -> Race:
    """The peers make no object of each word, and Polars takes its types from the first 100 rows."""
    peers: dict[str, Job] = {
        "Polars": lambda: [pl.read_csv(path)],
        "pandas": lambda: [pd.read_csv(path, engine="pyarrow")],
    }
    ours = partial(batches, hr.CsvDataset, path)
    return race(ours, peers, ROWS / 1e6, "million rows", content=all_columns, bare=reading(path))


def small_files(folder: Path) -> Race:
    pattern = str(folder / "*.csv")
    peers: dict[str, Job] = {
        "pandas in a loop": lambda: map(pd.read_csv, sorted(folder.iterdir())),
        "Polars": lambda: [pl.read_csv(pattern)],
    }
    ours = partial(batches, hr.CsvDataset, pattern)
    return race(ours, peers, FILES, "files", content=all_columns, bare=reading(folder))


def resuming(path: Path) -> Row:
    """Each has a new dataset, which knows nothing of the file but what the state says."""
    whole = partial(batches, hr.CsvDataset, path)
    with iter(whole()) as first:
        list(islice(first, ROWS // BATCH - 1))
        state, expected = first.state_dict(), all_columns(list(first))

    def resumed() -> Iterator[Any]:
        rest = iter(whole())
        rest.load_state_dict(state)
        return rest

    np.testing.assert_array_equal(all_columns(list(resumed())), expected, strict=True)
    seconds = best([{OURS: timed(resumed), "whole": timed(whole)} for _ in range(ROUNDS)])
    work = "The last two batches of that CSV file, from a saved state"
    beside = f"{duration(seconds['whole'])} for a first pass"
    return Row(work, duration(seconds[OURS]), beside, seconds[OURS] / seconds["whole"], 0.1, 0.05)


def measure() -> Iterator[Row]:
    path = generated("numbers-and-text.csv", lambda new: numbers_and_text(ROWS).write_csv(new))
    work = "`CsvDataset`, first pass with no types given: a million rows of 15 numbers and a text"
    yield first_pass(path).row("CSV, first pass", work, reach=1.5, aim=3)
    yield resuming(path)
    yield gil_share("CSV of 15 numbers and a text", partial(batches, hr.CsvDataset, path))
    small = small_files(generated("small-csv", write_small))
    work = f"{FILES:,} CSV files of {FILE_ROWS} such rows, with no types given"
    yield small.row("CSV, small files", work, reach=2, aim=5, peers=["pandas in a loop"])
    yield small.row("CSV, small files and Polars", "The same", peers=["Polars"])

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
