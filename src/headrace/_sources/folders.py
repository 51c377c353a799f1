"""What the datasets of class folders share: labels, the shuffle and the validation split."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence, Set
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from headrace._core.arrays import Array, objects, to_array
from headrace._core.errors import ArgumentError, ArgumentTypeError, MissingFileError
from headrace._dataset import Dataset
from headrace._formats.folders import class_files, for_validation
from headrace._formats.listing import Listing
from headrace._formats.whole_files import EncodeLabels
from headrace._ops.batch import Batch
from headrace._ops.shuffle import Shuffle
from headrace._plan import checks
from headrace._plan.node import UNKNOWN, Node
from headrace._plan.random_state import RandomState
from headrace._storage.paths import PathLike, as_path, files_in, order_of
from headrace._storage.reads import record_read
from headrace._storage.urls import StorageOptions, Url


class ClassFolderDataset(Dataset):
    """A dataset with one element for each file in class folders."""

    class_names: list[str]
    """Label `i` is the folder `class_names[i]`."""
    file_paths: list[str]
    """In the order that they have without shuffling."""


class LabelledFiles:
    def __init__(self, directory: str, classes: dict[str, list[str]]) -> None:
        self.directory, self._classes, self.class_names = directory, classes, list(classes)
        self.paths = objects(chain.from_iterable(classes.values()))
        counts = list(map(len, classes.values()))
        self.labels = np.repeat(np.arange(len(classes), dtype=np.int32), counts)

    def datasets(
        self,
        read: Callable[[Node], Node],
        batch_size: int | None,
        shuffle: bool,
        seed: int | None,
        validation_split: float | None,
        subset: str | None,
        split_seed: int,
    ) -> Any:
        """One, or two for `subset="both"`. `read` makes the elements from `(path, label)`."""
        checks.optional(checks.positive)("batch_size", batch_size)
        checks.flag("shuffle", shuffle)
        checks.optional(checks.whole)("seed", seed)
        _check_subset(validation_split, subset)

        def dataset(chosen: Array | slice) -> ClassFolderDataset:
            node: Node = Listing(self.paths[chosen], self.labels[chosen])
            node = read(
                Shuffle(node, UNKNOWN, random_state=RandomState.of(seed)) if shuffle else node
            )
            made = object.__new__(ClassFolderDataset)
            made._node, made._inputs = node if batch_size is None else Batch(node, batch_size), ()
            made.class_names, made.file_paths = self.class_names[:], self.paths[chosen].tolist()
            return made

        if not validation_split:
            return dataset(slice(None))
        held_out = for_validation(
            self.directory, self._classes, validation_split, checks.whole("split_seed", split_seed)
        )
        if subset == "both":
            return dataset(~held_out), dataset(held_out)
        return dataset(held_out if subset == "validation" else ~held_out)

    def report(self) -> None:
        classes = f" belonging to {len(self.class_names)} classes" * bool(self.class_names)
        print(f"Found {len(self.paths)} files{classes}.")

    def with_label_mode(self, node: Node, mode: str | None) -> Node:
        checks.optional(checks.one_of("int", "categorical", "binary"))("label_mode", mode)
        mode, count = mode if self.class_names else None, len(self.class_names)
        if mode == "binary" and count != 2:
            raise ArgumentError(f'label_mode="binary" needs two classes, and there are {count}')
        if mode in ("binary", "categorical") and not np.isin(self.labels, range(count)).all():
            raise ArgumentError(
                f"for {mode=}, the labels must be the numbers from 0 to {count - 1}"
            )
        return node if mode == "int" else EncodeLabels(node, mode, count)


def labelled_files(
    directory: PathLike,
    class_names: Sequence[str] | None,
    storage_options: StorageOptions,
    pick: Callable[[str, list[str]], list[str]] | None = None,
) -> LabelledFiles:
    """`pick` is given each class's folder and its files."""
    top = record_read(as_path(directory, storage_options))
    if isinstance(class_names, Set):
        raise ArgumentTypeError("class_names gives the labels' order, and a set has none")
    names = checks.optional(checks.each(checks.text))("class_names", class_names)
    return LabelledFiles(top, class_files(top, names, pick))


def keras_files(
    directory: PathLike,
    labels: Any,
    label_mode: str | None,
    class_names: Sequence[str] | None,
    follow_links: bool,
    wanted: Callable[[str], bool],
    storage_options: StorageOptions,
) -> LabelledFiles:
    """The files that Keras's loaders list, in their order, which is that of a sorted `os.walk`."""
    checks.flag("follow_links", follow_links)

    def pick(folder: str, paths: list[str]) -> list[str]:
        @cache
        def is_linked(inner: str) -> bool:
            below = not (follow_links or isinstance(folder, Url)) and len(inner) > len(folder)
            return below and (os.path.islink(inner) or is_linked(os.path.dirname(inner)))

        kept = (path for path in paths if wanted(path) and not is_linked(os.path.dirname(path)))
        return sorted(kept, key=lambda path: os.path.split(order_of(path)))

    labels = None if label_mode is None else labels
    if isinstance(labels, str):
        checks.one_of("inferred")("labels", labels)
        return labelled_files(directory, class_names, storage_options, pick)
    if class_names:
        raise ArgumentError('class_names is for labels="inferred"')
    top = record_read(as_path(directory, storage_options))
    if not (paths := pick(top, files_in(top))):
        raise MissingFileError(f"{top}: there are no files of this kind here")
    files = LabelledFiles(top, {"": paths})
    files.labels = _given_labels(labels, len(paths))
    files.class_names = [] if labels is None else list(map(str, np.unique(files.labels)))
    return files


def _given_labels(labels: Any, count: int) -> Array:
    given = np.zeros(count, np.int32) if labels is None else np.asarray(labels)
    if given.shape != (count,) or given.dtype.kind not in "biuf":
        raise ArgumentError(
            f"labels must have a number for each of the {count:,} files, and has the shape "
            f"{given.shape} and the dtype {given.dtype}"
        )
    return to_array(given.tolist())


def _check_subset(validation_split: float | None, subset: str | None) -> None:
    if subset not in (None, "training", "validation", "both"):
        raise ArgumentError(f'subset must be "training", "validation" or "both", not {subset!r}')
    if validation_split is not None and checks.weight("validation_split", validation_split) >= 1:
        raise ArgumentError(f"validation_split must lie between 0 and 1, not {validation_split}")
    if bool(validation_split) != (subset is not None):
        raise ArgumentError("validation_split and subset must be given together")
