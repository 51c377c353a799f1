"""Reading many small files whole."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import FormatError, HeadraceError, StoreError
from headrace._core.origins import remember
from headrace._kernel import offsets as kernel
from headrace._storage.files import File, stamps_of
from headrace._storage.paths import as_path
from headrace._storage.reads import record_read
from headrace._storage.urls import StorageOptions

_MOST_BYTES = 1 << 30


def read_file(filename: Any, *, storage_options: StorageOptions = None) -> bytes:
    """The stored bytes of `filename`, a path or URL, without decompression. The limit is 1 GiB.

    >>> _ = Path("word.txt").write_text("one")
    >>> hr.read_file("word.txt")
    b'one'
    """
    if hasattr(filename, "__array__") and not isinstance(filename, bytes):
        filename = np.asarray(filename).item()
    path = record_read(as_path(filename, storage_options))
    (content,) = contents_of([path], may_be_empty=True)
    if isinstance(content, Exception):
        raise content
    return content


def contents_of(paths: Sequence[str], may_be_empty: bool = False) -> list[bytes | Exception]:
    """The stored bytes of each file, or its error."""
    found = kernel.read_files(list(map(os.fsencode, paths)), _MOST_BYTES)
    pairs = zip(found, paths, strict=True)
    contents = [data or _content_of(path, may_be_empty) for data, path in pairs]
    remember([each if isinstance(each, bytes) else b"" for each in contents], paths, repeat(""))
    return contents


def _content_of(path: str, may_be_empty: bool = False) -> bytes | Exception:
    try:
        if (size := (file := File(path, "")).size) is None:
            raise FormatError(f"{path}: this is no regular file")
        if size > _MOST_BYTES or not (size or may_be_empty):
            problem = f"is larger than the limit of {_MOST_BYTES:,} bytes" if size else "is empty"
            raise FormatError(f"{path}: the file {problem}")
        return file.read(0, size)
    except StoreError:
        raise
    except (HeadraceError, OSError) as error:
        return error


def sizes_of(paths: Sequence[str]) -> Array:
    return np.array([each[0] if isinstance(each, tuple) else -1 for each in stamps_of(paths)], "i8")


def paths_with(content: bytes | memoryview, paths: Sequence[str], sizes: Array) -> list[str]:
    alike = (paths[at] for at in np.flatnonzero(sizes == len(content)).tolist())
    return [path for path in alike if _content_of(path) == content]
