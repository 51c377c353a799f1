"""The dataset of lines."""

from __future__ import annotations

from typing import Any

from headrace._formats.lines import LineFormat
from headrace._sources.base import FileDataset, either
from headrace._storage.urls import StorageOptions


class TextLineDataset(FileDataset):
    r"""The lines of files, as `bytes` without their `\n` or `\r\n`.

    `files` is a path, a glob, a folder, a list of those, or a dataset of paths.
    `num_parallel_reads` sets the threads, and never the order. `buffer_size` has no effect.

    >>> _ = Path("words.txt").write_text("one\ntwo\n")
    >>> list(hr.TextLineDataset("words.txt"))
    [b'one', b'two']
    """

    def __init__(
        self,
        files: Any = None,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        filenames: Any = None,
        storage_options: StorageOptions = None,
    ) -> None:
        format = LineFormat(compression_type)
        self._read(
            either(files, filenames), format, buffer_size, num_parallel_reads, name, storage_options
        )
