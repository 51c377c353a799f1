"""The datasets of lines, and of JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from headrace._formats.json.format import JsonFormat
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


class JsonDataset(FileDataset):
    r"""Dicts, from JSON Lines or from files that are one array of objects. See docs/json.md.

    `columns` takes keys and dotted paths. `dtypes` and `fill_value` are dicts by key.

    >>> _ = Path("notes.jsonl").write_text('{"text": "hello", "meta": {"stars": 3}}\n')
    >>> list(hr.JsonDataset("notes.jsonl", columns=["text", "meta.stars", "url"]))
    [{'text': 'hello', 'meta.stars': np.int64(3), 'url': None}]
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[str] | None = None,
        dtypes: Mapping[str, Any] | None = None,
        fill_value: Mapping[str, Any] | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        format = JsonFormat(columns, dtypes, fill_value, compression_type)
        self._read(files, format, None, num_parallel_reads, name, storage_options)
