"""Writing a literal, in the same notation as XLA."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentTypeError
from headrace._core.pool import in_order, thread_count
from headrace._core.settings import settings
from headrace._formats.literal.shape import LiteralShape
from headrace._kernel import literal as kernel
from headrace._storage.atomic import AtomicWrite
from headrace._storage.paths import PathLike, as_path
from headrace._storage.urls import StorageOptions

_USUAL_LINE_BYTES = 32


def write_literal(
    path: PathLike,
    array: ArrayLike,
    *,
    compression_type: str | None = None,
    storage_options: StorageOptions = None,
) -> None:
    """Writes every cell of `array` to `path` as an XLA text literal, which reads back bit for bit.

    A write that fails leaves an earlier file as it was. XLA's own reader takes only uncompressed
    `f32`.

    >>> import pathlib, numpy as np, headrace as hr
    >>> hr.write_literal("pair.txt", np.array([0.1, -0.0], np.float32))
    >>> print(pathlib.Path("pair.txt").read_text(), end="")
    f32[2]
    (0): 0.1
    (1): -0
    """
    if isinstance(array, np.ma.MaskedArray) and np.any(array.mask):
        raise ArgumentTypeError("a literal has no mask. Choose a value with array.filled(value)")
    array = np.asarray(array)
    shape = LiteralShape.of(array.dtype, array.shape)
    with AtomicWrite(as_path(path, storage_options), compression_type) as out:
        write_cells(out, shape, [array])


def write_cells(out: AtomicWrite, shape: LiteralShape, parts: Iterable[Array]) -> None:
    """A whole literal, from arrays that hold its cells in C order."""
    step = settings().block_bytes // _USUAL_LINE_BYTES + 1

    def blocks() -> Iterator[tuple[Array, int]]:
        first = 0
        for part in parts:
            flags: Any = ["external_loop", "buffered", "zerosize_ok"]
            cells: Any = np.nditer(part, flags, None, [shape.dtype], "C", "equiv", buffersize=step)
            for block in cells:
                yield block.copy().view(np.uint8), first
                first += block.size

    def printed(block: tuple[Array, int]) -> bytes:
        return kernel.print(block[0], shape.type, shape.sizes, block[1])

    out.write(f"{shape}\n".encode())
    with closing(in_order(printed, blocks(), thread_count())) as texts:
        for text in texts:
            out.write(text)
