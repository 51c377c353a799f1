"""What the datasets that read files in splits have in common."""

from __future__ import annotations

from typing import Any

from headrace._core.errors import ArgumentTypeError
from headrace._dataset import Dataset
from headrace._formats.files import ReadFiles, read_files
from headrace._formats.reader import Format
from headrace._formats.source import FileSource
from headrace._plan import checks
from headrace._storage.urls import StorageOptions


class FileDataset(Dataset):
    def _read(
        self,
        files: Any,
        format: Format,
        buffer_size: int | None,
        threads: int | None,
        name: str | None,
        storage_options: StorageOptions = None,
        source: type[FileSource[Any]] = ReadFiles,
    ) -> None:
        checks.optional(checks.at_least(0))("buffer_size", buffer_size)
        self._node = read_files(files, format, threads, storage_options, name, source)
        self._inputs = (files,) if isinstance(files, Dataset) else ()


def either(files: Any, filenames: Any) -> Any:
    if (files is None) == (filenames is None):
        raise ArgumentTypeError("give files, or filenames as tf.data calls them, but not both")
    return filenames if files is None else files
