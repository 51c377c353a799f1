"""Each reader at ten times its usual input: time should be linear, and memory flat."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import headrace as hr
from benchmarks.data import generated, table, tenfold
from benchmarks.harness import ROUNDS, apart, files_in, peak_after, timed
from benchmarks.rows import Row, duration, flat, megabytes

BATCH, SAVED_ROWS = 4096, 500_000
LINEAR = 12
"""Ten times as long, and a fifth more for what varies from run to run."""

Read = Callable[[Path], int]
"""One pass. It gives the number of rows."""


def lines(path: Path) -> int:
    return sum(map(len, hr.TextLineDataset(path).batch(BATCH)))


def tables(path: Path) -> int:
    return sum(map(len, hr.TableDataset(path).shuffle(100_000).batch(256).prefetch(2)))


def classes(folder: Path) -> int:
    batches = hr.table_dataset_from_directory(folder, batch_size=64, seed=0).prefetch(2)
    return sum(len(labels) for _, labels in batches)


def cells(path: Path) -> int:
    return hr.read_literal(path).size


def examples(path: Path) -> int:
    from benchmarks.cases.tfrecord import parsed

    return sum(len(batch["label"]) for batch in parsed(path))


def records(path: Path) -> int:
    return sum(map(len, hr.FixedLengthRecordDataset(path, 64).batch(BATCH)))


def columns(source: Callable[[Path], hr.Dataset], name: str, path: Path) -> int:
    return sum(len(batch[name]) for batch in source(path).batch(BATCH))


def petastorm_rows(folder: Path) -> int:
    from headrace.compat.petastorm import make_reader

    with make_reader(folder.as_uri(), shuffle_row_groups=False) as rows:
        return sum(1 for _ in rows)


def saved(times: int) -> Path:
    def write(path: Path) -> None:
        rng = np.random.default_rng(0)
        rows = {"x": rng.random((SAVED_ROWS, 32), np.float32), "id": np.arange(SAVED_ROWS)}
        hr.Dataset.from_tensor_slices(rows).repeat(times).save(path)

    return generated(f"saved-{times * SAVED_ROWS}", write)


def tenfold_classes(folder: Path) -> Path:
    def write(large: Path) -> None:
        for path in files_in(folder):
            (kind := large / path.parent.name).mkdir(parents=True, exist_ok=True)
            for copy in range(10):
                shutil.copy(path, kind / f"{copy}-{path.name}")

    return generated(f"ten-times-{folder.name}", write)


def readers() -> Iterator[tuple[str, Read, Path, Path]]:
    """Each one's name and pass, its usual input, and ten times that."""
    # Here, so that the processes that are measured do not import the peers.
    from benchmarks.cases import (
        carbon,
        class_folders,
        csv,
        fixed_length,
        json_lines,
        literal,
        parquet,
        petastorm,
        text_lines,
        tfrecord,
    )

    path = generated("lines.txt", text_lines.write)
    yield "Lines", lines, path, tenfold(path)
    path = table(500_000, "%16.8e")
    yield "`TableDataset` through `shuffle(100_000)`", tables, path, tenfold(path)
    path = class_folders.tables()
    yield "Class folders, with the listing", classes, path, tenfold_classes(path)
    path = generated("mixed.csv", csv.write)
    yield "CSV, finding all types", partial(columns, hr.CsvDataset, "id"), path, tenfold(path, 1)
    path = generated("numbers.jsonl", json_lines.write_numbers)
    yield "JSON Lines", partial(columns, hr.JsonDataset, "id"), path, tenfold(path)
    yield "`read_literal`", cells, literal.literal(literal.ROWS), literal.literal(10 * literal.ROWS)
    path = generated(f"{tfrecord.RECORDS}.tfrecord", tfrecord.write)
    yield "TFRecord to `parse_example`", examples, path, tenfold(path)
    path = generated(f"{fixed_length.RECORDS}-records.bin", fixed_length.write)
    yield "Fixed-length records", records, path, tenfold(path)
    small, large = (parquet.table(times * parquet.ROWS, 1 << 17) for times in (1, 10))
    yield "Parquet", partial(columns, hr.ParquetDataset, "c0"), small, large
    small, large = (petastorm.scalars(times * petastorm.ROWS) for times in (1, 10))
    yield "`make_reader`", petastorm_rows, small, large
    small, large = (carbon.six_columns(times) for times in (1, 10))
    yield "CarbonData", partial(columns, hr.CarbonDataset, "id"), small, large
    yield "`Dataset.load`", partial(columns, hr.Dataset.load, "id"), saved(1), saved(10)


def cost(read: Read, path: Path) -> tuple[int, int, float]:
    """The rows, the peak of a first pass, and the best time of later ones, which import nothing."""
    counts: list[int] = []
    peak = peak_after(lambda: counts.append(read(path)))
    if read is cells:  # It is no stream, so its float32 result is not counted.
        peak -= 4 * counts[0]
    return counts[0], peak, min(timed(lambda: [read(path)]) for _ in range(min(ROUNDS, 3)))


def measure() -> Iterator[Row]:
    for name, read, small, large in readers():
        (rows, peak, seconds), (rows_10, peak_10, seconds_10) = (
            apart(cost, read, path) for path in (small, large)
        )
        assert rows_10 == 10 * rows > 0
        size = megabytes(sum(path.stat().st_size for path in files_in(large)))
        beside = f"{duration(seconds)} for a tenth"
        yield Row(
            f"{name}, {size}: time", duration(seconds_10), beside, seconds_10 / seconds, LINEAR
        )
        work = "Its memory, less the result" if read is cells else "Its memory"
        beside = f"{megabytes(peak)} for a tenth"
        yield Row(work, megabytes(peak_10), beside, peak_10 / peak, flat(peak))
