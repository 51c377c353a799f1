"""Reading many small files whole."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import FormatError, HeadraceError, StoreError
from headrace._core.origins import remember
from headrace._kernel import offsets as kernel
from headrace._storage.files import File, stamps_of

_MOST_BYTES = 1 << 30


def contents_of(paths: Sequence[str]) -> list[bytes | Exception]:
    """The stored bytes of each file, or its error."""
    found = kernel.read_files(list(map(os.fsencode, paths)), _MOST_BYTES)
    contents = [data or _content_of(path) for data, path in zip(found, paths, strict=True)]
    remember([each if isinstance(each, bytes) else b"" for each in contents], paths, repeat(""))
    return contents


def _content_of(path: str) -> bytes | Exception:
    try:
        file = File(path, "")
        if not 0 < (size := file.size or 0) <= _MOST_BYTES:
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
