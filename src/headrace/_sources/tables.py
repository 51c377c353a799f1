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
    r"""The rows of numeric tables, as 1-D arrays.

    `table_options` are those of `read_table`, without `offset` and `length`. A dataset cannot
    change its dtype, so a number that the default float32 would change by 1 or more raises an error
    that asks for `dtype=np.float64`. `ignore_errors` does not drop it, and a saved state still
    loads once you add the dtype.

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

    The folders are listed once. A class holds every file below its folder, at any depth, apart from
    hidden files and notes such as a README. Spark's `_temporary` and `_spark_metadata` are not
    classes. The result has `class_names`, and `file_paths` in unshuffled order.

    - `batch_size`: None gives single files.
    - `shuffle`, `seed`: whether all files are permuted in each epoch, and the seed for that.
    - `class_names`: the folders to read, in the order of their int32 labels. By default they are
      all folders, sorted bytewise. A class with no folder keeps its label, unless its name looks
      like a misspelling of a folder that is left out.
    - `validation_split`, `subset`: the fraction of each class to hold out, and `"training"`,
      `"validation"` or `"both"`, which returns a pair.
    - `split_seed`: chooses the held-out files, together with their names alone. So separate
      processes agree, but adding or removing files can move others. If all classes have the same
      file names, each name falls on the same side in all of them, apart from at most one.
    - `table_options`: as in `TableDataset`.

    Files may differ in delimiter, titles, line ends and compression, but all tables must have one
    shape, which a vote among up to five files decides. A file with another shape or a bad cell
    raises `FormatError` when it is reached, and `ignore_errors` drops only that file.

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
