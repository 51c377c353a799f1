"""Windows of token ids, from raw files such as nanoGPT's and from `.npy` files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.specs import Spec, TensorSpec, as_dtype
from headrace._formats.arrays.access import ArrayFormat
from headrace._formats.arrays.content import Content
from headrace._formats.arrays.file import ArrayFile
from headrace._formats.arrays.stored import Contiguous, Empty, StoredArray, Streamed
from headrace._formats.arrays.values import Problems
from headrace._formats.reader import MAX_RECORD_BYTES
from headrace._plan import checks
from headrace._plan.stored.kinds import record
from headrace._schema.npy import MAGIC
from headrace._storage.files import File

_INT32 = np.iinfo(np.int32)


@dataclass(frozen=True, slots=True)
class TokenFormat(ArrayFormat):
    length: int
    dtype: Any = None
    stride: int | None = None
    header_bytes: int = 0

    def __post_init__(self) -> None:
        if self.stride is None:
            object.__setattr__(self, "stride", self.length)
        for name, least in ("length", 1), ("stride", 1), ("header_bytes", 0):
            number = checks.at_least(least)(name, getattr(self, name))
            if number > (most := MAX_RECORD_BYTES // 8):
                raise ArgumentError(f"{name} must be at most {most:,}, not {number:,}")
            object.__setattr__(self, name, number)
        if self.dtype is not None:
            if (dtype := as_dtype(self.dtype)).kind not in "iu":
                raise ArgumentError(f"dtype must be one of integers, such as uint16, not {dtype}")
            object.__setattr__(self, "dtype", dtype.str)

    @property
    def spec(self) -> Spec:
        return TensorSpec((self.length,), np.int32)

    def open(self, file: File) -> ArrayFile:
        content = Content.of(file)
        size = None if content.extent is None else len(content.extent)
        if content.top.startswith(MAGIC):
            header = content.header()
            dtype, start = self._own_dtype(file, header.dtype, header.shape), header.start
            check = partial(content.check_size, header)
            if size is not None:
                check(size)
            size, pieces = header.size, partial(content.checked, check, header.size)
        else:
            if content.extent:
                file.refuse_compressed(file.top, binary=True)
            if self.dtype is None:
                raise ArgumentError(
                    f"{file.path}: it has no .npy header to tell the type of its tokens. "
                    "Give it with dtype=, such as uint16"
                )
            dtype, start = np.dtype(self.dtype), self.header_bytes
            if size is not None:
                self._check_size(file, size)
            pieces = partial(content.checked, partial(self._check_size, file))
        stride, window = (self.stride or 0) * dtype.itemsize, self.length * dtype.itemsize
        shape = -1 if size is None else max((size - start - window) // stride + 1, 0), self.length
        array: StoredArray
        if content.extent is None:
            array = Streamed(file, dtype, shape, start, pieces, stride)
        elif shape[0]:
            array = Contiguous(file, dtype, shape, start, stride, widen=dtype == np.uint16)
        else:
            array = Empty(file, dtype, shape)
        return _TokenFile(file, array, self.spec)

    def _own_dtype(self, file: File, dtype: np.dtype[Any], shape: Sequence[int]) -> np.dtype[Any]:
        if dtype.kind not in "iu" or len(shape) != 1:
            raise FormatError(
                f"{file.path}: it holds {dtype} of shape {shape}, and tokens are integers along "
                "one axis. Read its rows with NpyDataset"
            )
        if self.dtype and dtype.name != np.dtype(self.dtype).name:
            raise ArgumentError(
                f"{file.path}: it holds {dtype.name}, and not {np.dtype(self.dtype).name}. "
                "Leave out dtype"
            )
        return dtype

    def _check_size(self, file: File, size: int) -> None:
        dtype = np.dtype(self.dtype)
        if size < self.header_bytes or (size - self.header_bytes) % dtype.itemsize:
            raise FormatError(
                f"{file.path}: its {size:,} bytes are not a header of {self.header_bytes:,} and "
                f"whole {dtype.name} tokens. It was cut short, or dtype or header_bytes is wrong"
            )


record("tokens", TokenFormat)


class _TokenFile(ArrayFile):
    def __init__(self, file: File, array: StoredArray, spec: TensorSpec) -> None:
        super().__init__(file, array)
        self.spec, self.row_bytes = spec, 4 * array.shape[0]

    def columns(self, values: Sequence[Array], problems: Problems) -> Array:
        (ids,) = values
        if not np.can_cast(ids.dtype, np.int32):
            low = ids.dtype.kind == "i" and ids.min() < _INT32.min
            if low or ids.max() > _INT32.max:
                outside = (ids < _INT32.min) | (ids > _INT32.max)
                for row in np.flatnonzero(outside.any(axis=1)).tolist():
                    problems[row] = (
                        f"the token id {ids[row][outside[row]][0]} does not fit in int32. "
                        f"Are the tokens really {ids.dtype.name}?"
                    )
            elif ids.dtype == np.uint32:
                return ids.view(np.int32)
        return ids.astype(np.int32, copy=False)
