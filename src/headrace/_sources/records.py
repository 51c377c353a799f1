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

    `filenames` is tf.data's name for `files`, and `buffer_size` has no effect. Nothing marks where
    a record starts, so `partition` and `shuffle_splits` move whole files. An uncompressed file
    resumes by seeking.

    A `FormatError` gives the file, the record's number from 0, and its offset in the decompressed
    bytes. `ignore_errors` loses one record if its data is damaged or truncated, and the rest of the
    file if its length is damaged or over 1 GiB. A record takes only as much memory as the file
    really holds. An uncompressed file that is cut exactly between two records looks complete.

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
    """Records of `record_bytes` each, between each file's `header_bytes` and `footer_bytes`.

    `filenames` is tf.data's name for `files`, and `buffer_size` has no effect. Uncompressed files
    are read in byte ranges, so `partition` and `shuffle_splits` divide them.

    A file that is not a whole number of records raises `FormatError`. An uncompressed one raises
    before any record, since a wrong size would misread them all. Under a plain name, a file counts
    as compressed only if its start really decompresses, and a pipe if it starts with a signature.
    `compression_type=""` turns that off.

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
