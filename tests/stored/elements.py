"""One element of every kind, and a comparison that overlooks nothing."""

import os
import subprocess
import sys
from collections import namedtuple

import ml_dtypes
import numpy as np

import headrace as hr

Point = namedtuple("Point", "x y")

KINDS = {
    "int8": lambda i: np.int8(i),
    "uint64": lambda i: np.uint64(2**64 - 1 - i),
    "bool": lambda i: np.bool_(i % 2),
    "nan": lambda i: np.array([np.nan, np.inf, -0.0, i], np.float32),
    "complex": lambda i: np.complex64(i + 1j),
    "bfloat16": lambda i: np.full((2, 2), i, ml_dtypes.bfloat16),
    "bfloat16 scalar": lambda i: ml_dtypes.bfloat16(i),
    "float8": lambda i: np.full(3, i, ml_dtypes.float8_e4m3fn),
    "dates": lambda i: np.datetime64("2020-01-01") + np.timedelta64(i, "D"),
    "durations": lambda i: np.array([i, 2], "m8[ms]"),
    "structured": lambda i: np.array([(i, (1.5, 2))], [("a", "<i2"), ("b", "<f4", (2,))]),
    "no cells": lambda i: np.zeros((0, 3), np.int16),
    "bytes": lambda i: b"a" * i + b"\0" * (i % 3),
    "empty bytes": lambda i: b"",
    "str": lambda i: "é\0" * i + "\udcff" * (i == 2),
    "strings": lambda i: np.array([[b"x\0", b"y" * i]], object),
    "ragged": lambda i: np.arange(i, dtype=np.int16),
    "ragged 2-D": lambda i: np.ones((i % 3, i), np.float16),
    "ragged strings": lambda i: np.array([b"w\0"] * i, object),
    "none": lambda i: None,
    "empty tuple": lambda i: (),
    "nest": lambda i: {"b": (np.int32(i), None), "a": Point(np.float32(i), {3: b"\0"})},
    "ragged nest": lambda i: {"b": (np.int32(i), None), "a": Point(np.arange(i), "s")},
    "sparse": lambda i: hr.SparseTensor([[0, i]], np.array([0], np.int8), [2, i + 1]),
    "sparse strings": lambda i: hr.SparseTensor([[i]], [b"a\0"], [i + 1]),
    "optional": lambda i: (
        hr.Optional.from_value((i, b"x"))
        if i % 2
        else hr.Optional.empty((hr.TensorSpec((), np.int32), hr.TensorSpec((), hr.string)))
    ),
    "dataset": lambda i: (hr.Dataset.range(i).batch(2), np.int8(i)),
}


def of_kind(name, count=9):
    make = KINDS[name]
    return hr.Dataset.range(count).map(lambda i: make(int(i)))


def plain(value):
    """JSON values that are equal only if types, dtypes, shapes and bits are."""
    if isinstance(value, hr.Dataset):
        return ["dataset", *map(plain, value.iterator(epoch=0))]
    if isinstance(value, hr.SparseTensor):
        return ["sparse", plain((value.indices, value.values, value.dense_shape))]
    if isinstance(value, hr.RaggedTensor):
        return ["ragged", plain((value.values, value.row_splits))]
    if isinstance(value, hr.Optional):
        return ["optional", str(hr.spec_of(value)), value.has_value() and plain(value.get_value())]
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.hasobject:
            cells = [plain(cell) for cell in np.ravel(value).tolist()]
        else:
            cells = value.tolist() if value.dtype.kind in "iub" else value.tobytes().hex()
        scalar = isinstance(value, np.generic)
        return [f"{value.dtype}{'' if scalar else list(value.shape)}", cells]
    if isinstance(value, dict):
        return ["dict", *([repr(key), plain(part)] for key, part in value.items())]
    if isinstance(value, tuple | list):
        return [type(value).__name__, *getattr(value, "_fields", ()), *map(plain, value)]
    return ascii(value)


def numbers(dataset):
    return [int(element) for element in dataset]


def python(code, *arguments, **options):
    """A new process, which has `hr`, `np` and `sys`."""
    command = [sys.executable, "-c", f"import sys, numpy as np, headrace as hr\n{code}"]
    return subprocess.Popen(
        [*command, *map(os.fspath, arguments)], stdout=subprocess.PIPE, text=True, **options
    )


def output_of(code, *arguments, **options):
    with python(code, *arguments, **options) as process:
        output = process.stdout.read()
    assert process.returncode == 0
    return output.strip()
