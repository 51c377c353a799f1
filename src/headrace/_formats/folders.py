"""Class folders: their listing, their validation split, and reading tables from them."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from difflib import get_close_matches

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Block, Columns, Failure, Item
from headrace._core.errors import ArgumentError, MissingFileError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec, TensorSpec, string
from headrace._formats.table.reader import Header, TableFormat
from headrace._formats.table.stack import Shape, common_shape, read_stack, requests_for
from headrace._ops.elementwise import Elementwise
from headrace._ops.parallel import TaskSizer, parallel_map
from headrace._plan.cursor import Cursor
from headrace._plan.node import operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.random_state import key_of
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._storage.hidden import JOB_FOLDERS
from headrace._storage.paths import files_in, folders_in, order_of
from headrace._storage.remote.listing import map_requests
from headrace._storage.urls import Url, join

_TASK_SECONDS, _FIRST_FILES = 0.02, 256


@operator("read_tables")
class ReadTables(Elementwise):
    """Turns `(path, label)` into `(table, label)`."""

    format: TableFormat
    examples: tuple[str, ...] = field(metadata={"tuning": True})
    """The files that decide the shape, which are the same for every subset and partition."""

    def traits(self) -> Traits:
        return super().traits()._replace(reads_files=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        match self.source.spec(guess=False):
            case (TensorSpec(shape=(), dtype=dtype), TensorSpec()) if (
                dtype == string and self.examples
            ):
                return
        raise ArgumentError("read_tables and its input do not fit together")

    @cached_property
    def _model(self) -> tuple[Shape, str, Header]:
        if self.original is not self:
            return self.original._model
        return common_shape(self.examples, self.format)

    def spec(self, guess: bool) -> Spec:
        shape = self._model[0] if guess else (None, None)
        return TensorSpec(shape, self.format.dtype), self.source.spec(guess)[1]

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        threads = self.format.threads or run.settings.threads
        most = 4 * run.settings.block_bytes
        sizer, first = TaskSizer(most, _TASK_SECONDS, rows=16), _FIRST_FILES
        with Cursor(self.source, run, at) as source:
            if source.ready(1):
                shape, like, _ = self._model  # Otherwise each thread would work it out.
                fits = demand.want * math.prod(shape) * self.format.dtype.itemsize <= most
                batch = demand.want if fits and demand.want <= first else 1
                if isinstance(like, Url):  # Each file gets a task, since it mostly waits.
                    threads, sizer = requests_for(shape, run.settings), TaskSizer(0, 0)
                    first = batch = 1
                yield from parallel_map(
                    run, source, demand, self._read, threads, sizer, first=first, batch=batch
                )

    def _read(self, block: Block) -> Iterator[Item]:
        paths, labels = block.columns()
        done = 0
        for item in self.annotate_errors(
            iter(read_stack(paths.tolist(), self.format, *self._model))
        ):
            start, done = done, done + len(item)
            if isinstance(item, Failure):
                yield item
            else:
                yield Columns((item.columns(), labels[start:done].copy()), len(item))


def class_files(
    directory: str,
    class_names: Sequence[str] | None,
    pick: Callable[[str, list[str]], list[str]] | None,
) -> dict[str, list[str]]:
    """The files of each class, in the order of the labels."""
    found = [name for name in folders_in(directory) if name not in JOB_FOLDERS]
    if not found:
        raise MissingFileError(
            f"{directory}: there are no class folders here. Each class needs a folder of its own, "
            "as in train/cat/1.txt. "
            + (
                "image_dataset_from_directory(labels=None) reads images that have no class"
                if pick
                else "read_tables reads files that have no class"
            )
        )
    if class_names is not None:
        if not class_names or len(set(class_names)) < len(class_names):
            raise ArgumentError(
                f"class_names must name each class once, unlike {list(class_names)}"
            )
        if set(class_names).isdisjoint(found):
            raise ArgumentError(f"class_names has none of the folders in {directory}: {found}")
        unnamed = {name.casefold(): name for name in found if name not in class_names}
        for name in (name for name in class_names if name not in found):
            # Numbered classes are alike without being misspelt.
            alike = [other for other in unnamed if _digits(other) == _digits(name)]
            for near in get_close_matches(name.casefold(), alike, 1, cutoff=0.8):
                raise ArgumentError(
                    f"class_names has {name!r}, and {directory} has no such folder but "
                    f"{unnamed[near]!r}. Correct the name, or make an empty folder for it"
                )
    names = class_names or found
    present = list(filter(set(found).__contains__, names))
    folders = [join(directory, name) for name in present]
    listed = (
        map_requests(files_in, folders) if isinstance(directory, Url) else map(files_in, folders)
    )
    kept = map(pick, folders, listed) if pick else listed
    # A class that has no folder here keeps its place, so that labels agree between directories.
    classes = {name: list[str]() for name in names} | dict(zip(present, kept, strict=True))
    if not any(classes.values()):
        raise MissingFileError(
            f"{directory}: the class folders hold no files{' of this kind' * bool(pick)}"
        )
    return classes


def _digits(name: str) -> list[str]:
    return list(filter(str.isdigit, name))


def for_validation(
    directory: str, classes: dict[str, list[str]], fraction: float, seed: int
) -> Array:
    """A mask over all the files, with the same fraction of each class as near as can be.

    Only the names within a class and `seed` decide it, so separate calls agree, and classes that
    have the same names hold out the same ones.
    """
    places = []
    for name, paths in classes.items():
        prefix = len(order_of(join(join(directory, name), "")))
        within = (os.fsdecode(order_of(path)[prefix:]) for path in paths)
        keys = np.array([key_of(seed, ascii(path)) for path in within], np.uint64)
        places.append((np.argsort(np.argsort(keys)) + 0.5) / max(len(paths), 1))
    order = np.argsort(np.concatenate(places), kind="stable")
    count = int(fraction * len(order) + 1e-9)
    if not 0 < count < len(order):
        raise ArgumentError(
            f"validation_split={fraction} of {len(order)} files leaves a subset empty"
        )
    return np.isin(np.arange(len(order)), order[:count])
