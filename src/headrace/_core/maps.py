"""Pickling a memory map as the name of its file, so that each worker process maps it too."""

from __future__ import annotations

import io
import mmap
import os
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import FileChangedError

_WORTH_MAPPING = 1 << 20
_SAMPLES, _SAMPLE_BYTES = 64, 256


def dumps(value: Any) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            reference = type(value) in (np.ndarray, np.memmap) and _reference(value)
            return reference or super().reducer_override(value)

    Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def _reference(array: Array) -> tuple[Any, ...] | None:
    """None unless the file under its name is still the one that is mapped."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not (isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) and root.filename):
        return None
    # What was written to a copy-on-write map is not in its file.
    if root.mode == "c" or array.nbytes < _WORTH_MAPPING or array.dtype.hasobject:
        return None
    path, checksum = os.fspath(root.filename), _checksum(root)
    place = path, root.offset, root.nbytes, checksum
    try:
        _mapped(*place)
        if not _is_open(path):
            return None
    except OSError:
        return None
    start = array.ctypes.data - root.ctypes.data
    return _view, (place, array.flags.writeable, array.shape, array.dtype, start, array.strides)


def _is_open(path: str) -> bool:
    """A map keeps its file open, so one that no descriptor has is a later file of that name."""
    named = os.stat(path)
    for descriptor in os.listdir("/dev/fd"):
        with suppress(OSError):
            if os.path.samestat(named, os.fstat(int(descriptor))):
                return True
    return False


def _checksum(whole: Array) -> int:
    content = whole.ravel("K").view(np.uint8)
    starts = np.linspace(0, len(content) - _SAMPLE_BYTES, _SAMPLES).astype(np.int64)
    return zlib.crc32(b"".join(content[at : at + _SAMPLE_BYTES].tobytes() for at in starts))


def _mapped(path: str, offset: int, size: int, checksum: int, mode: Any = "r") -> Array:
    if os.path.getsize(path) >= offset + size:
        whole = np.memmap(path, np.uint8, mode, offset, size)
        if _checksum(whole) == checksum:
            return whole
    raise FileChangedError(
        f"{path}: this memory map has changed since its dataset was pickled. Make the dataset again"
    )


def _view(place: Any, writeable: bool, shape: Any, dtype: Any, start: int, strides: Any) -> Array:
    """A copy never writes to the file."""
    whole = _mapped(*place, mode="c" if writeable else "r")  # type: ignore[misc]
    return np.ndarray(shape, dtype, whole, start, strides)
