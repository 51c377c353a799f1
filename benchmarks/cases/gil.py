"""How much of each reader's CPU time holds the GIL. Images have theirs in their own case."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import headrace as hr
from benchmarks.cases.ten_times import saved
from benchmarks.data import generated, table
from benchmarks.gil import GOAL, gil_share
from benchmarks.rows import Row


def batches(source: Callable[..., hr.Dataset], *given: Any, size: int = 4096) -> hr.Dataset:
    return source(*given).batch(size)


def shuffled(source: Callable[..., hr.Dataset], *given: Any, size: int = 256) -> hr.Dataset:
    return source(*given).global_shuffle(seed=0).batch(size)


def classes(folder: Path) -> hr.Dataset:
    return hr.table_dataset_from_directory(folder, batch_size=64, seed=0).prefetch(2)


def measure() -> Iterator[Row]:
    # Here, so that the processes that are measured do not import the peers.
    from benchmarks.cases import (
        arrays,
        carbon,
        class_folders,
        fixed_length,
        json_lines,
        parquet,
        text_lines,
        tfrecord,
    )

    yield gil_share("Class folders of tables", partial(classes, class_folders.tables()), GOAL)
    for rows, cell in (1_000_000, "%.4f"), (500_000, "%16.8e"):
        build = partial(batches, hr.TableDataset, table(rows, cell))
        yield gil_share(f"`TableDataset` of `{cell}`", build, GOAL)
    for row_bytes in 128, 3072:
        build = partial(shuffled, hr.NpyDataset, arrays.npy(arrays.BYTES, row_bytes))
        yield gil_share(f"Shuffled `.npy`, rows of {row_bytes:,} bytes", build, GOAL)
    path = generated("contiguous.h5", arrays.write_hdf5)
    yield gil_share("Shuffled HDF5", partial(shuffled, hr.Hdf5Dataset, path), GOAL)
    tokens = partial(hr.TokenDataset, length=arrays.WINDOW, dtype="uint16")
    build = partial(shuffled, tokens, generated("tokens.bin", arrays.write_tokens), size=32)
    yield gil_share("Shuffled token windows", build, GOAL)
    path = generated(f"{tfrecord.RECORDS}.tfrecord", tfrecord.write)
    yield gil_share("TFRecord to `parse_example`", partial(tfrecord.parsed, path), GOAL)

    lines = generated("lines.txt", text_lines.write)
    documents = generated("documents.jsonl", json_lines.write_documents)
    records = generated(f"{fixed_length.RECORDS}-records.bin", fixed_length.write)
    for name, build in {
        "Lines": partial(batches, hr.TextLineDataset, lines),
        "JSON documents": partial(
            batches, partial(hr.JsonDataset, columns=["text"]), documents, size=256
        ),
        "Fixed-length records": partial(batches, hr.FixedLengthRecordDataset, records, 64),
    }.items():
        yield gil_share(name, build)
        yield gil_share(f"{name}, as Arrow", build, arrow=True)

    columns = parquet.table(parquet.ROWS, 1 << 17)
    others: list[tuple[str, Callable[..., hr.Dataset], Path]] = [
        ("JSON numbers", hr.JsonDataset, generated("numbers.jsonl", json_lines.write_numbers)),
        ("CSV numbers", hr.CsvDataset, table(1_000_000, "%.4f", ",")),
        ("Parquet numbers", hr.ParquetDataset, columns),
        ("Arrow numbers", hr.ArrowDataset, generated("numbers.arrow", partial(as_arrow, columns))),
        ("CarbonData", hr.CarbonDataset, carbon.six_columns(1)),
        ("`Dataset.load`", hr.Dataset.load, saved(1)),
    ]
    for name, source, path in others:
        yield gil_share(name, partial(batches, source, path))


def as_arrow(parquet: Path, path: Path) -> None:
    from pyarrow import feather
    from pyarrow import parquet as pq

    feather.write_feather(pq.read_table(parquet), path, "uncompressed")
