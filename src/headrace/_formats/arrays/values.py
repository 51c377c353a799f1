"""Stored values as the leaves of elements: numbers in native order, strings, and dicts."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np

from headrace._core.arrays import MOST_AXES, Array, objects
from headrace._core.blocks import Rows
from headrace._core.specs import Spec, TensorSpec, string

Problems: TypeAlias = dict[int, str]
"""What is wrong with some rows, by their place in a block."""


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(dtype.str).newbyteorder("=")


def _note(dtype: np.dtype[Any], key: str) -> Any:
    return dtype.metadata.get(key) if dtype.metadata else None


def _varying(dtype: np.dtype[Any]) -> Any:
    """What h5py's cells of varying length hold: `str`, `bytes` or a dtype."""
    return _note(dtype, "vlen")


def spec_for(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Spec:
    """Raises a TypeError for values that no element can hold."""
    dtype, shape = dtype.base, shape + dtype.shape
    if dtype.itemsize and len(shape) < MOST_AXES - 1:
        if dtype.names:
            return {name: spec_for(dtype[name], shape) for name in dtype.names}
        if dtype.kind in "biufcmM":
            return TensorSpec(shape, _native(dtype))
        if dtype.names is None and (dtype.kind in "SUV" or _varying(dtype) in (str, bytes)):
            return TensorSpec(shape, string)
        if isinstance(cell := _varying(dtype), np.dtype) and cell.kind in "biufc" and not shape:
            return TensorSpec((None,), _native(cell))
    raise TypeError(f"values of the type {dtype}, which cannot be read")


def column_of(values: Array, dtype: np.dtype[Any], problems: Problems) -> Any:
    """Rows as a nest of arrays and blocks. `dtype` is theirs, with the notes of h5py."""
    if dtype.names:
        return {name: column_of(values[name], dtype[name].base, problems) for name in dtype.names}
    if dtype.kind not in "OSUV":
        return _usable(values, _native(dtype))
    if isinstance(cell := _varying(dtype), np.dtype):
        return Rows([_usable(row, _native(cell)) for row in values])
    if dtype.kind == "U":
        values = _usable(values, _native(dtype))
        codes = values.reshape(len(values), -1).view(np.uint32)
        for row in np.flatnonzero((codes > sys.maxunicode).any(axis=1)).tolist():
            problems[row], codes[row] = "its text has a character that Unicode lacks", 0
    cells = values.ravel().tolist()
    if _varying(dtype) is str or _note(dtype, "h5py_encoding") == "utf-8":
        for at, cell in enumerate(cells):
            try:
                cells[at] = (cell or b"").decode()
            except UnicodeDecodeError:
                problems[at * len(values) // len(cells)] = "its text is not the UTF-8 it claims"
    return objects(cells, len(cells)).reshape(values.shape)


def _usable(values: Array, dtype: np.dtype[Any]) -> Array:
    usable = values.flags.carray and values.dtype == dtype and not values.dtype.metadata
    return values if usable else np.array(values, dtype, order="C")
