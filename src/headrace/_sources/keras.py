"""Keras's loaders of text folders and of time series."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from headrace._core.errors import ArgumentError
from headrace._dataset import Dataset
from headrace._dataset.base import dataset_of
from headrace._formats.whole_files import ReadTexts
from headrace._ops.memory import sliceable
from headrace._ops.timeseries import Timeseries
from headrace._plan import checks
from headrace._plan.node import Node
from headrace._sources.folders import keras_files
from headrace._storage.paths import PathLike
from headrace._storage.urls import StorageOptions, Url


def text_dataset_from_directory(
    directory: PathLike,
    labels: Literal["inferred"] | Sequence[int] | None = "inferred",
    label_mode: Literal["int", "categorical", "binary"] | None = "int",
    class_names: Sequence[str] | None = None,
    batch_size: int | None = 32,
    max_length: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: Literal["training", "validation", "both"] | None = None,
    follow_links: bool = False,
    format: Literal["tf", "grain"] = "tf",
    verbose: bool = True,
    *,
    split_seed: int = 0,
    storage_options: StorageOptions = None,
) -> Any:
    """Keras's loader: batches of the contents of `.txt` files, cut to `max_length` bytes, and
    labels.

    `directory`, `labels`, `label_mode`, `class_names`, `batch_size`, `follow_links` and `verbose`
    mean what they do in Keras, and `format` has no effect. `shuffle`, `seed`, `validation_split`,
    `subset` and `split_seed` work as in `table_dataset_from_directory`, so the subsets differ from
    Keras's. A UTF-8 byte-order mark is dropped, and UTF-16 is an error.

    >>> for name in ("bad", "good"):
    ...     Path("reviews", name).mkdir(parents=True)
    ...     _ = Path("reviews", name, "1.txt").write_text(f"a {name} film")
    >>> next(iter(hr.text_dataset_from_directory("reviews", shuffle=False, verbose=False)))
    (array([b'a bad film', b'a good film'], dtype=object), array([0, 1], dtype=int32))
    """
    checks.one_of("tf", "grain")("format", format)
    files = keras_files(
        directory, labels, label_mode, class_names, follow_links, _is_text, storage_options
    )

    def read(paths: Node) -> Node:
        texts = ReadTexts(paths, isinstance(files.directory, Url), max_length)
        return files.with_label_mode(texts, label_mode)

    made = files.datasets(read, batch_size, shuffle, seed, validation_split, subset, split_seed)
    if verbose:
        files.report()
    return made


def _is_text(path: str) -> bool:
    return path.lower().endswith(".txt")


def timeseries_dataset_from_array(
    data: Any,
    targets: Any,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int | None = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
    format: Literal["tf", "grain"] = "tf",
) -> Dataset:
    """Keras's loader: batches of windows of `data`, each with the entry of `targets` at its start.

    A window has `sequence_length` rows that are `sampling_rate` apart. One starts at every
    `sequence_stride`th row from `start_index` to `end_index`. Only the `batch_size` windows of a
    batch are ever copied. `shuffle` permutes all windows in each epoch, by `seed`. `format` has no
    effect.

    >>> series = np.arange(6)
    >>> windows, after = hr.timeseries_dataset_from_array(series[:-1], series[3:], 3)[0]
    >>> windows.tolist(), after.tolist()
    ([[0, 1, 2], [1, 2, 3], [2, 3, 4]], [3, 4, 5])
    """
    checks.one_of("tf", "grain")("format", format)
    start = checks.optional(checks.at_least(0))("start_index", start_index) or 0
    stop = checks.optional(checks.at_least(start + 1))("end_index", end_index) or len(data)
    if start >= len(data) or stop > len(data):
        raise ArgumentError(f"rows {start} to {stop} do not lie in data, which has {len(data)}")

    def part(given: Any) -> Any:
        array = sliceable(list(given) if isinstance(given, tuple) else given)
        if not (isinstance(array, np.ndarray) and array.ndim):
            return array
        # A frame's array is by columns, and a window of it would be gathered cell by cell.
        return np.ascontiguousarray(array[start:stop])

    windows = dataset_of(
        Timeseries(part(data), part(targets), sequence_length, sequence_stride, sampling_rate)
    )
    windows = windows.global_shuffle(seed) if checks.flag("shuffle", shuffle) else windows
    return windows if batch_size is None else windows.batch(batch_size)
