"""What the datasets that read files in splits have in common."""

from __future__ import annotations

from typing import Any

from headrace._core import specs
from headrace._core.errors import ArgumentTypeError
from headrace._dataset import Dataset
from headrace._formats.files import ReadFiles
from headrace._formats.reader import Format
from headrace._plan import checks
from headrace._storage.paths import as_patterns
from headrace._storage.reads import noted
from headrace._storage.urls import Access, StorageOptions


class FileDataset(Dataset):
    def _read(
        self,
        files: Any,
        format: Format,
        buffer_size: int | None,
        threads: int | None,
        name: str | None,
        storage_options: StorageOptions = None,
    ) -> None:
        checks.optional(checks.at_least(0))("buffer_size", buffer_size)
        checks.parallelism("num_parallel_reads", threads)
        if isinstance(files, Dataset):
            spec = files._node.spec(guess=False)
            if not specs.compatible(spec, specs.TensorSpec((), specs.string)):
                raise ArgumentTypeError(
                    f"files must be a dataset of paths, not of {specs.show(spec)}"
                )
            access = None if storage_options is None else Access(storage_options)
            self._node = ReadFiles(files._node, threads, format=format, access=access, name=name)
            self._inputs = (files,)
        else:
            patterns = tuple(map(noted, as_patterns(files, storage_options)))
            self._node, self._inputs = ReadFiles(patterns, threads, format=format, name=name), ()


def either(files: Any, filenames: Any) -> Any:
    if (files is None) == (filenames is None):
        raise ArgumentTypeError("give files, or filenames as tf.data calls them, but not both")
    return filenames if files is None else files
