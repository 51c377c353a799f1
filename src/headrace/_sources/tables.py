"""The datasets of numeric tables."""

from __future__ import annotations

from collections.abc import Sequence, Set
from itertools import chain
from typing import Any, Literal, overload

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._dataset import Dataset
from headrace._formats.folders import ReadTables, class_files, for_validation
from headrace._formats.listing import Listing
from headrace._formats.table.reader import TableFormat
from headrace._ops.batch import Batch
from headrace._ops.shuffle import Shuffle
from headrace._plan import checks
from headrace._plan.node import UNKNOWN, Node
from headrace._plan.random_state import RandomState
from headrace._sources.base import FileDataset
from headrace._storage.paths import PathLike, as_path
from headrace._storage.reads import record_read
from headrace._storage.urls import StorageOptions

_SHAPE_EXAMPLES = 5


class TableDataset(FileDataset):
    r"""The rows of numeric tables, as 1-D arrays. The options are those of `read_table`.

    >>> _ = Path("points.txt").write_text("x y\n1 2\n3 4\n")
    >>> list(hr.TableDataset("points.txt", columns=["y"]))
    [array([2.], dtype=float32), array([4.], dtype=float32)]
    """

    def __init__(
        self,
        files: Any,
        *,
        name: str | None = None,
        storage_options: StorageOptions = None,
        **table_options: Any,
    ) -> None:
        format = TableFormat.of(**table_options)
        self._read(files, format, None, format.threads, name, storage_options)


class ClassFolderDataset(Dataset):
    """What `table_dataset_from_directory` returns."""

    class_names: list[str]
    """Label `i` is the folder `class_names[i]`."""
    file_paths: list[str]
    """In the order that they have without shuffling."""


@overload
def table_dataset_from_directory(
    directory: PathLike, *, subset: Literal["training", "validation"] | None = None, **options: Any
) -> ClassFolderDataset: ...
@overload
def table_dataset_from_directory(
    directory: PathLike, *, subset: Literal["both"], **options: Any
) -> tuple[ClassFolderDataset, ClassFolderDataset]: ...
def table_dataset_from_directory(
    directory: PathLike,
    *,
    batch_size: int | None = 32,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    class_names: Sequence[str] | None = None,
    split_seed: int = 0,
    storage_options: StorageOptions = None,
    **table_options: Any,
) -> ClassFolderDataset | tuple[ClassFolderDataset, ClassFolderDataset]:
    r"""Batches of `(table, label)`, one for each file in the class folders of `directory`.

    Labels are int32 indices into `class_names`, by default the folders' names in sorted order.
    `batch_size=None` gives single files. `shuffle` permutes all the files anew in each epoch.

    With `validation_split`, `subset` is "training", "validation" or "both", which gives a pair.
    Each class is split alike, by the files' names and `split_seed` alone.

    >>> for name in ("cat", "dog"):
    ...     Path("pets", name).mkdir(parents=True)
    ...     _ = Path("pets", name, "1.txt").write_text("1 2\n3 4\n5 6\n")
    >>> pets = hr.table_dataset_from_directory("pets", seed=0)
    >>> tables, labels = next(iter(pets))
    >>> tables.shape, pets.class_names
    ((2, 3, 2), ['cat', 'dog'])
    """
    format = TableFormat.of(**table_options)
    directory = record_read(as_path(directory, storage_options))
    checks.optional(checks.positive)("batch_size", batch_size)
    checks.flag("shuffle", shuffle)
    checks.optional(checks.whole)("seed", seed)
    if isinstance(class_names, Set):
        raise ArgumentTypeError("class_names gives the labels' order, and a set has none")
    _check_subset(validation_split, subset)
    classes = class_files(
        directory, checks.optional(checks.each(checks.text))("class_names", class_names)
    )
    paths = objects(chain.from_iterable(classes.values()))
    labels = np.repeat(np.arange(len(classes), dtype=np.int32), list(map(len, classes.values())))
    examples = tuple(paths[np.arange(_SHAPE_EXAMPLES) * len(paths) // _SHAPE_EXAMPLES])

    def dataset(chosen: Array | slice) -> ClassFolderDataset:
        node: Node = Listing(paths[chosen], labels[chosen])
        if shuffle:
            node = Shuffle(node, UNKNOWN, random_state=RandomState.of(seed))
        node = ReadTables(node, format, examples)
        made = object.__new__(ClassFolderDataset)
        made._node, made._inputs = node if batch_size is None else Batch(node, batch_size), ()
        made.class_names, made.file_paths = list(classes), paths[chosen].tolist()
        return made

    if not validation_split:
        return dataset(slice(None))
    held_out = for_validation(
        directory, classes, validation_split, checks.whole("split_seed", split_seed)
    )
    if subset == "both":
        return dataset(~held_out), dataset(held_out)
    return dataset(held_out if subset == "validation" else ~held_out)


def _check_subset(validation_split: float | None, subset: str | None) -> None:
    if subset not in (None, "training", "validation", "both"):
        raise ArgumentError(f'subset must be "training", "validation" or "both", not {subset!r}')
    if validation_split is not None and checks.weight("validation_split", validation_split) >= 1:
        raise ArgumentError(f"validation_split must lie between 0 and 1, not {validation_split}")
    if bool(validation_split) != (subset is not None):
        raise ArgumentError("validation_split and subset must be given together")
