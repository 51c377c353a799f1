"""The datasets that read files of binary records."""

from __future__ import annotations

from typing import Any

from headrace._formats.records.fixed import FixedLengthFormat
from headrace._formats.records.tfrecord import TFRecordFormat
from headrace._plan import checks
from headrace._sources.base import FileDataset, either
from headrace._storage.urls import StorageOptions


class TFRecordDataset(FileDataset):
    """The records of TFRecord files, as `bytes`. Both checksums of each are verified.

    `files` is a path, a glob, a folder, a list of those, or a dataset of paths.
    `num_parallel_reads` sets the threads, and never the order. `buffer_size` has no effect.

    >>> with hr.TFRecordWriter("words.tfrecord.gz") as writer:
    ...     writer.write(b"one")
    >>> list(hr.TFRecordDataset("words.tfrecord.gz"))
    [b'one']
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
        files, format = either(files, filenames), TFRecordFormat(compression_type)
        self._read(files, format, buffer_size, num_parallel_reads, name, storage_options)


class FixedLengthRecordDataset(FileDataset):
    """Records of `record_bytes` each, as `bytes`, between each file's header and its footer.

    The other arguments are those of `TFRecordDataset`.

    >>> _ = Path("pairs.bin").write_bytes(b"#aabbcc")
    >>> list(hr.FixedLengthRecordDataset("pairs.bin", 2, header_bytes=1))
    [b'aa', b'bb', b'cc']
    """

    def __init__(
        self,
        files: Any = None,
        record_bytes: int | None = None,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        buffer_size: int | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        filenames: Any = None,
        storage_options: StorageOptions = None,
    ) -> None:
        files = either(files, filenames)
        format = FixedLengthFormat(
            checks.whole("record_bytes", record_bytes),
            0 if header_bytes is None else header_bytes,
            0 if footer_bytes is None else footer_bytes,
            compression_type,
        )
        self._read(files, format, buffer_size, num_parallel_reads, name, storage_options)
