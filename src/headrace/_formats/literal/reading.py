"""Reading a literal. Threads parse its blocks, which are then placed in the order of the file."""

from __future__ import annotations

import codecs
import math
import re
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._core.pool import in_order, thread_count
from headrace._core.settings import settings
from headrace._formats.line_chunks import stream_lines
from headrace._formats.literal.shape import LiteralShape, shown
from headrace._kernel import literal as kernel
from headrace._kernel.table import count_line_ends
from headrace._storage.files import File
from headrace._storage.paths import PathLike, as_path
from headrace._storage.reads import record_read
from headrace._storage.urls import StorageOptions

MAX_BYTES = 2 << 30

_FIRST_LINE = re.compile(rb"(\s*)([^\r\n]*)(?:\r\n?|\n)?")
# Parsing fewer cells takes less time than starting a thread.
_THREADED_CELLS = 50_000
_FILL_CELLS = 1 << 20


def read_literal(
    path: PathLike,
    *,
    fill_value: complex | None = None,
    max_bytes: int = MAX_BYTES,
    compression_type: str | None = None,
    storage_options: StorageOptions = None,
) -> Array:
    r"""Reads the XLA text literal at `path`: a shape on the first line, then one cell per line.

    Cells come in any order, and the last of a repeated cell wins. A cell that is not listed is
    `fill_value`. Without one it is NaN, or an error for integers and `pred`. A shape that would
    take more than `max_bytes` is refused before anything is allocated.

    The types are `pred`, `s8` to `s64`, `u8` to `u64`, `f16`, `bf16`, `f32`, `f64`, `c64` and
    `c128`, but not tuples. Values look like `true`, `1.5`, `0x1.8p3`, `inf`, `-nan(0x1f)` or
    `(1.5, -2)`, and floats are rounded once. A value that is too large is an error. A scalar is
    `f32[]` with the cell `(): 2.5`. A layout in braces is ignored, and the result is in C order.
    Extra spaces, empty lines, a byte-order mark and upper-case type names are fine.

    >>> import pathlib, headrace as hr
    >>> _ = pathlib.Path("small.txt").write_text("f32[2,2]\n(0, 0): 1.5\n(1, 1): -inf\n")
    >>> hr.read_literal("small.txt")
    array([[ 1.5,  nan],
           [ nan, -inf]], dtype=float32)
    """
    if isinstance(max_bytes, bool) or not isinstance(max_bytes, int | float | np.integer):
        raise ArgumentTypeError(f"max_bytes is a number of bytes, not {max_bytes!r}")
    if not max_bytes >= 0:
        raise ArgumentError(f"max_bytes must be 0 or more, not {max_bytes}")
    file = File(record_read(as_path(path, storage_options)), compression_type)
    with closing(stream_lines(file, settings().block_bytes, kernel.MOST_LINE_BYTES)) as texts:
        shape, shape_line, rest = _read_shape(file.path, texts)
        where = f"{file.path}:{shape_line}"
        _check_size(shape, max_bytes, where)
        fill = _fill(shape, fill_value)
        array = np.empty(math.prod(shape.sizes), shape.dtype)
        listed = np.zeros(-(-array.size // 64), np.uint64)
        unlisted, line = array.size, shape_line + 1
        threads = thread_count() if array.size > _THREADED_CELLS else 1
        blocks = in_order(
            lambda text: kernel.parse(text, shape.type, shape.sizes), chain([rest], texts), threads
        )
        with closing(blocks):
            for cells in blocks:
                line += cells.lines
                if cells.problem:
                    raise FormatError(f"{file.path}:{line}: {_explain(cells.problem, shape)}")
                unlisted -= cells.place(array.view(np.uint8), listed)
    for start in range(0, array.size if unlisted else 0, _FILL_CELLS):
        part = array[start : start + _FILL_CELLS]
        bits = listed.view(np.uint8)[start // 8 :][: _FILL_CELLS // 8]
        gaps = np.unpackbits(bits, count=part.size, bitorder="little") == 0
        if fill is not None:
            np.putmask(part, gaps, fill)
        elif gaps.any():
            raise _unlisted(where, shape, unlisted, start + int(gaps.argmax()))
    return array.reshape(shape.sizes)


def _read_shape(path: str, texts: Iterator[bytes]) -> tuple[LiteralShape, int, bytes]:
    """The shape, its line number, and the rest of the chunk that held it."""
    line = 1
    for text in chain([next(texts, b"").removeprefix(codecs.BOM_UTF8)], texts):
        found = _FIRST_LINE.match(text)
        assert found
        line += count_line_ends(found[1])
        if found[2]:
            shape = LiteralShape.parse(found[2].rstrip(), f"{path}:{line}")
            return shape, line, text[found.end() :]
    raise FormatError(f"{path}:1: expected a shape such as f32[2,3], and the file is empty")


def _check_size(shape: LiteralShape, max_bytes: float, where: str) -> None:
    size = math.prod(shape.sizes) * shape.dtype.itemsize
    if size > max_bytes:
        raise FormatError(
            f"{where}: {shape} takes {size:,} bytes, and the limit is {max_bytes:,}. "
            "If the shape is right, pass a larger max_bytes"
        )
    if math.prod(filter(None, shape.sizes)) * shape.dtype.itemsize > sys.maxsize:
        raise FormatError(f"{where}: {shape} is larger than any array can be")


def _fill(shape: LiteralShape, value: complex | None) -> Array | None:
    exact = shape.dtype.kind in "biu"
    if value is None:
        nan = complex(math.nan, math.nan) if shape.dtype.kind == "c" else math.nan
        return None if exact else np.array(nan, shape.dtype)
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, int | float | complex):
        raise ArgumentTypeError(f"fill_value is a number, not {value!r}")
    with suppress(OverflowError, TypeError, ValueError), np.errstate(all="ignore"):
        fill = np.array(number, shape.dtype)
        if fill.item() == number if exact else np.isinf(fill) == np.isinf(complex(number)):
            return fill
    raise ArgumentError(f"fill_value={value!r} is not a value of the literal's type, {shape.type}")


def _unlisted(where: str, shape: LiteralShape, count: int, first: int) -> FormatError:
    cell = ", ".join(map(str, np.unravel_index(first, shape.sizes)))
    others = f" and {count - 1:,} more are" if count > 1 else " is"
    return FormatError(
        f"{where}: the cell ({cell}){others} not listed, and {shape} has no "
        "NaN to put there. The file may be cut short. If it is not, pass fill_value"
    )


def _explain(problem: kernel.Problem, shape: LiteralShape) -> str:
    rank, kind = len(shape.sizes), shape.dtype.kind
    value = {"b": "true", "c": "(1.5, -2)", "i": "7", "u": "7"}.get(kind, "1.5")
    example = f"as in ({', '.join('0' * rank)}): {value}"
    found = shown(problem.found)
    match problem.fault:
        case "length":
            expected, found = "one cell", f"a line of over {kernel.MOST_LINE_BYTES:,} bytes"
        case "(":
            expected = f"'(' to start a cell, {example}"
        case ")":
            expected = f"')' after the coordinates, {example}"
        case ":":
            expected = f"':' after the ')', {example}"
        case "coordinate":
            expected = f"an integer as the coordinate in dimension {problem.axis}"
        case "rank":
            expected = f"{rank} coordinate{'s' * (rank != 1)} for {shape}, with commas between"
            found = shown(b"(%b)" % problem.found)
        case "range" if size := shape.sizes[problem.axis]:
            expected = f"a coordinate from 0 to {size - 1} in dimension {problem.axis} of {shape}"
        case "range":
            expected, found = f"no cell, as {shape} is empty", "one"
        case _ if kind in "iu":
            limits = np.iinfo(shape.dtype)
            expected = f"a value of {shape.type}, an integer from {limits.min} to {limits.max}"
        case "overflow":
            expected = f"a value within the range of {shape.type}"
        case _:
            expected = f"a value of {shape.type}, such as {value}"
    return f"expected {expected}, and found {found}"
