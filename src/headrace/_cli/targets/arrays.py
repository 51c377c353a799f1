"""Formats whose shape comes before their cells: literals, .npy and .npz."""

from __future__ import annotations

import math
import os
import pickle
import zipfile
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import IO, Any

import numpy as np

from headrace._cli.fields import CannotHold, dense, widen_half_floats
from headrace._cli.output import with_progress
from headrace._cli.targets.conversion import Conversion
from headrace._core.arrays import Array
from headrace._core.settings import settings
from headrace._formats.literal.shape import LiteralShape
from headrace._formats.literal.writing import write_cells
from headrace._storage.output import temporary


class _SpooledArray:
    """An array whose parts wait in a temporary file until its length is known."""

    def __init__(self, spool: IO[bytes], parts: Iterable[Array] = ()) -> None:
        self._spool = spool
        self._parts: list[tuple[int, int]] = []
        self.shape: tuple[int, ...] = ()
        self.dtype: np.dtype[Any] = np.dtype("S1")
        for part in parts:
            self.add(part)

    def add(self, part: Array) -> None:
        self.shape = (self.shape[0] + len(part), *part.shape[1:]) if self._parts else part.shape
        self._parts.append((self._spool.seek(0, os.SEEK_END), part.size))
        pickle.dump(part, self._spool, pickle.HIGHEST_PROTOCOL)
        if part.dtype.hasobject:
            self.dtype = np.dtype(f"S{max([self.dtype.itemsize, *map(len, part.flat)])}")
        else:
            self.dtype = part.dtype

    def cells(self) -> Iterator[Array]:
        """The cells, in C order. Text is padded to its longest, so it comes a block at a time."""
        total, step = math.prod(self.shape), settings().block_bytes // self.dtype.itemsize + 1
        for offset, count in with_progress(self._parts, total, "cells", itemgetter(1), "Writing"):
            self._spool.seek(offset)
            cells = pickle.load(self._spool).ravel()
            for start in range(0, count, step):
                yield cells[start : start + step].astype(self.dtype, copy=False)

    def write_npy(self, file: Any) -> None:
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for cells in self.cells():
            file.write(cells.tobytes())


def write_literal(conversion: Conversion) -> None:
    with temporary() as spool:
        array = _SpooledArray(spool, conversion.arrays())
        write_cells(conversion.out, LiteralShape.of(array.dtype, array.shape), array.cells())


def write_npy(conversion: Conversion) -> None:
    with temporary() as spool:
        _SpooledArray(spool, map(_known_to_numpy, conversion.arrays())).write_npy(conversion)


def write_npz(conversion: Conversion) -> None:
    with temporary() as spool:
        arrays: dict[str, _SpooledArray] = {}
        for batch in conversion.features():
            for name, field in batch.items():
                part = dense(name, field)
                if part.dtype.hasobject and any(text[-1:] == b"\0" for text in part.flat):
                    raise CannotHold(f"the zero bytes that end a value of {name!r}. Parquet can")
                if name not in arrays:
                    _check_name(name)
                    arrays[name] = _SpooledArray(spool)
                arrays[name].add(_known_to_numpy(part))
        sink: Any = conversion
        with zipfile.ZipFile(sink, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    array.write_npy(member)


def _known_to_numpy(part: Array) -> Array:
    return widen_half_floats(part) if part.dtype.name == "bfloat16" else part


def _check_name(name: str) -> None:
    """An .npz is a zip file, in which a name is a path that someone may unpack."""
    steps = name.replace("\\", "/").split("/")
    if ".." in steps[:-1] or (not steps[0] and name) or not name.replace("\n", "").isprintable():
        raise CannotHold(f"the name {name!r}. Parquet can")
