"""The datasets of numeric tables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, overload

import numpy as np

from headrace._formats.folders import ReadTables
from headrace._formats.table.reader import TableFormat
from headrace._sources.base import FileDataset
from headrace._sources.folders import ClassFolderDataset, labelled_files
from headrace._storage.paths import PathLike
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
    files = labelled_files(directory, class_names, storage_options)
    places = np.arange(_SHAPE_EXAMPLES) * len(files.paths) // _SHAPE_EXAMPLES
    read = partial(ReadTables, format=format, examples=tuple(files.paths[places]))
    made: ClassFolderDataset = files.datasets(
        read, batch_size, shuffle, seed, validation_split, subset, split_seed
    )
    return made
